"""Coverage with the truth on or near a bound, and the speed of a bounded bootstrap."""

import numpy as np
from harness import arguments, covered, report, timed
from joblib import Parallel, delayed
from scipy.optimize import curve_fit
from speed import samples_of, share_as_good
from threadpoolctl import threadpool_limits

from sklearn_nlci import CurveRegressor

DOSES = np.repeat(np.geomspace(0.05, 12, 8), 2)
START, NOISE = [0.1, 2, 1, 2], 0.03
N_RESAMPLES, N_TIMED = 10_000, 200


def assay(x, bottom, top, slope, middle):
    return top + (bottom - top) / (1 + (x / middle) ** slope)


def fitted(bottom, seed):
    y = np.random.default_rng(seed).normal(assay(DOSES, bottom, *START[1:]), NOISE)
    return CurveRegressor(assay, START, bounds=(0, np.inf), random_state=seed).fit(
        DOSES[:, None], y
    )


def hits(bottom, seed):
    model, truth = fitted(bottom, seed), np.array([bottom, *START[1:]])
    limits = (
        model.parameter_interval("profile"),
        model.parameter_interval("bootstrap", n_resamples=399),
    )
    return [covered(part, truth) for part in limits]


@threadpool_limits.wrap(limits=1)
def speed():
    model = fitted(0.0, 0)
    result, seconds = timed(lambda: model.bootstrap(N_RESAMPLES), 3)
    X, samples = samples_of(result)
    refits, peer = timed(
        lambda: np.array(
            [
                curve_fit(assay, X[:, 0], y, model.params_, bounds=(0, np.inf))[0]
                for y in samples[:N_TIMED]
            ]
        )
    )
    peer *= N_RESAMPLES / N_TIMED
    check = share_as_good(result, X, samples, assay(X.T, *refits.T[..., None]))
    return {
        "ms": 1e3 * seconds,
        "curve_fit loop ms": 1e3 * peer,
        "ratio": peer / seconds,
        "check": check,
    }


def main():
    args = arguments(__doc__, ("coverage", "speed"), simulations=500, jobs=-1)
    if "coverage" in args.only:
        rows = []
        for bottom in (0.0, 0.01, 0.03):
            runs = Parallel(args.jobs)(delayed(hits)(bottom, k) for k in range(args.simulations))
            for method, rates in zip(("profile", "bootstrap"), np.mean(runs, axis=0)):
                names = "bottom", "top", "slope", "middle"
                rows.append(
                    {"true bottom": f"{bottom:g}", "method": method, **dict(zip(names, rates))}
                )
        report("bounded_coverage", rows, args.save)
    if "speed" in args.only:
        report("bounded_speed", [speed()], args.save)


if __name__ == "__main__":
    main()
