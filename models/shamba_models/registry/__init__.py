"""The models of a home, and which of them are live or in shadow."""

from shamba_models.registry.shelf import Entry, Registry

__all__ = ["Entry", "Registry"]
