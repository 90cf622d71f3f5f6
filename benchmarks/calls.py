"""The public calls that no peer makes, on data of any size, for speed.py."""

from functools import partial

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone

import sklearn_nlci as nlci
from sklearn_nlci.timeseries import Forecaster, make_windows, stability_test

SIZES = 100, 5_000


def dose_response(x, top, middle, scale):
    return top / (1 + np.exp((middle - x) / scale))


def dose_data(n_rows):
    x = np.repeat(np.linspace(-4, 4, n_rows // 2), 2)
    return x[:, None], np.random.default_rng(n_rows).normal(dose_response(x, 4, 0.7, 0.7), 0.05)


def friedman_data(n_rows, n_inputs=5):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, n_inputs))
    y = rng.normal(np.sin(X[:, 0] + X[:, -1]) + X[:, n_inputs // 2] ** 2 / 2, 0.2)
    return X, y


def series_of(length):
    return np.random.default_rng(length).normal(np.sin(np.arange(length) / 2), 0.3)


def calls_at(n_rows):
    """Pairs of a name and a call, for models fitted to so many rows."""
    for subject, calls in (
        ("curve", on_a_curve),
        ("network", on_a_network),
        ("series", on_a_series),
    ):
        for name, call in calls(n_rows).items():
            yield f"{subject}: {name}", call


def drawn(display, *arguments, **options):
    return lambda: display.from_estimator(*arguments, ax=Figure().subplots(), **options)


def on_a_curve(n_rows):
    X, y = dose_data(n_rows)
    make = partial(nlci.CurveRegressor, dose_response, [3, 0, 1], random_state=0)
    model, smaller = make().fit(X, y), make(fixed={"scale": 0.7}).fit(X, y)
    grid, labels = np.linspace(-4, 4, 100)[:, None], np.arange(n_rows) % 10
    interval = partial(model.predict_interval, grid)

    def ed90(middle, scale):
        return middle + scale * np.log(9)

    return {
        "fit with no start": partial(nlci.CurveRegressor(dose_response).fit, X, y),
        "fit with bounds": partial(make(bounds={"top": (0, 10)}).fit, X, y),
        "fit with noise='varying'": partial(make(noise="varying").fit, X, y),
        "fit by ten levels": partial(make(by=1, shared=["top"]).fit, np.c_[X, labels], y),
        "fit with ten groups": partial(make().fit, X, y, groups=labels),
        **{
            f"{method} intervals, 100 points": partial(interval, method)
            for method in ("profile", "bootstrap", "percentile", "bca", "basic")
        },
        **{
            f"percentile intervals by {scheme}": partial(interval, "percentile", resampling=scheme)
            for scheme in ("wild", "pairs", "blocks", "parametric")
        },
        "parameter_interval, sandwich": partial(model.parameter_interval, covariance="sandwich"),
        "function_interval, delta": partial(model.function_interval, ed90),
        "function_interval, profile": partial(model.function_interval, ed90, method="profile"),
        "inverse_interval, 96 readings": partial(model.inverse_interval, np.linspace(0.5, 3.5, 96)),
        "profile trace": partial(model.profile, parameter="middle"),
        "joint_region and its grid": lambda: model.joint_region().grid(),
        "curvature": model.curvature,
        "summary": model.summary,
        "lack_of_fit": model.lack_of_fit,
        "compare_curves": partial(nlci.compare_curves, smaller, model),
        "IntervalDisplay": drawn(nlci.IntervalDisplay, model, X, y),
        "ProfileDisplay": drawn(nlci.ProfileDisplay, model, parameter="middle"),
        "RegionDisplay": drawn(nlci.RegionDisplay, model),
        "ResidualDisplay": lambda: nlci.ResidualDisplay.from_estimator(model, X, y),
        "CoverageDisplay, 20 data sets": drawn(
            nlci.CoverageDisplay, model, X, grid[::10], methods=["delta"], n_simulations=20
        ),
    }


def on_a_network(n_rows):
    X, y = friedman_data(n_rows)
    model, rows = nlci.LogisticSumRegressor(random_state=0).fit(X, y), X[:100]
    refits, groups = model.bootstrap(199), np.arange(n_rows) % 20
    return {
        "fit with 20 groups": partial(clone(model).fit, X, y, groups=groups),
        "profile intervals, 20 rows": partial(model.predict_interval, X[:20], "profile"),
        "intervals from 199 kept refits": partial(refits.predict_interval, rows),
        "their standard errors": partial(refits.standard_error, rows),
        "function_interval of 100 rows": partial(model.function_interval, np.mean, rows),
        "slope_interval, 100 rows": partial(nlci.slope_interval, model, rows),
        "partial_dependence_interval": partial(nlci.partial_dependence_interval, model, X, 0),
        "distribution's cdf, all rows": lambda: model.predict_distribution(X).cdf(y),
        "CRPS scorer, all rows": partial(nlci.make_interval_scorer("crps"), model, X, y),
        "bootstrap_error, 50 resamples": partial(nlci.bootstrap_error, model, X, y, n_resamples=50),
        "summary": model.summary,
        "EffectDisplay": drawn(nlci.EffectDisplay, model, X, 0),
    }


def on_a_series(length):
    series, model = series_of(length), nlci.LogisticSumRegressor(random_state=0)
    forecaster, (X, y) = Forecaster(model, 2).fit(series), make_windows(series, 2)
    return {
        "make_windows": partial(make_windows, series, 2),
        "Forecaster's fit": partial(clone(forecaster).fit, series),
        "predict, 10 steps": partial(forecaster.predict, 10),
        "sample_paths, 10 steps": partial(forecaster.sample_paths, 10),
        "stability_test": partial(stability_test, model, X, y, random_state=0),
        "StabilityDisplay": drawn(nlci.StabilityDisplay, model, X, y, random_state=0),
    }
