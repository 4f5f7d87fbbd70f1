"""What is known of the gateways and devices in the field."""
