"""The default network on responses that saturate, rest on a bound, or are never positive."""

import pickle

import numpy as np
import pytest
from cases import METHODS, assert_covers, covers, limits_by, width
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import norm

from sklearn_nlci import LogisticSumRegressor
from sklearn_nlci._fitting.structure import find_misfit
from sklearn_nlci._noise.support import find_support, natural_support
from sklearn_nlci.timeseries import Forecaster

INF = np.inf
QUANTILES = norm.ppf((np.arange(2000) + 0.5) / 2000)


def saturated(x, errors, low=-2, high=2):
    return np.clip(3 * np.sin(5 * x) + 0.4 * errors, low, high)


def fit_to(draw, seed=0, n=200, **options):
    rng = np.random.default_rng(seed)
    x = rng.random(n)
    return LogisticSumRegressor(random_state=0).fit(x[:, None], draw(rng, x), **options)


def bounds_of(y, mean, find=find_support):
    return find(y[:, None], mean[:, None]).ends[:, 0].tolist()


def test_a_saturated_reading_is_covered_on_its_plateaus_and_between_them():
    x, hits = np.array([0.05, 0.3, 0.6, 0.92]), []
    mean = saturated(x[:, None], QUANTILES).mean(axis=1)
    for seed in range(25):
        model = fit_to(lambda rng, x: saturated(x, rng.normal(size=len(x))), seed)
        assert_array_equal(model.y_bounds_, [-2, 2])
        hits.append(covers(model.predict_interval(x[:, None]), mean))
    for own in np.transpose(hits):
        assert_covers(own)


@pytest.mark.parametrize("method", METHODS)
def test_a_ceiling_alone_holds_every_method_and_survives_a_pickle(method):
    model = fit_to(lambda rng, x: saturated(x, rng.normal(size=len(x)), low=-INF), n=100)
    model = pickle.loads(pickle.dumps(model))
    assert_array_equal(model.y_bounds_, [-INF, 2])
    on_plateau, below = limits_by(model, [[0.3], [0.9]], method)
    assert on_plateau[1] == 2 and below[0] < -3 < below[1]
    assert model.function_interval(np.mean, [[0.28], [0.32]]).upper <= 2


@pytest.mark.parametrize(
    ("draw", "bounds"),
    [
        (lambda rng, x: np.maximum(rng.normal(2 * x, 0.3), 0.5), [0.5, INF]),
        (lambda rng, x: np.round(rng.normal(3 + 3 * x)).clip(max=5), [-INF, 5]),
        (lambda rng, x: rng.choice([-1.0, 1.0], len(x)), [-1, 1]),
        (lambda rng, x: -rng.gamma(2, np.exp(3 * x)), [-INF, 0]),
        (lambda rng, x: 100 * rng.beta(20 * (p := expit(9 * x - 4)), 20 - 20 * p), [0, 100]),
    ],
    ids=["detection limit", "ratings", "two values", "losses", "percentages"],
)
def test_bounds_are_found_on_any_side_and_at_any_value(draw, bounds):
    model = fit_to(draw)
    assert_array_equal(model.y_bounds_, bounds)
    limits = model.predict_interval(np.linspace(-1, 2, 30)[:, None], kind="prediction")
    assert_array_equal(limits, limits.clip(*bounds))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, x: (mean := 2 + 75 * x, 1.0 * rng.poisson(mean)),
        lambda rng, x: (mean := 0.02 + 0.75 * x, rng.poisson(100 * mean) / 100),
        lambda rng, x: (mean := 4 * x, np.round(rng.normal(mean, 0.1))),
        lambda rng, x: (mean := 3 + x, np.round(rng.normal(mean))),
        lambda rng, x: (0 * x, rng.normal(size=30)[rng.integers(30, size=len(x))]),
    ],
    ids=["counts", "small units", "rounded trend", "rounded noise", "one y for each group"],
)
def test_ties_and_units_alone_make_no_ceiling(draw):
    rng = np.random.default_rng(0)
    samples = (draw(rng, rng.random(500)) for _ in range(100))
    assert sum(np.isfinite(bounds_of(y, mean)[1]) for mean, y in samples) <= 1


