"""Decode, check, store and acknowledge readings, and window them into days."""
