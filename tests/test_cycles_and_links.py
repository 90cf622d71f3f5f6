"""The default network on patterns that repeat, and on effects that multiply."""

import pickle
import warnings

import numpy as np
import pytest
from cases import METHODS, assert_covers, covers, limits_by, width
from numpy import exp, pi, sin
from numpy.testing import assert_allclose, assert_array_equal
from scipy.signal import lfilter
from scipy.special import expit

from sklearn_nlci import LogisticSumRegressor, NetworkRegressor
from sklearn_nlci._models.link import Link
from sklearn_nlci._models.network import Network

DAYS = np.arange(400.0)


def weekends(days):
    return 10 + 2 * sin(2 * pi * days / 365) + 2 * (days % 7 > 4)


def growth(seed, n_rows=150, spread=0.2):
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 2))
    mean = exp(X @ [5, 3])
    return X, mean, mean * rng.lognormal(-(spread**2) / 2, spread, n_rows)


def forward_pass(model, X, activation=expit):
    signals = model.expand_features(X)
    for weights, biases in zip(model.coefs_[:-1], model.intercepts_):
        signals = activation(signals @ weights + biases)
    return signals @ model.coefs_[-1] + model.intercepts_[-1]


def test_weekends_are_covered_within_a_year_of_days_and_just_after_it():
    hits = []
    for seed in range(12):
        y = np.random.default_rng(seed).normal(weekends(DAYS[:365]), 0.5)
        model = LogisticSumRegressor(random_state=seed).fit(DAYS[:365, None], y)
        assert_allclose(model.cycles_[0], (0, 7), atol=0.02)
        saturdays = np.array([[33.0], [201], [369]])
        limits = model.predict_interval(saturdays)
        assert width(limits).max() < 2  # the weekend's own rise
        hits.extend(covers(limits, weekends(saturdays[:, 0])))
    assert_covers(hits)


def test_days_and_weeks_are_both_found_in_timestamps():
    rng, hours = np.random.default_rng(0), np.arange(24 * 42.0)
    mean = sin(2 * pi * hours / 24) + 0.7 * sin(2 * pi * hours / 168)
    X = np.column_stack([rng.random(len(hours)), 1.7e9 + 3600 * hours])
    model = LogisticSumRegressor(random_state=0).fit(X, rng.normal(mean, 0.3))
    assert_allclose(sorted(model.cycles_), [(1, 86_400), (1, 604_800)], rtol=0.01)
    assert_allclose(forward_pass(model, X)[:, 0], model.predict(X), atol=1e-6)


@pytest.mark.parametrize("pattern", [[1, -1], [1, -1, 2, -2], [0] * 6 + [-3], [0] * 11 + [3]])
def test_a_pattern_of_any_shape_gets_its_whole_period(pattern):
    mean = np.resize(pattern, 240)
    y = np.random.default_rng(0).normal(mean, 0.4)
    model = LogisticSumRegressor(random_state=0).fit(DAYS[:240, None], y)
    assert_allclose(model.cycles_, [(0, len(pattern))])
    assert np.std(model.predict(DAYS[:240, None]) - mean) < 0.2
    assert f"period {len(pattern)} in feature 0" in model.summary()


def test_a_december_spike_is_found_in_ten_years():
    months = DAYS[:120]
    for seed in range(10):
        y = np.random.default_rng(seed).normal(months / 50 + 3 * (months % 12 == 11), 0.5)
        model = LogisticSumRegressor(random_state=0).fit(months[:, None], y)
        assert_allclose(model.cycles_, [(0, 12)])


def test_a_long_table_keeps_its_grid_although_only_a_sample_is_folded(monkeypatch):
    monkeypatch.setattr("sklearn_nlci._fitting.cycles.MOST_ROWS", 300)
    steps = np.arange(1000.0)
    y = np.random.default_rng(0).normal(2.0 * (steps % 7 == 3), 0.4)
    assert_allclose(LogisticSumRegressor(random_state=0).fit(steps[:, None], y).cycles_, [(0, 7)])


@pytest.mark.parametrize(
    ("model", "n_cycles", "n_rows"),
    [
        (LogisticSumRegressor(2), 8, 300),
        (NetworkRegressor(), 8, 300),
        (LogisticSumRegressor(), 40, 400),
    ],
)
def test_a_sine_of_many_cycles_is_followed_by_a_network_of_any_size(model, n_cycles, n_rows):
    rng = np.random.default_rng(0)
    X = rng.random((n_rows, 1))
    mean = sin(2 * pi * n_cycles * X[:, 0])
    model.set_params(random_state=0).fit(X, rng.normal(mean, 0.3))
    assert_allclose(model.cycles_, [(0, 1 / n_cycles)], rtol=0.01)
    assert np.std(model.predict(X) - mean) < 0.1
    assert_covers(covers(model.predict_interval(X[:30]), mean[:30]))


def test_a_wave_keeps_its_own_period_on_a_grid_and_beside_a_far_row():
    X, y = np.r_[DAYS[:199], 1e6][:, None], np.random.default_rng(0).normal(sin(DAYS[:200]), 0.2)
    model = LogisticSumRegressor(random_state=0).fit(X, np.column_stack([y, 0 * y]))
    assert_allclose(model.cycles_, [(0, 2 * pi)], rtol=0.002)


