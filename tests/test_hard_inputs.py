"""Inputs that break similar tools. Warnings are errors here, as in every test."""

import math
import os
import signal
import time
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import BOOTSTRAPS, ESTIMATORS, KINDS, METHODS, covers, limits_by, line, s_curve, width
from joblib.externals.loky.process_executor import TerminatedWorkerError
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.exceptions import ConvergenceWarning

from sklearn_nlci import CurveRegressor, LogisticSumRegressor, NetworkRegressor
from sklearn_nlci.datasets import load_two_logistics

QUERY = np.array([[-2.0], [0.3], [1.5]])
every_method = pytest.mark.parametrize("method", METHODS)
every_estimator = pytest.mark.parametrize("name", ESTIMATORS)


@pytest.mark.parametrize("shift", [0, 1e8])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("method", ["delta", "profile"])
def test_a_line_has_the_textbook_limits(method, kind, shift):
    X, y = s_curve()
    slope, intercept = np.polyfit(X[:, 0], y, 1)
    variance = np.sum((y - intercept - slope * X[:, 0]) ** 2) / 38
    factor = (kind == "prediction") + 1 / 40 + QUERY**2 / np.sum(X**2)
    expected = (
        intercept + slope * QUERY + stats.t.ppf([0.025, 0.975], 38) * np.sqrt(variance * factor)
    )
    model = CurveRegressor(line, [0, 0]).fit(X + shift, y)
    assert_allclose(
        model.predict_interval(QUERY + shift, method, kind=kind),
        expected,
        atol=1e-4 if shift else 1e-8,
    )


def test_the_two_kinds_differ_by_the_noise(two):
    confidence, prediction = (width(two.predict_interval(QUERY, kind=kind)) / 2 for kind in KINDS)
    assert_allclose(
        prediction**2 - confidence**2, (stats.t.ppf(0.975, 18) * 0.01063188) ** 2, rtol=1e-5
    )


@every_method
def test_levels_nest_and_impossible_ones_are_refused(two, method):
    options = {"n_resamples": 999} if method in BOOTSTRAPS else {}
    limits = np.array(
        [limits_by(two, QUERY, method, confidence_level=c, **options) for c in (0.5, 0.8, 0.99)]
    )
    assert (limits[1:, :, 0] < limits[:-1, :, 0]).all() and (
        limits[1:, :, 1] > limits[:-1, :, 1]
    ).all()
    for level in (95, 0, 1, np.nan):
        with pytest.raises(ValueError, match=r"write 0\.95"):
            limits_by(two, QUERY, method, confidence_level=level)


@every_method
@pytest.mark.parametrize("name", ["default", "textbook", "deep"])
def test_units_do_not_matter(name, method):
    X, y = s_curve()
    expected = limits_by(ESTIMATORS[name]().fit(X, y), QUERY, method)
    for scale, shift in [(1e-8, 0), (1e8, 1e8), (1, 1e8)]:
        model = ESTIMATORS[name]().fit(scale * X + shift, y / scale - shift / scale)
        limits = limits_by(model, scale * QUERY + shift, method)
        assert_allclose(scale * limits + shift, expected, atol=5e-3)


@pytest.mark.parametrize("data", ["two logistics", "cosine"])
@pytest.mark.parametrize("n_init", ["auto", 40])
def test_seeds_do_not_matter_without_decay(data, n_init):
    X, y = load_two_logistics()
    if data == "cosine":
        y = np.random.default_rng(0).normal(np.cos(X[:, 0] / 4), 0.05)
    fits = [
        LogisticSumRegressor(2, alpha=0, n_init=n_init, random_state=seed).fit(X, y)
        for seed in range(20)
    ]
    limits = [
        [fit.predict_interval(QUERY, method) for method in ("delta", "profile")] for fit in fits
    ]
    assert np.ptp(limits, axis=0).max() < 1e-5


