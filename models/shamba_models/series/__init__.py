"""Classifiers of time series: float32 (cases, channels, time), with NaN for missing."""
