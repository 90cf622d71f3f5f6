"""Coverage of the default network's contrasts, slopes and average effects.

Each function gets two more inputs: one with no effect, and one with a straight effect so weak
that a linear regression would give it a t of 1 to 4.
"""

import numpy as np
from harness import arguments, report
from joblib import Parallel, delayed
from numpy import cos, exp, pi, sin
from scipy import special  # a ufunc that a script imports by name may not reach the workers

from sklearn_nlci import LogisticSumRegressor, partial_dependence_interval, slope_interval

# The function of inputs between 0 and 1, how many it takes, the rows, and the noise.
FUNCTIONS = {
    "line": (lambda a: 2 * a, 1, 60, 0.3),
    "sine": (lambda a: sin(2 * pi * a), 1, 100, 0.3),
    "logarithm": (lambda a: np.log(a + 0.1), 1, 100, 0.15),
    "sigmoid": (lambda a: special.expit(12 * (a - 0.5)), 1, 80, 0.1),
    "bump": (lambda a: exp(-25 * (a - 0.5) ** 2), 1, 150, 0.15),
    "growth": (lambda a: exp(3 * a) / 10, 1, 50, 0.2),
    "plane": (lambda a, b, c: a - b + 0.5 * c, 3, 100, 0.3),
    "product": (lambda a, b: 4 * (a - 0.3) * (b - 0.5), 2, 150, 0.2),
    "additive": (lambda a, b: sin(4 * a) + 4 * (b - 0.5) ** 2, 2, 200, 0.25),
    "ridge": (lambda a, b: cos(3 * (a + b)), 2, 120, 0.2),
    "saturation": (lambda a, b: (1 + b) * a / (0.3 + a), 2, 300, 0.1),
    "Friedman": (lambda a, b, c, d: sin(pi * a * b) + 2 * (c - 0.5) ** 2 + d, 4, 250, 0.1),
}
KINDS = ("contrast", "slope", "average effect", "partial dependence")
ROLES = ("strong", "weak", "no effect")
N_ROWS, GRID = 20, np.linspace(0.1, 0.9, 5)


def draw(name, repeat):
    """Rows, responses and the true mean. In every other data set the inputs are correlated."""
    function, n_strong, n_rows, noise = FUNCTIONS[name]
    rng = np.random.default_rng([list(FUNCTIONS).index(name), repeat])
    weak_slope = rng.uniform(1, 4) * noise * np.sqrt(12 / n_rows)

    def truth(X):
        return function(*X.T[:n_strong]) + weak_slope * X[:, -2]

    shared = 0.4 * (repeat % 2)
    z = rng.normal(size=(n_rows, n_strong + 3))
    X = special.ndtr(np.sqrt(shared) * z[:, :1] + np.sqrt(1 - shared) * z[:, 1:])
    return X, rng.normal(truth(X), noise), truth


def with_value(X, feature, value):
    X = X.copy()
    X[:, feature] = value
    return X


def effects(model, X, truth, feature, method):
    """For each kind of quantity: its result, and its true value."""
    rows, rng = X[:N_ROWS], np.random.default_rng(feature)
    moved = with_value(rows, feature, rng.random(N_ROWS))
    pairs = model.function_interval(lambda m: m[N_ROWS:] - m[:N_ROWS], np.r_[rows, moved], method)
    yield pairs, truth(moved) - truth(rows)
    nudged = with_value(rows, feature, rows[:, feature] + 1e-7)
    yield slope_interval(model, rows, feature, method), (truth(nudged) - truth(rows)) / 1e-7
    ends = np.r_[with_value(X, feature, 0.25), with_value(X, feature, 0.75)]

    def average_effect(m):
        return np.mean(m[len(X) :] - m[: len(X)], axis=0)

    yield model.function_interval(average_effect, ends, method), average_effect(truth(ends))
    yield (
        partial_dependence_interval(model, X, feature, method, grid=GRID)[1:],
        [truth(with_value(X, feature, value)).mean() for value in GRID],
    )


def coverages(model, X, truth, repeat, method):
    """Shape ``(roles, kinds)``."""
    features = (repeat // 2 % (X.shape[1] - 2), X.shape[1] - 2, X.shape[1] - 1)
    return [
        [
            np.mean((lower <= true) & (true <= upper))
            for (_, lower, upper), true in effects(model, X, truth, feature, method)
        ]
        for feature in features
    ]


def simulate(name, repeat, method):
    X, y, truth = draw(name, repeat)
    model = LogisticSumRegressor(random_state=repeat).fit(X, y)
    return coverages(model, X, truth, repeat, method)


def tables(results):
    """From ``(functions, repeats, roles, kinds)`` coverages."""
    means = results.mean(axis=1)
    by_role = {**dict(zip(ROLES, means.mean(axis=0))), "all": means.mean(axis=(0, 1))}
    by_function = dict(zip(FUNCTIONS, means.mean(axis=1)))
    return (
        [{heading: label, **dict(zip(KINDS, row))} for label, row in rows.items()]
        for heading, rows in (("input", by_role), ("function", by_function))
    )


def main():
    args = arguments(__doc__, repeats=60, first=0, method="delta", jobs=-1)
    results = Parallel(args.jobs)(
        delayed(simulate)(name, args.first + repeat, args.method)
        for name in FUNCTIONS
        for repeat in range(args.repeats)
    )
    by_role, by_function = tables(np.reshape(results, (-1, args.repeats, len(ROLES), len(KINDS))))
    report("effects_by_input", by_role, args.save)
    report("effects_by_function", by_function, args.save)


if __name__ == "__main__":
    main()
