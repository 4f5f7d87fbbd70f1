"""From labels to a registered day model: the cohort, cross-validation, calibration and export."""
