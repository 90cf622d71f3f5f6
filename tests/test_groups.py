"""Rows that depend on each other: in groups, or along a series."""

import pickle

import numpy as np
import pandas as pd
import pytest
from cases import assert_rate, covers
from numpy.testing import assert_allclose
from scipy import stats
from scipy.signal import lfilter
from sklearn import config_context
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from sklearn_nlci import (
    CurveRegressor,
    LogisticSumRegressor,
    NetworkRegressor,
    cross_val_interval,
    predict_interval,
    simulate_coverage,
)
from sklearn_nlci._noise.shapes import fit_tails

AT = np.array([[0.1], [0.5], [0.9]])


def line(x, a, b):
    return a + b * x


def curve(**options):
    return CurveRegressor(line, [0, 1], random_state=0, **options)


def subjects(n_groups=12, size=6, seed=0, constant=False):
    rng, groups = np.random.default_rng(seed), np.repeat(np.arange(n_groups), size)
    x = groups / (n_groups - 1) if constant else np.tile(np.linspace(0, 1, size), n_groups)
    y = 2 * x + 0.3 * rng.normal(size=n_groups)[groups] + 0.1 * rng.normal(size=len(x))
    return x[:, None], y, groups


def test_a_balanced_design_gives_the_t_interval_of_the_groups_own_estimates():
    X, y, groups = subjects()
    model = curve().fit(X, y, groups=groups)
    own = np.polyfit(X[:6, 0], y.reshape(12, 6).T, 1)[::-1]
    expected = np.transpose(stats.t.interval(0.95, 11, own.mean(axis=1), stats.sem(own, axis=1)))
    for method in ("delta", "profile"):
        assert_allclose(model.parameter_interval(method), expected, atol=1e-3)
    assert_allclose(model.covariance_, np.cov(own) / 12, rtol=1e-4)
    assert_allclose(model.params_, curve().fit(X, y).params_)
    assert model.dof_ == pytest.approx(11)
    assert "12, of 6 rows" in model.summary()


@pytest.mark.parametrize("scheme", ["residuals", "wild", "pairs", "blocks", "parametric"])
def test_every_scheme_resamples_groups(scheme):
    X, y, groups = subjects()
    model = curve().fit(X, y, groups=groups)
    expected = np.ptp(model.predict_interval(AT), axis=1)
    for method in ("bootstrap", "percentile", "bca"):
        limits = model.predict_interval(AT, method, resampling=scheme)
        assert_allclose(np.ptp(limits, axis=1), expected, rtol=0.12)


def test_intervals_cover_with_ten_groups_of_constant_inputs():
    hits = []
    for seed in range(100):
        X, y, groups = subjects(10, seed=seed, constant=True)
        model = curve().fit(X, y, groups=groups)
        low, high = model.predict_interval([[0.5]])[0]
        new = stats.norm.cdf(model.predict_interval([[0.5]], kind="prediction"), 1, 0.1**0.5)
        hits.append([low < 1 < high, np.ptp(new)])
    assert (np.sum(hits, axis=0) >= stats.binom.ppf(0.01, 100, 0.95)).all()


def network_and_widths_over_a_lines():
    X, y, groups = subjects(20, 10, constant=True)
    model = NetworkRegressor(random_state=0).fit(X, y, groups=groups)
    of_means = curve().fit(X[::10], y.reshape(20, 10).mean(axis=1)).predict_interval(AT)
    ratio = np.ptp(model.predict_interval(AT), axis=1) / np.ptp(of_means, axis=1)
    return model, ratio


def test_a_network_does_not_learn_its_groups():
    model, ratio = network_and_widths_over_a_lines()
    assert model.effective_params_ < 6
    assert_allclose(model.noise_std_, 0.1**0.5, rtol=0.3)
    assert (ratio < 2).all()


def test_a_network_is_less_sure_than_a_line_through_the_groups_means():
    assert (network_and_widths_over_a_lines()[1] > 1).all()


