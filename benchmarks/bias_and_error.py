"""What bias correction gains and costs, and how well the bootstrap estimates error."""

import numpy as np
from harness import arguments, report
from joblib import Parallel, delayed

from sklearn_nlci import CurveRegressor, LogisticSumRegressor, NetworkRegressor, bootstrap_error


def growth(x, size, rate):
    return size * np.exp(rate * x)


# The estimator, the true mean, the noise, and the point at which bias is measured.
BIASED = {
    "exponential, extrapolated": (
        CurveRegressor(growth, [1, 1]),
        lambda x: growth(x, 1, 1),
        0.5,
        2.5,
    ),
    "peak, under heavy decay": (
        LogisticSumRegressor(5, alpha=0.1, n_init=1),
        lambda x: np.sin(5 * x),
        0.2,
        0.31,
    ),
}
OVERFITTED = {
    "default, 60 rows": (LogisticSumRegressor(), 60),
    "3 units without decay, 100 rows": (LogisticSumRegressor(3, alpha=0), 100),
    "10-10 tanh, 100 rows": (NetworkRegressor(), 100),
}


def bias_run(name, seed):
    estimator, mean, noise, point = BIASED[name]
    x = np.linspace(0, 1, 25)
    y = np.random.default_rng(seed).normal(mean(x), noise)
    model = estimator.set_params(random_state=seed).fit(x[:, None], y)
    return np.r_[model.predict([[point]]), model.bootstrap(200).bias_corrected([[point]])] - mean(
        point
    )


def error_run(name, seed):
    estimator, n_rows = OVERFITTED[name]
    rng = np.random.default_rng(seed)
    X = rng.uniform(-1, 1, (n_rows + 2000, 4))
    y = rng.normal(np.sin(3 * X[:, 0]) + X[:, 1] * X[:, 2], 0.3)
    model = estimator.set_params(random_state=seed).fit(X[:n_rows], y[:n_rows])
    found = bootstrap_error(model, X[:n_rows], y[:n_rows], n_resamples=50, random_state=seed)
    return np.mean((y - model.predict(X))[n_rows:] ** 2), *found.to_dict()["error"]


def main():
    args = arguments(__doc__, simulations=1000, seed=0, jobs=-1)
    parallel, seeds, rows = (Parallel(args.jobs), args.seed + np.arange(args.simulations), [])
    for name in BIASED:
        errors = np.array(parallel(delayed(bias_run)(name, seed) for seed in seeds))
        (before, after), variances = errors.mean(axis=0), errors.var(axis=0)
        rows.append(
            {
                "case": name,
                "bias": before,
                "bias, corrected": after,
                "±": np.sqrt(variances[1] / len(seeds)),
                "variance ratio": variances[1] / variances[0],
            }
        )
    report("bias", rows, args.save)
    rows = []
    for name in OVERFITTED:
        runs = np.median(
            parallel(delayed(error_run)(name, seed) for seed in seeds[: len(seeds) // 25]), axis=0
        )
        rows.append(
            {
                "case": name,
                **dict(zip(["true", "apparent", "mean bootstrap", "out-of-bag", ".632+"], runs)),
            }
        )
    report("bootstrap_error", rows, args.save)


if __name__ == "__main__":
    main()