@every_method
@pytest.mark.parametrize("alpha", [0, "auto"])
def test_spare_units_and_redundant_columns_leave_a_positive_width(method, alpha):
    x = np.linspace(0, 1, 40)
    y = np.random.default_rng(0).normal(x, 0.1)
    kind = "prediction" if method == "conformal" else "confidence"
    for X, units in [
        (x[:, None], 3),
        *((np.column_stack([x, other]), 1) for other in (x, 0 * x + 7, 1 - 2 * x)),
    ]:
        model = LogisticSumRegressor(units, alpha=alpha, random_state=0).fit(X, y)
        widths = width(limits_by(model, X[::5], method, kind=kind))
        assert (widths > 0.02).all() and np.isfinite(widths).all()


@pytest.mark.parametrize("method", METHODS[:-1])
def test_a_row_that_the_data_cannot_determine_is_infinite(method):
    X, y = s_curve()
    model = ESTIMATORS["textbook"]().fit(np.hstack([X, X]), y)
    assert np.isinf(limits_by(model, [[1, 1], [1, -1]], method)).tolist() == [
        [False] * 2,
        [True] * 2,
    ]


@every_method
@every_estimator
@pytest.mark.parametrize("size", [0, 1])
def test_constant_and_noise_free_responses(name, method, size):
    X, y = s_curve(noise=0)
    model = ESTIMATORS[name]().fit(X, 2 + size * y)
    limits = limits_by(model, QUERY, method)
    assert_allclose(limits, np.tile(2 + size * np.tanh(QUERY), 2), atol=0.03)


def test_nearly_as_many_weights_as_rows():
    X, y = s_curve(20)
    textbook = LogisticSumRegressor(6, alpha=0, random_state=0).fit(X, y)
    assert (width(textbook.predict_interval(QUERY)) > 0.3).all()
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1015, 10))
    y = rng.normal(X[:, 0], 0.3)
    with pytest.raises(ValueError, match="No degrees of freedom"):
        LogisticSumRegressor(2, alpha=0, random_state=0).fit(X[:15], y[:15]).predict_interval(X)
    rates = []
    for seed in range(20):
        rows = slice(15 * seed, 15 * seed + 15)
        limits = limits_by(
            LogisticSumRegressor(random_state=0).fit(X[rows], y[rows]), X[300:], "delta"
        )
        assert np.isfinite(limits).all()
        rates.append(covers(limits, y[300:]).mean())
    assert np.mean(rates) > 0.9


def test_failed_refits_are_counted_and_reported():
    with pytest.warns(ConvergenceWarning):
        model = LogisticSumRegressor(2, alpha=0, max_iter=1, random_state=0).fit(
            *load_two_logistics()
        )
    with pytest.warns(ConvergenceWarning, match="of 200 bootstrap refits failed") as caught:
        result = model.bootstrap(200, "pairs")
    assert str(caught[0].message).startswith(f"{result.n_failed} of")
    with pytest.warns(ConvergenceWarning, match="6 of 6 limits.*max_iter") as caught:
        assert np.isnan(result.predict_interval(QUERY)).all()
    assert len(caught) == 1


@pytest.mark.parametrize("method", BOOTSTRAPS)
def test_too_few_resamples(two, method):
    with pytest.raises(ValueError, match="at least 199"):
        two.predict_interval(QUERY, method, confidence_level=0.99, n_resamples=198)


@every_estimator
@pytest.mark.parametrize("kind", KINDS)
def test_the_meaning_of_weights_and_sigma(name, kind):
    X, y = s_curve()

    def limits(rows=slice(None), new=None, **given):
        model = ESTIMATORS[name]().fit(X[rows], y[rows], **given)
        return model.predict_interval(QUERY, kind=kind, sigma=new if kind == "prediction" else None)

    ones, fractions, counts = np.ones(40), np.linspace(0.2, 1.9, 40), np.arange(40) % 3
    assert_allclose(limits(sigma=ones), limits())
    assert_allclose(limits(sigma=100 * ones), limits())
    assert_allclose(limits(sigma=100 * ones, new=100), limits())
    assert_allclose(
        limits(sample_weight=fractions * 7.7), limits(sample_weight=fractions), atol=1e-6
    )
    assert_allclose(
        limits(sigma=fractions**-0.5, new=2), limits(sample_weight=fractions, new=2), atol=1e-6
    )
    assert_allclose(limits(sample_weight=counts), limits(sample_weight=counts / 7), atol=1e-6)
    assert_array_equal(limits(sample_weight=counts > 0), limits(counts > 0))


