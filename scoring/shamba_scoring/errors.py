"""Refusals that HTTP tells apart by their status."""

from shamba_featurestore.errors import ShambaError


class NotFoundError(ShambaError):
    """The subject does not exist."""


class ForbiddenError(ShambaError):
    """This person may not do that."""


class ConflictError(ShambaError):
    """The request is sound, but things no longer stand as it assumes."""


class NotReadyError(ShambaError):
    """The service is still loading."""
