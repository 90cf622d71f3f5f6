"""Estimators, data and shorthands that several test files use."""

import numpy as np
from scipy.special import expit
from scipy.stats import binom

from sklearn_nlci import CurveRegressor, LogisticSumRegressor, NetworkRegressor

BOOTSTRAPS = ["bootstrap", "percentile", "bca", "basic"]
METHODS = ["delta", "profile", *BOOTSTRAPS, "conformal"]
KINDS = ["confidence", "prediction"]


def line(x, a, b):
    return a + b * x


def sigmoid(x, low, rise, a, b):
    return low + rise * expit(a + b * x)


ESTIMATORS = {
    "default": lambda **given: LogisticSumRegressor(random_state=0, **given),
    "textbook": lambda **given: LogisticSumRegressor(1, alpha=0, random_state=0, **given),
    "fixed decay": lambda **given: LogisticSumRegressor(3, alpha=0.01, random_state=0, **given),
    "deep": lambda **given: NetworkRegressor((3, 3), random_state=0, **given),
    "curve": lambda **given: CurveRegressor(sigmoid, [-1, 2, 0, 1.5], random_state=0, **given),
}


def s_curve(n=40, noise=0.1, seed=0):
    x = np.linspace(-3, 3, n)
    return x[:, None], np.tanh(x) + noise * np.random.default_rng(seed).normal(size=n)


def limits_by(model, X, method, **options):
    """Prediction limits, which every method gives, with few resamples."""
    if method in BOOTSTRAPS:
        options.setdefault("n_resamples", 99)
    return model.predict_interval(X, method, **{"kind": "prediction", **options})


def width(limits):
    return limits[..., 1] - limits[..., 0]


def covers(limits, y):
    return (limits[..., 0] <= y) & (y <= limits[..., 1])


def assert_covers(hits):
    """One independent trial from each data set, at a rate that 0.95 gives 999 times in 1000."""
    assert np.sum(hits) >= binom.ppf(0.001, len(hits), 0.95)


def assert_rate(rate, expected, n_trials):
    """Within what chance allows 999 times in 1000."""
    low, high = np.array(binom.interval(0.999, n_trials, expected)) / n_trials
    assert np.all((low <= rate) & (rate <= high)), f"{rate} is outside {low} to {high}"
