"""What the service holds in memory, and keeps current by following the tables."""
