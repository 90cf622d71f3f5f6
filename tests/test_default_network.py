"""The default network on data that gentle units on standardised inputs get wrong."""

import pickle
import warnings

import numpy as np
import pytest
from cases import assert_covers, assert_rate, covers, width
from numpy import pi, sin
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from scipy.stats import binom, rankdata
from sklearn.exceptions import ConvergenceWarning

from sklearn_nlci import LogisticSumRegressor, NetworkRegressor
from sklearn_nlci._fitting.interactions import clearest_cells, strongest_plane_wave
from sklearn_nlci._fitting.periodogram import strongest_waves


def cycles(k, n_rows, n_features=1):
    def draw(rng):
        X = rng.random((n_rows, n_features))
        return X, sin(2 * pi * k * X[:, 0]), 0.3

    return draw


def chirp(k, n_rows):
    """Its cycles shorten along x, so that it has no period."""

    def draw(rng):
        X = rng.random((n_rows, 1))
        return X, sin(pi * k * X[:, 0] * (1 + X[:, 0])), 0.3

    return draw


def plane_wave(n_rows, *cycles):
    def draw(rng):
        X = rng.random((n_rows, len(cycles)))
        return X, sin(2 * pi * X @ cycles), 0.3

    return draw


def chequerboard(rng):
    X = rng.random((400, 3))
    return X, 2 * sin(5 * pi * X[:, 0]) * sin(5 * pi * X[:, 1]), 0.3


def ripple_on_a_slope(rng):
    X = rng.random((300, 6))
    return X, X.sum(axis=1) + 0.4 * sin(8 * X.sum(axis=1)), 0.3


def start_and_end(rng):
    start, duration = rng.uniform(0, 365, 300), rng.uniform(0, 10, 300)
    return np.column_stack([start, start + duration]), (duration - 5) ** 2 / 12, 0.3


def wave_in_one_level(rng):
    X = np.hstack([rng.random((2000, 2)), np.eye(5)[rng.integers(5, size=2000)]])
    return X, X[:, 1] + X[:, 2] * sin(12 * X[:, 0]), 0.3


def counts_as_inputs(rng):
    X = np.floor(rng.lognormal(1, 1, (300, 2)))
    return X, sin(2 * np.log1p(X)).sum(axis=1), 0.3


def doses(rng):
    x = np.repeat(10.0 ** np.arange(-3, 4), 6)
    return x[:, None], 100 * x / (0.1 + x), 5


def lognormal_inputs(rng):
    X = rng.lognormal(0, 1.5, (200, 2))
    return X, np.log(X).sum(axis=1), 0.5


def one_far_row(rng):
    X, mean, noise = cycles(1, 100)(rng)
    X[0] = 999
    return X, mean, noise


def far_rows_on_both_sides(rng):
    X, mean, noise = one_far_row(rng)
    X[1] = -999
    return X, mean, noise


def many_outputs(rng):
    X = rng.normal(size=(100, 10))
    return X, X, 0.2


def fitted(draw, seed, model=None):
    rng = np.random.default_rng(seed)
    X, mean, noise = draw(rng)
    model = model or LogisticSumRegressor()
    return model.set_params(random_state=seed).fit(X, rng.normal(mean, noise)), X, mean


@pytest.mark.parametrize(
    ("draw", "n_sets", "most_error"),
    [
        (cycles(6, 72), 6, 0.3),
        (cycles(12, 400), 2, 0.16),
        (chirp(10, 400), 2, 0.16),
        (cycles(5, 300, n_features=4), 3, 0.25),
        (plane_wave(300, 3, -4), 2, 0.25),
        (plane_wave(250, 0, 2, 0, 3, 0, 0), 2, 0.25),
        (plane_wave(400, *[1.5] * 5), 2, 0.25),
        (chequerboard, 1, 0.3),
        (ripple_on_a_slope, 2, 0.18),
        (start_and_end, 3, 0.12),
        (wave_in_one_level, 1, 0.15),
        (counts_as_inputs, 3, 0.14),
        (doses, 10, 2.5),
        (lognormal_inputs, 6, 0.22),
        (one_far_row, 10, 0.12),
        (far_rows_on_both_sides, 5, 0.14),
        (many_outputs, 1, 0.22),
    ],
)
def test_hard_means_are_found_and_covered(draw, n_sets, most_error):
    errors, shares = [], []
    for seed in range(n_sets):
        model, X, mean = fitted(draw, seed)
        errors.append(np.sqrt(np.mean((model.predict(X) - mean) ** 2)))
        shares.append(covers(model.predict_interval(X), mean).mean())
    assert np.mean(errors) < most_error
    # A data set holds at least as many independent errors as the fit has parameters.
    n_trials = n_sets * int(model.effective_params_)
    assert np.mean(shares) >= binom.ppf(0.001, n_trials, 0.95) / n_trials