@pytest.mark.parametrize("given", [True, False], ids=["sigma", "defaults"])
def test_coverage_holds_on_quiet_and_loud_halves(given):
    rates = []
    for seed in range(25):
        rng = np.random.default_rng(seed)
        x = rng.uniform(-3, 3, 1200)
        sigma = np.where(x < 0, 0.01, 0.1)
        y = rng.normal(np.sin(x), sigma)
        model = LogisticSumRegressor(random_state=0).fit(
            x[:200, None], y[:200], sigma=sigma[:200] if given else None
        )
        new = covers(
            model.predict_interval(x[:, None], kind="prediction", sigma=sigma if given else None), y
        )
        mean = covers(model.predict_interval(x[:, None]), np.sin(x))
        rates.append(
            [hits[200:][half].mean() for hits in (new, mean) for half in (x[200:] < 0, x[200:] > 0)]
        )
    assert_allclose(np.mean(rates, axis=0), 0.95, atol=0.04)


@pytest.mark.filterwarnings("ignore:y looks miscoded in 1 of its rows")
@pytest.mark.parametrize("errors", ["outlier", "t(3)", "skewed"])
@pytest.mark.parametrize("method", ["delta", "profile", "bootstrap"])
def test_prediction_intervals_cover_under_errors_that_are_not_normal(errors, method, request):
    if (errors, method) == ("outlier", "bootstrap"):
        reason = "the outlier inflates s^2, which scales the replicates: it covers 0.986"
        request.applymarker(pytest.mark.xfail(reason=reason, strict=True))
    below, above = [], []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        draws = {
            "outlier": rng.normal(size=2200),
            "t(3)": rng.standard_t(3, 2200),
            "skewed": rng.exponential(size=2200),
        }
        x = np.append(rng.uniform(-3, 3, 200), np.tile(QUERY[1:, 0], 1000))
        y = np.sin(x) + 0.2 * draws[errors]
        y[0] += 20 * (errors == "outlier")
        model = LogisticSumRegressor(random_state=0).fit(x[:200, None], y[:200])
        lower, upper = limits_by(model, QUERY[1:], method).T
        below.append(np.mean(y[200:].reshape(-1, 2) < lower))
        above.append(np.mean(y[200:].reshape(-1, 2) > upper))
    assert np.mean(below) + np.mean(above) == pytest.approx(
        0.05, abs=0.035 if errors == "outlier" else 0.025
    )
    assert max(np.mean(below), np.mean(above)) < 0.045


@pytest.mark.parametrize("method", ["delta", "profile", "bootstrap"])
def test_the_default_band_widens_in_a_gap_and_beyond_the_edge(method):
    x = np.r_[np.linspace(0, 3, 50), np.linspace(6, 9, 50)]
    model = LogisticSumRegressor(random_state=0).fit(
        x[:, None], np.random.default_rng(0).normal(np.sin(x), 0.1)
    )
    inside, gap, near, far = width(
        limits_by(model, [[1.5], [4.5], [11], [20]], method, kind="confidence")
    )
    assert 2 * inside < gap and 5 * inside < near < far < 2 * near


@pytest.mark.parametrize("method", METHODS[:-1])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("n_rows", [1, 2, 200])
def test_bands_contain_the_pointwise_interval(two, method, kind, n_rows):
    rows = np.linspace(-10, 10, n_rows)[:, None]
    pointwise, band = (
        limits_by(two, rows, method, kind=kind, simultaneous=s) for s in (False, True)
    )
    assert (band[:, 0] <= pointwise[:, 0]).all() and (band[:, 1] >= pointwise[:, 1]).all()
    assert (width(band) > width(pointwise)).any() == (n_rows > 1)


def test_memory_grows_with_neither_rows_squared_nor_resamples_times_rows():
    X, y = s_curve(50_000)
    tracemalloc.start()
    model = ESTIMATORS["textbook"]().fit(X, y)
    delta = model.predict_interval(X, simultaneous="bonferroni", confidence_level=0.5)
    resampled = model.predict_interval(X, "bootstrap", resampling="pairs", n_resamples=700)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 700 * 50_000 * 8
    assert (width(resampled) < width(delta)).all()


