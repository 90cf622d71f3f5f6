"""How time and memory grow with the job, what a second core gains, and import time."""

import subprocess
import sys
from functools import partial

import numpy as np
from harness import arguments, report, timed

from sklearn_nlci import LogisticSumRegressor
from sklearn_nlci.datasets import make_two_logistics

LONG_TABLE = """
import resource, time
import numpy as np
from sklearn_nlci import LogisticSumRegressor
rng = np.random.default_rng(0)
X = rng.normal(size=(10_000_000, 8))
y = rng.normal(np.sin(X[:, 0] + X[:, 1]) + X[:, 2] ** 2 / 2, 0.2 + 0.1 * np.tanh(X[:, 3]))
start = time.perf_counter()
limits = LogisticSumRegressor(random_state=0).fit(X, y).predict_interval(X, kind="prediction")
print(time.perf_counter() - start)
print(1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (X.nbytes + y.nbytes))
print(np.mean((limits[:, 0] < y) & (y < limits[:, 1])))
"""
IMPORT = """
import time
start = time.perf_counter()
import sklearn.neural_network
middle = time.perf_counter()
import sklearn_nlci
print((time.perf_counter() - middle) / (middle - start))
"""


def in_new_process(code):
    return np.array(subprocess.check_output([sys.executable, "-c", code]).split(), dtype=float)


def table(n_rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(n_rows, 8))
    return X, rng.normal(np.sin(X[:, 0] + X[:, 1]) + X[:, 2] ** 2 / 2, 0.2)


def textbook(n_rows=25, n_jobs=None):
    model = LogisticSumRegressor(2, alpha=0, n_jobs=n_jobs, random_state=0)
    return model.fit(*make_two_logistics(n_rows, random_state=0))


def grid(n_points):
    return np.linspace(-12, 12, n_points)[:, None]


def growth():
    model = textbook()
    jobs = {
        "default fit, from 5,000 rows": lambda k: LogisticSumRegressor(random_state=0).fit(
            *table(5000 * k)
        ),
        "bootstrap, from 500 rows": lambda k: textbook(500 * k).bootstrap(),
        "delta, from 100,000 points": lambda k: model.predict_interval(grid(100_000 * k)),
        "profile, from 2,000 points": lambda k: model.predict_interval(grid(2000 * k), "profile"),
        "studentised, from 2,000 points": lambda k: model.predict_interval(
            grid(2000 * k), "bootstrap"
        ),
        "percentile, from 20,000 resamples": lambda k: model.predict_interval(
            grid(100), "percentile", n_resamples=20_000 * k
        ),
    }
    for name, job in jobs.items():
        small, large = (timed(lambda j=job, k=k: j(k), 3)[1] for k in (1, 10))
        yield f"time for ten times the job: {name}", large / small


def second_core():
    def default_fit(X, y, n_jobs):
        return LogisticSumRegressor(n_jobs=n_jobs, random_state=0).fit(X, y).predict(X[:100])

    jobs = {
        "1,000,000 resamples": lambda n_jobs: textbook(n_jobs=n_jobs).bootstrap(1_000_000).params,
        "default fit, 30,000 rows": partial(default_fit, *table(30_000)),
        "default fit, 200,000 rows": partial(default_fit, *table(200_000)),
        "tiny fit and bootstrap": lambda n_jobs: textbook(n_jobs=n_jobs).predict_interval(
            grid(10), "bootstrap"
        ),
        "tiny default fit and profile": lambda n_jobs: (
            LogisticSumRegressor(n_jobs=n_jobs, random_state=0)
            .fit(*make_two_logistics(random_state=0))
            .predict_interval(grid(2), "profile")
        ),
    }
    for name, job in jobs.items():
        one, two = (timed(partial(job, k), 15 if "tiny" in name else 3) for k in (1, 2))
        np.testing.assert_array_equal(one[0], two[0])
        yield f"speed-up from n_jobs=2, with the same answer: {name}", one[1] / two[1]


def long_table():
    seconds, memory, coverage = in_new_process(LONG_TABLE)
    yield "ten million rows of 8 features, default fit and delta intervals: seconds", seconds
    yield "the same: peak memory of the process, data included, over that of the data", memory
    yield "the same: share of the rows within their 95% prediction intervals", coverage


def imports():
    share = np.median([in_new_process(IMPORT) for _ in range(7)])
    yield "import time, as a share of that of sklearn.neural_network", share


def main():
    parts = {part.__name__: part for part in (long_table, imports, growth, second_core)}
    args = arguments(__doc__, tuple(parts))
    rows = [
        {"measure": label, "value": value} for name in args.only for label, value in parts[name]()
    ]
    report("scaling", rows, args.save)


if __name__ == "__main__":
    main()