def test_a_start_that_missed_a_cycle_is_left_out_of_the_average(monkeypatch):
    monkeypatch.setattr("sklearn_nlci._fitting.default_network.MOST_PERIODS", 0)
    for seed in range(4):
        model, X, mean = fitted(cycles(12, 1000), seed)
        # A fit of 100 parameters has this error. One missed cycle in four starts gives more.
        assert np.std(model.predict(X) - mean) < 0.3 * np.sqrt(100 / 1000)


def test_a_wave_that_few_rows_cannot_pin_down_is_covered():
    hits = []
    for seed in range(40):
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            model, X, mean = fitted(cycles(4, 30), seed)
        hits.append(covers(model.predict_interval(X), mean)[0])
    assert_covers(hits)


def test_the_periodogram_is_the_energy_of_a_fitted_wave():
    rng = np.random.default_rng(0)
    x = rng.integers(360, size=90) / 359  # at the centres of the bins, where binning is exact
    x[:2] = 0, 1
    waves = np.exp(2j * pi * 7 * x * 359 / 360)
    residuals = waves.real + rng.normal(size=90)
    residuals -= residuals.mean()
    left = np.linalg.lstsq(np.c_[waves.real, waves.imag], residuals)[1]
    energy, _ = strongest_waves(x[None], residuals[None])
    assert_allclose(energy[0], residuals @ residuals - left)


def test_a_ripple_that_only_many_rows_show_is_covered():
    def draw(rng):
        X = rng.random((20_000, 1))
        return X, X[:, 0] + 0.05 * sin(30 * pi * X[:, 0]), 0.5

    model, X, mean = fitted(draw, 0)
    assert_covers(covers(model.predict_interval(X[:30]), mean[:30]))


# Not strict: twelve data sets show so slight a bias only at times.
@pytest.mark.xfail(reason="over 300 data sets, the total is 3.6% too high", strict=False)
def test_predictions_of_mostly_zero_amounts_add_up_to_their_total():
    ratios = []
    for seed in range(12):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(400, 3))
        y = (rng.random(400) < expit(X[:, 0] - 2)) * rng.gamma(2, 50 * np.exp(X[:, 1] / 2))
        ratios.append(LogisticSumRegressor(random_state=seed).fit(X, y).predict(X).sum() / y.sum())
    assert abs(np.mean(ratios) - 1) < 3 * np.std(ratios, ddof=1) / np.sqrt(len(ratios))


def test_a_plane_wave_is_found_at_its_own_frequencies():
    rng = np.random.default_rng(0)
    inputs, frequencies = rng.random((4, 500)), np.array([0, 17.0, 0, -23.0])
    residuals = sin(frequencies @ inputs + 1)[None]
    wave = strongest_plane_wave(inputs, np.arange(4), residuals, 1, budget=1e5)
    assert_allclose(wave.frequencies * np.sign(wave.frequencies[1]), frequencies, atol=1e-3)
    assert_allclose(wave.energies, np.sum(residuals**2), rtol=1e-6)


def test_uneven_noise_does_not_agree_within_cells():
    rng, alarms = np.random.default_rng(0), []
    for _ in range(200):
        X = rng.random((200, 3))
        residuals = rng.normal(0, 0.2 + 2 * X[:, 0] * X[:, 1])
        cells = clearest_cells(rankdata(X, axis=0), residuals[None] / residuals.std(), 1, 1e5)
        alarms.append(cells.chance()[0] < 0.05)
    assert np.sum(alarms) <= binom.ppf(0.999, len(alarms), 0.05)


def test_many_inputs_with_few_rows_cover():
    shares = []
    for seed in range(10):
        rng = np.random.default_rng(seed)
        X = rng.normal(size=(300, 50))
        mean = X.sum(axis=1) / np.sqrt(50)
        model = LogisticSumRegressor(random_state=seed).fit(X[:100], rng.normal(mean[:100], 0.5))
        shares.append(covers(model.predict_interval(X[100:]), mean[100:]).mean())
    # The truth at new rows varies in 50 directions, and the fit's scale counts for several.
    assert np.mean(shares) >= binom.ppf(0.001, 250, 0.95) / 250


