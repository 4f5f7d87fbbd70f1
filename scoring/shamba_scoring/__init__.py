"""Continuous scoring, decisions, the HTTP API and the console."""
