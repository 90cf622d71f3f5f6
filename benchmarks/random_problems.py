"""Throw random small problems at every estimator, and list anything unexplained."""

import time
import traceback
import warnings
from collections import Counter

import numpy as np
from harness import arguments
from joblib import Parallel, delayed
from sklearn.exceptions import ConvergenceWarning

from sklearn_nlci import CurveRegressor, LogisticSumRegressor, NetworkRegressor

METHODS = ["delta", "profile", "bootstrap", "percentile", "bca", "basic", "conformal"]
EXPECTED_REFUSALS = ("No degrees of freedom", "is too few")


def random_problem(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    family = pick("sum", "sum", "network", "curve")
    n, d = pick(3, 5, 8, 12, 20, 40, 80), 1 if family == "curve" else pick(1, 1, 2, 4)
    U = pick(rng.normal, rng.uniform, rng.exponential)(size=(n + 4, d))
    U = pick(U, U, U.round(1), (2 * U).round())
    if d > 1:
        U[:, -1] = pick(U[:, -1], U[:, -1], U[:, 0], 1.0)
    outputs = 1 if family == "curve" else pick(1, 1, 1, 2)
    mean = pick(np.sin, np.tanh, np.abs, np.sign, np.square, np.zeros_like)(U[:n, :1] - 0.3)
    noise = pick(0, 1e-3, 0.1, 0.1, 1)
    Y = mean + noise * pick(rng.normal(size=(n, outputs)), rng.standard_t(2, (n, outputs)))
    Y[0] += pick(0, 0, 0, 50)
    x_scale, y_scale = 10.0 ** rng.integers(-8, 9, 2)
    X, y = x_scale * (U + pick(0, 0, 1e4)), y_scale * (Y.squeeze() + pick(0, 0, 1e4))
    weights = pick(
        {},
        {},
        {"sample_weight": np.r_[1, rng.integers(0, 4, n - 1)]},
        {"sample_weight": rng.random(n)},
        {"sigma": rng.lognormal(size=n)},
    )
    shared = {"noise": pick("auto", "auto", "constant", "varying"), "random_state": 0}
    if family == "curve":
        centre = X.mean()
        curve, p0 = pick(
            (lambda x, a, b: a + b * x, [0, 0]),
            (
                lambda x, a, b, c: a + b * np.tanh(c * (x - centre)),
                [y.mean(), y_scale, 1 / x_scale],
            ),
            (lambda x, a, b: a * np.exp(b * (x - centre)), [y_scale, 0]),
        )
        model = CurveRegressor(curve, p0, **shared)
    else:
        shared |= {"alpha": pick("auto", "auto", 0, 0.01), "fit_intercept": pick(True, True, False)}
        model = LogisticSumRegressor(pick("auto", 1, 2, 3), **shared)
        if family == "network":
            model = NetworkRegressor(pick((2,), (3, 2)), pick("tanh", "logistic"), **shared)
    options = {
        "method": pick(*METHODS),
        "kind": "prediction",
        "confidence_level": pick(0.5, 0.9, 0.95),
    }
    if options["method"] != "conformal":
        options |= {
            "kind": pick("confidence", "prediction"),
            "simultaneous": pick(False, False, True),
        }
    if options["method"] in METHODS[2:6]:
        options |= {
            "n_resamples": 59,
            "resampling": pick(None, "residuals", "pairs", "wild", "blocks"),
        }
    return model, (X[:n], y), weights, X[n - 2 :], options, noise > 0


def outcome(seed):
    model, data, weights, X_new, options, noisy = random_problem(np.random.default_rng(seed))
    start = time.perf_counter()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        warnings.simplefilter("always", ConvergenceWarning)
        try:
            model.fit(*data, **weights).summary()
            limits = model.predict_interval(X_new, **options)
        except Exception as error:
            if isinstance(error, ValueError) and any(
                text in str(error) for text in EXPECTED_REFUSALS
            ):
                return "refused"
            place = traceback.extract_tb(error.__traceback__)[-1]
            return f"FAULT {error!r} in {place.name}, line {place.lineno}"
    if time.perf_counter() - start > 20:
        return "FAULT slow"
    if np.isnan(limits).any():
        return (
            "NaN, with a warning"
            if any("NaN" in str(w.message) for w in caught)
            else "FAULT silent NaN"
        )
    if (limits[..., 0] > limits[..., 1]).any():
        return "FAULT reversed limits"
    # A fit through every distinct row has no noise left to show.
    noisy = noisy and np.min(model.noise_std_) > 1e-5 * data[1].std()
    if noisy and (limits[..., 0] == limits[..., 1]).any():
        return "FAULT zero width"
    return "did not converge, with a warning" if caught else "fine"


def main():
    args = arguments(__doc__, problems=2000, seed=0, jobs=-1)
    seeds = range(args.seed, args.seed + args.problems)
    outcomes = Parallel(args.jobs)(delayed(outcome)(seed) for seed in seeds)
    for name, count in Counter(outcomes).most_common():
        examples = [seed for seed, found in zip(seeds, outcomes) if found == name][:8]
        print(f"{count:5}  {name}  (seeds {examples})")


if __name__ == "__main__":
    main()
