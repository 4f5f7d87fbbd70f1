"""Features built on days: a user's own, rolling ones for a customer, and multi-week sequences."""

from shamba_featurestore.features.user import DayView, day_feature

__all__ = ["DayView", "day_feature"]
