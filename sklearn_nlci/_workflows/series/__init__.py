"""Tools for time series."""
