"""The forms in which readings may come. Each ends in the same checks and the same commit."""

from shamba_stream.forms.table import FORMS, weight

__all__ = ["FORMS", "weight"]
