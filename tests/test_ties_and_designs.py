"""Heavily tied rows, regular designs and strata, where merging or thinning could mislead."""

import numpy as np
import pytest
from cases import METHODS, limits_by, line, s_curve, width
from numpy.testing import assert_allclose
from sklearn.compose import TransformedTargetRegressor
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning

from sklearn_nlci import (
    CurveRegressor,
    LogisticSumRegressor,
    bootstrap_error,
    cross_val_interval,
    make_interval_scorer,
    predict_interval,
    simulate_coverage,
)


@pytest.fixture(scope="module")
def counts():
    """Discrete rows, and the same rows with their ties broken."""
    rng = np.random.default_rng(0)
    X = rng.integers(5, size=(3000, 1))
    y = rng.poisson(1 + X[:, 0] / 5)
    return X, y, y + rng.normal(0, 1e-9, len(y))


@pytest.mark.parametrize("method", METHODS)
def test_ties_do_not_change_the_limits(counts, method):
    X, *responses = counts
    options = {"confidence_level": 0.8}
    if method not in ("delta", "profile", "conformal"):
        options |= {"kind": "confidence", "n_resamples": 999}
    models = [
        CurveRegressor(line, [0, 1], noise="constant", random_state=0).fit(X, y) for y in responses
    ]
    tied, untied = (limits_by(model, [[2]], method, **options) for model in models)
    assert_allclose(tied, untied, atol=0.1 * width(untied)[0])


def test_ties_do_not_change_the_out_of_bag_error(counts):
    X, y, _ = counts
    found = bootstrap_error(CurveRegressor(line, [0, 1]), X, y, n_resamples=30, random_state=0)
    assert found.out_of_bag == pytest.approx(found.apparent, rel=0.01)


def test_a_group_that_alternates_is_not_lost_when_rows_are_thinned():
    X = np.column_stack([np.arange(24_000) // 2, np.arange(24_000) % 2])
    y = np.random.default_rng(0).normal(X[:, 1], 0.1 + 0.9 * X[:, 1])
    model = LogisticSumRegressor(1, random_state=0).fit(X, y)
    assert_allclose(model.predict(X[:2], return_std=True), [[0, 1], [0.1, 1]], atol=0.05)


def test_stratified_residuals_leave_a_line_unbiased():
    X, y = s_curve()
    result = (
        CurveRegressor(line, [0, 1], random_state=0)
        .fit(X, y)
        .bootstrap(4000, "residuals", X[:, 0] > 0.5)
    )
    assert (np.abs(result.bias(X)) < 0.06 * result.standard_error(X)).all()


def test_fractional_weights_are_precisions_in_every_tool():
    (X, y), weights = s_curve(), np.r_[0.5, np.ones(19), np.full(20, 9)]
    model, sigma = CurveRegressor(line, [0, 1]), weights**-0.5
    assert_allclose(
        cross_val_interval(model, X, y, sample_weight=weights),
        cross_val_interval(model, X, y, sigma=sigma),
    )
    scorer = make_interval_scorer("interval_score")
    model.fit(X, y, weights)
    assert scorer(model, X, y, weights) == pytest.approx(scorer(model, X, y, sigma=sigma))
    with pytest.raises(ValueError, match="Pass the design's sigma"):
        simulate_coverage(model, X, X)
    study = simulate_coverage(
        model, X, X, sigma=sigma, methods=["delta"], n_simulations=40, random_state=0
    )
    assert_allclose(study.width[0], width(model.predict_interval(X)), rtol=0.06)


def test_a_transform_that_mixes_outputs_is_refused():
    X, y = s_curve()
    model = TransformedTargetRegressor(LogisticSumRegressor(random_state=0), transformer=PCA())
    with pytest.raises(ValueError, match="mixes the outputs"):
        predict_interval(model.fit(X, np.column_stack([y, X])), X)


def test_conformal_folds_that_fail_are_reported():
    with pytest.warns(ConvergenceWarning):
        model = LogisticSumRegressor(max_iter=2, random_state=0).fit(*s_curve())
    with pytest.warns(ConvergenceWarning, match="5 of 5 refits"):
        limits_by(model, [[0.0]], "conformal")


def test_two_groups_that_never_overlap_are_told_apart():
    X = np.repeat([[0.0], [1.0]], 50, axis=0)
    model = LogisticSumRegressor(random_state=0).fit(X, 3 + 4 * X[:, 0])
    assert_allclose(model.predict([[0], [1]]), [3, 7], atol=1e-3)


def test_a_comparison_of_two_rates_is_about_as_sure_as_the_textbooks():
    X, y = np.repeat([[0.0], [1.0]], 200, axis=0), np.r_[np.arange(200) < 20, np.arange(200) < 40]
    model = LogisticSumRegressor(random_state=0).fit(X, y)
    _, lower, upper = model.function_interval(lambda m: m[1] - m[0], [[0], [1]])
    assert upper - lower == pytest.approx(2 * 1.96 * np.sqrt((0.09 + 0.16) / 200), rel=0.15)


def test_a_response_that_is_small_by_its_units_has_no_bound_at_one():
    rng = np.random.default_rng(0)
    X = rng.random((200, 1))
    model = LogisticSumRegressor(random_state=0).fit(X, rng.normal(0.1 + 0.7 * X[:, 0], 0.02))
    assert np.isposinf(np.ravel(model.y_bounds_)[1])
