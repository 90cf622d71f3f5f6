"""Time each public call on one core, beside the fastest peer, with the answers checked.

A peer that loops over resamples is timed on some of them and scaled up. --concrete names
the concrete-strength table, as a CSV file whose last column is the response.
"""

import warnings

import baselines
import numpy as np
from harness import arguments, read_csv, report, timed
from peers import gaussian_process, mapie_mlp, matern_process
from scipy.optimize import curve_fit, leastsq
from scipy.special import expit
from sklearn.compose import TransformedTargetRegressor
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.stats.diagnostic import breaks_cusumolsresid
from statsmodels.tsa.ar_model import AutoReg
from threadpoolctl import threadpool_limits

from sklearn_nlci import (
    CurveRegressor,
    LogisticSumRegressor,
    NetworkRegressor,
    cross_val_interval,
    predict_interval,
    simulate_coverage,
)
from sklearn_nlci.datasets import load_two_logistics
from sklearn_nlci.timeseries import Forecaster, make_windows, stability_test

B = 10_000
SHAPES = {
    1: lambda x: 4 * expit(1.5 * x - 1),
    2: lambda x: 3 * expit(2 * x + 3) - 2 * expit(1.5 * x - 2),
    3: lambda x: 2 * expit(3 * x + 7) + 3 * expit(-2.5 * x) + 2 * expit(2 * x - 5),
}


def row(call, seconds, peer, peer_seconds, check=""):
    return {
        "call": call,
        "ms": 1e3 * seconds,
        "peer": peer,
        "peer ms": 1e3 * peer_seconds,
        "ratio": peer_seconds / seconds,
        "check": check,
    }


def curve_data(n_units, n_rows):
    x = np.linspace(-4, 4, n_rows)
    return x[:, None], np.random.default_rng(n_rows).normal(SHAPES[n_units](x), 0.05)


