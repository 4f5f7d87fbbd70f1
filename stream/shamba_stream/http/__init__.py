"""Telemetry over HTTP."""

from shamba_stream.http.routes import intake_router

__all__ = ["intake_router"]
