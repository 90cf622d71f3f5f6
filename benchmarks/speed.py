"""Time the public calls on one core, on small and large inputs.

The first table sets each call beside one peer that does the same job, and checks the answers where
both aim at the same numbers. The second has the calls that no peer makes. A peer that loops over
resamples gets our tolerance, and where marked "scaled" is timed on some of them. --concrete names
the concrete-strength table, as a CSV file whose last column is the response.
"""

import subprocess
import sys
import warnings
from functools import partial

import baselines
import lmfit
import numpy as np
from calls import SIZES, calls_at, dose_data, dose_response, friedman_data, series_of
from harness import arguments, in_turns, read_csv, report, timed
from peers import gaussian_process, mapie_mlp, matern_process
from scipy.optimize import curve_fit
from scipy.special import expit
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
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
from sklearn_nlci.timeseries import Forecaster

B = 10_000
# A coverage study fits each data set from many starts, and so does its peer.
MOST_STARTS = 48
SHAPES = {
    1: lambda x: 4 * expit(1.5 * x - 1),
    2: lambda x: 3 * expit(2 * x + 3) - 2 * expit(1.5 * x - 2),
    3: lambda x: 2 * expit(3 * x + 7) + 3 * expit(-2.5 * x) + 2 * expit(2 * x - 5),
}


def row(call, ours, peer, theirs, check=None, repeats=5, scale=1):
    """``check`` takes the two results. The peer does the job divided by ``scale``."""
    results, (seconds, peer_seconds) = in_turns([ours, theirs], repeats)
    return {
        "call": call,
        "ms": 1e3 * seconds,
        "peer": peer + ", scaled" * (scale != 1),
        "peer ms": 1e3 * scale * peer_seconds,
        "ratio": scale * peer_seconds / seconds,
        "check": check(*results) if check else "",
    }


def same_values(ours, theirs):
    return f"within {np.max(np.abs(ours - theirs)) / np.max(np.abs(theirs)):.0e}"


def same_limits(ours, theirs):
    return f"within {np.max(np.abs(ours - theirs) / np.diff(theirs)):.0e} of the width"


def curve_data(n_units, n_rows):
    x = np.linspace(-4, 4, n_rows)
    return x[:, None], np.random.default_rng(n_rows).normal(SHAPES[n_units](x), 0.05)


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


def textbook_cases():
    yield "second example", *load_two_logistics(), 2
    for n_units, n_rows in ((1, 15), (1, 100), (2, 30), (2, 100), (3, 30), (3, 100)):
        yield f"{n_units} × {n_rows} rows", *curve_data(n_units, n_rows), n_units


def percentile(name, X, y, n_units, peer="leastsq loop"):
    model, grid = LogisticSumRegressor(n_units, alpha=0, random_state=0).fit(X, y), grid_over(X)
    result = model.bootstrap(B)
    X, samples = samples_of(result)
    job = X, samples, model.params_, n_units
    loop = peer == "leastsq loop"
    refit = partial(baselines.leastsq_refits, *job) if loop else baselines.compiled_jax_refits(*job)

    def theirs():
        refits = refit()
        baselines.percentile_limits(baselines.LogisticSum(grid, n_units).values, refits)
        return refits

    def check(_, refits):
        values = np.array([*map(baselines.LogisticSum(X, n_units).values, refits)])
        return share_as_good(result, X, samples, values)

    ours = partial(model.predict_interval, grid, "percentile", n_resamples=B)
    return row(f"percentile, 10,000 resamples, {name}", ours, peer, theirs, check, 3)


def refits(args):
    for case in textbook_cases():
        yield percentile(*case)


def compiled(args):
    yield percentile(*next(textbook_cases()), peer="JAX, optimistix")


def profiles(args):
    for name, X, y, n_units in textbook_cases():
        if name in ("second example", "1 × 15 rows", "3 × 100 rows"):
            model, grid = LogisticSumRegressor(n_units, alpha=0).fit(X, y), grid_over(X)
            ours = partial(model.predict_interval, grid, "profile")
            theirs = partial(baselines.brentq_profile, X, y, model.params_, n_units, grid)
            yield row(f"profile, 100 points, {name}", ours, "brentq, leastsq", theirs, same_limits)


def own_curves(args):
    for n_rows in (20, 200, 20_000):
        yield from own_curve(*dose_data(n_rows))


