"""Throw random small problems at every estimator and call, and list anything unexplained."""

import copy
import time
import traceback
import warnings
from collections import Counter
from functools import partial

import numpy as np
from harness import arguments
from joblib import Parallel, delayed
from scipy.signal import lfilter
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_selection import SelectKBest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, StandardScaler

from sklearn_nlci import (
    CurveRegressor,
    LogisticSumRegressor,
    NetworkRegressor,
    fit_curves,
    function_interval,
    inverse_interval,
    partial_dependence_interval,
    predict_distribution,
    predict_interval,
    slope_interval,
)
from sklearn_nlci.timeseries import Forecaster

BOOTSTRAPS = ["bootstrap", "percentile", "bca", "basic"]
SCHEMES = [None, "residuals", "pairs", "wild", "blocks", "parametric"]
EXPECTED_REFUSALS = (
    "No degrees of freedom",
    "is too few",
    "too few groups",
    "curve that is monotone",
    "no range in which to seek",
    "series is too short",
    "paths blow up",
    "learned from y",
)
# Warnings that describe the problem, and no failure of a fit.
EXPECTED_WARNINGS = ".*(readings are|has two parts|constant in fit)"
SLOW_SECONDS = 20


class Draws:
    """One problem, drawn a part at a time."""

    def __init__(self, seed):
        self.rng = rng = np.random.default_rng(seed)
        pick = self.pick
        self.family = pick("sum", "sum", "network", "curve", "curve")
        n, d = pick(3, 5, 8, 12, 20, 40, 80), 1 if self.family == "curve" else pick(1, 1, 2, 4)
        U = pick(rng.normal, rng.uniform, rng.exponential)(size=(n + 4, d))
        U = pick(U, U, U.round(1), (2 * U).round())
        if d > 1:
            U[:, -1] = pick(U[:, -1], U[:, -1], U[:, 0], 1.0)
        self.x_scale, self.y_scale = 10.0 ** rng.integers(-8, 9, 2)
        X = self.x_scale * (U + pick(0, 0, 1e4))
        self.X, self.X_new, self.y = X[:n], X[n - 2 :], self.responses(U[:n, :1])
        self.fit_options = self.row_labels(n)
        self.model = self.curve() if self.family == "curve" else self.network()
        self.core, self.job = self.model, pick("table", "table", "table", "wrapped", "series")
        if self.job == "wrapped":
            self.wrap()
        elif self.job == "series":
            self.make_series()

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def responses(self, u):
        rng, pick = self.rng, self.pick
        shape = len(u), 1 if self.family == "curve" else pick(1, 1, 1, 2)
        mean = pick(np.sin, np.tanh, np.abs, np.sign, np.square, np.zeros_like)(u - 0.3)
        noise = pick(0, 1e-3, 0.1, 0.1, 1)
        Y = mean + noise * pick(rng.normal(size=shape), rng.standard_t(2, shape))
        Y[0] += pick(0, 0, 0, 50)
        self.noisy = noise > 0
        if pick(False, False, False, True):
            counts = rng.poisson(np.exp(np.tanh(Y)))
            # Limits may rightly coincide on a bound, or on a whole number.
            self.noisy, self.y_scale = False, 1.0
            return pick(counts, counts > 0, np.maximum(Y, 0), np.exp(np.tanh(Y))).squeeze() * 1.0
        return self.y_scale * (Y.squeeze() + pick(0, 0, 1e4))

    def row_labels(self, n):
        rng, pick = self.rng, self.pick
        weights = pick(
            {},
            {},
            {"sample_weight": np.r_[1, rng.integers(0, 4, n - 1)]},
            {"sample_weight": rng.random(n)},
            {"sigma": rng.lognormal(size=n)},
        )
        groups = pick(np.arange(n) // 2, np.arange(n) % 8, rng.integers(n, size=n).astype(str))
        return weights | pick({}, {}, {}, {"groups": groups})

    def shared_settings(self):
        return {"noise": self.pick("auto", "auto", "constant", "varying"), "random_state": 0}

    def network(self):
        pick, settings = self.pick, self.shared_settings()
        settings |= {"alpha": pick("auto", "auto", 0, 0.01), "fit_intercept": pick(1, 1, 0) == 1}
        if self.family == "network":
            return NetworkRegressor(pick((2,), (3, 2)), pick("tanh", "logistic"), **settings)
        return LogisticSumRegressor(pick("auto", 1, 2, 3), **settings)

    def curve(self):
        pick, centre, settings = self.pick, self.X.mean(), self.shared_settings()
        curve, p0 = pick(
            (lambda x, a, b: a + b * x, [0, 0]),
            (
                lambda x, a, b, c: a + b * np.tanh(c * (x - centre)),
                [self.y.mean(), self.y_scale, 1 / self.x_scale],
            ),
            (lambda x, a, b: a * np.exp(b * (x - centre)), [self.y_scale, 0]),
        )
        settings |= pick(
            {},
            {},
            {"bounds": {"b": (0, None)}},
            {"bounds": {"a": (p0[0] - self.y_scale, p0[0] + self.y_scale)}},
            {"fixed": {"a": p0[0]}},
        )
        if "sigma" in self.fit_options and "groups" not in self.fit_options and pick(False, True):
            self.fit_options["sigma"] *= self.y_scale
            settings |= {"absolute_sigma": True, "noise": "auto"}
        if pick(False, False, False, True):
            self.X, self.X_new = (np.c_[X, np.arange(len(X)) % 2] for X in (self.X, self.X_new))
            settings |= {"by": 1, "shared": pick((), ("b",))}
        return CurveRegressor(curve, pick(p0, p0, None, {"b": p0[1]}), **settings)

    def wrap(self):
        """A curve's starts suit only its own units, so it gets wrappers that keep them."""
        pick, curve, size = self.pick, self.family == "curve", np.abs(self.y).max() or 1
        steps = ["passthrough", StandardScaler(with_mean=False, with_std=False, copy=False)]
        targets = [{"func": lambda y: y + size, "inverse_func": lambda y: y - size}]
        if not curve:
            steps += [StandardScaler(copy=False), MinMaxScaler(), SelectKBest(_products, k=1)]
            targets += [
                {"transformer": StandardScaler()},
                {"func": np.negative, "inverse_func": np.negative},
                {"func": np.arcsinh, "inverse_func": np.sinh},
            ]
            if self.y.min() >= 0:
                targets += 2 * [{"func": np.log1p, "inverse_func": np.expm1}]
        self.model = make_pipeline(pick(*steps), self.core)
        prefix = self.model.steps[-1][0]
        self.fit_options = {f"{prefix}__{k}": value for k, value in self.fit_options.items()}
        if pick(False, True, True):
            target = pick(*targets)
            self.model = TransformedTargetRegressor(self.model, **target, check_inverse=False)

    def make_series(self):
        """The responses become the shocks of a process, and the inputs its regressors."""
        pick, n = self.pick, len(self.y)
        shocks, times = self.y.reshape(n, -1)[:, 0], np.arange(n)
        series = lfilter([1], [1, -pick(0, 0.5, -0.8, 1)], shocks)
        self.y = series + np.std(shocks) * pick(0, 0, times, 5 * (times % 4))
        self.X, self.X_new = pick((None, None), (None, None), (self.X, self.X_new))
        if self.family == "curve":
            self.core = CurveRegressor(lambda x, a, b: a + b * np.atleast_2d(x)[0], random_state=0)
        options = {
            "season": pick("auto", "auto", None, 4),
            "difference": pick("auto", "auto", 0, 1),
        }
        self.model = Forecaster(self.core, pick(1, 2, [1, 4]), **options)

    def fitted(self):
        if self.job == "series":
            return self.model.fit(self.y, self.X)
        model = self.model.fit(self.X.copy(), self.y, **self.fit_options)
        if self.job == "table":
            model.summary()
        return model

    def call(self):
        """A function that takes the fitted model, and gives ``(..., 2)`` limits."""
        pick, X = self.pick, self.X_new
        if self.job == "series":
            return self.forecast_call()
        options = {"method": pick("delta", "profile", *BOOTSTRAPS)}
        options["confidence_level"] = pick(0.5, 0.9, 0.95)
        if options["method"] in BOOTSTRAPS:
            options |= {"n_resamples": 59, "resampling": pick(*SCHEMES)}
        kind, simultaneous = pick("confidence", "prediction"), pick(False, False, True)
        calls = 5 * [
            lambda m: predict_interval(m, X, kind=kind, simultaneous=simultaneous, **options)
        ]
        calls += [
            lambda m: predict_interval(m, X, "conformal", kind="prediction"),
            lambda m: _limits(function_interval(m, lambda v: v[1] + v[0], X, **options)),
            lambda m: _limits(slope_interval(m, X, **options)),
            lambda m: _limits(partial_dependence_interval(m, X, 0, **options)),
            lambda m: np.stack([predict_distribution(m, X, kind).ppf(q) for q in (0.1, 0.9)], -1),
        ]
        if self.y.ndim == 1:
            method = pick("delta", "profile", "wald")
            count = pick(1, 3) if kind == "prediction" else 1
            calls += [partial(self.readings, method=method, kind=kind, n_replicates=count)] * 2
        if self.family == "curve" and self.job == "table":
            calls += [partial(self.parameter_limits, options=options)] * 2
            if self.model.by is None:
                calls += [partial(self.many_curves, method=pick("delta", "profile"))] * 2
        return pick(*calls)

    def forecast_call(self):
        pick, exog = self.pick, self.X_new
        options = pick({}, {}, {"n_resamples": 59, "resampling": pick(*SCHEMES)})

        def limits(forecaster):
            if not np.isfinite(forecaster.predict(6, exog)).all():
                raise ArithmeticError("a forecast is not finite")
            return forecaster.predict_interval(6, exog, **options)

        return limits

    def readings(self, model, **options):
        """Where the mean response is that of some training rows, with their other inputs."""
        self.noisy = False
        at = dict(enumerate(self.X[:3].T[1:], 1))
        result = inverse_interval(model, model.predict(self.X[:3].copy()), at=at, **options)
        reached = ~np.isnan(result.estimate)
        limits, x = _limits(result)[reached], result.estimate[reached]
        if (
            (limits[:, 0] - x > 1e-3 * self.x_scale) | (x - limits[:, 1] > 1e-3 * self.x_scale)
        ).any():
            raise ArithmeticError("a reading's limits leave out its estimate")
        return limits

    def parameter_limits(self, model, options):
        self.noisy &= not (model.fixed or model.bounds)
        return model.parameter_interval(**options)

    def many_curves(self, model, method):
        self.noisy = False
        labels, sigma = np.arange(len(self.y)) % 2, self.fit_options.get("sigma")
        result = fit_curves(model, self.X, self.y, labels, sigma=sigma)
        return result.parameter_interval(method)[result.converged]


def _products(X, y):
    """Scores for ``SelectKBest`` that any y and a constant column allow."""
    return np.abs(X.T @ (y - y.mean(axis=0))).reshape(X.shape[1], -1).sum(axis=1)


def _limits(result):
    return np.stack([result.lower, result.upper], axis=-1)


def outcome(seed):
    problem = Draws(seed)
    call, start = problem.call(), time.process_time()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("error")
        warnings.simplefilter("always", ConvergenceWarning)
        warnings.filterwarnings("always", EXPECTED_WARNINGS)
        try:
            model = problem.fitted()
            limits = call(model)
            # A copy goes through the saved form.
            saved = call(copy.deepcopy(model)) if seed % 4 == 0 else limits
        except Exception as error:
            reasons = [text for text in EXPECTED_REFUSALS if text in str(error)]
            if isinstance(error, ValueError) and reasons:
                return f"refused: {reasons[0]}"
            place = traceback.extract_tb(error.__traceback__)[-1]
            return f"FAULT {error!r} in {place.name}, line {place.lineno}"
    if time.process_time() - start > SLOW_SECONDS:
        return "FAULT slow"
    if not np.allclose(limits, saved, rtol=1e-6, atol=0, equal_nan=True):
        return "FAULT saving changed the limits"
    if np.isnan(limits).any():
        return (
            "NaN, with a warning"
            if any("NaN" in str(w.message) for w in caught)
            else "FAULT silent NaN"
        )
    if (limits[..., 0] > limits[..., 1]).any():
        return "FAULT reversed limits"
    # A fit through every distinct row has no noise left to show.
    noisy = problem.noisy and problem.job == "table"
    noisy = noisy and np.min(model.noise_std_) > 1e-5 * problem.y.std()
    if noisy and (limits[..., 0] == limits[..., 1]).any():
        return "FAULT zero width"
    return "fine, with a warning" if caught else "fine"


def main():
    args = arguments(__doc__, problems=2000, seed=0, jobs=-1)
    seeds = range(args.seed, args.seed + args.problems)
    outcomes = Parallel(args.jobs)(delayed(outcome)(seed) for seed in seeds)
    for name, count in Counter(outcomes).most_common():
        examples = [seed for seed, found in zip(seeds, outcomes) if found == name][:8]
        print(f"{count:5}  {name}  (seeds {examples})")


if __name__ == "__main__":
    main()
