"""The shortcuts of methods that refit, each against the long way."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from sklearn_nlci import CurveRegressor, NetworkRegressor
from sklearn_nlci._data.sample import Sample

CONFORMAL = {"method": "conformal", "kind": "prediction"}


def table(n_rows):
    rng = np.random.default_rng(0)
    X = rng.uniform(-2, 2, (n_rows, 2))
    return X, rng.normal(np.sin(X[:, 0]) + X[:, 1] ** 2 / 2, 0.2)


@pytest.mark.parametrize(
    "options", [{"method": "profile"}, {"method": "bootstrap", "n_resamples": 199}]
)
def test_refits_that_stop_early_give_nearly_the_converged_limits(options):
    X, y = table(100)
    quick, converged = (
        NetworkRegressor(tol=tol, random_state=0).fit(X, y).predict_interval(X[:10], **options)
        for tol in (1e-5, 1e-8)
    )
    errors = np.abs(quick - converged) / np.ptp(converged, axis=1, keepdims=True)
    assert 0 < errors.mean() < 0.07


@pytest.mark.parametrize("level", [0.3, 0.8, 0.95, 0.99])
def test_conformal_limits_are_the_ranks_that_cv_plus_defines(level, monkeypatch):
    y = table(203)[1]
    model = CurveRegressor(lambda x, mean: mean + 0 * x, [0], noise="constant")
    model.fit(np.arange(203.0)[:, None], y)
    folds, subset = [], Sample.subset
    monkeypatch.setattr(Sample, "subset", lambda own, rows: folds.append(rows) or subset(own, rows))
    limits = model.predict_interval([[0]], confidence_level=level, **CONFORMAL)
    ends = np.hstack(
        [y[rows].mean() + np.outer([-1, 1], np.abs(y[~rows] - y[rows].mean())) for rows in folds]
    )
    rank = int(np.ceil(level * 204))
    assert_allclose(limits[0], [np.sort(ends[0])[-rank], np.sort(ends[1])[rank - 1]], rtol=1e-7)


def test_kept_folds_change_neither_answers_nor_the_saved_estimator():
    X, y = table(60)
    model = NetworkRegressor(random_state=0).fit(X, y)
    saved = pickle.dumps(model)
    size_of_result = len(pickle.dumps(model.bootstrap(9)))
    for seed in (None, None, 1, None):
        expected = pickle.loads(saved).predict_interval(X[:5], random_state=seed, **CONFORMAL)
        assert_array_equal(model.predict_interval(X[:5], random_state=seed, **CONFORMAL), expected)
    assert len(pickle.dumps(model)) == len(saved)
    assert len(pickle.dumps(model.bootstrap(9))) < 1.1 * size_of_result
    limits = model.fit(X, y + 100).predict_interval(X[:5], **CONFORMAL)
    assert_allclose(limits, expected + 100, atol=0.05)
