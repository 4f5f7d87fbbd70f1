"""Whether the population has moved since a reference period, missingness included."""
