"""Read sensors, and keep the readings until the store has them."""