def friedman_data(n_rows, n_inputs=5):
    rng = np.random.default_rng(n_rows)
    X = rng.normal(size=(n_rows, n_inputs))
    y = rng.normal(np.sin(X[:, 0] + X[:, -1]) + X[:, n_inputs // 2] ** 2 / 2, 0.2)
    return X, y


def grid_over(X):
    return np.linspace(X.min(), X.max(), 100)[:, None]


def samples_of(result):
    """The very responses that a residual bootstrap drew, in the order of its own rows."""
    replicates = result._replicates
    draws = [
        replicates.resampler.draw(replicates.members[c.part], c.seed).targets
        for c in replicates.chunks
    ]
    return replicates.fit.sample.X, replicates.fit.scaling.responses(np.vstack(draws)[:, 0])


def share_as_good(result, X, samples, their_values):
    ours = np.sum((result.predictions(X) - samples)[: len(their_values)] ** 2, axis=1)
    theirs = np.sum((their_values - samples[: len(their_values)]) ** 2, axis=1)
    return f"{np.mean(ours <= theirs * (1 + 1e-4)):.2%} of refits as good"


def percentile(name, X, y, n_units):
    model, grid = (LogisticSumRegressor(n_units, alpha=0, random_state=0).fit(X, y), grid_over(X))
    _, seconds = timed(lambda: model.predict_interval(grid, "percentile", n_resamples=B), 7)
    result = model.bootstrap(B)
    X, samples = samples_of(result)

    def scipy_loop():
        refits = baselines.leastsq_refits(X, samples, model.params_, n_units)
        baselines.percentile_limits(baselines.LogisticSum(grid, n_units).values, refits)
        return refits

    refits, peer_seconds = timed(scipy_loop, 2)
    values = np.array([*map(baselines.LogisticSum(X, n_units).values, refits)])
    return row(
        f"percentile, 10,000 resamples, {name}",
        seconds,
        "leastsq loop",
        peer_seconds,
        share_as_good(result, X, samples, values),
    )


def thesis(args):
    X, y = load_two_logistics()
    model, grid = (LogisticSumRegressor(2, alpha=0, random_state=0).fit(X, y), grid_over(X))
    yield percentile("second example", X, y, 2)
    _, base = timed(lambda: model.predict_interval(grid, "percentile", n_resamples=B), 7)
    result = model.bootstrap(B)
    samples = samples_of(result)[1]
    refits, seconds = timed(baselines.compiled_jax_refits(X, samples, model.params_, 2), 2)
    values = np.array([*map(baselines.LogisticSum(X, 2).values, refits)])
    yield row(
        "the same", base, "JAX, optimistix", seconds, share_as_good(result, X, samples, values)
    )
    for options in (
        {"method": "bootstrap"},
        {"method": "bca"},
        {"method": "basic"},
        {"method": "percentile", "kind": "prediction"},
        {"method": "percentile", "resampling": "wild"},
        {"method": "percentile", "resampling": "pairs"},
        {"method": "bootstrap", "simultaneous": True},
    ):
        _, seconds = timed(lambda o=options: model.predict_interval(grid, n_resamples=B, **o), 7)
        label = ", ".join("max-t band" if value is True else value for value in options.values())
        yield row(f"the same by {label}", seconds, "our percentile", base)


def other_curves(args):
    for n_units, n_rows in ((1, 15), (1, 100), (2, 30), (2, 100), (3, 30), (3, 100)):
        yield percentile(f"{n_units} × {n_rows} rows", *curve_data(n_units, n_rows), n_units)


def profiles(args):
    for name, (X, y), n_units in (
        ("second example", load_two_logistics(), 2),
        ("1 × 15 rows", curve_data(1, 15), 1),
        ("3 × 100 rows", curve_data(3, 100), 3),
    ):
        model, grid = LogisticSumRegressor(n_units, alpha=0).fit(X, y), grid_over(X)
        ours, seconds = timed(lambda m=model, g=grid: m.predict_interval(g, "profile"), 15)
        arguments = X, y, model.params_, n_units, grid
        theirs, peer = timed(lambda a=arguments: baselines.brentq_profile(*a), 3)
        gap = np.max(np.abs(ours - theirs) / np.diff(theirs))
        yield row(
            f"profile, 100 points, {name}",
            seconds,
            "brentq, leastsq",
            peer,
            f"within {gap:.0e} of the width",
        )


def own_curves(args):
    def dose_response(x, top, middle, scale):
        return top / (1 + np.exp((middle - x) / scale))

    for n_rows in (20, 200):
        X, y = curve_data(1, n_rows)
        model = CurveRegressor(dose_response, [3, 0, 1], random_state=0)
        _, seconds = timed(lambda m=model, X=X, y=y: m.fit(X, y), 5)
        (params, _), peer = timed(
            lambda X=X, y=y: curve_fit(dose_response, X[:, 0], y, [3, 0, 1]), 5
        )
        gap = np.max(np.abs(params / model.params_ - 1))
        yield row(
            f"CurveRegressor fit, {n_rows} rows", seconds, "curve_fit", peer, f"within {gap:.0e}"
        )
        result, seconds = timed(lambda m=model: m.bootstrap(B), 5)
        X, samples = samples_of(result)
        arguments = dose_response, X[:, 0], samples, params
        refits, peer = timed(lambda a=arguments: baselines.curve_fit_refits(*a), 2)
        check = share_as_good(result, X, samples, dose_response(X.T, *refits.T[..., None]))
        yield row(
            f"its bootstrap, 10,000 resamples, {n_rows} rows",
            seconds,
            "curve_fit loop",
            peer,
            check,
        )


def concrete(args):
    if not args.concrete:
        return
    # Without decay this network has no finite minimum, and MINPACK runs to its limit.
    X, y = read_csv(args.concrete)
    X, y, alpha = StandardScaler().fit_transform(X), (y - y.mean()) / y.std(), 0.05
    model = LogisticSumRegressor(10, alpha=alpha, noise="constant", n_init=1, random_state=0).fit(
        X, y
    )
    result, seconds = timed(lambda: model.bootstrap(400))
    X, samples = samples_of(result)
    peer = baselines.DecayedTanhSum(X, 10, alpha)
    start, ours = model._fit.members.theta[0], result._replicates.theta
    theirs, peer_seconds = timed(lambda: [peer.refit(start, sample) for sample in samples[:30]])
    ratios = [
        peer.cost(a, sample) / peer.cost(b, sample) for a, b, sample in zip(ours, theirs, samples)
    ]
    check = f"median cost ratio {np.median(ratios):.5f}"
    yield row("one refit, 10 units, concrete", seconds / 400, "leastsq", peer_seconds / 30, check)


def deep(args):
    X, y = friedman_data(100)
    model = NetworkRegressor((10, 10, 10), random_state=0)
    peer = MLPRegressor(
        hidden_layer_sizes=(10, 10, 10), activation="tanh", solver="lbfgs", random_state=0
    )
    _, refit = timed(lambda: peer.fit(X, y), 5)
    name = "1,000 MLP refits"
    yield row("10-10-10 fit, 100 rows", timed(lambda: model.fit(X, y), 3)[1], "one MLP fit", refit)
    for method, options in (("delta", {}), ("profile", {}), ("bootstrap", {"n_resamples": 1000})):
        _, seconds = timed(lambda m=method, o=options: model.predict_interval(X[:10], m, **o))
        yield row(f"its {method} intervals at 10 rows", seconds, name, 1000 * refit)


def defaults(args):
    for n_rows, n_inputs in ((25, 1), (200, 1), (25, 5), (80, 5), (200, 5)):
        X, y = friedman_data(n_rows, n_inputs)
        peers = MLPRegressor(solver="lbfgs", random_state=0), matern_process(n_inputs)
        _, peer = timed(lambda X=X, y=y, peers=peers: [each.fit(X, y) for each in peers], 3)
        model = LogisticSumRegressor(random_state=0)
        _, seconds = timed(lambda m=model, X=X, y=y: m.fit(X, y), 3)
        yield row(f"default fit, {n_rows} rows × {n_inputs}", seconds, "MLP fit and GP fit", peer)
    for n_new in (100, 100_000):
        rows = friedman_data(n_new)[0]
        for call, ours, name, theirs in (
            ("predict", model.predict, "MLP", peers[0].predict),
            (
                "delta intervals",
                model.predict_interval,
                "GP",
                lambda X: peers[1].predict(X, return_std=True),
            ),
        ):
            times = [timed(lambda f=f, rows=rows: f(rows), 5)[1] for f in (ours, theirs)]
            yield row(f"its {call}, {n_new:,} rows", times[0], name, times[1])
    rows = X[:20]
    _, mapie = timed(lambda: mapie_mlp(X, y, rows))
    for method in ("conformal", "profile", "bootstrap"):
        _, seconds = timed(lambda m=method: model.predict_interval(rows, m, kind="prediction"))
        yield row(f"its {method} prediction intervals, 20 rows", seconds, "MAPIE MLP", mapie)
    _, seconds = timed(lambda: model.predict_interval(X, simultaneous=True), 3)
    _, peer = timed(lambda: peers[1].sample_y(X, 10_000), 3)
    yield row("its max-t band, 200 rows", seconds, "GP samples", peer)
    _, seconds = timed(lambda: cross_val_interval(model, X, y))
    _, peer = timed(lambda: gaussian_process(X[:160], y[:160], X[160:]))
    yield row("cross_val_interval, 200 rows", seconds, "five GP fits", 5 * peer)
    wrapped = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), model), func=np.log, inverse_func=np.exp
    ).fit(X, np.exp(y))
    rows = friedman_data(10_000)[0]
    limits, seconds = timed(lambda: predict_interval(wrapped, rows), 5)
    scaler, core = wrapped.regressor_
    manual, peer = timed(lambda: np.exp(core.predict_interval(scaler.transform(rows))), 5)
    yield row(
        "wrapped intervals, 10,000 rows",
        seconds,
        "by hand",
        peer,
        f"within {np.abs(limits - manual).max():.0e}",
    )


