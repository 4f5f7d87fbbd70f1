"""Customers and days unlike those of good payers. Unusual is a prompt to look, never a verdict."""
