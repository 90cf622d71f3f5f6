"""Coverage by simulation, bias correction and bootstrap error."""

import numpy as np
import pytest
from cases import assert_rate, line, s_curve
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from sklearn_nlci import CurveRegressor, LogisticSumRegressor, bootstrap_error, simulate_coverage
from sklearn_nlci.datasets import load_bean_root, load_two_logistics


def assert_every_point_covers(coverage, n_simulations):
    """At one point the data sets are independent trials. Bonferroni allows for many points."""
    low, high = stats.binom.interval(1 - 0.001 / coverage.size, n_simulations, 0.95)
    hits = np.round(coverage * n_simulations)
    assert low <= hits.min() and hits.max() <= high, f"{hits} is outside {low} to {high}"


@pytest.mark.parametrize(("name", "load"), [("bean", load_bean_root), ("two", load_two_logistics)])
def test_the_thesis_examples_cover(name, load, request):
    X = load()[0]
    methods = {method: {"method": method} for method in ("delta", "profile", "bootstrap")}
    methods |= {"max-t": {"simultaneous": True}, "scheffe": {"simultaneous": "scheffe"}}
    n_simulations = 200
    study = simulate_coverage(
        request.getfixturevalue(name),
        X,
        X[::2],
        methods=methods,
        n_simulations=n_simulations,
        n_resamples=199,
        random_state=0,
    )
    assert_every_point_covers(study.coverage[:3], n_simulations)
    assert_rate(study.joint_coverage[3], 0.95, n_simulations)
    assert (study.width[3] < study.width[4]).all()


def test_the_default_estimator_covers_a_curve_that_it_does_not_contain():
    X = np.linspace(0, 1, 60)[:, None]
    study = simulate_coverage(
        LogisticSumRegressor(),
        X,
        X[3::10],
        truth=lambda X: np.sin(6 * X[:, 0]),
        noise_std=0.2,
        n_simulations=60,
        n_resamples=79,
        random_state=0,
    )
    assert_every_point_covers(study.coverage, study.n_simulations)
    # The points of one data set depend on each other, but the data sets' averages do not.
    allowed = stats.t.ppf(0.999, study.n_simulations - 1) * study.mean_standard_error
    assert (study.mean_coverage > 0.95 - allowed).all()


def test_a_study_of_a_line_recovers_the_exact_answers():
    X, _ = s_curve(10)
    study = simulate_coverage(
        CurveRegressor(line, [0, 1]),
        X,
        [[0.0]],
        truth=lambda X: np.ravel(X),
        noise_std=2.0,
        methods=["delta"],
        kind="prediction",
        confidence_level=0.8,
        n_simulations=400,
        random_state=0,
    )
    assert_rate(np.r_[study.miss_below, study.miss_above], 0.1, 400)
    assert_allclose(study.coverage + study.miss_below + study.miss_above, 1)
    assert_allclose(study.standard_error, 0.02, rtol=0.1)
    mean_s = 2 * stats.chi.mean(8) / np.sqrt(8)
    assert_allclose(study.width, 2 * stats.t.ppf(0.9, 8) * mean_s * np.sqrt(1.1), rtol=0.04)
    assert study.to_frame().shape == (1, 7) and "miss below" in repr(study)


def test_a_study_takes_its_noise_from_inside_a_target_transform():
    X, y = s_curve()
    core = CurveRegressor(line, [0, 1])
    wrapped = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), core), func=np.log, inverse_func=np.exp
    )
    plain, logged = (
        simulate_coverage(model, X, X, methods=["delta"], n_simulations=20, random_state=0)
        for model in (core.fit(X, y), wrapped.fit(X, np.exp(y)))
    )
    assert_array_equal(plain.coverage, logged.coverage)


def test_studies_refuse_what_they_cannot_refit(bean):
    X, y = load_bean_root()
    with pytest.raises(NotFittedError, match="truth and noise_std"):
        simulate_coverage(LogisticSumRegressor(), X, X)
    with pytest.raises(ValueError, match="n_resamples does not apply"):
        simulate_coverage(bean, X, X, methods=["delta"], n_resamples=100)
    with pytest.raises(ValueError, match="frozen"):
        simulate_coverage(FrozenEstimator(bean), X, X)
    with pytest.raises(ValueError, match="frozen"):
        bootstrap_error(FrozenEstimator(bean), X, y)


def test_the_bootstrap_finds_the_bias_of_a_squared_mean():
    x = np.repeat([0.0, 1.0], 20)
    y = np.random.default_rng(0).normal(2, 1, 40)
    # The prediction at x = 2 is the square of the mean of y, whose bias is s^2 / n.
    model = CurveRegressor(lambda x, a: np.where(x < 2, a, a * a), [1], random_state=0).fit(
        x[:, None], y
    )
    result = model.bootstrap(400_000)
    assert_allclose(result.bias([[2.0]]), y.var(ddof=1) / 40, rtol=0.2)
    assert abs(result.bias([[0.0]])) < 1e-3


def test_bootstrap_errors_of_a_mean_match_their_closed_forms():
    X, y = s_curve(20, noise=1)
    found = bootstrap_error(
        CurveRegressor(lambda x, a: a + 0 * x, [0]), X, y, n_resamples=5000, random_state=0
    )
    n, variance = 20, y.var()
    assert found.apparent == pytest.approx(variance)
    assert found.mean_bootstrap == pytest.approx(variance * (n - 1) / n, rel=0.02)
    out_of_bag = variance * ((n / (n - 1)) ** 2 + (n - 2) / (n - 1) ** 2)
    assert found.out_of_bag == pytest.approx(out_of_bag, rel=0.01)


def test_point632_plus_is_closer_to_the_test_error_than_the_apparent_error_is():
    errors = []
    for seed in range(8):
        rng = np.random.default_rng(seed)
        X = rng.uniform(-1, 1, (1060, 4))
        y = rng.normal(np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2], 0.3)
        model = LogisticSumRegressor(random_state=0).fit(X[:60], y[:60])
        found = bootstrap_error(model, X[:60], y[:60], n_resamples=30, random_state=0)
        errors.append([np.mean((y - model.predict(X))[60:] ** 2), *found.to_frame()["error"]])
    true, apparent, mean_bootstrap, out_of_bag, point632_plus = np.mean(errors, axis=0)
    assert mean_bootstrap < apparent < point632_plus < out_of_bag
    assert abs(point632_plus - true) < abs(apparent - true) / 2
