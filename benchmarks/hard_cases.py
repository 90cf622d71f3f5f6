"""Coverage of the default network on data that are hard for it, one kind of difficulty a row."""

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from harness import arguments, covered, interval_score, report
from joblib import Parallel, delayed
from numpy import exp, log, pi, sin
from scipy import special  # a ufunc that a script imports by name may not reach the workers
from scipy.special import ndtri

from sklearn_nlci import LogisticSumRegressor


def uniform(n, high=1.0):
    return lambda rng: high * rng.random((n, 1))


def normal_noise(deviation):
    return lambda rng, mean: rng.normal(mean, deviation)


def cycles(k, height=1.0):
    return lambda X: height * sin(2 * pi * k * X[:, 0])


def correlated_pair(rng):
    return rng.multivariate_normal([0, 0], [[1, 0.98], [0.98, 1]], 200)


def with_rare_levels(rng):
    """Two numbers, and ten indicators that are each on in one row."""
    return np.hstack([rng.normal(size=(200, 2)), np.eye(200)[:, :10]])


def miscode_one(X, y):
    return np.vstack([[999.0], X[1:]]), y


def copy_five_times(X, y):
    return np.repeat(X, 5, axis=0), np.repeat(y, 5)


def resample(X, y):
    rows = np.random.default_rng(0).integers(len(y), size=2 * len(y))
    return X[rows], y[rows]


def oversample_the_top(X, y):
    copies = np.where(X[:, 0] > 0.7, 5, 1)
    return np.repeat(X, copies, axis=0), np.repeat(y, copies)


def t3_noise(rng, mean):
    return mean + 0.3 * rng.standard_t(3, len(mean))


def saturated(readings):
    return readings.clip(-2, 2)


class Case(NamedTuple):
    inputs: Callable
    mean: Callable
    respond: Callable
    spoil: Callable = lambda X, y: (X, y)
    queries: np.ndarray | None = None  # by default, new rows from the law of the inputs
    kind: str = "confidence"
    level: float = 0.95
    simultaneous: bool = False


