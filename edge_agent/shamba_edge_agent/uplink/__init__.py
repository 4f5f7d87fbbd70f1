"""Sending the outbox to the cloud over MQTT."""
