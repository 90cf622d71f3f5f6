"""Default prediction intervals on real tables, against the best that a careful user could do.

``--tables`` adds a folder of CSV files to the messy tables. ``--cache`` keeps the peers' limits
in a folder. To compare with another version too, first run this in its environment with the same
cache and ``--role baseline``.
"""

import warnings
from functools import partial

import numpy as np
from harness import arguments, covered, geometric_mean, interval_score, read_csv, report
from joblib import Parallel, delayed
from messy_tables import HELD_OUT, TUNING, load
from peers import STRONG_PEERS
from real_tables import ours
from threadpoolctl import threadpool_limits

# An exact Gaussian process sets the limit on the training rows.
MAX_TRAIN, MAX_TEST, N_FOLDS = 600, 1500, 4
# Above this many rows, one split tests enough of them that fewer splits will do.
LARGE = 1200
# The numbers of splits of a small table and of a large one. The peers get only the first few.
SPLITS, PEER_SPLITS = (12, 4), (4, 2)


def split(X, y, k):
    """Training rows and test rows. Each four splits in a row hold out every row."""
    order = np.random.default_rng(k // N_FOLDS).permutation(len(y))
    order = np.roll(order, k * len(y) // N_FOLDS)
    n_train = min(MAX_TRAIN, len(y) - len(y) // N_FOLDS)
    train, test = order[:n_train], order[n_train:][:MAX_TEST]
    return X[train], y[train], X[test], y[test]


def run(tool, label, table, X, y, n_splits, cache=None):
    """The score and the coverage on each split. Without a ``tool``, only the cache is read."""
    results = []
    for k in range(n_splits):
        *data, y_new = split(X, y, k)
        path = cache and cache / f"{table}-{k}-{label}.npy"
        if path and path.exists():
            limits = np.load(path)
        elif tool is None:
            return None
        else:
            with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                limits = tool(*data)
            if path:
                np.save(path, limits)
        results.append((interval_score(limits, y_new), covered(limits, y_new).mean()))
    return np.transpose(results)


def compare(table, X, y, args):
    n_splits, n_shared = SPLITS[len(y) > LARGE], PEER_SPLITS[len(y) > LARGE]
    on_table = partial(run, table=table, X=X, y=y, cache=args.cache)
    baseline = on_table(ours if args.role == "baseline" else None, "baseline", n_splits=n_splits)
    if args.role == "baseline":
        return None
    scores, coverages = on_table(ours, "ours", n_splits=n_splits, cache=None)
    row = {"table": table, "coverage": coverages.mean()}
    if baseline is not None:
        row["over baseline"] = scores.sum() / baseline[0].sum()
    for name, peer in STRONG_PEERS.items():
        row[name] = scores[:n_shared].sum() / on_table(peer, name, n_splits=n_shared)[0].sum()
    return row | {"best peer": max(row[name] for name in STRONG_PEERS)}


def main():
    args = arguments(__doc__, tables=None, cache=None, role="current", jobs=-1)
    paths = sorted(args.tables.glob("*.csv")) if args.tables else []
    groups = {
        "messy": {name: load(name) for name in TUNING},
        "held out": {name: load(name) for name in HELD_OUT},
        "clean": {path.stem: read_csv(path) for path in paths},
    }
    rows = []
    for group, tables in groups.items():
        own = Parallel(args.jobs)(delayed(compare)(name, *tables[name], args) for name in tables)
        if any(own):
            means = {key: geometric_mean([row[key] for row in own]) for key in list(own[0])[1:]}
            rows += [*own, {"table": f"geometric mean, {group}", **means}]
    if rows:
        report("strong_peers", rows, args.save)


if __name__ == "__main__":
    main()