def own_curve(X, y):
    x, size, start = X[:, 0], f"{len(y):,} rows", {"top": 3, "middle": 0, "scale": 1}

    def fit(**options):
        return CurveRegressor(dose_response, [*start.values()], random_state=0, **options).fit(X, y)

    def by_lmfit():
        return lmfit.Model(dose_response).fit(y, x=x, **start)

    def same_fit(ours, theirs):
        return same_values(ours.params_, [*theirs.best_values.values()])

    def by_scipy():
        return curve_fit(dose_response, x, y, [*start.values()])[0]

    model, peer, grid = fit(noise="constant"), by_lmfit(), grid_over(X)

    def band():
        reach = peer.eval_uncertainty(x=grid[:, 0], sigma=0.95)
        return peer.eval(x=grid[:, 0])[:, None] + reach[:, None] * [-1, 1]

    def profile():
        ends = lmfit.conf_interval(peer, peer, sigmas=[0.95]).values()
        return np.array([[lower[1], upper[1]] for lower, _, upper in ends])

    yield row(f"curve fit, {size}", fit, "lmfit", by_lmfit, same_fit, 30)
    yield row("the same", lambda: fit().params_, "curve_fit", by_scipy, same_values, 30)
    ours = partial(model.predict_interval, grid)
    yield row("its delta band, 100 points", ours, "lmfit", band, same_limits, 30)
    fresh = [fit(noise="constant") for _ in range(3)]  # an estimator remembers this profile

    def own_profile():
        return fresh.pop().parameter_interval("profile")

    yield row("its profile of each parameter", own_profile, "lmfit", profile, same_limits, 3)
    n_resamples = min(B, 4 * 10**6 // len(y))
    result = model.bootstrap(n_resamples)
    rows, samples = samples_of(result)

    def check(_, refits):
        return share_as_good(result, rows, samples, dose_response(rows.T, *refits.T[..., None]))

    loop = partial(baselines.curve_fit_refits, dose_response, rows[:, 0], samples, model.params_)
    ours = partial(model.bootstrap, n_resamples)
    yield row(f"its bootstrap, {n_resamples:,} resamples", ours, "curve_fit loop", loop, check, 2)


def concrete(args):
    if not args.concrete:
        return
    # Without decay this network has no finite minimum, and MINPACK runs to its limit.
    X, y = read_csv(args.concrete)
    X, y, alpha = StandardScaler().fit_transform(X), (y - y.mean()) / y.std(), 0.05
    model = LogisticSumRegressor(10, alpha=alpha, noise="constant", n_init=1, random_state=0)
    X, samples = samples_of(model.fit(X, y).bootstrap(400))
    peer, start = baselines.DecayedTanhSum(X, 10, alpha), model._fit.members.theta[0]

    def check(result, theirs):
        pairs = zip(result._replicates.theta, theirs, samples)
        ratios = [peer.cost(a, sample) / peer.cost(b, sample) for a, b, sample in pairs]
        return f"median cost ratio {np.median(ratios):.4f}"

    def loop():
        return [peer.refit(start, sample) for sample in samples[:20]]

    ours = partial(model.bootstrap, 400)
    yield row("400 refits, 10 units, concrete", ours, "leastsq loop", loop, check, 1, 20)


def mlp_refits(peer, X, y, rows, count=10):
    """A residual bootstrap of scikit-learn's network."""
    fitted, rng = peer.predict(X), np.random.default_rng(0)
    samples = fitted + rng.choice(y - fitted, (count, len(y)))
    return np.quantile([clone(peer).fit(X, own).predict(rows) for own in samples], [0, 1], axis=0)


def networks(args):
    for name, model, sizes, n_rows in (
        ("10-10-10", NetworkRegressor((10, 10, 10), random_state=0), (10, 10, 10), 100),
        ("default", LogisticSumRegressor(random_state=0), (10,), 200),
        ("default", LogisticSumRegressor(random_state=0), (10,), 5_000),
    ):
        X, y = friedman_data(n_rows)
        peer = MLPRegressor(hidden_layer_sizes=sizes, activation="tanh", solver="lbfgs")
        fits = partial(model.fit, X, y), partial(peer.set_params(random_state=0).fit, X, y)
        yield row(f"{name} network's fit, {n_rows:,} rows × 5", fits[0], "MLP", fits[1], repeats=3)
        ours = partial(model.predict_interval, X[:20], "bootstrap", n_resamples=500)
        loop = partial(mlp_refits, peer, X, y, X[:20])
        yield row("its bootstrap, 500 resamples", ours, "MLP loop", loop, None, 1, 50)
    for n_new in (100, 100_000):
        ours, theirs = (partial(each.predict, friedman_data(n_new)[0]) for each in (model, peer))
        yield row(f"its predictions, {n_new:,} rows", ours, "MLP", theirs)


def defaults(args):
    model = LogisticSumRegressor(random_state=0)
    for n_rows, n_inputs in ((25, 1), (25, 5), (1_000, 5), (200, 5)):
        (X, y), peer = friedman_data(n_rows, n_inputs), matern_process(n_inputs)
        call, repeats = f"default fit, {n_rows:,} rows × {n_inputs}", 1 + 2 * (n_rows < 1000)
        yield row(call, partial(model.fit, X, y), "GP", partial(peer.fit, X, y), None, repeats)
    for n_new in (100, 100_000):
        rows = friedman_data(n_new)[0]
        ours, theirs = partial(model.predict_interval, rows), partial(peer.predict, rows, True)
        yield row(f"its delta intervals, {n_new:,} rows", ours, "GP", theirs, None, 3)

    def band():
        mean, deviation = (part[:, None] for part in peer.predict(X, return_std=True))
        return np.quantile(np.abs((peer.sample_y(X, B) - mean) / deviation).max(axis=0), 0.95)

    ours = partial(model.predict_interval, X, simultaneous=True)
    yield row("its max-t band, 200 rows", ours, "GP", band, None, 3)
    yield row(
        "1,000 draws of its curve, 200 rows",
        lambda: model.predict_distribution(X, "confidence").rvs(1000),
        "GP",
        partial(peer.sample_y, X, 1000),
    )
    yield row(
        "cross_val_interval, 200 rows",
        partial(cross_val_interval, model, X, y, cv=5),
        "GP in five folds",
        lambda: [gaussian_process(X[a], y[a], X[b]) for a, b in KFold(5).split(X)],
        repeats=2,
    )
    wrapped = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), model), func=np.log, inverse_func=np.exp
    ).fit(X, np.exp(y))
    rows, (scaler, core) = friedman_data(10_000)[0], wrapped.regressor_
    yield row(
        "wrapped intervals, 10,000 rows",
        partial(predict_interval, wrapped, rows),
        "by hand",
        lambda: np.exp(core.predict_interval(scaler.transform(rows))),
        same_limits,
    )
    for X, y in map(friedman_data, (200, 2_000)):
        yield row(
            f"fit and conformal intervals, {len(y):,} rows",
            lambda X=X, y=y: model.fit(X, y).predict_interval(
                X[:20], "conformal", kind="prediction"
            ),
            "MAPIE CV+, MLP",
            partial(mapie_mlp, X, y, X[:20]),
            repeats=2,
        )


