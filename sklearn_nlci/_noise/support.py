"""The values that a response can take.

A response that happens to be positive in one sample may well be negative in the next, so zero
is a bound only if the data show that it stops them. The same goes for 1 and 100, and for any
value at which they pile up, such as a sensor's ceiling or the end of a scale of ratings. The
distribution of an observation is then censored: what would fall past a bound falls on it.

References
----------
Wilson, E. B. (1927). Journal of the American Statistical Association, 22, 209-212.

Wilson, E. B. and Hilferty, M. M. (1931). Proceedings of the National Academy of Sciences, 17,
684-688.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import beta, betainc

from .._data.groups import Groups
from .._solver.batch import Array
from .powers import look_like_counts

# Rounding can put a row or two exactly on a bound that is none, but hardly so many.
ROWS_ON_A_BOUND = 3
# The gain in log-likelihood, odds of 20 to 1, by which a bounded law must beat a normal one.
MARGIN = 3.0
# With this many rows their spread alone can show the bound at zero. If it misleads, a new row is
# past it with a chance of at most 1 / (e n), which is under 0.4%.
TELLING_ROWS = 100
# Shares are written as fractions or as percentages. Only responses that reach this much of the
# whole can show that it stops them: many others are under it by their units alone.
WHOLES, NEAR_THE_WHOLE = (1, 100), 0.9
# How often rows may pile up at an extreme by chance.
CHANCE_PILE = 1e-3
# A response with more values than a scale from 0 to 10 has may repeat each, as a group's rows do.
SCALE_POINTS = 11
# A still stretch has at most this share of its rows off the bound, as one tail of a 95% interval
# has, and at most this share of all such rows. It must leave enough others to show a spread.
STRAY_SHARE, FEWEST_LIVE_ROWS = 0.025, 10
# Noise grows away from a bound, so a mean that came out too near it also looks too sure. As in
# Wilson's (1927) interval its limits lean away, by up to this share of their reach.
LEAN = 0.6


@dataclass(frozen=True)
class Support:
    """In the user's units, in which the bounds are exact. Each field is ``(n_outputs,)``."""

    low: Array
    high: Array
    binary: Array  # whether an observation is always on one bound or the other

    @classmethod
    def unbounded(cls, n_outputs: int) -> Support:
        far = np.full(n_outputs, np.inf)
        return cls(-far, far, np.zeros(n_outputs, dtype=bool))

    @property
    def ends(self) -> Array:
        return np.array([self.low, self.high])

    @property
    def bounded(self) -> Array:
        """On either side."""
        return np.isfinite(self.ends).any(axis=0)

    def rows_on_ends(self, Y: Array) -> Array:
        """How many of ``(n, n_outputs)`` responses lie on each of the `ends`."""
        return np.count_nonzero(Y[:, None] == self.ends, axis=0)

    def live_rows(self, Y: Array, held_out: Array) -> Array:
        """``(n_outputs, n)`` flags, without the stretch of least or greatest means that is still.

        There the responses stay on the bound, and say nothing of the errors elsewhere.
        """
        live = np.ones(Y.T.shape, dtype=bool)
        for side, k in np.argwhere(self.rows_on_ends(Y) >= ROWS_ON_A_BOUND):
            order = np.argsort(held_out[:, k] * (1 - 2 * side), kind="stable")
            off = Y[order, k] != self.ends[side, k]
            lengths, n_off = np.arange(1, len(Y) + 1), np.cumsum(off)
            still = ~off & (n_off <= STRAY_SHARE * np.minimum(lengths, n_off[-1]))
            live[k, order[: np.max(lengths, where=still, initial=0)]] = False
        # A clean step from one bound to the other leaves no rows to learn from but the still ones.
        return live | (np.count_nonzero(live, axis=1, keepdims=True) < FEWEST_LIVE_ROWS)

    def means(self, values: Array) -> Array:
        """The nearest possible means to ``(..., n_outputs)`` values."""
        return np.clip(values, self.low, self.high)

    def confine(self, values: Array, centre: Array, observed: bool) -> Array:
        """Limits or draws ``(..., n_outputs)`` around a centre, for means or for observations.

        A centre that is past a bound brings them back with it, so they keep their reach.
        The map is increasing in ``values``.
        """
        if not self.bounded.any():
            return values
        reach, centre = values - centre, self.means(centre)
        if observed:
            values = self.means(centre + reach)
            nearer = np.where(values - self.low > self.high - values, self.high, self.low)
            return np.where(self.binary & ~np.isnan(values), nearer, values)
        nearness = np.arctan2(reach, centre - self.low) - np.arctan2(reach, self.high - centre)
        return self.means(centre + reach * (1 + LEAN * nearness / (np.pi / 2)))


