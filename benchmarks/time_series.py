"""Forecast coverage and scores, and the stability test's size and power."""

import numpy as np
from harness import arguments, covered, interval_score, read_csv, report
from joblib import Parallel, delayed
from statsmodels.tsa.ar_model import AutoReg

from sklearn_nlci import LogisticSumRegressor
from sklearn_nlci.timeseries import Forecaster, make_windows, stability_test

HORIZON = 10
# Lags, and the mean of the next value given the last two.
PROCESSES = {
    "AR(1), 0.5": (1, lambda last, before: 0.5 * last),
    "AR(1), 0.8": (1, lambda last, before: 0.8 * last),
    "AR(2)": (2, lambda last, before: 0.9 * last - 0.4 * before),
    "smooth switch": (1, lambda last, before: 2 * np.tanh(last) - 0.4 * last),
    "exponential AR": (1, lambda last, before: (0.4 - 1.8 * np.exp(-0.5 * last**2)) * last),
}


def simulate(process, shocks, start=(0.0, 0.0)):
    values = [np.full(shocks.shape[1:], value) for value in start]
    for shock in shocks:
        values.append(PROCESSES[process][1](values[-1], values[-2]) + shock)
    return np.array(values[2:])


def forecast_run(process, n, seed):
    rng = np.random.default_rng([seed, n])
    series = simulate(process, rng.normal(size=n + 50))[50:]
    futures = simulate(process, rng.normal(size=(HORIZON, 500)), series[-2:]).T
    model = Forecaster(LogisticSumRegressor(random_state=seed), PROCESSES[process][0]).fit(series)
    return [
        covered(
            model.predict_interval(HORIZON, confidence_level=level, n_resamples=99), futures
        ).mean(axis=0)
        for level in (0.9, 0.95)
    ]


def rolling_origin(series, n_lags, origin):
    past, future = series[:origin], series[origin : origin + HORIZON]
    ours = (
        Forecaster(LogisticSumRegressor(random_state=0), n_lags).fit(past).predict_interval(HORIZON)
    )
    theirs = AutoReg(past, n_lags).fit().get_prediction(origin, origin + HORIZON - 1).conf_int()
    return [
        [interval_score(limits, future), covered(limits, future).mean()]
        for limits in (ours, theirs)
    ]


def stability_run(process, scale, shift, seed):
    rng = np.random.default_rng([seed, 1])
    late = np.arange(150) >= 100
    series = simulate(process, rng.normal(size=150) * np.where(late, scale, 1) + shift * late)[50:]
    X, y = make_windows(series, PROCESSES[process][0])
    return stability_test(LogisticSumRegressor(), X, y, random_state=seed).pvalue <= 0.05


def main():
    parts = ("forecasts", "real", "stability")
    args = arguments(__doc__, parts, data=None, simulations=200, seed=0, jobs=-1)
    parallel, seeds = Parallel(args.jobs), args.seed + np.arange(args.simulations)
    if "forecasts" in args.only:
        rows = []
        for process in PROCESSES:
            for n in (100, 300):
                rates = np.mean(
                    parallel(
                        delayed(forecast_run)(process, n, k) for k in seeds[: len(seeds) * 60 // n]
                    ),
                    axis=0,
                )
                ranges = [f"{rate.min():.3f} to {rate.max():.3f}" for rate in rates]
                rows.append(
                    {
                        "process": process,
                        "length": n,
                        "90% intervals": ranges[0],
                        "95% intervals": ranges[1],
                    }
                )
        report("forecast_coverage", rows, args.save)
    if "real" in args.only and args.data:
        rows = []
        for name, n_lags, transform in (("sunspot_year", 9, np.asarray), ("lynx", 2, np.log10)):
            series = transform(read_csv(args.data / f"{name}.csv")[1])
            origins = np.linspace(0.6 * len(series), len(series) - HORIZON, 30).astype(int)
            runs = np.mean(
                parallel(delayed(rolling_origin)(series, n_lags, k) for k in origins), axis=0
            )
            rows.append(
                {
                    "series": name,
                    "lags": n_lags,
                    "score": runs[0, 0],
                    "AutoReg score": runs[1, 0],
                    "coverage": runs[0, 1],
                    "AutoReg coverage": runs[1, 1],
                }
            )
        report("forecast_real", rows, args.save)
    if "stability" in args.only:
        changes = {"stable": (1, 0), "noise doubles": (2, 0), "intercept shifts 1.5 SD": (1, 1.5)}
        seeds, rows = args.seed + np.arange(5 * args.simulations), []
        for process in ("AR(1), 0.5", "AR(2)", "smooth switch"):
            rates = {
                label: np.mean(parallel(delayed(stability_run)(process, *change, k) for k in seeds))
                for label, change in changes.items()
            }
            rows.append({"process": process, **rates})
        report("stability", rows, args.save)


if __name__ == "__main__":
    main()
