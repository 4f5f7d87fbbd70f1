"""Train, evaluate and export risk models."""

from shamba_models.catalogue import create

__all__ = ["create"]
