"""The result of fitting many curves."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any, cast

import numpy as np

from .._data.curves import Curves
from .._fitting.curve import CurveRecipe
from .._fitting.many.minimum import Minimum, Plan
from .._inference.many_curves import Answers, Question, answer
from .._inference.profile.monotone import mapped_limits
from .._models.calls import Function
from .._models.user_function import ByName, UserFunction
from .._solver.batch import Array, blocks, spread_rows
from . import validation as check
from .campaign import N_TRIED, Campaign, Tasks, first_success
from .curve import CurveRegressor
from .functions import N_NEARBY, FunctionResult
from .reporting import collecting, reported

TOO_FEW, MISSING = "too few rows", "missing values"
# The rows of one task. Each limit of a profile takes a copy of them.
TASK_ROWS = 2**16
# So many curves go through a function at once, each at a few dozen values.
MAPPED_CURVES = 10_000


class CurveFits:
    """One independent fit for each label, as `fit_curves` returns them.

    ``result[label]`` is that curve's fitted `CurveRegressor`. Arrays follow ``labels``, are
    read-only, and are NaN for a curve that could not be fitted.

    Attributes
    ----------
    labels : ndarray of shape (n_curves,)
        In sorted order.
    param_names : ndarray of str
        The parameters' names.
    params : ndarray of shape (n_curves, n_params)
        The estimates.
    converged : ndarray of bool
        Whether each curve was fitted, and reached a minimum.
    status : ndarray of str
        ``"ok"``, ``"poor fit"``, ``"not converged"``, ``"too few rows"``, ``"missing values"``
        or ``"failed"``. For the last, ``result[label]`` raises an error that gives the cause.
    n_rows : ndarray of int
        Each curve's number of rows.
    """

    def __init__(
        self,
        campaign: Campaign,
        labels: Array,
        curves: Curves,
        found: Minimum,
        outcomes: dict[int, CurveRegressor | str],
    ) -> None:
        self._campaign, self._curves, self._found = campaign, curves, found
        self._outcomes = outcomes  # of the curves that were not fitted in a batch
        self._noise: tuple[Array, Array] | None = None
        layout = campaign.recipe.layout
        self.labels, self.n_rows = labels, curves.n_rows.copy()
        self.param_names = np.array(layout.names, dtype=object)
        self.params = np.tile(layout.fixed, (len(labels), 1))
        self.params[:, layout.free] = found.params
        self.converged = ~np.isnan(found.params[:, 0])
        self.status = np.empty(len(labels), dtype=object)
        self.status.fill("ok")
        for curve, outcome in outcomes.items():
            self.status[curve] = _status(outcome)
            if isinstance(outcome, str):
                self.params[curve] = np.nan
            else:
                self.params[curve], self.converged[curve] = outcome.params_, outcome.converged_
        self._lock()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._lock()

    def _lock(self) -> None:
        """Later answers are computed from these arrays."""
        for name in ("labels", "param_names", "params", "converged", "status", "n_rows"):
            getattr(self, name).flags.writeable = False

    @property
    def noise_std(self) -> Array:
        """Each curve's ``noise_std_``. The noise is examined when it is first needed."""
        return self._examined_noise()[0].copy()

    @property
    def noise_varies(self) -> Array:
        """Each curve's ``noise_varies_``."""
        return self._examined_noise()[1].copy()

    def parameter_interval(
        self, method: str = "profile", *, confidence_level: float = 0.95
    ) -> Array:
        """Give limits for each curve's parameters.

        Parameters
        ----------
        method : {"profile", "delta"}, default="profile"
            ``"delta"`` is faster, but too narrow for a curve that is flat or lacks a plateau.
            For the bootstrap, use ``result[label]``.
        confidence_level : float, default=0.95
            The coverage wanted, of each interval by itself.

        Returns
        -------
        limits : ndarray of shape (n_curves, n_params, 2)
            They are infinite for a parameter that a curve's rows cannot determine.
        """
        return self._reported(self._limits(_question(method, confidence_level), self._fitted))

    def function_interval(
        self, func: Function, method: str = "profile", *, confidence_level: float = 0.95
    ) -> FunctionResult:
        """Give limits for a function of each curve's parameters.

        Parameters
        ----------
        func : callable
            It takes the parameters that it names, as ``lambda rate: np.log(2) / rate`` does.
        method : {"profile", "delta"}, default="profile"
            ``"delta"`` is faster, but too narrow for a curve that is flat or lacks a plateau.
            For the bootstrap, use ``result[label]``.
        confidence_level : float, default=0.95
            The coverage wanted, of each interval by itself.

        Returns
        -------
        result : FunctionResult
            ``estimate``, ``lower`` and ``upper``. Each has an axis for the curves, and then the
            shape that ``func`` returns. They are NaN where ``func`` has no value.
        """
        question, names = _question(method, confidence_level), self.param_names.tolist()
        if not len(fitted := self._fitted):
            raise ValueError("No curve could be fitted, so func has no value. See status.")

        def examined(curve: int) -> Question:
            with collecting():
                self._regressor(curve).function_interval(func)  # it refuses what is unfit
            arguments = ByName.of(func, names)
            positions = np.array([names.index(name) for name in arguments.names])
            centre = self.params[curve, positions]
            nearby = centre * np.random.default_rng(0).normal(1, 0.01, (N_NEARBY, len(centre)))
            function = UserFunction.checked(func, arguments, centre, nearby)
            return question._replace(function=function, positions=positions)

        question = first_success(examined, fitted[spread_rows(len(fitted), N_TRIED)])
        function, limits = cast(UserFunction, question.function), self._function_limits(question)
        estimate = np.full(limits.shape[:2], np.nan)
        estimate[fitted] = function(self.params[fitted][:, question.positions])
        parts = estimate, limits[..., 0], limits[..., 1]
        return FunctionResult(*(part.reshape(len(self), *function.shape) for part in parts))

    def to_frame(self, method: str = "profile", *, confidence_level: float = 0.95) -> Any:
        """Tabulate the estimates, their limits and each fit's state. It needs pandas.

        Parameters
        ----------
        method : {"profile", "delta"}, default="profile"
            The method of the limits.
        confidence_level : float, default=0.95
            Their coverage.

        Returns
        -------
        table : pandas.DataFrame
            A row for each label. A parameter ``k`` has columns ``k``, ``k_lower`` and ``k_upper``.
        """
        import pandas as pd  # optional

        limits = self.parameter_interval(method, confidence_level=confidence_level)
        columns = []
        for name, values, (lower, upper) in zip(
            self.param_names, self.params.T, limits.transpose(1, 2, 0)
        ):
            columns += [(name, values), (f"{name}_lower", lower), (f"{name}_upper", upper)]
        states = "noise_std", "noise_varies", "n_rows", "converged", "status"
        columns += [(name, getattr(self, name)) for name in states]
        table = pd.DataFrame(dict(enumerate(values for _, values in columns)))
        table.columns = [name for name, _ in columns]
        return table.set_index(pd.Index(self.labels.copy(), name="label", tupleize_cols=False))

    def __getitem__(self, label: Any) -> CurveRegressor:
        if label not in self:
            raise KeyError(f"No curve has the label {label!r}.")
        curve = self._places[self._key(label)]
        if isinstance(outcome := self._outcomes.get(curve), str):
            raise ValueError(f"The curve {label!r} could not be fitted: {outcome}")
        return self._regressor(curve)

    def __contains__(self, label: Any) -> bool:
        return self._key(label) in self._places

    def __iter__(self) -> Iterator[Any]:
        return iter(self.labels)

    def __len__(self) -> int:
        return len(self.labels)

    def __repr__(self) -> str:
        names, n_flagged = ", ".join(self.param_names), np.sum(self.status != "ok")
        return f"<CurveFits of {names}: {len(self)} curves, {n_flagged} flagged>"

    @cached_property
    def _places(self) -> dict[Any, int]:
        return {label: curve for curve, label in enumerate(self.labels.tolist())}

    def _key(self, label: Any) -> Any:
        """A time has many types, and is looked up in that of the labels."""
        if self.labels.dtype.kind in "mM":
            with suppress(ValueError):
                return np.array(label, dtype=self.labels.dtype).item()
        return label

    @property
    def _fitted(self) -> Array:
        return np.flatnonzero(~np.isnan(self.params[:, 0]))

    def _regressor(self, curve: int) -> CurveRegressor:
        if isinstance(outcome := self._outcomes.get(curve), CurveRegressor):
            return self._campaign.regressor(outcome._fit)
        return self._campaign.adopted(self._curves, curve, self._found)

    def _examined_noise(self) -> tuple[Array, Array]:
        if self._noise is None:
            with collecting():
                self.parameter_interval("delta")
        return cast(tuple[Array, Array], self._noise)

    def _function_limits(self, question: Question) -> Array:
        function, positions = cast(UserFunction, question.function), cast(Array, question.positions)
        if question.method != "profile" or len(positions) > 1:
            return self._reported(self._limits(question, self._fitted))
        fitted, (j,) = self._fitted, positions
        ends = self._limits(question._replace(function=None, positions=None), fitted)[:, j]
        limits = np.full((len(self), len(function.size), 2), np.nan)
        sign = self._campaign.recipe.start_signs(self.param_names)[j]
        for part in (fitted[part] for part in blocks(len(fitted), MAPPED_CURVES)):
            limits[part] = mapped_limits(function, self.params[part, j], ends[part], sign)
        if len(rest := fitted[np.isnan(limits[fitted]).any(axis=(1, 2))]):
            limits[rest] = self._limits(question, rest)[rest]
        return self._reported(limits)

    def _reported(self, limits: Array) -> Array:
        reported(limits if len(fitted := self._fitted) == len(self) else limits[fitted])
        return limits

    def _limits(self, question: Question, asked: Array) -> Array:
        """NaN but for the ``asked`` curves, which must be all the fitted ones at the first call."""
        campaign, curves, found, known = self._campaign, self._curves, self._found, self._noise
        width = len(self.param_names if question.function is None else question.function.size)
        limits, noise_std = np.full((len(self), width, 2), np.nan), np.full(len(self), np.nan)
        answered, varies = np.zeros((2, len(self)), dtype=bool)
        whole, workers = Answers(limits, answered, noise_std, varies), campaign.template._workers

        def batch(part: Array) -> tuple[Curves, Minimum, Array | None]:
            return curves.select(part), found.select(part), known and known[1][part]

        def each(part: Array) -> tuple[Curves, Minimum, list[Any]]:
            return *batch(part)[:2], [self._outcomes.get(curve) for curve in part.tolist()]

        def run(ask: Any, posed: Question, tasks: Tasks[Any], label: str) -> None:
            results = workers.map(partial(ask, campaign, posed), tasks, label) if tasks else []
            for part, answers in zip(tasks.parts, results):
                for stored, new in zip(whole, answers):
                    stored[part] = new

        left = asked[~np.isnan(found.params[asked, 0])]
        tasks = Tasks.in_batches(curves, left, TASK_ROWS, batch)
        run(_ask_batch, question, tasks, question.method)
        if question.method == "profile":
            known, left = (noise_std, varies), left[~answered[left]]
            tasks = Tasks.in_batches(curves, left, TASK_ROWS, batch)
            run(_ask_batch, question._replace(thorough=True), tasks, "irregular profiles")
        run(_ask_each, question, Tasks.one_by_one(asked[~answered[asked]], each), "single curves")
        self._noise = self._noise or (noise_std, varies)
        return limits


