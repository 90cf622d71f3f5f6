"""Fit one function to many independent curves at once."""