def test_few_degrees_of_freedom_stretch_the_tails_as_they_do_a_t():
    shape = fit_tails(stats.t.ppf(np.arange(1, 200)[None] / 200, 3), 50)
    nominal, doubtful = stats.t.ppf(0.975, [[[50]], [[1]]])
    stretch = shape.in_doubt(doubtful, np.ones((1, 1))) / shape.from_scores(nominal)
    assert_allclose(stretch, doubtful / nominal)


def test_a_network_covers_with_groups_of_constant_inputs():
    hits = []
    for seed in range(40):
        X, y, groups = subjects(20, 5, seed=seed, constant=True)
        model = LogisticSumRegressor(random_state=seed).fit(X, y, groups=groups)
        hits.append(covers(model.predict_interval(AT), 2 * AT[:, 0]))
    assert_rate(np.mean(hits, axis=0), 0.95, len(hits))


@pytest.mark.parametrize("model", [curve(), NetworkRegressor(random_state=0)])
def test_labels_row_order_and_saving_change_nothing(model):
    X, y, groups = subjects()
    expected = model.fit(X, y, groups=groups).predict_interval(AT, kind="prediction")
    order = np.random.default_rng(0).permutation(len(y))
    model.fit(X[order], y[order], groups=[f"subject {g}" for g in groups[order]])
    loaded = pickle.loads(pickle.dumps(model))
    assert_allclose(loaded.predict_interval(AT, kind="prediction"), expected)
    options = {"method": "bootstrap", "kind": "prediction", "n_resamples": 49}
    assert_allclose(loaded.predict_interval(AT, **options), model.predict_interval(AT, **options))


def test_a_networks_profile_is_about_as_wide_as_its_linearisation():
    X, y, groups = subjects()
    model = NetworkRegressor(random_state=0).fit(X, y, groups=groups)
    widths = [np.ptp(model.predict_interval(AT, method), axis=1) for method in ("profile", "delta")]
    assert_allclose(*widths, rtol=0.25)


def test_several_outputs_have_their_own_noise():
    X, y, groups = subjects(20)
    Y = np.column_stack([y, 10 * subjects(20, seed=1)[1]])
    model = NetworkRegressor(random_state=0).fit(X, Y, groups=groups)
    assert_allclose(model.noise_std_, [0.1**0.5, 10**0.5], rtol=0.35)
    errors = np.ptp(model.predict_interval([[0.5]]), axis=2)[0] / 4.2
    assert_allclose(errors, model.noise_std_ / 20**0.5, rtol=0.35)


def test_conformal_limits_count_groups_and_not_rows():
    for n_groups, finite in [(8, False), (40, True)]:
        X, y, groups = subjects(n_groups)
        model = curve().fit(X, y, groups=groups)
        assert (
            np.isfinite(model.predict_interval(AT, "conformal", kind="prediction")).all() == finite
        )


def test_groups_pass_through_wrappers_and_cross_validation():
    X, y, groups = subjects(20)
    expected = np.empty((len(y), 2))
    for train, test in GroupKFold().split(X, y, groups):
        model = curve().fit(X[train], y[train], groups=groups[train])
        expected[test] = model.predict_interval(X[test], kind="prediction")
    search = GridSearchCV(curve(), {"n_init": [1]}, cv=GroupKFold(2))
    for wrapper in (curve(), make_pipeline(FunctionTransformer(), curve()), search):
        assert_allclose(cross_val_interval(wrapper, X, y, groups=groups), expected, rtol=1e-5)
    with config_context(enable_metadata_routing=True):
        routed = make_pipeline(FunctionTransformer(), curve().set_fit_request(groups=True))
        routed.fit(X[train], y[train], groups=groups[train])
    assert_allclose(predict_interval(routed, AT), model.predict_interval(AT))


