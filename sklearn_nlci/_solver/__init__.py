"""Batched least squares. Nothing here knows a particular model."""
