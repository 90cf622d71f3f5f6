"""Coverage of a curve's default intervals when the noise is not what the weights say."""

import numpy as np
from harness import arguments, covered, report
from joblib import Parallel, delayed

from sklearn_nlci import CurveRegressor


def saturation(x, top, half):
    return top * x / (half + x)


def decay(x, start, rate):
    return start * np.exp(-rate * x)


def dose_response(x, slope, bottom, top, middle):
    return bottom + (top - bottom) / (1 + (x / middle) ** slope)


def line(x, intercept, slope):
    return intercept + slope * x


# The function, its parameters and the distinct values of x.
CURVES = {
    "saturation": (saturation, [100, 2], [0.1, 0.3, 1, 3, 10, 30]),
    "decay": (decay, [200, 0.5], np.linspace(0, 7, 12)),
    "dose response": (dose_response, [1.5, 10, 200, 1], np.geomspace(0.03, 30, 12)),
    "line": (line, [10, 20], np.linspace(0, 10, 12)),
}
NOISES = {
    "constant": lambda rng, mean: rng.normal(mean, 4),
    "proportional": lambda rng, mean: rng.normal(mean, 0.1 * mean),
    "Poisson": lambda rng, mean: rng.poisson(mean),
}


def run(curve, noise, n_rows, method, seed):
    """Whether the noise was taken as constant; and the hits for parameters, means and new rows."""
    (func, truth, levels), rng = CURVES[curve], np.random.default_rng([seed, n_rows])
    levels = np.array(levels, dtype=float)
    x, mean = np.resize(levels, n_rows), func(levels, *truth)
    model = CurveRegressor(func, truth, random_state=seed)
    model.fit(x[:, None], NOISES[noise](rng, func(x, *truth)))
    new = NOISES[noise](rng, np.tile(mean, (200, 1)))
    options = {"n_resamples": 399} if method == "bootstrap" else {}
    return (
        not model.noise_varies_,
        covered(model.parameter_interval(method, **options), np.array(truth)),
        covered(model.predict_interval(levels[:, None], method, **options), mean),
        covered(
            model.predict_interval(levels[:, None], method, kind="prediction", **options), new
        ).mean(axis=0),
    )


def main():
    args = arguments(__doc__, tuple(NOISES), simulations=2000, method="delta", seed=10_000, jobs=-1)
    rows, seeds = [], range(args.seed, args.seed + args.simulations)
    for noise in args.only:
        for curve in CURVES:
            for n_rows in (24, 96):
                runs = Parallel(args.jobs)(
                    delayed(run)(curve, noise, n_rows, args.method, k) for k in seeds
                )
                constant, *rates = (np.mean(part, axis=0) for part in zip(*runs))
                names = "worst parameter", "worst mean", "worst new row"
                rows.append(
                    {"noise": noise, "curve": curve, "rows": n_rows, "taken as constant": constant}
                    | {name: rate.min() for name, rate in zip(names, rates)}
                )
    report("curve_noise", rows, args.save)


if __name__ == "__main__":
    main()