def test_office_hours_say_nothing_of_the_night():
    hours = np.arange(480.0)
    hours, nights = hours[(hours % 24 >= 8) & (hours % 24 < 18)], np.array([[123.0], [243]])
    for seed in range(6):
        y = np.random.default_rng(seed).normal(4 * sin(2 * pi * (hours - 9) / 24), 0.5)
        model = LogisticSumRegressor(random_state=seed).fit(hours[:, None], y)
        assert_allclose(model.cycles_, [(0, 24)], rtol=0.01)
        assert covers(model.predict_interval(nights), -4).all()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_a_period_that_drifts_is_covered_beyond_the_data():
    mean, hits = 2 * sin(2 * pi * DAYS / 12 * (1 + DAYS / 4000)), []
    for seed in range(8):
        y = np.random.default_rng(seed).normal(mean[:240], 0.5)
        model, ahead = LogisticSumRegressor(random_state=seed), [250 + seed, 260 + seed]
        model.fit(DAYS[:240, None], y)
        hits.extend(covers(model.predict_interval(DAYS[ahead, None]), mean[ahead]))
    assert_covers(hits)


def test_a_sigma_that_was_worked_out_from_y_does_not_pull_the_mean_down():
    X, mean, y = growth(0, 1000, 0.3)
    model = LogisticSumRegressor(random_state=0).fit(X, y, sigma=0.3 * y)
    assert_allclose(np.mean(model.predict(X) / mean), 1, atol=0.03)  # its weights give 0.84


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_errors_that_wander_are_not_taken_for_a_cycle():
    for seed in range(6):
        y = lfilter([1], [1, -0.8], np.random.default_rng(seed).normal(size=150))
        assert LogisticSumRegressor(random_state=0).fit(DAYS[:150, None], y).cycles_ == []


def test_batches_at_rounded_values_make_no_cycle():
    for seed in range(4):
        rng = np.random.default_rng(seed)
        settings = rng.uniform(120, 250, (100, 3)).round(1)
        y = (settings.sum(axis=1) / 20 + rng.normal(size=100)).repeat(5) + rng.normal(0, 0.3, 500)
        model = LogisticSumRegressor(2, random_state=0)
        with warnings.catch_warnings(action="ignore"):
            assert model.fit(settings.repeat(5, axis=0), y).cycles_ == []


def test_both_ends_of_a_wide_range_get_limits_in_proportion():
    corners, hits = np.array([[0.1, 0.1], [0.9, 0.9]]), []
    truth = exp(corners @ [5, 3])
    for seed in range(20):
        X, _, y = growth(seed)
        limits = LogisticSumRegressor(random_state=seed).fit(X, y).predict_interval(corners)
        # Least squares on the logarithms gives a width of about 0.15 of the mean.
        assert (width(limits) < 0.45 * truth).all()
        hits.extend(covers(limits, truth))
    assert_covers(hits)


def test_a_multiplicative_fit_is_of_the_mean_and_not_the_median():
    X, mean, y = growth(0, 2000, 0.7)
    model = LogisticSumRegressor(random_state=0).fit(X, y)
    assert model.multiplicative_
    assert_allclose(np.mean(model.predict(X) / mean), 1, atol=0.06)  # the median's is 0.78


def test_a_multiplicative_fit_does_not_explode_at_a_far_row():
    X, _, y = growth(0)
    model, far = LogisticSumRegressor(random_state=0).fit(X, y), [[3, 3], [100, 100]]
    assert model.predict(far).max() <= 3.001 * y.max()
    assert model.predict_interval(far, kind="prediction").max() < 20 * y.max()


@pytest.mark.parametrize("method", METHODS)
def test_every_method_agrees_on_a_multiplicative_fit(method):
    X, _, y = growth(1)
    model = LogisticSumRegressor(random_state=0).fit(X, y)
    rows = [[0.1, 0.1], [0.5, 0.5], [0.9, 0.9]]
    assert_allclose(limits_by(model, rows, method), limits_by(model, rows, "delta"), rtol=0.25)


@pytest.mark.parametrize("n_outputs", [1, 2])
@pytest.mark.parametrize(
    ("model", "activation"),
    [(LogisticSumRegressor(), expit), (NetworkRegressor((4, 3), n_init=1), np.tanh)],
)
def test_the_link_is_an_ordinary_layer_of_the_weights(model, activation, n_outputs):
    X, mean, y = growth(2)
    Y = np.column_stack([y, np.random.default_rng(0).gamma(25, mean**0.7)])[:, :n_outputs]
    model.set_params(random_state=0).fit(X, Y)
    assert model.multiplicative_
    expected = model.predict(2 * X).reshape(len(X), -1)
    assert_allclose(forward_pass(model, 2 * X, activation), expected, rtol=1e-7)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict_interval(X), model.predict_interval(X))


def test_the_link_follows_the_exponential_and_has_the_right_derivatives():
    rng = np.random.default_rng(0)
    link = Link.standardising(targets := rng.lognormal(0, 3, (2, 50)))
    assert_allclose(link.values_and_slopes(link.sums_of_targets(targets))[0], targets, rtol=0.005)
    network, inputs = Network((2, 3, 2), True, True, link=link), rng.normal(size=(1, 2, 5))
    theta, steps = rng.normal(size=(1, network.n_params)), 1e-6 * np.eye(network.n_params)
    above, below = (network.evaluate(theta + own, inputs).values() for own in (steps, -steps))
    jacobian = network.evaluate(theta, inputs).jacobian()[0]
    assert_allclose(jacobian, (above - below) / 2e-6, rtol=1e-5, atol=1e-6)
