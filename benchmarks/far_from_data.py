"""Confidence intervals where there are no data, against a Matérn Gaussian process."""

import warnings

import numpy as np
from harness import arguments, covered, geometric_mean, interval_score, report
from joblib import Parallel, delayed
from problems import HELD_OUT_SHAPES, SHAPES
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel

from sklearn_nlci import LogisticSumRegressor

N_QUERIES = 40


def in_a_gap(rng, n, d):
    """The first input skips the middle 30% of its range."""
    X, X_new = rng.random((n, d)), rng.random((N_QUERIES, d))
    X[:, 0] = 0.7 * X[:, 0] + 0.3 * (X[:, 0] > 0.5)
    X_new[:, 0] = 0.35 + 0.3 * X_new[:, 0]
    return X, X_new


def off_the_manifold(rng, n, d):
    """Two inputs have a correlation of 0.98 in the data, and none in the queries."""
    X = rng.random((n, d))
    X[:, 1] = X[:, 0] + rng.normal(0, 0.06, n)
    return X, rng.random((N_QUERIES, d))


def past_the_edge(rng, n, d):
    """One input is up to half its range outside it."""
    X_new, rows = rng.random((N_QUERIES, d)), np.arange(N_QUERIES)
    X_new[rows, rows // 2 % d] = 0.5 + (-1) ** rows * rng.uniform(0.5, 1, N_QUERIES)
    return rng.random((n, d)), X_new


PLACES = {
    "in a gap": (in_a_gap, (1, 1, 2, 3)),
    "off the manifold": (off_the_manifold, (2, 2, 3, 4)),
    "past the edge": (past_the_edge, (1, 1, 2, 3)),
}


def draw(place, index, repeat, held_out):
    """Training rows and responses, queries and the true mean there."""
    design, dimensions = PLACES[place]
    shapes = list((SHAPES | HELD_OUT_SHAPES if held_out else SHAPES).values())
    rng = np.random.default_rng([int(held_out), index])
    d, n, noise = rng.choice(dimensions), rng.integers(60, 200), rng.choice([0.1, 0.2, 0.4])
    function = shapes[index % len(shapes)](rng, d, n / 2)
    spread = function(rng.random((d, 1000))).std()
    rng = np.random.default_rng([int(held_out), index, repeat + 1])
    X, X_new = design(rng, n, d)
    return X, rng.normal(function(X.T) / spread, noise), X_new, function(X_new.T) / spread


def gaussian_process(X, y, X_new):
    kernel = ConstantKernel() * Matern(X.std(axis=0), nu=2.5) + WhiteKernel(0.1)
    with warnings.catch_warnings(action="ignore"):
        model = GaussianProcessRegressor(kernel, normalize_y=True).fit(X, y)
    mean, total = model.predict(X_new, return_std=True)
    deviation = np.sqrt(np.maximum(total**2 - model.kernel_.k2.noise_level * y.var(), 0))
    return mean[:, None] + np.outer(deviation, [-1.96, 1.96])


def compare(place, index, repeats, held_out):
    """Our score and coverage on one function, and then the Gaussian process's."""
    runs = []
    for repeat in range(repeats):
        X, y, X_new, mean = draw(place, index, repeat, held_out)
        ours = LogisticSumRegressor(random_state=repeat).fit(X, y).predict_interval(X_new)
        runs.append(
            [
                (interval_score(limits, mean), covered(limits, mean).mean())
                for limits in (ours, gaussian_process(X, y, X_new))
            ]
        )
    return np.mean(runs, axis=0).ravel()


def main():
    args = arguments(__doc__, functions=52, repeats=4, jobs=-1, families="tuning")
    held_out, rows = {"tuning": False, "held-out": True}[args.families], []
    for place in PLACES:
        jobs = (delayed(compare)(place, k, args.repeats, held_out) for k in range(args.functions))
        score, coverage, peer_score, peer_coverage = np.transpose(Parallel(args.jobs)(jobs))
        rows.append(
            {
                "queries": place,
                "coverage": coverage.mean(),
                "GP coverage": peer_coverage.mean(),
                "score over GP": geometric_mean(score / peer_score),
            }
        )
    report("far_from_data", rows, args.save)


if __name__ == "__main__":
    main()
