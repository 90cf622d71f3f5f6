"""The saved form of estimators: a schema, and migrations from older formats."""
