"""Self-contained HTML reports: one file, no scripts, nothing fetched."""

from shamba_featurestore.report.page import Report

__all__ = ["Report"]