def test_a_series_may_pass_a_value_at_which_it_rested():
    rng = np.random.default_rng(0)
    series = np.cumsum(rng.normal(1, 0.5, 80))
    series[-8:] = series[-9]
    assert bounds_of(series, np.roll(series, 1), natural_support)[1] == INF
    forecaster = Forecaster(LogisticSumRegressor(random_state=0), 2).fit(series)
    assert forecaster.predict_interval(5)[-1, 1] > series[-1] + 1


def test_losses_that_multiply_get_the_mirror_image_of_the_limits_for_gains():
    x = np.linspace(0.05, 0.95, 7)[:, None]
    gains, losses = (
        fit_to(lambda rng, x, sign=sign: sign * np.exp(6 * x) * rng.lognormal(0, 0.2, len(x)))
        for sign in (1, -1)
    )
    assert gains.multiplicative_ and losses.multiplicative_
    assert_allclose(-losses.predict_interval(x)[:, ::-1], gains.predict_interval(x), rtol=0.05)


@pytest.mark.parametrize("grouped", [False, True])
def test_a_stretch_of_zeros_does_not_narrow_the_other_prediction_limits(grouped):
    def draw(rng, x):
        return np.maximum(5 * x - 3, 0) * rng.lognormal(0, 0.2, len(x))

    rng, hits = np.random.default_rng(99), []
    for seed in range(10):
        model = fit_to(draw, seed, n=300, groups=np.arange(300) // 3 if grouped else None)
        x = rng.uniform(0.7, 1, 30)
        hits.extend(covers(model.predict_interval(x[:, None], kind="prediction"), draw(rng, x)))
    assert_covers(hits)


def test_rare_events_are_no_structure_to_retry_for():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 3))
    model = LogisticSumRegressor(random_state=0).fit(X, rng.binomial(1, expit(X[:, 0] - 4.5)))
    assert find_misfit(model._fit).score < 3.5


def test_a_loud_corner_does_not_widen_the_limits_along_its_edges():
    ratios = []
    for seed in range(4):
        rng = np.random.default_rng(seed)
        X = rng.random((600, 2))
        y = rng.normal(X[:, 0], np.where((X > 0.6).all(axis=1), 0.8, 0.2))
        model = LogisticSumRegressor(random_state=0).fit(X, y)
        corner, edge, far = width(
            model.predict_interval([[0.85, 0.85], [0.85, 0.2], [0.2, 0.2]], kind="prediction")
        )
        ratios.append(corner * far / edge**2)
    assert np.mean(ratios) > 2  # it is 4 in truth, and 1 for a sum in the logarithm


@pytest.mark.parametrize(("low", "high"), [(0, 35), (1.3, INF)])
def test_growth_that_meets_a_ceiling_or_a_floor_is_covered(low, high):
    def growth(x, errors):
        return np.exp(4 * x + 0.3 * errors).clip(low, high)

    x, hits, linked = np.array([0.03, 0.5, 0.85]), [], []
    for seed in range(12):
        model = fit_to(lambda rng, x: growth(x, rng.normal(size=len(x))), seed)
        mean = growth(x[:, None], QUANTILES).mean(axis=1)
        hits.append(covers(model.predict_interval(x[:, None]), mean))
        linked.append(model.multiplicative_)
    assert any(linked)
    for own in np.transpose(hits):
        assert_covers(own)


def test_groups_that_each_repeat_one_response_make_no_bounds():
    rng, groups = np.random.default_rng(0), np.arange(200) // 20
    X = rng.random((10, 1))
    y = rng.normal(10 * X[:, 0] - 5, 2)
    model = LogisticSumRegressor(random_state=0).fit(X[groups], y[groups], groups=groups)
    assert_array_equal(model.y_bounds_, [-INF, INF])


def test_a_coarse_reading_that_shows_two_values_is_not_taken_for_yes_or_no():
    model = fit_to(lambda rng, x: np.round(rng.normal(20 + x, 0.2)), n=30)
    assert model.predict_interval([[2.0]])[0, 1] > 22
