"""A transformer that overwrites its input changes no result, and none of the caller's arrays."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from cases import line
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.compose import TransformedTargetRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import sklearn_nlci as nlci
from sklearn_nlci.timeseries import Forecaster, stability_test

plt.switch_backend("agg")
STUDY = {"methods": ["delta"], "n_simulations": 4, "random_state": 0}


def forecasts(model, X, y):
    forecaster = Forecaster(model, 1).fit(y)
    return np.c_[forecaster.predict(3), forecaster.predict_interval(3, n_resamples=39)]


def study(model, X, y, **options):
    result = nlci.simulate_coverage(model, X, X, **STUDY, **options)
    return np.r_[result.coverage, result.width]


def rolling_test(model, X, y):
    result = stability_test(model, X, y, window=15, n_resamples=39, random_state=0)
    return np.r_[result.path, result.rolling_errors, result.rolling_interval]


def drawn(display):
    shapes = [line.get_xydata() for line in display.ax_.lines]
    shapes += [collection.get_offsets() for collection in display.ax_.collections]
    plt.close(display.figure_)
    return np.vstack(shapes)


CALLS = {
    "predict_interval": lambda model, X, y: nlci.predict_interval(model, X),
    "conformal": lambda model, X, y: nlci.predict_interval(
        model, X, "conformal", kind="prediction"
    ),
    "scorer": nlci.make_interval_scorer("interval_score"),
    "cross_val_interval": nlci.cross_val_interval,
    "simulate_coverage": study,
    "a given truth": lambda *given: study(*given, truth=np.ravel, noise_std=1.0),
    "bootstrap_error": lambda *given: nlci.bootstrap_error(
        *given, n_resamples=20, random_state=0
    ).to_dict()["error"],
    "Forecaster": forecasts,
    "stability_test": rolling_test,
    "IntervalDisplay": lambda *given: drawn(nlci.IntervalDisplay.from_estimator(*given)),
    "ProfileDisplay": lambda model, X, y: drawn(nlci.ProfileDisplay.from_estimator(model, X[0])),
    "CoverageDisplay": lambda model, X, y: drawn(
        nlci.CoverageDisplay.from_estimator(model, X, X, **STUDY)
    ),
    "StabilityDisplay": lambda *given: drawn(
        nlci.StabilityDisplay.from_estimator(*given, n_resamples=39, random_state=0)
    ),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_as_with_copies(call):
    X = np.linspace(10, 40, 30)[:, None]
    y = 100 + X[:, 0] + np.random.default_rng(0).normal(0, 3, 30)
    results = []
    for copy in (True, False):
        model = TransformedTargetRegressor(
            make_pipeline(
                StandardScaler(copy=copy), nlci.CurveRegressor(line, [0, 1], random_state=0)
            ),
            transformer=StandardScaler(copy=copy),
        ).fit(X.copy(), y.copy())
        given = X.copy(), y.copy()
        results.append(call(model, *given))
        assert_array_equal(np.c_[given], np.c_[X, y])
    assert_allclose(*results, rtol=1e-6, atol=1e-8)