def test_a_faint_signal_is_covered_where_the_fit_is_flat():
    hits = []
    for seed in range(100):
        rng = np.random.default_rng(seed)
        x = rng.random((100, 1))
        model = LogisticSumRegressor(random_state=seed)
        model.fit(x, rng.normal(0.4 * sin(4 * pi * x[:, 0]), 1))
        hits.append(covers(model.predict_interval(x[:1]), 0.4 * sin(4 * pi * x[0])).item())
    assert_covers(hits)


def test_a_band_holds_at_the_steep_end_of_a_logarithm():
    hits, grid = [], np.linspace(0, 1, 6)[:, None]
    for seed in range(50):
        rng = np.random.default_rng(seed)
        x = rng.random((80, 1))
        model = LogisticSumRegressor(random_state=seed)
        model.fit(x, rng.normal(np.log(x[:, 0] + 0.02), 0.3))
        band = model.predict_interval(grid, simultaneous=True)
        hits.append(covers(band, np.log(grid[:, 0] + 0.02)).all())
    assert_covers(hits)


@pytest.mark.parametrize("levels", [[0, 5], [0, 1, 2, 5]])
def test_replicates_with_constant_noise_get_no_law(levels):
    x, between = np.repeat(levels, 30).astype(float), np.linspace(0, 5, 21)[:, None]
    for seed in range(5):
        y = np.random.default_rng(seed).normal(0.2 * x, 0.3)
        model = LogisticSumRegressor(random_state=seed).fit(x[:, None], y)
        assert width(model.predict_interval(between, kind="prediction")).max() < 2 * 3.92 * 0.3


def test_zeros_and_ones_in_perfect_order_leave_the_threshold_in_doubt():
    x = np.linspace(0, 1, 40)
    model = LogisticSumRegressor(random_state=0).fit(x[:, None], x > 0.5)
    # A probability of 0.1 at the third row before the change explains these data well.
    assert model.predict_interval(x[17:18, None])[0, 1] > 0.1


def test_many_tied_levels_that_are_fitted_exactly_add_no_noise():
    rng = np.random.default_rng(0)
    y, other = rng.integers(40, size=400) * 1.0, rng.random(400)
    model = LogisticSumRegressor(random_state=0).fit(np.c_[y + other, other], y)
    assert model.noise_std_ < 0.01


def test_whole_number_ratings_are_covered():
    hits = []
    for rng in map(np.random.default_rng, range(60)):
        x = rng.random(100)
        y = np.floor(1.5 * x + rng.random(100)) - 3
        model = LogisticSumRegressor(random_state=0).fit(x[:, None], y)
        hits.append(covers(model.predict_interval([[0.6], [0.73]]), np.array([-2.1, -1.905])))
    for own in np.transpose(hits):
        assert_covers(own)


def test_an_easy_fit_keeps_its_size_and_has_no_warps():
    model, X, _ = fitted(cycles(1, 100), 0)
    assert model.n_units_ == 8 and model.warps_ == []
    assert_array_equal(model.expand_features(X), X)


def test_a_deep_network_tries_steeper_starts_at_its_own_size():
    model, X, mean = fitted(chirp(8, 300), 0, NetworkRegressor())
    assert [weights.shape for weights in model.coefs_] == [(1, 10), (10, 10), (10, 1)]
    assert np.std(model.predict(X) - mean) < 0.3  # a flat line's is 0.7


@pytest.mark.parametrize("method", ["delta", "profile", "bootstrap"])
def test_structure_that_a_fixed_size_cannot_remove_is_covered_and_warned_of(method):
    with pytest.warns(ConvergenceWarning, match="could not follow the data"):
        model, X, mean = fitted(chirp(8, 300), 0, LogisticSumRegressor(2))
    assert model.n_units_ == 2
    options = {"n_resamples": 99} if method == "bootstrap" else {}
    assert_covers(covers(model.predict_interval(X[:30], method, **options), mean[:30]))
    # New observations vary as y does: the misfit must not count twice.
    assert width(model.predict_interval(X, kind="prediction")).mean() < 4.4 * np.sqrt(0.5 + 0.09)


