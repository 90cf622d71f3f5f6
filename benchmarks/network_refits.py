"""The default network's methods that refit: their speed, and their coverage.

``--release`` is a folder that holds the package of an earlier release, to be timed beside this one.
``--table`` is a further data set, such as concrete, whose last column is the response.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
from harness import arguments, covered, read_csv, report
from joblib import Parallel, delayed

from sklearn_nlci import LogisticSumRegressor

N_ROWS, N_SEEDS = 20, 3
CALLS = {
    "bootstrap, 399 resamples": {"method": "bootstrap", "n_resamples": 399},
    "profile": {"method": "profile"},
    "profile, prediction": {"method": "profile", "kind": "prediction"},
    "conformal": {"method": "conformal", "kind": "prediction"},
}
# The truth, the number of rows and of inputs, and the noise.
PROBLEMS = {
    "sine": (lambda X: np.sin(2 * X[:, 0]), 100, 1, 0.3),
    "bump on a slope": (lambda X: np.exp(-2 * X[:, 0] ** 2) + X[:, 0] / 3, 60, 1, 0.1),
    "product": (lambda X: np.tanh(X[:, 0]) * X[:, 1] + X[:, 2] / 2, 120, 3, 0.3),
    "ridge and bowl": (lambda X: np.sin(X[:, 0] + X[:, -1]) + X[:, 2] ** 2 / 2, 200, 5, 0.2),
}


def draw(problem, rng, n_rows=None):
    truth, usual_rows, n_inputs, noise = PROBLEMS[problem]
    X = rng.uniform(-2, 2, (n_rows or usual_rows, n_inputs))
    return X, rng.normal(truth(X), noise), truth(X)


def data_set(name):
    return draw(name, np.random.default_rng(0))[:2] if name in PROBLEMS else read_csv(name)


def processor_time(function, *args, **options):
    start = time.process_time()
    return function(*args, **options), time.process_time() - start


def measure(name, seed):
    """For each call, the first on a new fit: its seconds, and its width over the delta method's."""
    (X, y), figures = data_set(name), {}
    rows = X[np.random.default_rng(0).choice(len(X), N_ROWS, replace=False)]
    for call, options in CALLS.items():
        model = LogisticSumRegressor(random_state=seed).fit(X, y)
        limits, seconds = processor_time(model.predict_interval, rows, **options)
        delta = model.predict_interval(rows, kind=options.get("kind", "confidence"))
        figures[call] = seconds, np.median(np.ptp(limits, axis=1) / np.ptp(delta, axis=1))
    return figures


def measure_release(folder, name, seed):
    code = f"import json, network_refits as b; print(json.dumps(b.measure({name!r}, {seed})))"
    paths = os.pathsep.join(map(str, [folder, Path(__file__).parent]))
    command = [sys.executable, "-P", "-c", code]
    return json.loads(subprocess.check_output(command, env=os.environ | {"PYTHONPATH": paths}))


def speed(args):
    from peers import mapie_mlp

    def row(call, ours, peer, seconds):
        figures = {"ms": 1000 * ours[0], "peer": peer, "peer ms": 1000 * seconds}
        ratios = {"ratio": seconds / ours[0], "width over delta": ours[1]}
        return (
            {"data": f"{Path(name).stem}, {len(X)} × {X.shape[1]}", "call": call} | figures | ratios
        )

    for name in ["ridge and bowl", *([str(args.table)] if args.table else [])]:
        (X, y), ours, theirs, mapie = data_set(name), [], [], []
        for seed in range(N_SEEDS):
            ours.append(list(measure(name, seed).values()))
            mapie.append(processor_time(mapie_mlp, X, y, X[:N_ROWS])[1])
            if args.release:
                theirs.append(list(measure_release(args.release, name, seed).values()))
        ours = np.median(ours, axis=0)
        for call, own, old in zip(CALLS, ours, np.median(theirs, axis=0) if theirs else []):
            yield row(call, own, "the release", old[0])
        yield row("conformal", ours[-1], "MAPIE MLP", np.median(mapie))
        model = LogisticSumRegressor(random_state=0).fit(X, y)
        first = model.predict_interval(X, "conformal", kind="prediction")
        again, seconds = processor_time(model.predict_interval, X, "conformal", kind="prediction")
        delta, peer = processor_time(model.predict_interval, X, kind="prediction")
        np.testing.assert_array_equal(again, first)
        width = np.median(np.ptp(again, axis=1) / np.ptp(delta, axis=1))
        yield row("conformal again, all rows", (seconds, width), "our delta", peer)


def run(problem, seed):
    rng = np.random.default_rng([seed, list(PROBLEMS).index(problem)])
    model = LogisticSumRegressor(random_state=seed).fit(*draw(problem, rng)[:2])
    (X, y, mean), refits = draw(problem, rng, 200), model.bootstrap(399)
    hits = {
        "delta": covered(model.predict_interval(X), mean),
        "bootstrap": covered(refits.predict_interval(X), mean),
        "profile": covered(model.predict_interval(X[:40], "profile"), mean[:40]),
        "bootstrap, new row": covered(refits.predict_interval(X, kind="prediction"), y),
        "conformal, new row": covered(model.predict_interval(X, **CALLS["conformal"]), y),
    }
    return {method: own.mean() for method, own in hits.items()}


def coverage(args):
    for problem, (_, n_rows, n_inputs, _) in PROBLEMS.items():
        runs = Parallel(args.jobs)(delayed(run)(problem, seed) for seed in range(args.simulations))
        means = {method: np.mean([own[method] for own in runs]) for method in runs[0]}
        error = np.std([own["bootstrap"] for own in runs]) / np.sqrt(len(runs))
        label = f"{problem}, {n_rows} × {n_inputs}"
        yield {"truth": label} | means | {"standard error": f"{error:.3f}"}


def main():
    parts = {"speed": speed, "coverage": coverage}
    args = arguments(__doc__, tuple(parts), release=None, table=None, simulations=100, jobs=-1)
    for name in args.only:
        report(f"refits_{name}", list(parts[name](args)), args.save)


if __name__ == "__main__":
    main()
