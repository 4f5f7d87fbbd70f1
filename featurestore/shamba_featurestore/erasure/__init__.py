"""Remove a person from a home, and keep them out of it."""
