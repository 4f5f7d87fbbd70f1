"""The ways to learn a risk for one device-day, each ending in the same kind of graph."""
