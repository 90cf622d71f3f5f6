"""The default network on responses that are bounded, skewed, heavy-tailed or copied."""

import pickle

import numpy as np
import pytest
from cases import METHODS, limits_by, line, width
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning

from sklearn_nlci import (
    CurveRegressor,
    LogisticSumRegressor,
    NetworkRegressor,
    predict_distribution,
)
from sklearn_nlci._data.copies import originals
from sklearn_nlci.timeseries import Forecaster

GRID = np.linspace(0, 1, 50)[:, None]
SINE = np.sin(2 * np.pi * GRID[:, 0])
# Each kind's mean, a draw around it, and its greatest possible value.
KINDS = {
    "binary": (lambda x: expit(10 * x - 5), lambda rng, mean: rng.binomial(1, mean), 1),
    "counts": (lambda x: np.exp(5 * x - 3), lambda rng, mean: rng.poisson(mean), np.inf),
    "gamma": (lambda x: np.exp(3 * x), lambda rng, mean: rng.gamma(2, mean / 2), np.inf),
    "shares": (lambda x: expit(6 * x - 3), lambda rng, m: rng.beta(9 * m, 9 - 9 * m), 1),
}


def fitted(kind, seed=0, n=150, estimator=LogisticSumRegressor):
    mean, draw, _ = KINDS[kind]
    rng = np.random.default_rng(seed)
    X = rng.random((n, 1))
    return estimator(random_state=0).fit(X, draw(rng, mean(X[:, 0])))


def noisy_sine(seed, n, errors=np.random.Generator.standard_normal):
    rng = np.random.default_rng(seed)
    X = rng.random((n, 1))
    return X, np.sin(2 * np.pi * X[:, 0]) + 0.3 * errors(rng, n)


@pytest.mark.parametrize("kind", KINDS)
def test_limits_for_the_mean_cover_and_stay_possible(kind):
    mean, _, highest = KINDS[kind]
    truth, hits = mean(GRID[:, 0]), []
    for seed in range(10):
        model = fitted(kind, seed)
        (lower, upper), predicted = model.predict_interval(GRID).T, model.predict(GRID)
        assert (np.diff([0 * lower, lower, predicted, upper], axis=0) >= 0).all()
        assert (lower < upper).all() and upper.max() <= highest
        hits.append((lower <= truth) & (truth <= upper))
    assert np.mean(hits) > 0.88


@pytest.mark.parametrize("method", METHODS)
def test_no_method_gives_a_count_a_negative_limit(method):
    model, rows = fitted("counts", n=60), [[-1], [0.1], [0.9]]
    options = {} if method in ("delta", "profile", "conformal") else {"n_resamples": 79}
    lower, upper = limits_by(model, rows, method, **{"kind": "prediction", **options}).T
    assert_array_equal(lower[:2], 0)
    assert (upper > lower).all() and lower[2] < np.exp(1.5) < upper[2]


def test_a_binary_observation_is_zero_or_one_and_the_bounds_are_saved():
    model = pickle.loads(pickle.dumps(fitted("binary", n=300, estimator=NetworkRegressor)))
    limits = model.predict_interval([[0], [0.5], [1]], kind="prediction", confidence_level=0.8)
    assert_array_equal(limits, [[0, 0], [0, 1], [1, 1]])


@pytest.mark.parametrize(
    ("draw", "chance"),
    [
        (lambda rng, x: rng.binomial(1, expit(4 * x - 4)), lambda x: expit(4 * x - 4)),
        (lambda rng, x: rng.poisson(np.exp(6 * x - 3)), lambda x: -np.expm1(-np.exp(6 * x - 3))),
        (lambda rng, x: rng.binomial(1, 0.4 * x) * rng.gamma(2, 50, len(x)), lambda x: 0.4 * x),
    ],
)
def test_zeros_have_their_chance_and_counts_are_whole(draw, chance):
    rng = np.random.default_rng(0)
    x, new = rng.random((2, 600))
    model = LogisticSumRegressor(random_state=0).fit(x[:, None], draw(rng, x))
    distribution, y = model.predict_distribution(new[:, None]), draw(rng, new)
    assert np.abs(distribution.sf(0) - chance(new)).mean() < 0.04
    limits = model.predict_interval(new[:, None], kind="prediction").T
    assert_allclose(distribution.interval(), limits, rtol=1e-12)
    assert np.mean((limits[0] <= y) & (y <= limits[1])) > 0.93
    assert (distribution.rvs() % 1).any() == (y % 1).any()


def test_each_output_has_its_own_bounds():
    rng = np.random.default_rng(0)
    Y = np.column_stack([rng.poisson(1 + SINE), rng.normal(SINE, 0.3)])
    model = LogisticSumRegressor(random_state=0).fit(GRID, Y)
    limits = model.predict_interval(GRID, kind="prediction")
    assert_array_equal(model.y_bounds_, [[0, np.inf], [-np.inf, np.inf]])
    assert limits[:, 0].min() == 0 and limits[:, 1].min() < -1


def test_forecasts_of_counts_are_never_negative():
    series = np.random.default_rng(0).poisson(0.7, 100)
    forecaster = Forecaster(LogisticSumRegressor(random_state=0), 1).fit(series)
    assert_array_equal(forecaster.predict_interval(3, n_resamples=39)[:, 0], 0)
    assert_allclose(forecaster.predict(3), series.mean(), atol=0.15)


