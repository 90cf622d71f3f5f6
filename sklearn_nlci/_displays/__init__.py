"""Displays store numbers and draw them later."""
