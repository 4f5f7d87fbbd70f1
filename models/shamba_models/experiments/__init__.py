"""Judging day models on a cohort: figures, leakage checks, reports and the record of runs."""
