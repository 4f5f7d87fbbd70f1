"""Train, evaluate and export risk models."""
