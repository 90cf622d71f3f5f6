"""Intervals and diagnostics, computed from a fit record."""