def test_waves_too_fine_for_any_retry_are_covered_and_warned_of():
    with pytest.warns(ConvergenceWarning, match="could not follow the data"):
        model, X, mean = fitted(chirp(40, 400), 0)
    assert_covers(covers(model.predict_interval(X[:30]), mean[:30]))


def test_weights_on_the_expanded_features_reproduce_predictions_and_survive_a_pickle():
    model, X, _ = fitted(doses, 0)
    [(feature, origin, scale)] = model.warps_
    inputs = model.expand_features(X)
    assert_allclose(inputs, np.hstack([X, np.arcsinh((X[:, [feature]] - origin) / scale)]))
    hidden = expit(inputs @ model.coefs_[0] + model.intercepts_[0])
    assert_allclose((hidden @ model.coefs_[1] + model.intercepts_[1])[:, 0], model.predict(X))
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict_interval(3 * X), model.predict_interval(3 * X))


def test_a_ridge_is_folded_into_the_weights_and_survives_a_pickle():
    model, X, mean = fitted(plane_wave(200, 2, -3, 0), 0)
    assert model._fit.model.ridges and len(model.coefs_[0]) == 3
    hidden = expit(X @ model.coefs_[0] + model.intercepts_[0])
    assert_allclose((hidden @ model.coefs_[1] + model.intercepts_[1])[:, 0], model.predict(X))
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict_interval(3 * X), model.predict_interval(3 * X))
    for method, options in {"profile": {}, "bootstrap": {"n_resamples": 99}}.items():
        assert_covers(covers(loaded.predict_interval(X[:8], method, **options), mean[:8]))


@pytest.mark.parametrize("alpha", [0, 0.1])
def test_a_stated_decay_keeps_the_raw_inputs(alpha):
    model, *_ = fitted(doses, 0, LogisticSumRegressor(1, alpha=alpha))
    assert model.warps_ == [] and len(model.coefs_[0]) == 1


def test_warps_do_not_depend_on_units_or_order():
    X, mean, _ = lognormal_inputs(np.random.default_rng(0))
    y = np.random.default_rng(1).normal(mean, 0.5)
    moved = 1e6 * X[::-1] + 273
    first = LogisticSumRegressor(random_state=0).fit(X, y).predict_interval(X[::-1])
    second = LogisticSumRegressor(random_state=0).fit(moved, y[::-1]).predict_interval(moved)
    assert_allclose(first, second, atol=1e-5)


def test_inverse_prediction_reads_a_warped_input_in_the_users_units():
    rng = np.random.default_rng(0)
    x = 10 ** rng.uniform(-3, 3, 100)
    model = LogisticSumRegressor(random_state=0).fit(x[:, None], rng.normal(np.log10(x), 0.05))
    estimate, lower, upper = np.ravel(model.inverse_interval(1.0))
    assert 5 < lower < estimate < upper < 20


def test_a_level_seen_in_one_row_has_no_great_lever():
    hits = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X = np.hstack([rng.normal(size=(300, 2)), np.eye(300)[:, :10]])
        mean = X[:, 0] + sin(X[:, 1])
        model = LogisticSumRegressor(random_state=seed).fit(X, rng.normal(mean, 0.3))
        new = np.hstack([X[-10:, :2], np.eye(10)])
        limits = model.predict_interval(new)
        # That one row alone gives a width of four times the noise. A long lever gives ten.
        assert np.median(width(limits)) < 7 * 0.3
        hits += list(covers(limits, mean[-10:]))
    assert_covers(hits)


def test_doubt_grows_off_the_line_of_correlated_inputs():
    hits = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        X = rng.multivariate_normal([0, 0], [[1, 0.98], [0.98, 1]], 200)
        model = LogisticSumRegressor(random_state=seed).fit(X, rng.normal(X.prod(axis=1), 0.2))
        hits.append(covers(model.predict_interval([[1, -1]]), -1).item())
    assert_covers(hits)


def test_doubt_stays_bounded_far_past_a_skewed_input():
    model, X, mean = fitted(lognormal_inputs, 0)
    limits = model.predict_interval(X.max(axis=0) * np.array([[2.4], [1e3], [1e100]]))
    assert width(limits)[0] < np.ptp(mean) and width(limits).max() < 7 * np.ptp(mean)