def find_support(Y: Array, held_out: Array, groups: Groups | None = None) -> Support:
    """From ``(n, n_outputs)`` responses, and the prediction of each from the other rows."""
    support = natural_support(Y, held_out, WHOLES)
    for output, (y, mean) in enumerate(zip(Y.T, held_out.T)):
        if groups is not None:  # a group that repeats one value has reached it only once
            firsts = np.unique(np.column_stack([groups.of_row, y]), axis=0, return_index=True)[1]
            y, mean = y[firsts], mean[firsts]
        if _piles_up(-y, -mean):
            support.low[output] = y.min()
        if _piles_up(y, mean):
            support.high[output] = y.max()
        if _is_yes_or_no(y):
            support.low[output], support.high[output] = y.min(), y.max()
        support.binary[output] = np.isin(y, support.ends[:, output]).all()
    return support


def natural_support(Y: Array, held_out: Array, wholes: tuple[float, ...] = (1,)) -> Support:
    """Only the bound at zero, on either side, and that of a share of one of the ``wholes``.

    A series needs no more: it may well rest at a value that it later passes.
    """
    support = Support.unbounded(Y.shape[1])
    for output, (y, mean) in enumerate(zip(Y.T, held_out.T)):
        if y.min() < 0 < y.max() or y.min() == y.max():
            continue
        sign = np.sign(y.sum())
        if top := _top_above_zero(sign * y, sign * mean, wholes):
            support.low[output], support.high[output] = sorted([0, sign * top])
    return support


def _top_above_zero(y: Array, mean: Array, wholes: tuple[float, ...]) -> float | None:
    """The upper bound of a response that zero stops, which may be infinite. Otherwise None."""
    whole = next((whole for whole in wholes if NEAR_THE_WHOLE <= y.max() / whole <= 1), np.inf)
    positive, share = _gains(y, mean, whole)
    if np.isin(y, (0, 1)).all() or _rests_on(y.max(), 1, y) or share > MARGIN:
        return whole
    if _rests_on(y.min(), 0, y) or look_like_counts(y, mean, len(y)) or positive > MARGIN:
        return np.inf
    return None


def _is_yes_or_no(y: Array) -> bool:
    """Whether it has two values that read as a code. Any other two may be a coarse reading."""
    ends = y.min(), y.max()
    return bool(ends[0] < ends[1] and (0 in ends or sum(ends) == 0) and np.isin(y, ends).all())


def _piles_up(y: Array, mean: Array) -> bool:
    """Whether many rows reach the greatest value, of which some should have gone further.

    The share that should is the lesser of two: that in a tail which falls as the last two counts
    do, and that among all sums of a prediction and a residual.
    """
    if not ROWS_ON_A_BOUND <= np.count_nonzero(y == y.max()) < len(y):
        return False
    values, counts = np.unique(y, return_counts=True)
    before, last = counts[-2:] / (np.median(counts) if len(values) > SCALE_POINTS else 1)
    edges = y.max() + np.diff(values).min() * np.array([[-0.5], [0.5]])
    reaching, passing = np.sum(len(y) - np.sort(y - mean).searchsorted(edges - mean), axis=1)
    share = min(last / (before + last), passing / max(reaching, 1))
    return bool((1 - share) ** max(last - 1, 0) < CHANCE_PILE)


def _rests_on(extreme: float, bound: float, y: Array) -> bool:
    return bool(extreme == bound and np.count_nonzero(y == bound) >= ROWS_ON_A_BOUND)


def _gains(y: Array, mean: Array, whole: float) -> Array:
    """The gain in log-likelihood from a bound at zero, and the further gain from one at ``whole``.

    Gamma errors are nearly normal in cube roots, and beta errors in their two-sided form.
    """
    inside = (y > 0) & (y < whole)
    # A lone zero among fractions is what subtracting the least value leaves.
    if (y.min() == 0 and (y % 1).any()) or len(np.unique(y[inside])) < 2:
        return np.zeros(2)
    y, gains = y[inside], []
    values = np.array([y, np.clip(mean[inside], y.min(), y.max())])
    # Each scale's slope has a geometric mean of one, so that their variances compare.
    scales = [values, 3 * np.cbrt(values) * _geometric_mean(y) ** (2 / 3)]
    if np.isfinite(whole):
        # Beta errors fall between normal and gamma ones, so they must beat Poisson's too.
        scales.append(2 * np.sqrt(values * _geometric_mean(y)))
        shares = betainc(1 / 3, 1 / 3, values / whole) * beta(1 / 3, 1 / 3)
        scales.append(whole * shares * _geometric_mean(y / whole * (1 - y / whole)) ** (2 / 3))
    observed, fitted = np.swapaxes(scales, 0, 1) / y.max()
    for errors in [observed - fitted] + [observed] * (len(y) >= TELLING_ROWS):
        likelihood = -len(y) / 2 * np.log(errors.var(axis=1) + np.finfo(float).eps ** 2)
        gains.append([likelihood[1] - likelihood[0], likelihood[-1] - likelihood[:-1].max()])
    # Responses thin out towards their greatest anyway, so only the errors can show that bound.
    return np.array([np.max(gains, axis=0)[0], gains[0][1]])


def _geometric_mean(values: Array) -> float:
    return float(np.exp(np.mean(np.log(values))))
