"""Weights are precisions, and a curve's intervals follow the noise."""

import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from cases import ESTIMATORS, METHODS, assert_rate, covers, limits_by, line, s_curve, width
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import curve_fit

from sklearn_nlci import CurveRegressor, LogisticSumRegressor
from sklearn_nlci._noise.powers import _log_pivots

DOSES = np.repeat([0.1, 0.3, 1, 3, 10, 30], 4)
QUERY = np.array([[-2.0], [0.3], [1.5]])


def saturation(x, top, half):
    return top * x / (half + x)


def fit_saturation(x, y, noise="auto", **given):
    return CurveRegressor(saturation, [10, 2], noise=noise, random_state=0).fit(
        x[:, None], y, **given
    )


def proportional(seed):
    return saturation(DOSES, 10, 2) * np.random.default_rng(seed).normal(1, 0.1, len(DOSES))


@pytest.mark.parametrize("unit", [1, 1e-2, 1e18])
def test_whole_number_weights_are_those_of_weighted_least_squares(unit):
    x = np.repeat([0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1], 2)
    y, weights = np.random.default_rng(0).normal(1 + x, 0.1 * x**0.5), (1 / x).round()
    model = CurveRegressor(line, [0, 1]).fit(x[:, None], y, unit * weights)
    assert model.dof_ == 12
    expected = sm.WLS(y, sm.add_constant(x), weights).fit().conf_int()
    assert_allclose(model.parameter_interval(), expected, rtol=1e-7)


@pytest.mark.parametrize("name", ESTIMATORS)
def test_one_fractional_weight_changes_little(name):
    weights = np.full(40, 100.0)
    whole = ESTIMATORS[name]().fit(*s_curve(), weights).predict_interval(QUERY)
    weights[0] = 100.5
    assert_allclose(
        ESTIMATORS[name]().fit(*s_curve(), weights).predict_interval(QUERY), whole, atol=1e-3
    )


def test_repeated_rows_count_in_the_textbook_case():
    X, y = s_curve(10)
    for name in ("textbook", "curve"):
        assert ESTIMATORS[name]().fit(X.repeat(3, axis=0), y.repeat(3)).dof_ == 26


def test_group_means_weighted_by_their_sizes_cover():
    x, hits = np.geomspace(0.1, 30, 15), []
    for rng in map(np.random.default_rng, range(150)):
        sizes = rng.integers(5, 50, len(x))
        model = fit_saturation(
            x, rng.normal(saturation(x, 10, 2), sizes**-0.5), sample_weight=sizes
        )
        hits.append(covers(model.predict_interval([[3.0]])[0], 6))
    assert_rate(np.mean(hits), 0.95, len(hits))


@pytest.mark.parametrize(
    ("model", "n_trials"),
    [(CurveRegressor(saturation, [10, 2]), 150), (LogisticSumRegressor(random_state=0), 80)],
)
def test_importance_weights_cover(model, n_trials):
    hits = []
    for rng in map(np.random.default_rng, range(n_trials)):
        x, new = rng.uniform(0, 30, 200), rng.uniform(3, 27)
        model.fit(x[:, None], rng.normal(saturation(x, 10, 2), 0.5), rng.lognormal(0, 1.2, 200))
        hits.append(covers(model.predict_interval([[new]])[0], saturation(new, 10, 2)))
        assert model.noise_varies_
    assert_rate(np.mean(hits), 0.95, n_trials)


@pytest.mark.parametrize(
    ("method", "n_trials"), [("delta", 300), ("profile", 120), ("bootstrap", 120)]
)
def test_intervals_cover_under_proportional_noise(method, n_trials):
    hits, options = [], {"n_resamples": 199} if method == "bootstrap" else {}
    for seed in range(n_trials):
        model, new = fit_saturation(DOSES, proportional(seed)), proportional([seed, 1])[[0, -1]]
        ends = model.predict_interval(DOSES[[0, -1], None], method, kind="prediction", **options)
        hits.append(
            [*covers(model.parameter_interval(method, **options), [10, 2]), *covers(ends, new)]
        )
    assert_rate(np.mean(hits, axis=0), 0.95, n_trials)


def test_counts_get_limits_that_grow_with_their_mean():
    x, hits = np.linspace(0, 10, 24), []
    for rng in map(np.random.default_rng, range(200)):
        model = CurveRegressor(line, [10, 20]).fit(x[:, None], rng.poisson(line(x, 10, 20)))
        hits.append(
            covers(model.predict_interval([[10.0]], kind="prediction")[0], rng.poisson(210))
        )
    assert_rate(np.mean(hits), 0.95, len(hits))


def test_constant_noise_nearly_always_keeps_the_textbook_intervals():
    n_changed = 0
    for rng in map(np.random.default_rng, range(300)):
        y = rng.normal(saturation(DOSES, 10, 2), 0.3)
        n_changed += fit_saturation(DOSES, y).noise_varies_
    assert n_changed <= stats.binom.ppf(0.99, 300, 0.02)
    limits = [
        fit_saturation(DOSES, y, noise).parameter_interval() for noise in ("auto", "constant")
    ]
    assert_array_equal(*limits)


