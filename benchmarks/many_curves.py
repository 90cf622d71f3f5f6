"""Time fit_curves on one core, beside loops of curve_fit and of lmfit, with the answers checked.

The loops are handed each curve's rows ready cut, and the same start. lmfit finds one level, and is
timed on a few curves. "memory" fits a million curves in a fresh process, data included.
"""

import resource
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
from campaigns import CAMPAIGNS, HARD_CAMPAIGNS, simulate
from harness import arguments, covered, in_turns, report, timed
from scipy.optimize import curve_fit
from threadpoolctl import threadpool_limits

from sklearn_nlci import CurveRegressor, fit_curves

N_BY_LMFIT = 30


def cut(X, y, by):
    ends = np.flatnonzero(np.diff(by)) + 1
    return list(zip(np.split(X[:, 0], ends), np.split(y, ends)))


def by_curve_fit(campaign, curves):
    params = np.full((len(curves), len(campaign.p0)), np.nan)
    for k, (x, y) in enumerate(curves):
        try:
            params[k] = curve_fit(campaign.func, x, y, campaign.p0)[0]
        except RuntimeError:
            continue
    return params


def by_lmfit(campaign, curves):
    import lmfit  # kept out of the process whose memory is measured

    model = lmfit.Model(campaign.func)
    limits = np.full((len(curves), len(campaign.p0), 2), np.nan)
    for k, (x, y) in enumerate(curves):
        try:
            fit = model.fit(y, x=x, **dict(zip(model.param_names, campaign.p0)))
            ends = fit.conf_interval(sigmas=[0.95]).values()
        except ValueError, lmfit.minimizer.MinimizerException:
            continue
        limits[k] = [[lower[1], upper[1]] for lower, _, upper in ends]
    return limits


def fits(args):
    for name, campaign in (CAMPAIGNS | HARD_CAMPAIGNS).items():
        n_curves = args.curves if name in CAMPAIGNS else args.curves // 5
        X, y, by, _ = simulate(campaign, n_curves, args.seed)
        ours = [
            partial(fit_curves, CurveRegressor(campaign.func, p0), X, y, by)
            for p0 in (campaign.p0, None)
        ]
        loop = partial(by_curve_fit, campaign, cut(X, y, by))
        (started, theirs), (seconds, peer) = in_turns(
            [ours[0], loop], 3 if name in CAMPAIGNS else 1
        )
        searched, searching = timed(ours[1])
        rss = [
            np.bincount(by, (y - campaign.func(X[:, 0], *params[by].T)) ** 2)
            for params in (theirs, started.params, searched.params)
        ]
        as_good = [np.mean((own <= rss[0] * (1 + 1e-4)) | np.isnan(rss[0])) for own in rss[1:]]
        yield {
            "Curves": f"{n_curves:,} {name}",
            "µs each": 1e6 * seconds / n_curves,
            "Times the loop": peer / seconds,
            "As good": f"{as_good[0]:.2%}",
            "Loop fails": f"{np.isnan(rss[0]).mean():.2%}",
            "With no start: times the loop": peer / searching,
            "With no start: as good": f"{as_good[1]:.2%}",
        }


def profiles(args):
    for name in (*CAMPAIGNS, "logistic, partial", "logistic, flat"):
        campaign, easy = (CAMPAIGNS | HARD_CAMPAIGNS)[name], name in CAMPAIGNS
        n_curves = args.curves if easy else args.curves // 20
        X, y, by, truth = simulate(campaign, n_curves, args.seed)
        theirs, peer = timed(partial(by_lmfit, campaign, cut(X, y, by)[:N_BY_LMFIT]))
        for noise in ("constant", "auto") if easy else ("auto",):
            model = CurveRegressor(campaign.func, campaign.p0, noise=noise)
            result, fitting = timed(partial(fit_curves, model, X, y, by))
            limits, seconds = timed(partial(result.parameter_interval, "profile"))
            seconds = (fitting + seconds) / n_curves
            gaps = np.abs(limits[:N_BY_LMFIT] - theirs) / np.diff(theirs)
            compared = (found := np.isfinite(theirs)).any()
            yield {
                "Curves": f"{n_curves:,} {name}",
                "Noise": noise,
                "µs each": 1e6 * seconds,
                "Times lmfit": peer / N_BY_LMFIT / seconds if compared else "",
                "Within 1% of lmfit's": f"{np.mean(gaps[found] < 0.01):.1%}" if compared else "",
                "Coverage": covered(limits, truth).mean(),
            }


def one_size(n_curves):
    campaign = CAMPAIGNS["logistic"]
    X, y, by, _ = simulate(campaign, n_curves)
    result, seconds = timed(
        partial(fit_curves, CurveRegressor(campaign.func, campaign.p0), X, y, by)
    )
    return {
        "Curves": f"{n_curves:,}",
        "Seconds": seconds,
        "µs each": 1e6 * seconds / n_curves,
        "Converged": f"{result.converged.mean():.3%}",
        "Data, GB": (X.nbytes + y.nbytes + by.nbytes) / 1e9,
        "Peak, GB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e9,
    }


def memory(args):
    for n_curves in (10**4, 10**5, 10**6):
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            yield process.submit(one_size, n_curves).result()


def main():
    parts = {part.__name__: part for part in (memory, fits, profiles)}
    args = arguments(__doc__, tuple(parts), curves=10_000, seed=1)
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for name in args.only:
            report(f"many_curves_{name}", list(parts[name](args)), args.save)


if __name__ == "__main__":
    main()
