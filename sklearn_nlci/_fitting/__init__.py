"""From data and settings to the frozen fit record."""
