"""How often a curve fit reaches its optimum, beside SciPy's curve_fit and lmfit.

With no start the peers begin at ones, as curve_fit does by itself. A fit has reached the
optimum if its sum of squares is within 0.01% of the best known: the least that any fit
here reaches, or a descent from the problem's hint, or from starts scattered about it.
"""

import time
import warnings
from inspect import signature

import lmfit
import numpy as np
from curve_problems import NIST, development, held_back, read_nist
from harness import arguments, report
from scipy.optimize import curve_fit

from sklearn_nlci import CurveRegressor

N_SCATTERED = 20


def argument(case):
    return case.X[:, 0] if case.X.shape[1] == 1 else case.X.T


def by_us(case, start):
    return CurveRegressor(case.func, start).fit(case.X, case.y).params_


def by_curve_fit(case, start):
    return curve_fit(case.func, argument(case), case.y, start, maxfev=20_000)[0]


def by_lmfit(case, start):
    x, *names = signature(case.func).parameters
    values = dict(zip(names, np.ones(len(names)) if start is None else start))
    result = lmfit.Model(case.func).fit(case.y, **{x: argument(case)}, **values)
    if not (result.success and result.errorbars):
        warnings.warn("lmfit's report says that the fit failed", stacklevel=1)
    return np.array([result.params[name].value for name in names])


FITTERS = {"sklearn-nlci": by_us, "curve_fit": by_curve_fit, "lmfit": by_lmfit}


def outcome(fitter, case, start):
    """The sum of squares, whether the fit complained, and its time."""
    began = time.process_time()
    with warnings.catch_warnings(record=True) as complaints, np.errstate(all="ignore"):
        warnings.simplefilter("always")
        try:
            params = fitter(case, start)
        except RuntimeError, ValueError, ArithmeticError, IndexError:
            return np.inf, True, time.process_time() - began
        seconds, complained = time.process_time() - began, bool(complaints)
        rss = np.sum((case.y - case.func(argument(case), *params)) ** 2)
    return np.nan_to_num(rss, nan=np.inf), complained, seconds


def best_known(case):
    rng, hint = np.random.default_rng(0), np.array(case.hint, dtype=float)
    starts = hint * np.exp(0.3 * rng.normal(size=(N_SCATTERED, len(hint))))
    return min(outcome(by_curve_fit, case, start)[0] for start in [hint, *starts])


def compare(title, runs):
    """One row for each fitter, from pairs of a case and its start."""
    results = np.array([[outcome(f, *run) for f in FITTERS.values()] for run in runs])
    rss, complained, seconds = results.transpose(2, 0, 1)
    best = np.minimum([best_known(case) for case, _ in runs], rss.min(axis=1))
    rounding = np.array([1e-22 * np.sum(case.y**2) for case, _ in runs])
    reached = rss <= (best * 1.0001 + rounding)[:, None]
    for k in np.flatnonzero(~reached[:, 0] | (complained[:, 0] > 0)):
        said = "warns" if complained[k, 0] else "silent"
        print(f"{runs[k][0].name}: {rss[k, 0] / best[k]:.5g} times the best, {said}")
    return [
        {
            "Problems": title,
            "Fitter": name,
            "Reached": f"{reached[:, j].sum()} of {len(runs)}",
            "Missed silently": int(np.sum(~reached[:, j] & (complained[:, j] == 0))),
            "Reached, but complained": int(np.sum(reached[:, j] & (complained[:, j] > 0))),
            "Median ms": 1e3 * float(np.median(seconds[:, j])),
        }
        for j, name in enumerate(FITTERS)
    ]


def main():
    options = arguments(__doc__, ("nist", "development", "held-back"), nist=None)
    rows = []
    if "nist" in options.only:
        if options.nist is None:
            raise SystemExit("Pass --nist FOLDER, with the .dat files of NIST's suite.")
        suite = [read_nist(options.nist, name) for name in NIST]
        given = [(case, start) for case, starts, _ in suite for start in starts]
        rows += compare("NIST, its own starts", given)
        rows += compare("NIST, no start", [(case, None) for case, *_ in suite])
    for part, cases in (("development", development), ("held-back", held_back)):
        if part in options.only:
            rows += compare(f"{part.capitalize()}, no start", [(case, None) for case in cases()])
    report("curve_starts", rows, options.save)


if __name__ == "__main__":
    main()
