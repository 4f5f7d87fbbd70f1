"""The one window function: readings in, day features and tensors out."""

from shamba_featurestore.windows.feature import Feature
from shamba_featurestore.windows.function import Days, catalogue, days_schema, window

__all__ = ["Days", "Feature", "catalogue", "days_schema", "window"]
