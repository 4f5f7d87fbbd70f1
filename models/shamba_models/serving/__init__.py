"""Scoring with a registered day model. Needs onnxruntime, and none of the training libraries."""

from shamba_models.serving.day_graph import DayScores
from shamba_models.serving.day_model import DayModel

__all__ = ["DayModel", "DayScores"]
