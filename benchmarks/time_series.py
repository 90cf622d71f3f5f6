"""Forecast coverage and scores, and the stability test's size and power."""

import json

import numpy as np
from harness import arguments, covered, geometric_mean, interval_score, report
from joblib import Parallel, delayed
from scipy.signal import lfilter

from sklearn_nlci import LogisticSumRegressor
from sklearn_nlci.timeseries import Forecaster, make_windows, stability_test

STEPS, WARM_UP, N_FUTURES = (1, 10, 20), 48, 400


def recursion(mean):
    """A process from the mean of the next value given the last two."""

    def simulate(shocks):
        values = np.zeros((len(shocks) + 2, *shocks.shape[1:]))
        for time, shock in enumerate(shocks):
            values[time + 2] = mean(values[time + 1], values[time]) + shock
        return values[2:]

    return simulate


def autoregression(coefficient, slope=0.0, season=0.0, lag=1):
    """With a trend, and a fixed season of 12 steps."""

    def simulate(shocks):
        time = np.arange(len(shocks))[:, None]
        pattern = 3 * np.sin(np.pi * time / 6) + np.cos(np.pi * time / 3)
        noise = lfilter([1], [1, *[0] * (lag - 1), -coefficient], shocks, axis=0)
        return slope * time + season * pattern + noise

    return simulate


# The lags, the season, and the series from its ``(n, k)`` shocks.
PROCESSES = {
    "AR(1), 0.5": (1, "auto", autoregression(0.5)),
    "AR(1), 0.8": (1, "auto", autoregression(0.8)),
    "AR(1), 0.9": (1, "auto", autoregression(0.9)),
    "AR(1), 0.95": (1, "auto", autoregression(0.95)),
    "AR(2)": (2, "auto", recursion(lambda last, before: 0.9 * last - 0.4 * before)),
    "smooth switch": (1, "auto", recursion(lambda last, _: 2 * np.tanh(last) - 0.4 * last)),
    "exponential AR": (1, "auto", recursion(lambda y, _: (0.4 - 1.8 * np.exp(-0.5 * y**2)) * y)),
    "random walk": (1, "auto", autoregression(1)),
    "random walk, drift 0.1": (1, "auto", autoregression(1, slope=0.1)),
    "random walk, drift 0.5": (3, "auto", autoregression(1, slope=0.5)),
    "geometric random walk": (2, "auto", lambda e: np.exp(0.05 * autoregression(1, 0.2)(e))),
    "trend": (3, "auto", autoregression(0, slope=0.2)),
    "trend and AR(1), 0.6": (2, "auto", autoregression(0.6, slope=0.1)),
    "season and AR(1), 0.3": (2, "auto", autoregression(0.3, season=1)),
    "season and trend": (12, 12, autoregression(0.3, slope=0.1, season=1)),
    "season and random walk": (2, 12, autoregression(1, season=1)),
    "seasonal random walk": ([1, 12], 12, autoregression(1, lag=12)),
}
TESTED = [name for name in PROCESSES if name.startswith(("AR", "smooth"))]
CHANGES = {"stable": (1, 0), "noise doubles": (2, 0), "intercept shifts 1.5 SD": (1, 1.5)}


def forecast_run(process, n, seed):
    n_lags, season, simulate = PROCESSES[process]
    shocks = np.random.default_rng([seed, n, 1]).normal(size=(WARM_UP + n + STEPS[-1], N_FUTURES))
    shocks[: WARM_UP + n] = shocks[: WARM_UP + n, :1]
    values = simulate(shocks)[WARM_UP:]
    model = Forecaster(LogisticSumRegressor(random_state=seed), n_lags, season=season)
    limits = model.fit(values[:n, 0]).predict_interval(STEPS[-1])
    return covered(limits, values[n:].T).mean(axis=0)[np.array(STEPS) - 1]


def forecasts(parallel, seeds):
    for process in PROCESSES:
        row = {"process": process}
        for n, some in ((100, seeds), (300, seeds[::2])):
            rates = np.mean(parallel(delayed(forecast_run)(process, n, k) for k in some), axis=0)
            row |= {f"{n} values, step {step}": rate for step, rate in zip(STEPS, rates)}
        yield row


def real_run(series, rivals):
    pasts, futures = zip(*series.splits())
    model = Forecaster(LogisticSumRegressor(random_state=0), series.n_lags)
    ours = [model.fit(past).predict_interval(series.horizon).to_numpy() for past in pasts]
    row = {"series": series.name}
    for prefix, limits in {"": ours, "ETS ": rivals["ETS"], "ARIMA ": rivals["ARIMA"]}.items():
        row[f"{prefix}score"] = float(interval_score(np.array(limits), np.array(futures)))
        row[f"{prefix}coverage"] = float(covered(np.array(limits), np.array(futures)).mean())
    return row | {"score over the better": row["score"] / min(row["ETS score"], row["ARIMA score"])}


def real(parallel, rivals):
    from real_series import DEVELOPMENT, HELD_OUT, load

    for label, entries in (("all of the above", DEVELOPMENT), ("all held out", HELD_OUT)):
        loaded = [load(*entry) for entry in entries]
        rows = parallel(delayed(real_run)(series, rivals[series.name]) for series in loaded)
        yield from rows
        yield {"series": f"**{label}**"} | {
            heading: (geometric_mean if "score" in heading else np.mean)([r[heading] for r in rows])
            for heading in list(rows[0])[1:]
        }


def stability_run(process, scale, shift, seed):
    n_lags, _, simulate = PROCESSES[process]
    late = np.arange(WARM_UP + 100) >= WARM_UP + 50
    shocks = np.random.default_rng([seed, 1]).normal(shift * late, np.where(late, scale, 1))
    X, y = make_windows(simulate(shocks[:, None])[WARM_UP:], n_lags)
    result = stability_test(LogisticSumRegressor(), X, y, n_resamples=199, random_state=seed)
    return result.pvalue <= 0.05


def stability(parallel, seeds):
    for process in TESTED:
        row = {"process": process}
        for label, change in CHANGES.items():
            some = seeds if label == "stable" else seeds[::4]
            row[label] = np.mean(
                parallel(delayed(stability_run)(process, *change, k) for k in some)
            )
        yield row


def main():
    parts = ("forecasts", "real", "stability")
    args = arguments(__doc__, parts, rivals=None, simulations=200, seed=0, jobs=-1)
    parallel, seeds = Parallel(args.jobs), args.seed + np.arange(4 * args.simulations)
    if "forecasts" in args.only:
        report("forecast_coverage", list(forecasts(parallel, seeds[: args.simulations])), args.save)
    if "real" in args.only and args.rivals:
        report(
            "forecast_real", list(real(parallel, json.loads(args.rivals.read_text()))), args.save
        )
    elif "real" in args.only:
        print("Skipping the real series: give --rivals the file that real_series.py writes.\n")
    if "stability" in args.only:
        report("stability", list(stability(parallel, seeds)), args.save)


if __name__ == "__main__":
    main()
