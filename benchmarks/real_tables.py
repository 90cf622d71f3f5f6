"""Default prediction intervals against other tools, on a folder of CSV files.

Each file has a header, and its last column is the response. Each job uses one core.
"""

import numpy as np
from harness import arguments, covered, geometric_mean, interval_score, read_csv, report, timed
from joblib import Parallel, delayed
from peers import peers_for
from sklearn.datasets import load_diabetes
from sklearn.model_selection import KFold
from threadpoolctl import threadpool_limits

from sklearn_nlci import LogisticSumRegressor, cross_val_interval


def ours(X, y, X_new):
    return LogisticSumRegressor(random_state=0).fit(X, y).predict_interval(X_new, kind="prediction")


def compare(X, y, n_train, seed, tools):
    """Each tool's score, coverage and seconds on one random split."""
    order = np.random.default_rng([seed, n_train]).permutation(len(y))
    train, test = order[:n_train], order[n_train : n_train + 1500]
    results = {}
    with threadpool_limits(1):
        for name, tool in tools.items():
            limits, seconds = timed(lambda tool=tool: tool(X[train], y[train], X[test]))
            results[name] = (
                interval_score(limits, y[test]),
                covered(limits, y[test]).mean(),
                seconds,
            )
    return results


def averaged(parallel, X, y, n_train, seeds, tools=None):
    tools = tools or {"ours": ours, **peers_for(n_train)}
    runs = parallel(delayed(compare)(X, y, n_train, seed, tools) for seed in seeds)
    return {name: np.mean([run[name] for run in runs], axis=0) for name in tools}


def with_geometric_means(rows, columns):
    means = {name: geometric_mean([row[name] for row in rows if name in row]) for name in columns}
    return [*rows, {"table": "geometric mean", **means}]


def full_tables(tables, parallel, args):
    scores, times = [], []
    for name, (X, y) in tables.items():
        n_train, seeds = (round(0.9 * len(y)), args.seed + np.arange(2 if len(y) > 5000 else 5))
        peers = averaged(parallel, X, y, n_train, seeds)
        score, coverage, seconds = peers.pop("ours")
        if len(y) <= 5000:  # five test sets of a small table say little about coverage
            coverage = averaged(parallel, X, y, n_train, args.seed + np.arange(30), {"ours": ours})[
                "ours"
            ][1]
        scores.append(
            {
                "table": name,
                "coverage": coverage,
                "score": score,
                "over MAPIE MLP": score / peers["MAPIE MLP"][0],
                "over best peer": score / min(result[0] for result in peers.values()),
                **{peer: result[0] for peer, result in peers.items()},
            }
        )
        ratios = {f"{peer} over ours": result[2] / seconds for peer, result in peers.items()}
        times.append({"table": name, "rows": n_train, "seconds": seconds, **ratios})
    report(
        "table_scores",
        with_geometric_means(scores, ["over MAPIE MLP", "over best peer"]),
        args.save,
    )
    columns = dict.fromkeys(key for row in times for key in row if "over" in key)
    report("table_times", with_geometric_means(times, columns), args.save)


def small_tables(tables, parallel, args):
    rows, sizes = [], (80, 200, 400)
    for name, (X, y) in {**tables, "diabetes": load_diabetes(return_X_y=True)}.items():
        row, coverages = {"table": name}, []
        for size in sizes:
            peers = averaged(
                parallel, X, y, min(size, int(0.85 * len(y))), args.seed + np.arange(6)
            )
            score, coverage, _ = peers.pop("ours")
            row[f"{size} rows"] = score / min(result[0] for result in peers.values())
            coverages.append(coverage)
        rows.append({**row, "coverage": np.mean(coverages)})
    report(
        "small_tables", with_geometric_means(rows, [f"{size} rows" for size in sizes]), args.save
    )


def varying_noise(args):
    rows = []
    for path in (args.varying / "lidar.csv", args.varying / "mcycle.csv"):
        X, y = read_csv(path)
        limits = {
            noise: np.array(
                [
                    cross_val_interval(
                        LogisticSumRegressor(noise=noise, random_state=0),
                        X,
                        y,
                        cv=KFold(10, shuffle=True, random_state=seed),
                    )
                    for seed in range(args.seed, args.seed + 5)
                ]
            )
            for noise in ("auto", "constant")
        }
        third = np.minimum(3 * (X[:, 0] - X.min()) // np.ptp(X), 2)
        hits = covered(limits["auto"], y)
        rows.append(
            {
                "table": path.stem,
                **{
                    f"coverage, {side}": hits[:, third == k].mean()
                    for k, side in enumerate(("left", "middle", "right"))
                },
                "score over constant noise": interval_score(limits["auto"], y)
                / interval_score(limits["constant"], y),
            }
        )
    report("varying_noise", rows, args.save)


def main():
    args = arguments(
        __doc__, ("full", "small", "varying"), tables=None, varying=None, seed=0, jobs=-1
    )
    if args.tables:
        tables = {path.stem: read_csv(path) for path in sorted(args.tables.glob("*.csv"))}
        if "full" in args.only:
            full_tables(tables, Parallel(args.jobs), args)
        if "small" in args.only:
            small_tables(tables, Parallel(args.jobs), args)
    if args.varying and "varying" in args.only:
        varying_noise(args)


if __name__ == "__main__":
    main()