def studies(args):
    X, y = load_two_logistics()
    model, peer = LogisticSumRegressor(2, alpha=0).fit(X, y), baselines.LogisticSum(X, 2)
    mean, rng = model.predict(X), np.random.default_rng(0)

    def scipy_study():
        sample = rng.normal(mean, model.noise_std_)
        starts = model.params_ * rng.normal(1, 0.5, (MOST_STARTS, len(model.params_)))
        ends = [baselines.leastsq_refits(X, [sample], start, 2)[0] for start in starts]
        params = min(ends, key=lambda end: np.sum(peer.residuals(end, sample) ** 2))
        fitted = peer.values(params)
        samples = fitted + rng.choice(sample - fitted, (1999, len(y)))
        baselines.percentile_limits(peer.values, baselines.leastsq_refits(X, samples, params, 2))

    yield row(
        "coverage study, 20 × 1,999 refits",
        partial(
            simulate_coverage, model, X, X, methods=["percentile"], n_simulations=20, random_state=0
        ),
        "leastsq loop",
        lambda: [scipy_study() for _ in range(20)],
        repeats=1,
    )
    forecaster = Forecaster(LogisticSumRegressor(random_state=0), 2)
    for series in map(series_of, (300, 5_000)):
        yield row(
            f"fit and forecast intervals, {len(series):,} values",
            lambda s=series: forecaster.fit(s).predict_interval(10),
            "AutoReg (linear)",
            lambda s=series: AutoReg(s, 2).fit().get_prediction(len(s), len(s) + 9).conf_int(),
            repeats=2,
        )


def imports(args):
    def start(module):
        return partial(subprocess.run, [sys.executable, "-c", f"import {module}"], check=True)

    yield row(
        "import", start("sklearn_nlci"), "sklearn.neural_network", start("sklearn.neural_network")
    )


def without_peers():
    table = {}
    for n_rows in SIZES:
        for name, call in calls_at(n_rows):
            seconds = timed(call)[1]
            seconds = min(seconds, timed(call, 3)[1]) if seconds < 0.2 else seconds
            table.setdefault(name, {"call": name})[f"ms, {n_rows:,} rows"] = 1e3 * seconds
    return list(table.values())


def main():
    parts = refits, compiled, profiles, own_curves, concrete, networks, defaults, studies, imports
    parts = {part.__name__: part for part in parts}
    args = arguments(__doc__, (*parts, "alone"), concrete=None)
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        if rows := [line for name in args.only if name in parts for line in parts[name](args)]:
            report("speed", rows, args.save)
        if "alone" in args.only:
            report("speed_alone", without_peers(), args.save)


if __name__ == "__main__":
    main()