def test_a_network_too_large_for_memory_is_refused_at_once():
    with pytest.raises(ValueError, match=r"limit is 5,000.*fewer units"):
        NetworkRegressor((100_000, 100_000)).fit(*s_curve())
    with pytest.raises(ValueError, match="limit on n_init"):
        NetworkRegressor((60, 60), n_init=1000).fit(*s_curve())


@pytest.mark.parametrize("method", ["delta", "bca"])
def test_any_container_gives_the_result_of_float_arrays(method):
    rng = np.random.default_rng(0)
    columns = {
        "count": rng.integers(9, size=40),
        "flag": rng.random(40) < 0.5,
        "size": rng.random(40, np.float32),
    }
    X, y = (np.column_stack(list(columns.values())).astype(float), rng.integers(20, size=40))
    X.flags.writeable = False
    model = LogisticSumRegressor(2, random_state=0)
    expected = limits_by(model.fit(X, y.astype(float)), X, method)
    tables = [
        (pd.DataFrame(columns).convert_dtypes(), pd.Series(y, dtype="Int64")),
        (pl.DataFrame(columns), pl.Series(y)),
    ]
    for frame, series in tables:
        assert_array_equal(limits_by(model.fit(frame, series), frame, method), expected)
        with pytest.raises(ValueError, match="same order"):
            model.predict_interval(frame[["flag", "count", "size"]])


@every_method
def test_changing_the_data_after_fit_changes_nothing(method):
    (X, y), sigma, p0 = s_curve(), np.ones(40), np.zeros(2)
    model = CurveRegressor(line, p0).fit(X, y, sigma=sigma)
    before = limits_by(model, QUERY, method)
    X[:], y[:], sigma[:20], p0[:] = 0, 0, 9, np.nan
    assert_array_equal(limits_by(model, QUERY, method), before)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (lambda x, a: np.log(x - a), "NaN"),
        (lambda x, a: a * x[:, None], "wrong shape"),
        (lambda x, a: math.exp(a * x), "failed at p0"),
        (lambda x, a: a * (x - x.mean()), "other rows"),
        (lambda x, a: a * 1j * x, "real numbers"),
    ],
)
def test_a_faulty_curve_is_named_with_the_cause(body, cause):
    def my_curve(x, a):
        return body(x, a)

    with pytest.raises(ValueError, match=f"my_curve.*{cause}"):
        CurveRegressor(my_curve, [1]).fit(*s_curve())


def in_place(x, a, b):
    x *= b
    return a + x


@every_method
@pytest.mark.parametrize(
    "func",
    [
        lambda x, a, b: np.array([a + b * value for value in x.tolist()]),
        lambda x, a, b: a + b * x if b > 0 else a - abs(b) * x,
        lambda x, *params: np.sum(params) + params[1] * (x - 1),  # broadcasts, wrongly
        in_place,
    ],
)
def test_a_curve_that_cannot_broadcast_gives_the_same_limits(func, method):
    expected, found = (
        limits_by(CurveRegressor(f, [0, 1], random_state=0).fit(*s_curve()), QUERY, method)
        for f in (line, func)
    )
    assert_allclose(found, expected, atol=1e-6)


@pytest.mark.parametrize("event", ["interrupt", "killed worker"])
def test_an_aborted_bootstrap_raises_promptly_and_leaves_the_estimator_working(event, tmp_path):
    trigger, parent = tmp_path / "abort", os.getpid()

    def curve(x, a, b):
        if os.getpid() != parent and trigger.exists():
            trigger.unlink(missing_ok=True)
            if event == "killed worker":
                os.kill(os.getpid(), signal.SIGKILL)
            raise KeyboardInterrupt
        return a + b * x

    model = CurveRegressor(curve, [0, 1], n_jobs=2).fit(*s_curve())
    before = limits_by(model, QUERY, "bootstrap", n_resamples=30_000)
    trigger.touch()
    start = time.monotonic()
    with pytest.raises(TerminatedWorkerError if event == "killed worker" else KeyboardInterrupt):
        model.bootstrap(100_000_000)
    assert time.monotonic() - start < 60  # the whole job would take many minutes
    assert_array_equal(limits_by(model, QUERY, "bootstrap", n_resamples=30_000), before)
