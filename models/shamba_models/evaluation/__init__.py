"""Judging models by customer: folds, metrics with intervals, action groups and their charts.

Import from the modules. `estimates` and `metrics` need only NumPy, so serving may use them.
"""