def test_doubt_past_the_edge_of_a_line_falls_with_the_noise():
    rng = np.random.default_rng(0)
    x, errors = rng.random((200, 1)), rng.normal(size=200)
    loud, quiet = (
        width(
            LogisticSumRegressor(random_state=0)
            .fit(x, x[:, 0] + s * errors)
            .predict_interval([[1.4]])
        )
        for s in (0.2, 0.002)
    )
    assert quiet < loud / 4


def test_a_line_is_covered_far_past_the_largest_of_a_skewed_input():
    hits = []
    for rng in map(np.random.default_rng, range(15)):
        X = rng.lognormal(size=(200, 2))
        model = LogisticSumRegressor(random_state=0).fit(X, X.sum(1) * rng.normal(1, 0.1, 200))
        row = np.array([[1.5 * X[:, 0].max(), 1]])
        hits.append(covers(model.predict_interval(row)[0], row.sum()))
    assert_rate(np.mean(hits), 0.95, len(hits))


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, x: rng.exponential(1 + 0.2 * x),
        lambda rng, x: rng.normal(x / 2) + 15 * rng.binomial(1, 0.25, len(x)),
        lambda rng, x: 1 + rng.binomial(1, 0.2, len(x)),
        lambda rng, x: -rng.lognormal(size=len(x)),
    ],
)
@pytest.mark.parametrize("n_levels", [2, 1000])
def test_a_faint_signal_in_skewed_noise_is_fitted_at_its_mean(draw, n_levels):
    x = np.arange(1000) % n_levels / (n_levels - 1)
    for seed in range(3):
        y = draw(np.random.default_rng(seed), x)
        model = LogisticSumRegressor(random_state=seed).fit(x[:, None], y)
        assert abs(model.predict(x[:, None]).mean() - y.mean()) < y.std() / np.sqrt(len(y))


@pytest.mark.parametrize(
    ("truth", "least"),
    [
        (lambda X: 2 * (X[:, :2] > 0).all(axis=1) + X[:, 2], 0.93),
        # No sum of a few ridges is a checkerboard. Its weights alone cover under 0.80.
        (lambda X: np.sign(X[:, 0] * X[:, 1]), 0.87),
    ],
)
def test_signal_that_passes_for_noise_widens_only_the_confidence_interval(truth, least):
    shares = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        X, X_new = rng.uniform(-1, 1, (2, 300, 5))
        model = LogisticSumRegressor(random_state=seed).fit(X, rng.normal(truth(X), 0.3))
        new = covers(
            model.predict_interval(X_new, kind="prediction"), rng.normal(truth(X_new), 0.3)
        )
        shares.append([covers(model.predict_interval(X_new), truth(X_new)).mean(), new.mean()])
    confidence, prediction = np.mean(shares, axis=0)
    assert confidence > least
    assert 0.93 < prediction < 0.97


def test_idle_features_are_not_used_to_fit_the_noise():
    rng = np.random.default_rng(0)
    X, X_new = rng.random((2, 1000, 20))
    y = rng.normal(X[:, :2] @ [3, 2], 0.3)
    model = LogisticSumRegressor(random_state=0).fit(X, y)
    # If all four members fit the noise, they spend 250 parameters and err by 0.13.
    assert model.effective_params_ < 170
    assert np.std(model.predict(X_new) - X_new[:, :2] @ [3, 2]) < 0.11


@pytest.mark.xfail(reason="it errs by 0.130, against a bound of 0.123", strict=True)
def test_idle_features_cost_at_most_twice_the_error_of_least_squares():
    rng = np.random.default_rng(0)
    X, X_new = rng.random((2, 500, 20))
    y = rng.normal(X[:, :2] @ [3, 2], 0.3)
    model = LogisticSumRegressor(random_state=0).fit(X, y)
    # Least squares on all twenty would err by 0.3 * sqrt(21 / 500).
    assert np.std(model.predict(X_new) - X_new[:, :2] @ [3, 2]) < 2 * 0.3 * np.sqrt(21 / 500)


def test_chance_structure_does_not_keep_the_limits_of_many_rows_wide():
    for seed in range(3):
        rng = np.random.default_rng(seed)
        X = rng.random((20_000, 2))
        y = X[:, 0] / 2 + (0.3 + X[:, 0]) * (rng.exponential(size=len(X)) - 1)
        model = LogisticSumRegressor(random_state=seed).fit(X, y)
        # A plane's own limits are about 0.04 wide.
        assert width(model.predict_interval(X[:200])).mean() < 0.12
