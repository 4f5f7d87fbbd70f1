"""The HTTP API."""

from shamba_scoring.api.app import create_app

__all__ = ["create_app"]
