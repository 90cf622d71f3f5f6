"""Coverage of the default estimator on simulated data that is not a sum of logistics."""

import numpy as np
from harness import arguments, covered, interval_score, report
from joblib import Parallel, delayed
from numpy import cos, exp, pi, sin

from sklearn_nlci import LogisticSumRegressor


def friedman(x):
    return 10 * sin(pi * x[0] * x[1]) + 20 * (x[2] - 0.5) ** 2 + 10 * x[3] + 5 * x[4]


# Inputs, rows, noise and the true mean. Inputs are uniform on the unit cube.
FUNCTIONS = {
    "line": (1, 20, 0.5, lambda x: 3 * x[0]),
    "pure noise": (1, 100, 1.0, lambda x: 0 * x[0]),
    "sine": (1, 40, 0.2, lambda x: sin(2 * pi * x[0])),
    "logarithm": (1, 80, 0.1, lambda x: np.log(0.4 + x[0])),
    "cubic": (1, 300, 0.3, lambda x: (3 * x[0] - 1.5) ** 3 - 2 * x[0]),
    "bump": (1, 120, 0.1, lambda x: exp(-40 * (x[0] - 0.4) ** 2)),
    "damped wave": (1, 500, 0.1, lambda x: exp(-2 * x[0]) * cos(12 * x[0])),
    "saddle": (2, 100, 0.1, lambda x: (2 * x[0] - 1) * (2 * x[1] - 1)),
    "waves": (2, 400, 0.2, lambda x: sin(4 * x[0]) * cos(3 * x[1])),
    "pure noise, 3 inputs": (3, 150, 1.0, lambda x: 0 * x[0]),
    "plane": (4, 60, 0.5, lambda x: 3 * x[0] - 2 * x[1] + x[2]),
    "4 irrelevant inputs": (6, 250, 0.3, lambda x: cos(4 * x[0]) + x[1] ** 2),
    "Friedman 1": (8, 2000, 1.0, friedman),
}
ERRORS = {
    "normal": lambda rng, x: rng.normal(size=len(x)),
    "t(3)": lambda rng, x: rng.standard_t(3, len(x)) / np.sqrt(3),
    "skewed": lambda rng, x: rng.exponential(size=len(x)) - 1,
    "rising with x": lambda rng, x: rng.normal(size=len(x)) * (0.2 + 2 * x),
}


def confidence_run(name, seed):
    n_inputs, n_rows, noise, mean = FUNCTIONS[name]
    rng = np.random.default_rng([seed, n_rows])
    X, inside, beyond = (rng.random((size, n_inputs)) for size in (n_rows, 16, 16))
    beyond[np.arange(16), np.arange(16) // 2 % n_inputs] = np.tile([-0.25, 1.25], 8)
    model = LogisticSumRegressor(random_state=seed).fit(X, rng.normal(mean(X.T), noise))
    calls = {"delta": (inside, "delta", {}), "delta, beyond the data": (beyond, "delta", {})}
    if n_inputs == 1:
        calls["profile"] = (inside[:8], "profile", {})
        calls["bootstrap"] = (inside, "bootstrap", {"n_resamples": 199})
    else:
        calls["delta"] = (rng.random((200, n_inputs)), "delta", {})
    return {
        label: covered(model.predict_interval(rows, method, **options), mean(rows.T)).mean()
        for label, (rows, method, options) in calls.items()
    }


def prediction_run(errors, n_rows, seed):
    rng = np.random.default_rng([seed, n_rows])
    X = rng.random((n_rows + 1000, 2))
    y = sin(4 * X[:, 0]) + X[:, 1] + 0.3 * ERRORS[errors](rng, X[:, 0])
    results = []
    for noise in ("auto", "constant"):
        model = LogisticSumRegressor(noise=noise, random_state=seed).fit(X[:n_rows], y[:n_rows])
        limits = model.predict_interval(X[n_rows:], kind="prediction")
        results += [covered(limits, y[n_rows:]).mean(), interval_score(limits, y[n_rows:])]
    return results


def main():
    args = arguments(__doc__, ("confidence", "prediction"), simulations=200, seed=0, jobs=-1)
    parallel, rows = Parallel(args.jobs), []
    if "confidence" in args.only:
        for name, (n_inputs, n_rows, *_) in FUNCTIONS.items():
            count = args.simulations // (5 if n_rows > 1000 else 1)
            runs = parallel(delayed(confidence_run)(name, args.seed + k) for k in range(count))
            means = {label: np.mean([run[label] for run in runs]) for label in runs[0]}
            error = np.std([run["delta"] for run in runs]) / np.sqrt(count)
            rows.append(
                {
                    "function": name,
                    "inputs": n_inputs,
                    "rows": n_rows,
                    "± delta": f"{error:.3f}",
                    **means,
                }
            )
        report("default_confidence", rows, args.save)
    if "prediction" in args.only:
        rows = []
        for errors in ERRORS:
            for n_rows in (50, 200, 1000):
                seeds = args.seed + np.arange(args.simulations * 50 // max(n_rows, 100))
                runs = np.mean(
                    parallel(delayed(prediction_run)(errors, n_rows, k) for k in seeds), axis=0
                )
                rows.append(
                    {
                        "errors": errors,
                        "rows": n_rows,
                        "coverage": runs[0],
                        "score over constant noise": runs[1] / runs[3],
                    }
                )
        report("default_prediction", rows, args.save)


if __name__ == "__main__":
    main()
