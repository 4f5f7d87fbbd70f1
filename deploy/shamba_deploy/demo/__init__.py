"""The whole system on a simulated fleet, on a fast clock."""
