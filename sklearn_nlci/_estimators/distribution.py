"""The result of `predict_distribution`."""

from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from .._inference.atoms import hurdle_outcomes
from .._inference.distribution import Marginals, last_score_where
from .._solver.batch import BLOCK, Array, blocks
from .._solver.threads import numerical_work
from . import validation as check
from .analysis import Analysis
from .reporting import reported
from .validation import RandomState

# Integrals are sums over these normal scores. What lies beyond has a chance of 1 in 100,000.
NODES = np.linspace(-4.4, 4.4, 177)
WEIGHTS = np.exp(-(NODES**2) / 2) / np.exp(-(NODES**2) / 2).sum()
# That of the 95% limits, out to which the residuals settle the shape.
CALIBRATED_SCORE = ndtri(0.975)


class Monotone(Protocol):
    """The inverse of a target transform, for ``(n_outputs, ...)`` values."""

    @property
    def signs(self) -> Array:
        """For each output, 1 if it rises and -1 if it falls."""

    def __call__(self, values: Array, open_ends: bool = False) -> Array: ...


class PredictiveDistribution:
    """The distribution of new observations, or of the mean response, at some rows.

    Make one with `predict_distribution`. It reads like a frozen SciPy distribution whose
    parameters have the shape of ``predict(X)``, and arguments broadcast against that shape:
    ``ppf([[0.1], [0.9]])`` has a row for each level. Its quantiles are the ``"delta"`` limits.

    Attributes
    ----------
    kind : {"prediction", "confidence"}
        Whether it describes new observations, or the mean response.
    shape : tuple of int
        That of ``predict(X)``.

    Examples
    --------
    >>> from sklearn_nlci import LogisticSumRegressor
    >>> from sklearn_nlci.datasets import load_bean_root
    >>> model = LogisticSumRegressor(1, alpha=0, fit_intercept=False, random_state=0)
    >>> lengths = model.fit(*load_bean_root()).predict_distribution([[7.5], [8.5]])
    >>> lengths.sf(15).round(2)
    array([0.24, 0.99])
    """

    @numerical_work()
    def __init__(
        self,
        analysis: Analysis,
        rows: Array,
        kind: str,
        sigma: ArrayLike | None,
        outer: Monotone | None = None,
    ) -> None:
        _, levels = analysis.request(len(rows), "delta", 0.95, kind, False, sigma)
        fit = analysis.fit_with_noise()
        self._marginals = Marginals(fit, rows.copy(), fit.estimate_response(rows, levels))
        self._outer, self._rng = outer, np.random.default_rng(analysis.seed(None))
        self._signs = np.reshape(1 if outer is None else outer.signs, (-1, 1, 1))
        self.kind, self.shape = kind, analysis.shaped(self._marginals.estimate.dof.T).shape
        reported(self._marginals.values_at(np.array([[[-1.0, 1.0]]])))

    def __repr__(self) -> str:
        return f"PredictiveDistribution(kind={self.kind!r}, shape={self.shape})"

    @numerical_work()
    def mean(self) -> Array:
        """The prediction or, under a target transform, the mean of y and not its median."""
        if self._outer is None:
            return self._marginals.fit.predict(self._marginals.rows).reshape(self.shape)
        return self._table(self._moments()[0])

    @numerical_work()
    def std(self) -> Array:
        """The standard deviation of a new observation, or the standard error of the mean."""
        if self._outer is None:
            scale = self._marginals.fit.scaling.y_scale[:, None]
            return self._table(self._marginals.estimate.deviation * scale)
        return self._table(self._moments()[1])

    def var(self) -> Array:
        """The square of `std`."""
        return self.std() ** 2

    def median(self) -> Array:
        """The quantile of level 0.5."""
        return self.ppf(0.5)

    @numerical_work()
    def cov(self) -> Array:
        """The covariance of all the rows, or with several outputs that of ``mean().ravel()``.

        Under a target transform, the correlations are those of the transformed response.
        """
        signed = (self.std().reshape(self.shape[0], -1) * self._signs[:, 0, 0]).ravel()
        return self._marginals.correlations() * signed * signed[:, None]

    @numerical_work()
    def ppf(self, q: ArrayLike) -> Array:
        """The quantiles of level ``q``."""
        levels, places = self._cells("q", q)
        if not ((levels >= 0) & (levels <= 1)).all():
            raise ValueError(f"q must lie between 0 and 1; got {q!r}. For 95%, write 0.95.")
        values = self._values_at(self._marginals.scores_at(levels), open_ends=True)
        return values.take(places)

    def interval(self, confidence: float = 0.95) -> tuple[Array, Array]:
        """The lower and the upper limits that leave equal tails."""
        tail = (1 - check.check_level(confidence)) / 2
        return self.ppf(tail), self.ppf(1 - tail)

    def cdf(self, y: ArrayLike) -> Array:
        """The chance of a value of at most ``y``."""
        return self._chance(y, 1)

    def sf(self, y: ArrayLike) -> Array:
        """The chance of a value above ``y``."""
        return self._chance(y, -1)

    @numerical_work()
    def rvs(
        self, size: int | tuple[int, ...] | None = None, random_state: RandomState = None
    ) -> Array:
        """Joint draws at all the rows. For the mean response, each draw is one coherent curve.

        Parameters
        ----------
        size : int or tuple of int, default=None
            How many draws, along new first axes. As in SciPy, a tuple may end in ``shape``. By
            default one draw, with no new axis.
        random_state : int, RandomState or Generator, default=None
            By default, the next draws of a stream whose seed was fixed by ``fit``.

        Returns
        -------
        draws : ndarray of shape (size, n_samples) or (size, n_samples, n_outputs)
            In the units of y.
        """
        if isinstance(size, tuple):
            counts = size[: -len(self.shape)] if size[-len(self.shape) :] == self.shape else size
        else:
            counts = () if size is None else (size,)
        n_draws = int(np.prod([check.check_count("size", count) for count in counts]))
        rng = self._rng
        if random_state is not None:
            rng = np.random.default_rng(check.draw_seed(random_state))
        scores = self._signs * self._marginals.draw_scores(n_draws, rng)
        return self._values_at(scores).T.reshape(*counts, *self.shape)

    @numerical_work()
    def crps(self, y: ArrayLike) -> Array:
        """The continuous ranked probability score of each ``y``, in its units. Less is better.

        It is twice the pinball loss of the quantiles, averaged over all levels.
        """
        observed, places = self._cells("y", y)
        total = np.zeros(observed.shape)
        for part in blocks(len(NODES), BLOCK // observed.size):
            levels = ndtr(NODES[part])
            quantiles = self._values_at(self._marginals.scores_at(levels[None, None]))
            excess = observed[..., None] - quantiles[:, :, None]
            total += (excess * (levels - (excess < 0))) @ WEIGHTS[part]
        return 2 * total.take(places)

    def _values_at(self, scores: Array, open_ends: bool = False) -> Array:
        """``(n_outputs, n, k)`` values in the units of y, which rise with the scores."""
        values = self._marginals.values_at(self._signs * scores)
        return values if self._outer is None else self._outer(values, open_ends)

    @numerical_work()
    def _chance(self, y: ArrayLike, side: int) -> Array:
        values, places = self._cells("y", y)
        scores = last_score_where(lambda scores: self._values_at(scores) <= values, values.shape)
        estimate = self._marginals.estimate
        missing = np.isnan(values) | np.isnan(estimate.centre + estimate.deviation)[..., None]
        return np.where(missing, np.nan, self._marginals.levels_at(side * scores)).take(places)

    def _moments(self) -> tuple[Array, Array]:
        """The mean and the deviation, with tails that go on from the 95% limits as normal ones.

        Heavier tails are a hedge for far quantiles, and their exponential has no mean.
        """
        assert self._outer is not None
        marginals = self._marginals
        middle = marginals.values_at(np.zeros((1, 1, 1)))
        centre = self._outer(middle)
        first, second = np.zeros((2, *centre.shape[:2]))
        for part in blocks(len(NODES), BLOCK // centre.size):
            scores = NODES[None, None, part]
            beyond = np.maximum(np.abs(scores) / CALIBRATED_SCORE, 1)
            reach = np.abs(marginals.values_at(scores / beyond) - middle) * beyond
            values = np.clip(marginals.values_at(scores), middle - reach, middle + reach)
            offsets = self._outer(values) - centre
            first += offsets @ WEIGHTS[part]
            second += offsets**2 @ WEIGHTS[part]
        # Rows on a bound widen the one shape that all errors share, and a transform would magnify
        # that without end. So the rows that are off the bound speak for themselves.
        for k, rows, values, chances in hurdle_outcomes(marginals.fit, marginals.estimate):
            offsets = self._outer(np.tile(values, (len(centre), 1, 1)))[k] - centre[k, rows]
            first[k, rows], second[k, rows] = (np.sum(offsets**p * chances, axis=1) for p in (1, 2))
        return centre[..., 0] + first, np.sqrt(np.maximum(second - first**2, 0))

    def _cells(self, name: str, given: ArrayLike) -> tuple[Array, Array]:
        """An argument as ``(n_outputs, n, k)``, and where each entry of its result is in those."""
        array, n_cells = np.asarray(given, dtype=float), int(np.prod(self.shape))
        try:
            array, owners = np.broadcast_arrays(array, np.arange(n_cells).reshape(self.shape))
        except ValueError:
            raise ValueError(
                f"{name} has shape {array.shape}, which does not broadcast against the rows' "
                f"{self.shape}. To apply several values to every row, give them axes of length "
                f"one at the end, as in np.array({name})[:, None]."
            ) from None
        n_outputs = n_cells // self.shape[0]
        keys = owners % n_outputs * self.shape[0] + owners // n_outputs
        order = np.argsort(keys, axis=None, kind="stable")
        cells = array.ravel()[order].reshape(n_outputs, self.shape[0], -1)
        return cells, np.argsort(order).reshape(array.shape)

    def _table(self, cells: Array) -> Array:
        return np.array(cells.T).reshape(self.shape)