def test_only_varying_noise_moves_the_estimates():
    y = proportional(0)
    plain = curve_fit(saturation, DOSES, y, [10, 2], xtol=1e-14, ftol=1e-14)[0]
    auto, varying = (fit_saturation(DOSES, y, noise) for noise in ("auto", "varying"))
    assert auto.noise_varies_
    assert_allclose(auto.params_, plain, rtol=1e-7)
    assert (np.diag(varying.covariance_) < np.diag(auto.covariance_)).all()
    assert f"{auto.covariance_[0, 0] ** 0.5:.6g}" in auto.summary()


@pytest.mark.parametrize("method", METHODS)
def test_a_learned_law_survives_saving(method):
    model = fit_saturation(DOSES, proportional(0), sample_weight=np.resize([1, 1e3], 24))
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(limits_by(loaded, [[2.0]], method), limits_by(model, [[2.0]], method))


def test_the_sandwich_is_hc3_for_parameters_and_predictions():
    X, _ = s_curve()
    y = np.random.default_rng(0).normal(X[:, 0], X[:, 0] ** 2)
    expected = sm.OLS(y, sm.add_constant(X)).fit(cov_type="HC3", use_t=True)
    model = CurveRegressor(line, [0, 1]).fit(X, y)
    assert_allclose(model.parameter_interval(covariance="sandwich"), expected.conf_int(), rtol=1e-7)
    assert_allclose(
        model.predict_interval(QUERY, covariance="sandwich"),
        expected.get_prediction(sm.add_constant(QUERY)).conf_int(),
        rtol=1e-7,
    )


def test_the_sandwich_on_ryegrass_is_a_little_above_rs_hc0(read_table):
    model = CurveRegressor(lambda x, b, c, d, e: c + (d - c) / (1 + (x / e) ** b), [3, 0.5, 8, 3])
    limits = model.fit(*read_table("ryegrass.csv")).parameter_interval(covariance="sandwich")
    ratios = width(limits) / (2 * stats.t.ppf(0.975, 20)) / [0.4403, 0.1171, 0.1547, 0.2619]
    assert (ratios > 1).all() and (ratios < 1.5).all()


def test_a_sandwich_is_refused_where_it_does_not_apply():
    with pytest.raises(ValueError, match="weight decay"):
        ESTIMATORS["default"]().fit(*s_curve()).predict_interval(QUERY, covariance="sandwich")
    with pytest.raises(ValueError, match="covariance does not apply"):
        ESTIMATORS["curve"]().fit(*s_curve()).predict_interval(QUERY, "bca", covariance="sandwich")


def test_a_blank_that_is_zero_by_definition_says_nothing_of_the_noise():
    x, n_changed = np.r_[0, 0, 0, DOSES], 0
    for rng in map(np.random.default_rng, range(50)):
        n_changed += fit_saturation(
            x, rng.normal(saturation(x, 10, 2), 0.3 * (x > 0))
        ).noise_varies_
    assert n_changed <= stats.binom.ppf(0.999, 50, 0.02)


def test_a_row_of_negligible_weight_does_not_set_the_noise_of_new_ones():
    (X, y), weights = s_curve(), np.r_[1e-12, np.ones(39)]
    slight, dropped = (ESTIMATORS["curve"]().fit(X, y, w) for w in (weights, weights.round()))
    assert_allclose(*(width(limits_by(m, QUERY, "delta")) for m in (slight, dropped)), rtol=0.1)


@pytest.mark.parametrize("method", ["delta", "profile"])
def test_a_curves_prediction_limits_follow_clearly_skewed_errors(method):
    x, errors, misses = np.linspace(0, 4, 200), stats.expon(-1), []
    for seed in range(20):
        y = line(x, 50, 3) + errors.rvs(200, random_state=seed)
        model = CurveRegressor(line, [50, 3]).fit(x[:, None], y)
        limits = model.predict_interval([[2]], method, kind="prediction", confidence_level=0.99)
        misses.append(errors.sf(limits[0, 1] - 56))
    assert np.mean(misses) < 0.01  # a normal law's limit is passed by 0.028, and 0.005 is due


@pytest.mark.parametrize(("noise", "errors"), [("auto", stats.norm), ("constant", stats.expon)])
def test_prediction_limits_are_otherwise_the_textbooks(noise, errors):
    x = np.linspace(0, 4, 100)
    y = line(x, 50, 3) + errors.rvs(size=100, random_state=0)
    limits = (
        CurveRegressor(line, [50, 3], noise=noise)
        .fit(x[:, None], y)
        .predict_interval(x[:, None], kind="prediction")
    )
    assert_allclose(limits, sm.OLS(y, sm.add_constant(x)).fit().get_prediction().conf_int(obs=True))


@pytest.mark.parametrize("decades", [1, 12])
def test_candidate_laws_have_accurate_pivots_under_any_weights(decades):
    rng = np.random.default_rng(0)
    table, weights = rng.normal(size=(2, 8, 3)), 10 ** rng.uniform(0, decades, (2, 40, 8))
    triangles = np.linalg.qr(weights[..., None] * table[:, None], mode="r")
    expected = np.log(np.abs(np.diagonal(triangles, axis1=2, axis2=3)))
    with np.errstate(all="ignore"):
        assert_allclose(_log_pivots(table, weights), expected, atol=1e-8)
