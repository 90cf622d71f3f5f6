"""One test for each kind of fault that tiny or degenerate random problems have shown."""

import numpy as np
import pytest
from cases import ESTIMATORS, covers, limits_by, s_curve, width
from scipy.stats import binom
from sklearn.exceptions import ConvergenceWarning

from sklearn_nlci import CurveRegressor, LogisticSumRegressor, NetworkRegressor


def test_an_exact_fit_counts_as_converged():
    X = np.array([[0.0], [1], [3], [4], [6]])
    X = X.repeat(2, axis=0)
    model = LogisticSumRegressor(3, alpha=0, random_state=0).fit(X, np.sin(X[:, 0]))
    assert model.converged_ and model.bootstrap(50).n_failed == 0


def test_a_minimum_at_infinity_counts_as_converged():
    X, _ = s_curve(30)
    model = LogisticSumRegressor(2, alpha=0, random_state=0).fit(
        X, np.random.default_rng(0).normal(X[:, 0] ** 2, 0.01)
    )
    assert model.converged_ and model.bootstrap(50).n_failed == 0


def test_resamples_with_too_few_distinct_rows_converge():
    model = LogisticSumRegressor(1, alpha=0.01, random_state=0).fit(
        [[0, 1], [1, 3], [2, 2]], [0, 1, 0.2]
    )
    assert model.bootstrap(99, "pairs").n_failed == 0


def test_a_saturated_unit_leaves_a_positive_width(bean):
    assert width(bean.predict_interval([[-500.0]], "bca")) > 0


def test_a_band_around_a_constant_is_not_nan():
    model = NetworkRegressor((3, 2), random_state=0).fit(s_curve()[0], np.zeros(40))
    limits = model.predict_interval(
        [[0.0], [1.0]], "percentile", simultaneous=True, resampling="pairs"
    )
    assert np.abs(limits).max() < 1e-9


def test_overflow_far_from_the_data_raises_no_numpy_warning():
    X, y = s_curve()
    model = CurveRegressor(lambda x, a, b: a * np.exp(b * x), [1, 1]).fit(X, np.exp(X[:, 0]) + y)
    assert np.isinf(model.predict([[400.0]], return_std=True)[1])


def test_a_profile_from_a_wild_first_guess_ends():
    X, y = s_curve(8, seed=1)
    model = LogisticSumRegressor(1, alpha=0, random_state=0).fit(
        X, np.sign(X[:, 0]) + 0.3 * (y - np.tanh(X[:, 0]))
    )
    assert not np.isnan(model.predict_interval(np.linspace(-1, 1, 9)[:, None], "profile")).any()


@pytest.mark.parametrize("name", ["default", "deep"])
def test_decay_does_not_spiral_to_interpolation(name):
    for seed in range(15):
        rng = np.random.default_rng(seed)
        X = rng.lognormal(size=(60, 11))
        model = ESTIMATORS[name]().fit(X[:30], rng.normal(np.log(X[:30, 0])).round())
        assert np.median(width(limits_by(model, X[30:], "delta"))) < 10


@pytest.mark.parametrize("n_rows", [3, 4])
def test_the_defaults_are_not_overconfident_on_a_handful_of_rows(n_rows):
    x, hits = np.linspace(0, 10, n_rows), []
    for rng in map(np.random.default_rng, range(200)):
        model = LogisticSumRegressor(random_state=0).fit(x[:, None], rng.normal(x, 0.3))
        new = rng.uniform(0, 10)
        hits.append(covers(limits_by(model, [[new]], "delta")[0], rng.normal(new, 0.3)))
    assert sum(hits) >= binom.ppf(0.001, len(hits), 0.95)


def test_limits_from_tied_resamples_are_not_passed_off_as_exact():
    model = CurveRegressor(lambda x, a: a, [0], random_state=0).fit([[0], [1], [2]], [0, 1, 5])
    with pytest.warns(ConvergenceWarning, match="NaN"):
        limits = model.predict_interval(
            [[0]], "percentile", resampling="pairs", confidence_level=0.01
        )
    assert np.isnan(limits).all()


def test_profiles_of_two_outputs_with_no_noise_are_found():
    X, y = s_curve(20, noise=0)
    Y = np.column_stack([np.sign(y), np.sign(y)])
    assert np.isfinite(ESTIMATORS["default"]().fit(X, Y).predict_interval(X[:2], "profile")).all()


def test_a_profile_copes_with_more_weights_than_rows():
    X = np.array([[0.0], [0], [1], [1], [3]])
    model = LogisticSumRegressor(2, alpha=0, random_state=0).fit(X, [0, 0.2, 1, 1.3, 0.4])
    assert np.isinf(model.parameter_interval("profile")).all()  # three points settle no weight


def test_wald_limits_are_infinite_where_the_curve_is_flat_beside_its_doubt():
    X, y = s_curve(noise=0.3)
    model = ESTIMATORS["curve"]().fit(X, y)
    nearly_top = model.params_[0] + model.params_[1] * (1 - 1e-9)
    assert model.inverse_interval(nearly_top, "wald")[1:] == (-np.inf, np.inf)


def test_blocks_resample_a_fit_that_has_lost_rank():
    X, y = s_curve()
    model = CurveRegressor(lambda x, a, b, c: a + b * c * x, [0, 1, 1], n_init=1).fit(X, y)
    assert np.isfinite(
        model.predict_interval(X, "basic", resampling="blocks", n_resamples=59)
    ).all()
