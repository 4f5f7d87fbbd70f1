"""What gateways and the cloud say to each other. Standard library only."""
