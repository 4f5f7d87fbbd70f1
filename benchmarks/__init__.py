"""Long runs and comparisons with peers. Run one as `python -m benchmarks.NAME`."""
