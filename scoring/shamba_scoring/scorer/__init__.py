"""Continuous scoring: days to day scores, and those to each customer's rolling probability."""

from shamba_scoring.scorer.scorer import Scorer

__all__ = ["Scorer"]
