"""Tools that take an estimator, bare or wrapped."""