def _question(method: str, level: float) -> Question:
    check.check_choice("method", method, ("delta", "profile"))
    return Question(method, check.check_level(level))


def _status(outcome: CurveRegressor | str) -> str:
    if isinstance(outcome, str):
        return outcome if outcome in (TOO_FEW, MISSING) else "failed"
    if not outcome.converged_:
        return "not converged"
    return "poor fit" if cast(CurveRecipe, outcome._fit.recipe).report.poor else "ok"


def _ask_batch(
    campaign: Campaign, question: Question, task: tuple[Curves, Minimum, Array | None]
) -> Answers:
    return answer(cast(Plan, campaign.plan), task[0], task[1], question, task[2])


def _ask_each(
    campaign: Campaign, question: Question, task: tuple[Curves, Minimum, list[Any]]
) -> Answers:
    """Through each curve's own estimator."""
    curves, found, estimators = task
    function, level = question.function, question.level
    width = len(campaign.recipe.layout.names if function is None else function.size)
    limits, noise = np.full((len(curves), width, 2), np.nan), np.empty((2, len(curves)))
    for curve, own in enumerate(estimators):
        own = (
            campaign.adopted(curves, curve, found) if own is None else campaign.regressor(own._fit)
        )
        own.n_jobs, own.verbose, noise[:, curve] = 1, False, (own.noise_std_, own.noise_varies_)
        with collecting(), suppress(ValueError):  # the function may have no value at this curve
            if function is None:
                limits[curve] = own.parameter_interval(question.method, confidence_level=level)
            else:
                ends = own.function_interval(
                    function.func, None, question.method, confidence_level=level
                )
                limits[curve] = np.reshape(ends[1:], (2, -1)).T
    return Answers(limits, np.ones(len(curves), dtype=bool), noise[0], noise[1] > 0)