@pytest.mark.parametrize("mean", [5 - 4.5 * GRID[:, 0], 0.1 + np.exp(-5 * GRID[:, 0])])
def test_a_response_that_only_happens_to_be_positive_is_not_bounded(mean):
    y = np.random.default_rng(0).normal(mean, 0.05)
    model = LogisticSumRegressor(random_state=0).fit(GRID, y)
    assert y.min() > 0 > model.predict_interval([[1.5]], kind="prediction")[0, 0]


def test_constant_noise_is_additive_and_unbounded():
    model = fitted(
        "counts", estimator=lambda **seed: LogisticSumRegressor(noise="constant", **seed)
    )
    assert model.predict_interval([[0]], kind="prediction")[0, 0] < 0


def test_far_tails_follow_heavy_errors_and_spare_normal_ones():
    def limits(seed, *errors):
        model = LogisticSumRegressor(random_state=0).fit(*noisy_sine(seed, 100, *errors))
        return model.predict_interval(GRID, kind="prediction", confidence_level=0.999)

    heavy = np.array([limits(seed, lambda rng, n: rng.standard_t(3, n)) for seed in range(15)])
    assert np.diff(stats.t(3, SINE[:, None], 0.3).cdf(heavy)).mean() > 0.997
    normal = np.array([limits(seed) for seed in range(15)])
    assert np.median(np.diff(normal)) < 1.25 * 0.3 * np.diff(stats.norm.interval(0.999))


@pytest.mark.parametrize("kind", ["confidence", "prediction"])
@pytest.mark.parametrize("copies", [5, np.where(np.arange(80) % 3, 1, 6)])
def test_copies_of_rows_add_no_certainty(copies, kind):
    X, y = noisy_sine(0, 80)
    once, copied = (
        LogisticSumRegressor(random_state=0).fit(X.repeat(k, axis=0), y.repeat(k))
        for k in (1, copies)
    )
    widths = [width(model.predict_interval(GRID, kind=kind)).mean() for model in (once, copied)]
    assert widths[1] == pytest.approx(widths[0], rel=0.1)


@pytest.mark.parametrize(
    ("draw", "copies"),
    [
        (lambda rng, x: rng.normal(x), np.arange(120) % 3 + 1),
        (lambda rng, x: rng.normal(x).round(), 5),
        (lambda rng, x: rng.binomial(1, expit(x - 15)), 3),
        (lambda rng, x: rng.poisson(0.03 + 0 * x), 1),
        (lambda rng, x: rng.exponential(1 + x) * (rng.random(len(x)) < 0.3), 1),
    ],
)
def test_copies_are_told_from_replicates_that_tie(draw, copies):
    x = np.arange(30.0).repeat(4)
    rows = np.column_stack([x, draw(np.random.default_rng(1), x)]).repeat(copies, axis=0)
    rows = rows[np.lexsort(rows.T[::-1])]
    assert originals(rows[:, :1], rows[:, 1:]).sum() == len(x)


def test_a_miscoded_response_is_named_and_the_remedy_works():
    X, y = noisy_sine(0, 150)
    y[[17, 90]] = -999
    with pytest.warns(ConvergenceWarning, match="miscoded in 2 .* -999 at position 17"):
        LogisticSumRegressor(random_state=0).fit(X, y)
    model = LogisticSumRegressor(random_state=0).fit(X, y, sample_weight=y > -999)
    assert np.std(model.predict(GRID) - SINE) < 0.12


def test_far_responses_that_an_input_explains_are_not_called_miscoded():
    X, y = noisy_sine(0, 150)
    rare = np.arange(150) < 5
    model = LogisticSumRegressor(random_state=0).fit(np.c_[X, rare], y + 100 * rare)
    assert model.predict([[0.5, 1]]) == pytest.approx(100, abs=1)


def test_tied_responses_are_not_taken_for_misfit():
    rng = np.random.default_rng(0)
    X = rng.random((1000, 1))
    y = rng.random(1000) < 0.1 + 0.3 * X[:, 0]
    width = np.ptp(LogisticSumRegressor(random_state=0).fit(X, y).predict_interval([[0.5]]))
    # No wider than the binomial interval from the nearest tenth of the rows alone.
    assert width < 2 * 1.96 * np.sqrt(0.25 * 0.75 / 100)


@pytest.mark.parametrize("level", [0.95, 0.99])
def test_a_cluster_of_outliers_is_not_missed_whole(level):
    rates = []
    for rng in map(np.random.default_rng, range(40)):
        x = rng.uniform(0, 10, 300)
        y = x + rng.normal(size=300) - 10 * (rng.random(300) < 0.05)
        model = CurveRegressor(line, [0, 1]).fit(x[:, None], y)
        errors = model.predict_interval([[5]], kind="prediction", confidence_level=level)[0] - 5
        rates.append(np.diff(0.95 * stats.norm.cdf(errors) + 0.05 * stats.norm.cdf(errors + 10)))
    assert np.mean(rates) > level - 3 * np.std(rates) / np.sqrt(40) - (1 - level) / 10


def test_far_quantiles_of_a_mostly_zero_amount_stay_finite_through_a_logarithm():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = rng.binomial(1, 0.2, 200) * rng.lognormal(6, 1, 200)
    network = LogisticSumRegressor(random_state=0)
    model = TransformedTargetRegressor(network, func=np.log1p, inverse_func=np.expm1).fit(X, y)
    truth = stats.lognorm(1, scale=np.exp(6)).isf(0.001 / 0.2)
    assert truth / 10 < np.median(predict_distribution(model, X).ppf(0.999)) < 10 * truth
