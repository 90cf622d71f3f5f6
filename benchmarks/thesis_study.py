"""The thesis's whole coverage study: Tables 4.1 and 4.3, and simultaneous bands."""

import warnings

import numpy as np
from harness import arguments, report, timed
from scipy.special import expit

from sklearn_nlci import LogisticSumRegressor, simulate_coverage
from sklearn_nlci.datasets import load_bean_root, load_two_logistics

METHODS = {
    "delta": {"method": "delta"},
    "profile": {"method": "profile"},
    "percentile, pairs": {"method": "percentile", "resampling": "pairs"},
    "percentile, residuals": {"method": "percentile", "resampling": "residuals"},
    "BCa, pairs": {"method": "bca", "resampling": "pairs"},
    "BCa, residuals": {"method": "bca", "resampling": "residuals"},
    "studentised, residuals": {"method": "bootstrap", "resampling": "residuals"},
}
# Brittain (2000), Tables 4.1 and 4.3, in thousandths and in the order of METHODS.
PRINTED = {
    "bean_root": [
        [954, 958, 962, 962, 946, 942, 948],
        [928, 932, 932, 918, 932, 938, 934],
        [910, 902, 908, 886, 894, 890, 886],
        [932, 940, 932, 932, 930, 934, 944],
        [914, 908, 902, 910, 884, 888, 900],
        [916, 918, 912, 904, 904, 924, 918],
    ],
    "two_logistics": [
        [956, 944, 948, 956, 962, 942, 932, 952, 938],
        [932, 938, 948, 948, 958, 954, 956, 940, 952],
        [890, 920, 926, 954, 980, 958, 928, 918, 898],
        [922, 942, 928, 936, 920, 934, 926, 920, 914],
        [912, 930, 906, 940, 928, 964, 884, 908, 890],
        [922, 938, 920, 912, 940, 924, 914, 928, 936],
    ],
}


def two_logistics(X):
    return 0.1 + expit(0.5 + 0.5 * X[:, 0]) + 1.5 * expit(1 - X[:, 0])


def examples():
    """Each example's model, design, query points, and truth if it is not the fit."""
    X, y = load_bean_root()
    model = LogisticSumRegressor(1, alpha=0, fit_intercept=False, random_state=0)
    yield "bean_root", model.fit(X, y), X, np.arange(1.5, 14, 2), {}
    model = LogisticSumRegressor(2, alpha=0, random_state=0)
    truth = {"truth": two_logistics, "noise_std": 0.01}
    yield ("two_logistics", model, load_two_logistics()[0], np.arange(-10, 11, 2.5), truth)


def tables(name, model, X, points, options, args):
    study, seconds = timed(
        lambda: simulate_coverage(
            model,
            X,
            points[:, None],
            methods=METHODS,
            n_simulations=args.simulations,
            n_resamples=args.resamples,
            **options,
        )
    )
    rows = []
    for k, method in enumerate(METHODS):
        sources = {"here": study.coverage[k]}
        if k < len(PRINTED[name]):
            sources["printed"] = np.array(PRINTED[name][k]) / 1000
        for source, values in sources.items():
            cells = {f"{x:g}": value for x, value in zip(points, values)}
            rows.append(
                {
                    "method": method * (source == "here"),
                    "source": source,
                    **cells,
                    "mean": values.mean(),
                }
            )
    report(f"thesis_{name}", rows, args.save)
    refits = 2 * args.simulations * args.resamples
    return {
        "example": name,
        "refits": f"{refits:,}",
        "seconds": seconds,
        "data sets with an unconverged refit": study.n_warned,
    }


def bands(name, model, X, points, options, args):
    grid = np.linspace(X.min(), X.max(), 200)[:, None]
    methods = {"max-t": {"simultaneous": True}, "Scheffé": {"simultaneous": "scheffe"}}
    methods["max-t, bootstrap"] = {"method": "bootstrap", "simultaneous": True, "n_resamples": 999}
    study = simulate_coverage(
        model, X, grid, methods=methods, n_simulations=2 * args.simulations, **options
    )
    return [
        {"example": name, "band": label, "whole curve covered": joint, "mean width": width.mean()}
        for label, joint, width in zip(methods, study.joint_coverage, study.width)
    ]


def main():
    args = arguments(
        __doc__, ("tables", "bands"), simulations=500, resamples=10_000, seed=0, jobs=-1
    )
    warnings.simplefilter("once")
    shared = {"n_jobs": args.jobs, "random_state": args.seed}
    cases = [(*case[:4], case[4] | shared, args) for case in examples()]
    if "tables" in args.only:
        report("thesis_time", [tables(*case) for case in cases], args.save)
    if "bands" in args.only:
        report("thesis_bands", [row for case in cases for row in bands(*case)], args.save)


if __name__ == "__main__":
    main()