def studies(args):
    X, y = load_two_logistics()
    model, peer_model = (LogisticSumRegressor(2, alpha=0).fit(X, y), baselines.LogisticSum(X, 2))
    mean, rng = model.predict(X), np.random.default_rng(0)

    def scipy_study():
        sample = rng.normal(mean, model.noise_std_)
        params = leastsq(
            peer_model.residuals, model.params_, (sample,), peer_model.jacobian, col_deriv=True
        )[0]
        fitted = peer_model.values(params)
        samples = fitted + rng.choice(sample - fitted, (1999, len(y)))
        baselines.percentile_limits(
            peer_model.values, baselines.leastsq_refits(X, samples, params, 2)
        )

    _, seconds = timed(
        lambda: simulate_coverage(
            model, X, X, methods=["percentile"], n_simulations=20, random_state=0
        )
    )
    yield row(
        "coverage study, 20 × 1,999 refits",
        seconds,
        "leastsq loop",
        timed(lambda: [scipy_study() for _ in range(20)])[1],
    )

    series = np.sin(np.arange(300) / 2) + rng.normal(0, 0.3, 300)
    forecaster = Forecaster(LogisticSumRegressor(random_state=0), 2)
    _, seconds = timed(lambda: forecaster.fit(series).predict_interval(10), 2)
    _, peer = timed(lambda: AutoReg(series, 2).fit().get_prediction(300, 309).conf_int(), 5)
    yield row("forecast intervals, 300 values", seconds, "AutoReg (linear)", peer)
    X, y = make_windows(series, 2)
    _, seconds = timed(lambda: stability_test(LogisticSumRegressor(), X, y, random_state=0), 3)
    _, peer = timed(lambda: breaks_cusumolsresid(AutoReg(series, 2).fit().resid), 5)
    yield row("stability test, 300 values", seconds, "CUSUM (linear)", peer)


def main():
    parts = {
        part.__name__: part
        for part in (thesis, other_curves, profiles, own_curves, concrete, deep, defaults, studies)
    }
    args = arguments(__doc__, tuple(parts), concrete=None)
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        report("speed", [line for name in args.only for line in parts[name](args)], args.save)


if __name__ == "__main__":
    main()