def test_bad_groups_are_refused():
    X, y, groups = subjects()
    for missing in (None, np.nan, pd.NA, pd.NaT):
        with pytest.raises(ValueError, match="1 missing labels"):
            curve().fit(X, y, groups=[missing, *map(str, groups[1:])])
    with pytest.raises(ValueError, match="one label a row"):
        curve().fit(X, y, groups=groups[1:])
    with pytest.raises(ValueError, match="too few groups"):
        curve().fit(X, y, sample_weight=groups == 0, groups=groups)
    with pytest.raises(ValueError, match="absolute_sigma"):
        curve(absolute_sigma=True).fit(X, y, sigma=1, groups=groups)
    model = curve().fit(X, y, groups=groups)
    with pytest.raises(ValueError, match="after a fit with groups"):
        model.lack_of_fit()
    with pytest.raises(ValueError, match="one stratum"):
        model.bootstrap(strata=X[:, 0])
    with pytest.raises(ValueError, match="groups"):
        simulate_coverage(model, X, AT)
    X, y, groups = subjects(2, constant=True)
    with pytest.warns(ConvergenceWarning, match="too few groups"):
        model = curve().fit(X, y, groups=groups)
    with pytest.raises(ValueError, match="too few groups"):
        model.predict_interval(AT)


def test_blocks_cover_under_serial_dependence():
    x, hits = np.linspace(0, 1, 80), 0
    for seed in range(60):
        errors = lfilter([0.2], [1, -0.7], np.random.default_rng(seed).normal(size=130))[50:]
        model = curve().fit(x[:, None], 2 * x + errors)
        limits = model.predict_interval([[0.5]], "bootstrap", resampling="blocks", n_resamples=199)
        hits += limits[0, 0] < 1 < limits[0, 1]
    assert hits >= stats.binom.ppf(0.01, 60, 0.95)


def test_blocks_tell_slow_errors_from_a_noise_that_varies():
    x, rng = np.linspace(0, 1, 200), np.random.default_rng(0)
    slow = [lfilter([0.1], [1, -0.9], rng.normal(size=300))[100:] for _ in range(5)]
    models = [curve().fit(x[:, None], 2 * x + errors) for errors in slow]
    assert any(model.noise_varies_ for model in models)
    for model, errors in zip(models, slow):
        constant = curve(noise="constant").fit(x[:, None], 2 * x + errors)
        found, expected = (m.bootstrap(499, "blocks").standard_error(AT) for m in (model, constant))
        assert_allclose(found, expected, rtol=0.02)
    fanning = curve().fit(x[:, None], rng.normal(2 * x, 0.02 + x**2))
    left, _, right = fanning.bootstrap(499, "blocks").standard_error(AT)
    assert right > 1.5 * left


def test_blocks_see_a_slow_drift_through_white_noise():
    x, errors = np.linspace(0, 1, 200), []
    for rng in map(np.random.default_rng, range(40)):
        drift = lfilter([0.19**0.5], [1, -0.9], rng.normal(size=300))[100:]
        model = curve().fit(x[:, None], 2 * x + drift + rng.normal(size=200))
        errors.append(model.bootstrap(199, "blocks").standard_error([[0.5]])[0])
    lags = np.abs(np.subtract.outer(np.arange(200), np.arange(200)))
    of_mean = np.sqrt(np.mean(0.9**lags) + 1 / 200)
    assert np.mean(errors) > 0.9 * of_mean


def test_a_new_row_is_covered_when_unequal_groups_differ_only_in_slope():
    at, rates = np.linspace(-1, 1, 21), []
    for rng in map(np.random.default_rng, range(150)):
        groups = np.repeat(np.arange(10), np.ceil(rng.lognormal(2, 1, 10)).astype(int))
        x = rng.uniform(-1, 1, len(groups))
        y = rng.normal(rng.normal(2, 1, 10)[groups] * x, 0.2)
        model = curve().fit(x[:, None], y, groups=groups)
        limits = model.predict_interval(at[:, None], kind="prediction").T
        rates.append(np.diff(stats.norm.cdf(limits, 2 * at, np.hypot(at, 0.2)), axis=0).mean())
    assert np.mean(rates) > 0.93


def test_inputs_of_whole_groups_do_not_give_each_group_a_noise_level():
    groups, n_laws = np.repeat(np.arange(20), 7), 0
    for rng in map(np.random.default_rng, range(12)):
        X = np.c_[rng.normal(size=(20, 4))[groups], rng.normal(size=140)]
        y = rng.normal(rng.normal(size=20)[groups], 0.3)
        n_laws += LogisticSumRegressor(random_state=0).fit(X, y, groups=groups).noise_varies_
    assert n_laws <= stats.binom.ppf(0.99, 12, 0.05)
