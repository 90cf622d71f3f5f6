"""Joint regions, an ED50, bootstrap standard errors, whole distributions, and their speed.

--tables names a folder of CSV files with a header, whose last column is the response.
"""

import warnings
from functools import partial
from itertools import combinations

import numpy as np
from harness import arguments, covered, geometric_mean, read_csv, report, timed
from scipy.stats import norm
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from sklearn_nlci import (
    CurveRegressor,
    LogisticSumRegressor,
    partial_dependence_interval,
    slope_interval,
)
from sklearn_nlci.datasets import load_bean_root

LEVELS = (0.5, 0.8, 0.99)


def growth(x, top, middle, scale):
    return top / (1 + np.exp((middle - x) / scale))


def bean_root(args):
    """Data sets drawn from the fit to the bean-root data."""
    X, y = load_bean_root()
    truth, rng = CurveRegressor(growth).fit(X, y), np.random.default_rng(0)
    true, hits = truth.params_, {}
    for _ in range(args.simulations):
        model = CurveRegressor(growth, true).fit(X, rng.normal(truth.predict(X), truth.noise_std_))
        for method in ("delta", "profile"):
            for pair in combinations(range(3), 2):
                region = model.joint_region(pair, method)
                label = "region for {} and {}".format(*region.names)
                hits.setdefault(label, {}).setdefault(method, [])
                hits[label][method].append(region.contains(true[list(pair)]))
            for label, func in (
                ("ED50", lambda middle, scale: middle),
                ("ED10", lambda middle, scale: middle - scale * np.log(9)),
            ):
                limits = np.array(model.function_interval(func, method=method)[1:])
                hits.setdefault(label, {}).setdefault(method, [])
                hits[label][method].append(covered(limits, func(*true[1:])))
    rows = [
        {"quantity": label, **{method: np.mean(own) for method, own in by_method.items()}}
        for label, by_method in hits.items()
    ]
    report("bean_root_quantities", rows, args.save)


def standard_errors(args):
    """How often the default network's prediction is within 1.96 of them of the truth."""
    rows = []
    for name, truth, n_inputs, n_rows in (
        ("sine", lambda X: np.sin(6 * X[:, 0]), 1, 60),
        ("logarithm", lambda X: np.log(X[:, 0] + 0.1), 1, 60),
        ("line, two idle inputs", lambda X: 2 * X[:, 0], 3, 60),
    ):
        rng, hits, ratios = np.random.default_rng(0), [], []
        for _ in range(args.simulations // 25):
            X, X_new = rng.random((2, n_rows, n_inputs))
            model = LogisticSumRegressor(random_state=0).fit(X, rng.normal(truth(X), 0.3))
            result = model.bootstrap(199)
            reach = 1.96 * result.standard_error(X_new)
            hits.append(np.abs(model.predict(X_new) - truth(X_new)) <= reach)
            ratios.append(2 * reach / np.ptp(result.predict_interval(X_new), axis=1))
        rows.append(
            {"truth": name, "coverage": np.mean(hits), "over the interval's width": np.mean(ratios)}
        )
    report("bootstrap_standard_errors", rows, args.save)


def ngboost_crps(X, y, X_new, y_new):
    """A normal distribution, boosted until a fifth of the rows, held out, are likeliest."""
    from ngboost import NGBRegressor

    shift, unit = y.mean(), y.std()
    X, X_stop, z, z_stop = train_test_split(X, (y - shift) / unit, test_size=0.2, random_state=0)
    model = NGBRegressor(n_estimators=1000, learning_rate=0.04, verbose=False, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        model.fit(X, z, X_stop, z_stop, early_stopping_rounds=30)
    fitted = model.pred_dist(X_new, model.best_val_loss_itr + 1)
    score = ((y_new - shift) / unit - fitted.loc) / fitted.scale
    standard = score * (2 * norm.cdf(score) - 1) + 2 * norm.pdf(score) - np.pi**-0.5
    return unit * np.mean(fitted.scale * standard)


def distributions(args):
    rows = []
    for path in sorted(args.tables.glob("*.csv")):
        X, y = read_csv(path)
        n_train, hits, scores = min(int(0.8 * len(y)), args.rows), [], []
        # Small tables need many splits to hold out enough rows.
        for seed in range(int(np.clip(2000 // (len(y) - n_train), args.splits, 15))):
            order = np.random.default_rng(seed).permutation(len(y))
            train, test = order[:n_train], order[n_train : n_train + 2000]
            model = LogisticSumRegressor(random_state=0).fit(X[train], y[train])
            ours = model.predict_distribution(X[test])
            hits.append([covered(np.transpose(ours.interval(q)), y[test]).mean() for q in LEVELS])
            if seed < args.splits:
                theirs = ngboost_crps(X[train], y[train], X[test], y[test])
                scores.append((ours.crps(y[test]).mean(), theirs))
        own, peer = np.mean(scores, axis=0)
        coverages = {f"{q:.0%}": share for q, share in zip(LEVELS, np.mean(hits, axis=0))}
        rows.append(
            {"table": path.stem, **coverages, "CRPS": own, "NGBoost's": peer, "ratio": own / peer}
        )
    means = {f"{q:.0%}": np.mean([row[f"{q:.0%}"] for row in rows]) for q in LEVELS}
    ratio = geometric_mean([row["ratio"] for row in rows])
    report("distributions", [*rows, {"table": "mean", **means, "ratio": ratio}], args.save)


def speed(args):
    rng = np.random.default_rng(0)
    X = rng.random((500, 5))
    model = LogisticSumRegressor(random_state=0).fit(
        X, rng.normal(np.sin(3 * X[:, :3].sum(1)), 0.2)
    )
    calls = {
        "predict_interval": model.predict_interval,
        "function_interval, their mean": lambda Z: model.function_interval(np.mean, Z),
        "function_interval, each squared": lambda Z: model.function_interval(np.square, Z),
        "slope_interval": lambda Z: slope_interval(model, Z),
        "partial_dependence_interval": lambda Z: partial_dependence_interval(model, Z, 0),
        "predict_distribution, ppf": lambda Z: model.predict_distribution(Z).ppf(0.9),
        "predict_distribution, cdf": lambda Z: model.predict_distribution(Z).cdf(0.5),
        "predict_distribution, crps": lambda Z: model.predict_distribution(Z).crps(0.5),
        "predict_distribution, 100 draws": lambda Z: model.predict_distribution(Z).rvs(100),
    }
    tables = {f"ms for {n:,} rows": rng.random((n, 5)) for n in (10, 10_000)}
    rows = [
        {"call": name} | {label: 1e3 * timed(partial(call, Z), 3)[1] for label, Z in tables.items()}
        for name, call in calls.items()
    ]
    report("quantity_times", rows, args.save)


def main():
    studies = {s.__name__: s for s in (bean_root, standard_errors, distributions, speed)}
    args = arguments(__doc__, tuple(studies), simulations=2000, tables=None, rows=1000, splits=2)
    with threadpool_limits(1):
        for name in args.only:
            if name == "distributions" and not args.tables:
                print("Skipping the distributions: give the real tables with --tables.\n")
            else:
                studies[name](args)


if __name__ == "__main__":
    main()
