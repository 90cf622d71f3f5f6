"""Profile limits of weakly determined curves, against a brute-force profile.

Each model is linear in some parameters. At each finite limit, the brute force solves for those
exactly on a wide grid of the others, and refines the best cells with SciPy.
"""

import itertools
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from harness import arguments, report
from joblib import Parallel, delayed
from scipy import (
    special,  # a ufunc that a script imports by name may not reach the workers
    stats,
)
from scipy.optimize import leastsq

from sklearn_nlci import CurveRegressor

# A limit agrees if the brute-force profile t there is within this share of its critical value.
AGREEMENT = 0.02


class Family(NamedTuple):
    func: Callable  # the linear parameters come first
    grids: list  # for each of the others
    draw: Callable  # from a generator to x, the true parameters and the noise


def dose_response(x, bottom, top, slope, middle):
    return bottom + (top - bottom) / (1 + (x / middle) ** slope)


def saturation(x, top, half):
    return top * x / (half + x)


def two_decays(x, size1, size2, time1, time2):
    return size1 * np.exp(-x / time1) + size2 * np.exp(-x / time2)


def step(x, low, rise, steepness, middle):
    return low + rise * special.expit(steepness * (x - middle))


TIMES = np.r_[-np.geomspace(1e4, 2, 20), np.geomspace(0.01, 1e4, 70)]
FAMILIES = {
    "incomplete dose-response": Family(
        dose_response,
        [np.geomspace(0.02, 100, 60), np.geomspace(1e-2, 1e14, 160)],
        lambda rng: (
            np.repeat([0, 0.1, 0.3, 1, 3, 10], 3),
            [0, 100, rng.uniform(0.7, 2), rng.uniform(4, 15)],
            rng.uniform(3, 7),
        ),
    ),
    "unsaturated Michaelis-Menten": Family(
        saturation,
        [np.r_[-np.geomspace(1e9, 8.1, 300), np.geomspace(1e-3, 1e9, 600)]],
        lambda rng: (np.array([0.5, 1, 2, 3, 4, 5, 6, 8]), [10, rng.uniform(8, 40)], 0.15),
    ),
    "two exponentials": Family(
        two_decays,
        [TIMES, TIMES * 1.01],
        lambda rng: (
            np.linspace(0.3, 10, rng.choice([30, 100])),
            [3, rng.choice([-5, 5]), rng.uniform(0.7, 2), 10],
            rng.uniform(0.05, 0.2),
        ),
    ),
    "near-step": Family(
        step,
        [np.geomspace(0.05, 3000, 50), np.linspace(0, 10, 201)],
        lambda rng: (
            np.linspace(0, 10, rng.choice([12, 20])),
            [1, 2, rng.uniform(3, 15), rng.uniform(3, 7)],
            rng.uniform(0.1, 0.3),
        ),
    ),
}


def least_sum_of_squares(family, x, y, index, value, fitted):
    """With one parameter held at ``value``."""
    n_linear = family.func.__code__.co_argcount - 1 - len(family.grids)
    grids = [[value] if n_linear + k == index else grid for k, grid in enumerate(family.grids)]
    free = [k for k in range(len(grids)) if n_linear + k != index]

    def residuals(points):
        columns = [family.func(x, *unit, *points.T[..., None]) for unit in np.eye(n_linear)]
        rest = y - value * columns.pop(index) if index < n_linear else y + 0 * columns[0]
        while columns:
            column = columns.pop()
            length = np.linalg.norm(column, axis=1, keepdims=True)
            column = np.where(length > 1e-9, column / length, 0)  # a shorter one is rounding
            rest, *columns = (
                other - column * np.sum(column * other, axis=1, keepdims=True)
                for other in (rest, *columns)
            )
        return np.nan_to_num(rest, nan=1e100, posinf=1e100, neginf=1e100)

    def refined(point):
        def moved(logs):
            trial = point.copy()
            trial[free] *= np.exp(logs)
            return residuals(trial[None])[0]

        # MINPACK scales its steps by the start, so that is not zero.
        result = leastsq(
            lambda ones: moved(ones - 1), np.ones(len(free)), full_output=True, factor=1
        )
        return np.sum(result[2]["fvec"] ** 2)

    points = np.array(list(itertools.product(*grids)), dtype=float)
    sums = np.sum(residuals(points) ** 2, axis=1)
    if not free:
        return sums[0]
    own = np.where(np.isin(range(len(grids)), free), fitted[n_linear:], value)
    return min(map(refined, [own, *points[np.argsort(sums)[[0, 1, 3, 9]]]]))


def profile_ratio(family, x, y, model, index, value):
    """The brute-force profile t, over its critical value."""
    least = least_sum_of_squares(family, x, y, index, value, model.params_)
    t = np.sqrt(max(least / model.noise_std_**2 - model.dof_, 0))
    return t / stats.t.ppf(0.975, model.dof_)


@np.errstate(all="ignore")
def run(name, seed):
    """The fit, its limits, their time, and the brute-force t over its critical value at each."""
    family, rng = FAMILIES[name], np.random.default_rng(seed)
    x, truth, noise = family.draw(rng)
    y = rng.normal(family.func(x, *truth), noise)
    with warnings.catch_warnings(action="ignore"):
        model = CurveRegressor(family.func, truth, noise="constant").fit(x[:, None], y)
        start = time.process_time()
        limits = model.parameter_interval("profile")
        seconds = time.process_time() - start
    ratios = np.full(limits.shape, np.nan)
    excused = np.zeros(limits.shape, dtype=bool)
    for index, side in np.argwhere(np.isfinite(limits)):
        limit, ratio = limits[index, side], partial(profile_ratio, family, x, y, model, index)
        ratios[index, side] = ratio(limit)
        # A step's profile jumps where it passes a row, and so is never at the threshold.
        nudge = 0.002 * abs(limit) * (2 * side - 1)
        if abs(ratios[index, side] - 1) > AGREEMENT and ratio(limit - nudge) < 1 < ratio(
            limit + nudge
        ):
            ratios[index, side] = 1
        # Where the two terms can swap, the other one's interval may run over this limit.
        if family.func is two_decays and ratios[index, side] < 1:
            excused[index, side] = limits[index ^ 1, 0] < limit < limits[index ^ 1, 1]
    return np.array(truth), limits, seconds, ratios, excused


def main():
    args = arguments(__doc__, tuple(FAMILIES), fits=250, seed=1000, jobs=-1)
    rows, seeds = [], range(args.seed, args.seed + args.fits)
    for name in args.only:
        runs = Parallel(args.jobs)(delayed(run)(name, seed) for seed in seeds)
        truths, limits, seconds, ratios, excused = map(np.array, zip(*runs))
        lower, upper = np.moveaxis(limits, -1, 0)
        finite, agree = np.isfinite(limits), np.abs(ratios - 1) < AGREEMENT
        rows.append(
            {
                "family": name,
                "finite limits": finite.sum(),
                "agree": f"{agree[finite].mean():.2%}",
                "but for mirror images": f"{(agree | excused)[finite].mean():.2%}",
                "infinite": np.isinf(limits).sum(),
                "NaN": np.isnan(limits).sum(),
                "zero width": np.sum(upper - lower <= 1e-6 * np.abs(truths)),
                "coverage": np.mean((lower <= truths) & (truths <= upper)),
                "median ms": 1e3 * np.median(seconds),
            }
        )
    report("weak_profiles", rows, args.save)


if __name__ == "__main__":
    main()