GRID = np.linspace(0, 1, 50)[:, None]
NORMAL_QUANTILES = ndtri((np.arange(1000) + 0.5) / 1000)
# The mean reading for each signal, so that a draw can be made from the mean.
SIGNALS = np.linspace(-3.2, 3.2, 641)
SATURATION = saturated(SIGNALS[:, None] + 0.4 * NORMAL_QUANTILES).mean(axis=1), SIGNALS
WEAK_SINE = Case(uniform(100), cycles(2, 0.4), normal_noise(1))
DENSE = Case(
    lambda rng: rng.normal(size=(100, 50)), lambda X: X.sum(axis=1) / 50**0.5, normal_noise(0.5)
)
COPIED = Case(uniform(60), cycles(1), normal_noise(0.3), copy_five_times)
HEAVY_TAILS = Case(uniform(100), cycles(1), t3_noise, kind="prediction")
CASES = {
    "6 cycles, 72 rows": Case(uniform(72), cycles(6), normal_noise(0.3)),
    "8 cycles, 300 rows": Case(uniform(300), cycles(8), normal_noise(0.3)),
    "12 cycles, 1,000 rows": Case(uniform(1000), cycles(12), normal_noise(0.3)),
    "sin(x) up to 60": Case(uniform(600, 60), lambda X: sin(X[:, 0]), normal_noise(0.1)),
    "5 cycles, 4 idle inputs": Case(lambda rng: rng.random((300, 5)), cycles(5), normal_noise(0.3)),
    "weekends in a year of days": Case(
        lambda rng: rng.permutation(365)[:, None],
        lambda X: 2 * sin(2 * pi * X[:, 0] / 365) + 2 * (X[:, 0] % 7 > 4),
        normal_noise(0.5),
    ),
    "a chirp of 8 cycles": Case(
        uniform(300), lambda X: sin(8 * pi * X[:, 0] * (1 + X[:, 0])), normal_noise(0.3)
    ),
    "wave across 2 of 6 inputs": Case(
        lambda rng: rng.random((250, 6)),
        lambda X: sin(2 * pi * (2 * X[:, 0] - 3 * X[:, 1])) + X[:, 2],
        normal_noise(0.3),
    ),
    "end date less start date": Case(
        lambda rng: np.cumsum(rng.random((500, 2)) * [365, 10], axis=1),
        lambda X: (X[:, 1] - X[:, 0] - 5) ** 2 / 12,
        normal_noise(0.3),
    ),
    "doses by decades": Case(
        lambda rng: np.repeat(10.0 ** np.arange(-3, 4), 6)[:, None],
        lambda X: 100 * X[:, 0] / (0.1 + X[:, 0]),
        normal_noise(5),
    ),
    "3 lognormal inputs": Case(
        lambda rng: rng.lognormal(0, 1.5, (500, 3)), lambda X: log(X).sum(axis=1), normal_noise(0.5)
    ),
    "one x miscoded": Case(uniform(100), cycles(1), normal_noise(0.3), miscode_one),
    "rare levels": Case(
        with_rare_levels,
        lambda X: X[:, 0] + sin(X[:, 1]) + X[:, 2:] @ np.linspace(-0.3, 0.3, 10),
        normal_noise(0.3),
        queries=with_rare_levels(np.random.default_rng(0))[:10],
    ),
    "binary y": Case(
        uniform(300),
        lambda X: special.expit(10 * X[:, 0] - 5),
        lambda rng, mean: rng.binomial(1, mean),
    ),
    "Poisson y": Case(
        uniform(300), lambda X: exp(5 * X[:, 0] - 3), lambda rng, mean: rng.poisson(mean)
    ),
    "lognormal y": Case(
        uniform(300),
        lambda X: exp(2 * X[:, 0]),
        lambda rng, mean: mean * rng.lognormal(-0.32, 0.8, len(mean)),
    ),
    "growth by 3,000, its top fifth": Case(
        uniform(200),
        lambda X: exp(8 * X[:, 0]),
        lambda rng, mean: mean * rng.gamma(25, 0.04, len(mean)),
        queries=GRID[40:],
    ),
    "a sensor that saturates": Case(
        uniform(200),
        lambda X: saturated(3 * sin(5 * X) + 0.4 * NORMAL_QUANTILES).mean(axis=1),
        lambda rng, mean: saturated(rng.normal(np.interp(mean, *SATURATION), 0.4)),
    ),
    "a December spike in ten years, there": Case(
        lambda rng: np.arange(120.0)[:, None],
        lambda X: X[:, 0] / 50 + 3 * (X[:, 0] % 12 == 11),
        normal_noise(0.5),
        queries=np.arange(11.0, 120, 12)[:, None],
    ),
    "two arms, exponential y": Case(
        lambda rng: np.arange(2000.0)[:, None] % 2,
        lambda X: 1 + 0.2 * X[:, 0],
        lambda rng, mean: rng.exponential(mean),
    ),
    "faint slope, a quarter shifted": Case(
        uniform(200),
        lambda X: X[:, 0] / 2,
        lambda rng, mean: rng.normal(mean + 15 * (rng.binomial(1, 0.25, len(mean)) - 0.25)),
    ),
    "a corner that jumps": Case(
        lambda rng: rng.uniform(-1, 1, (300, 3)),
        lambda X: 2 * (X[:, :2] > 0).all(axis=1) + X[:, 2],
        normal_noise(0.3),
    ),
    "checkerboard, 3 idle inputs": Case(
        lambda rng: rng.uniform(-1, 1, (300, 5)),
        lambda X: np.sign(X[:, 0] * X[:, 1]),
        normal_noise(0.3),
    ),
    "50 inputs, 100 rows": DENSE,
    "50 inputs, 100 rows, prediction": DENSE._replace(kind="prediction"),
    "3 of 50 inputs, 100 rows": DENSE._replace(mean=lambda X: X[:, :3].sum(axis=1) / 3**0.5),
    "2 of 20 inputs, 500 rows, prediction": Case(
        lambda rng: rng.random((500, 20)),
        lambda X: X[:, :2] @ [3, 2],
        normal_noise(0.3),
        kind="prediction",
    ),
    "10 outputs": Case(lambda rng: rng.normal(size=(100, 10)), lambda X: X, normal_noise(0.2)),
    "weak sine": WEAK_SINE,
    "weak sine, band": WEAK_SINE._replace(queries=GRID, simultaneous=True),
    "logarithm, band": Case(
        uniform(80),
        lambda X: log(X[:, 0] + 0.02),
        normal_noise(0.3),
        queries=GRID,
        simultaneous=True,
    ),
    "copied rows": COPIED,
    "copied rows, prediction": COPIED._replace(kind="prediction"),
    "copied by resampling": COPIED._replace(spoil=resample),
    "copied by resampling, prediction": COPIED._replace(spoil=resample, kind="prediction"),
    "copied where x is high": COPIED._replace(spoil=oversample_the_top),
    "copied where x is high, prediction": COPIED._replace(
        spoil=oversample_the_top, kind="prediction"
    ),
    "copied replicates": COPIED._replace(inputs=lambda rng: np.repeat(GRID[::5], 4, axis=0)),
    "t(3) errors, 99.9% prediction": HEAVY_TAILS._replace(level=0.999),
    "t(3) errors, prediction band": HEAVY_TAILS._replace(queries=GRID, simultaneous=True),
    "off the inputs' line": Case(
        correlated_pair,
        lambda X: X[:, 0] * X[:, 1],
        normal_noise(0.2),
        queries=np.array([[1.0, -1], [-1, 1]]),
    ),
}


def run(name, seed, method="delta"):
    """Coverage, the interval score, the error of the mean, and whether the fit warned."""
    case, rng = CASES[name], np.random.default_rng(seed)
    X = case.inputs(rng)
    X, y = case.spoil(X, case.respond(rng, case.mean(X)))
    X_new = case.inputs(rng)[:200] if case.queries is None else case.queries
    mean = case.mean(X_new)
    truth = mean if case.kind == "confidence" else case.respond(rng, mean)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = LogisticSumRegressor(random_state=seed).fit(X, y)
    limits = model.predict_interval(
        X_new, method, kind=case.kind, confidence_level=case.level, simultaneous=case.simultaneous
    )
    hits = covered(limits, truth)
    return (
        hits.all() if case.simultaneous else hits.mean(),
        interval_score(limits, truth, case.level),
        np.sqrt(np.mean((model.predict(X_new) - mean) ** 2)),
        bool(caught),
    )


def main():
    args = arguments(__doc__, simulations=100, seed=0, jobs=-1, method="delta", matching="")
    parallel, rows = Parallel(args.jobs), []
    for name, case in CASES.items():
        if not any(word in name for word in args.matching.split("|")):
            continue
        # A band gives a single trial for each data set.
        seeds = args.seed + np.arange(args.simulations * (3 if case.simultaneous else 1))
        runs = np.array(parallel(delayed(run)(name, seed, args.method) for seed in seeds), float)
        coverage, score, error, warned = runs.mean(axis=0)
        rows.append(
            {
                "case": name,
                "coverage": f"{coverage:.4f}" if case.level > 0.99 else coverage,
                "±": f"{runs[:, 0].std() / np.sqrt(len(runs)):.3f}",
                "score": score,
                "RMSE": error,
                "warned": f"{warned:.0%}",
            }
        )
    report("hard_cases", rows, args.save)


if __name__ == "__main__":
    main()
