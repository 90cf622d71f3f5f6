"""Every estimator against every method; and the methods against independent answers."""

import itertools

import joblib
import numpy as np
import pytest
from cases import (
    BOOTSTRAPS,
    ESTIMATORS,
    KINDS,
    METHODS,
    assert_rate,
    covers,
    limits_by,
    line,
    s_curve,
    width,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.optimize import brentq, leastsq
from scipy.special import expit
from sklearn.model_selection import LeaveOneOut

from sklearn_nlci import CurveRegressor, NetworkRegressor
from sklearn_nlci._inference.resampling import Resampler
from sklearn_nlci.datasets import load_bean_root, load_two_logistics

QUERY = np.array([[-2.0], [0.3], [1.5]])


@pytest.fixture(scope="module", params=[*ESTIMATORS, "two outputs", "more weights than rows"])
def model(request):
    X, y = s_curve(130 if request.param == "textbook" else 60)
    if request.param == "two outputs":
        return NetworkRegressor((3,), random_state=0).fit(
            *s_curve(130)[:1], np.column_stack([s_curve(130)[1], s_curve(130, seed=1)[1] ** 2])
        )
    if request.param == "more weights than rows":
        return NetworkRegressor((8, 8), n_init=2, random_state=0).fit(X, y)
    return ESTIMATORS[request.param]().fit(X, y)


@pytest.mark.parametrize("method", METHODS)
def test_every_combination_gives_the_documented_shape_or_an_error(model, method):
    prediction = model.predict(QUERY)
    for kind, simultaneous in itertools.product(KINDS, [False, True, "bonferroni", "scheffe"]):
        options = {"kind": kind, "simultaneous": simultaneous, "confidence_level": 0.8}
        refused = simultaneous == "scheffe" and method not in ("delta", "profile")
        if refused or (method == "conformal" and (kind == "confidence" or simultaneous is True)):
            with pytest.raises(ValueError, match=method):
                limits_by(model, QUERY, method, **options)
            continue
        limits = limits_by(model, QUERY, method, **options)
        assert limits.shape == (*prediction.shape, 2)
        assert (limits[..., 0] < prediction).all() and (prediction < limits[..., 1]).all()


@pytest.mark.parametrize("name", ["default", "deep"])
def test_every_method_covers_under_weight_decay(name):
    """At 50%, where limits that are too wide show as plainly as those too narrow."""
    hits, methods = [], METHODS[:-1]
    for seed in range(100):
        model = ESTIMATORS[name]().fit(*s_curve(seed=seed))
        new = np.random.default_rng([seed, 1]).uniform(-3, 3, (1, 1))
        result = model.bootstrap(39)
        limits = [
            (result if method in BOOTSTRAPS else model).predict_interval(
                new, method, confidence_level=0.5
            )
            for method in methods
        ]
        hits.append(covers(np.vstack(limits), np.tanh(new[0])))
    assert_rate(np.mean(hits, axis=0), 0.5, len(hits))


@pytest.mark.parametrize("method", METHODS)
def test_answers_repeat_and_do_not_depend_on_the_other_rows(model, method):
    before = joblib.hash(model)
    whole = limits_by(model, QUERY, method)
    assert_allclose(limits_by(model, QUERY[1:2], method), whole[1:2], rtol=1e-6)
    assert joblib.hash(model) == before


def test_percentile_and_basic_are_the_textbook_order_statistics(bean):
    result = bean.bootstrap(999, random_state=1)
    ends = np.sort(result.predictions(QUERY), axis=0)[[24, 974]].T
    assert_allclose(
        bean.predict_interval(QUERY, "percentile", n_resamples=999, random_state=1), ends
    )
    assert_allclose(
        result.predict_interval(QUERY, "basic"), 2 * bean.predict(QUERY)[:, None] - ends[:, ::-1]
    )


def test_pairs_bca_agrees_with_scipy():
    rng = np.random.default_rng(0)
    x = rng.normal(size=25)
    y = x + rng.exponential(size=25) ** 2

    def fitted_at_one(x, y, axis):
        centred = x - x.mean(axis, keepdims=True)
        return y.mean(axis) + (1 - x.mean(axis)) * (centred * y).sum(axis) / (centred**2).sum(axis)

    expected = stats.bootstrap((x, y), fitted_at_one, paired=True, n_resamples=40_000, rng=0)
    model = CurveRegressor(line, [0, 1], random_state=0).fit(x[:, None], y)
    limits = model.predict_interval([[1.0]], "bca", resampling="pairs", n_resamples=40_000)
    assert_allclose(limits[0], expected.confidence_interval, atol=0.03 * width(limits)[0])


@pytest.mark.parametrize("kind", KINDS)
def test_studentised_limits_are_students_for_a_line_with_normal_residuals(kind):
    x = np.linspace(0, 1, 40)
    y = x + np.random.default_rng(0).permutation(stats.norm.ppf(np.linspace(0.0125, 0.9875, 40)))
    model = CurveRegressor(line, [0, 1], random_state=0).fit(x[:, None], y)
    limits = model.predict_interval(QUERY, "bootstrap", kind=kind, n_resamples=20_000)
    assert_allclose(width(limits), width(model.predict_interval(QUERY, kind=kind)), rtol=0.03)


def test_profile_prediction_limits_solve_the_defining_equation(bean):
    X, y = load_bean_root()

    def excess(new):
        x, responses = np.append(X, 3.5), np.append(y, new)
        residuals = leastsq(
            lambda p: p[2] * expit(p[0] + p[1] * x) - responses, bean.params_, full_output=True
        )[2]["fvec"]
        return residuals @ residuals / bean.noise_std_**2 - 12 - stats.t.ppf(0.975, 12) ** 2

    expected = [brentq(excess, 0, 3), brentq(excess, 3, 7)]
    assert_allclose(
        bean.predict_interval([[3.5]], "profile", kind="prediction")[0], expected, atol=1e-4
    )


def test_a_profile_that_levels_off_has_an_infinite_limit():
    x = np.linspace(0.1, 1, 10)
    tangent = np.linalg.qr(np.column_stack([x / (4 + x), x / (4 + x) ** 2]))[0]
    errors = np.resize([0.15, -0.15], 10)
    y = 10 * x / (4 + x) + errors - tangent @ (tangent.T @ errors)  # the estimates stay (10, 4)
    model = CurveRegressor(lambda x, top, half: top * x / (half + x), [10, 4]).fit(x[:, None], y)
    limits = model.parameter_interval("profile")
    assert np.isfinite(limits[:, 0]).all() and np.isposinf(limits[:, 1]).all()


def test_a_profile_stops_at_the_models_own_bound():
    x = np.linspace(1, 2, 10)
    y = np.random.default_rng(0).normal(0.05 * x, 0.3)
    model = CurveRegressor(lambda x, a: a * a * x, [1]).fit(x[:, None], y)
    assert model.predict_interval([[1.0]])[0, 0] < -0.01
    assert model.predict_interval([[1.0]], "profile")[0, 0] == pytest.approx(0, abs=1e-3)


def test_conformal_with_ten_rows_is_the_jackknife_plus():
    X, y = s_curve(10)
    ends = []
    for train, test in LeaveOneOut().split(X):
        fit = CurveRegressor(line, [0, 1]).fit(X[train], y[train])
        ends.append(fit.predict(QUERY)[:, None] + np.abs(y - fit.predict(X))[test] * [-1, 1])
    ends = np.sort(ends, axis=0)
    model = CurveRegressor(line, [0, 1]).fit(X, y)
    limits = limits_by(model, QUERY, "conformal", confidence_level=0.8)
    assert_allclose(limits, np.column_stack([ends[1, :, 0], ends[8, :, 1]]))
    assert np.isinf(limits_by(model, QUERY, "conformal")).all()  # 95% needs 19 rows


def test_max_t_agrees_with_the_multivariate_t_distribution():
    X, y = s_curve(12)
    model = CurveRegressor(line, [0, 1], random_state=0).fit(X, y)
    rows = np.array([[-3.0], [2.0]])
    design = np.column_stack([np.ones(2), rows])
    reach = width(model.predict_interval(rows, simultaneous=True)) / 2
    joint = stats.multivariate_t(shape=design @ model.covariance_ @ design.T, df=10, seed=0)
    assert joint.cdf(reach, lower_limit=-reach) == pytest.approx(0.95, abs=0.006)


def test_refits_reach_scipys_minimum(two):
    X, _ = load_two_logistics()
    result = two.bootstrap(5000, random_state=0)
    replicates = result._replicates
    targets = replicates.resampler.draw(replicates.members, replicates.chunks[0].seed).targets
    samples = two._fit.scaling.responses(targets[:, 0])

    def residuals(p, y):
        return p[4] + p[5] * expit(p[0] + p[1] * X[:, 0]) + p[6] * expit(p[2] + p[3] * X[:, 0]) - y

    theirs = [
        np.sum(leastsq(residuals, two.params_, (y,), full_output=True)[2]["fvec"] ** 2)
        for y in samples
    ]
    ours = np.sum((result.predictions(X) - samples) ** 2, axis=1)
    assert np.sum(ours > np.multiply(theirs, 1 + 1e-4)) <= 5


def test_bootstrap_result_summarises_its_own_predictions(bean):
    result = bean.bootstrap(4000)
    values = result.predictions(QUERY)
    assert (values.shape, result.n_failed, result.resampling) == ((4000, 3), 0, "residuals")
    assert_allclose(result.standard_error(QUERY), values.std(axis=0, ddof=1))
    assert_allclose(result.bias_corrected(QUERY), 2 * bean.predict(QUERY) - values.mean(axis=0))
    assert_allclose(result.standard_error([[7.5]]), 0.388, rtol=0.06)  # R's delta value


def test_a_bootstrap_result_outlives_a_refit():
    model = ESTIMATORS["textbook"]().fit(*s_curve())
    result = model.bootstrap(99)
    before = result.predict_interval(QUERY), result.bias(QUERY)
    model.fit(*s_curve(seed=1))
    assert_array_equal(result.predict_interval(QUERY), before[0])
    assert_array_equal(result.bias(QUERY), before[1])


def test_strata_keep_their_sizes_and_their_residuals():
    X, y = s_curve(noise=0)
    quiet = X[:, 0] < -1
    y = np.random.default_rng(0).normal(X[:, 0], np.where(quiet, 0.01, 1))
    model = CurveRegressor(line, [0, 1], noise="constant", random_state=0).fit(X, y)
    counts = Resampler(model._fit, "pairs", quiet.astype(int)).counts(50, np.random.SeedSequence(0))
    assert (counts[:, quiet].sum(axis=1) == quiet.sum()).all()
    errors = [
        model.bootstrap(999, "residuals", strata).standard_error([[-3.0]])
        for strata in (quiet, None)
    ]
    assert errors[0] < 0.7 * errors[1]
    with pytest.raises(ValueError, match="strata does not apply"):
        model.bootstrap(resampling="wild", strata=quiet)


@pytest.mark.parametrize("n_runs", [100, 400])
def test_blocks_see_dependence_in_the_order_the_rows_were_given(n_runs):
    rng = np.random.default_rng(0)
    X, errors = rng.normal(size=(6 * n_runs, 1)), np.repeat(rng.normal(size=n_runs), 6)
    model = CurveRegressor(line, [0, 1], random_state=0).fit(X, errors)
    blocks = model.bootstrap(999, "blocks", block_length=30).standard_error([[0.0]])
    assert_allclose(blocks, errors.std() / np.sqrt(n_runs), rtol=0.25)
    assert blocks > 1.8 * model.bootstrap(999, "pairs").standard_error([[0.0]])


def test_wild_resampling_gives_the_sandwich_standard_error():
    x = np.linspace(-1, 1, 100)
    y = np.random.default_rng(0).normal(x, x**2)
    model = CurveRegressor(line, [0, 1], random_state=0).fit(x[:, None], y)
    design = np.column_stack([np.ones(100), x])
    effects = np.linalg.pinv(design)
    hc2 = (y - model.predict(x[:, None])) / np.sqrt(1 - np.diag(design @ effects))
    expected = np.linalg.norm([1, 2] @ effects * hc2)
    assert_allclose(model.bootstrap(9999, "wild").standard_error([[2.0]]), expected, rtol=0.03)
