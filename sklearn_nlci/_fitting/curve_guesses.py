"""Guess a curve's parameters, knowing only the data.

Nothing says what a parameter means, but its units are nearly always made of those of x and
y. So each guess is of one kind, drawn at random: a pure number, a place or a length along
x, a rate, a value of y, another product of powers of the two, or the logarithm of a scale.
A few are of any size at all, for functions that hold physical constants.
"""

import numpy as np

from .._models.curve import Curve
from .._solver.batch import Array

NEGATIVE_SHARE = 0.2
# Batches of guesses after which a function is taken to work nowhere.
MAX_BATCHES = 20
# Failures beyond every success that mark an end of a parameter's domain.
N_FAILURES = 6
# Draws of one guess, until it lies in the domain.
N_DRAWS = 4


class Guesser:
    """For ``(n_features, n)`` inputs and ``(n,)`` responses. It always guesses alike.

    Many curves come on a first axis, which the guesses then have too. Each counts only its first
    ``n_rows``. They share the random numbers, so none depends on its company.
    """

    def __init__(
        self, inputs: Array, responses: Array, n_rows: Array | None = None, seed: int = 0
    ) -> None:
        self.rng = np.random.default_rng(seed)
        self.inputs, self.responses = inputs, responses
        self.n_rows = np.array([inputs.shape[-1]]) if n_rows is None else n_rows[:, None]
        ranges = np.ptp(inputs, axis=-1)
        self.ranges = np.where(ranges > 0, ranges, 1)
        self.n_distinct = 1 + np.count_nonzero(np.diff(np.sort(inputs)), axis=-1)
        self.forget_domain()

    def fresh(self, shape: tuple[int, int], misfit: Array, *, has_linear: bool = False) -> Array:
        """Places along x favour the rows with a large ``misfit``."""
        # Where a curve has linear parameters, they are most of those that are values of y.
        heights = 0.04 if has_linear else 0.15
        guesses = self._drawn(shape, misfit, heights)
        for _ in range(N_DRAWS - 1):
            if (outside := (guesses < self.low) | (guesses > self.high)).any():
                guesses = np.where(outside, self._drawn(shape, misfit, heights), guesses)
        return guesses

    def within(self, guesses: Array, low: Array, high: Array) -> Array:
        """Guesses beyond a bound are reflected in it or, if that overshoots, drawn evenly."""
        reflected = np.where(guesses < low, 2 * low - guesses, guesses)
        reflected = np.where(guesses > high, 2 * high - guesses, reflected)
        even = low + (high - low) * self.rng.random(guesses.shape[-2:])
        return np.where((reflected < low) | (reflected > high), even, reflected)

    def forget_domain(self) -> None:
        self.low: Array | float = -np.inf
        self.high: Array | float = np.inf

    def learn_domain(self, guesses: Array, worked: Array) -> None:
        """Keep later guesses from where these failed, since a failure can take long."""
        if not worked.any():
            return
        ends = []
        for signed in (-guesses, guesses):
            beyond = signed > signed[worked].max(axis=0)
            nearest = np.where(beyond, signed, np.inf).min(axis=0)
            ends.append(np.where(beyond.sum(axis=0) >= N_FAILURES, nearest, np.inf))
        self.low, self.high = np.maximum(self.low, -ends[0]), np.minimum(self.high, ends[1])

    def _drawn(self, shape: tuple[int, int], misfit: Array, heights: float) -> Array:
        rng, size = self.rng, shape[0] * shape[1]
        feature = rng.integers(self.inputs.shape[-2], size=size)
        place, length = self._places(feature, misfit), self._lengths(feature)
        height = np.take_along_axis(self.responses, self._any_rows(size), axis=-1)
        y_range = np.ptp(self.responses, axis=-1, keepdims=True)
        y_scale = np.where(rng.random(size) < 0.5, np.abs(height), y_range)
        product = length ** rng.choice([-3, -2, -1, -1, 0, 0, 1, 2], size) * self._factors(1, size)
        sign = np.where(rng.random(size) < NEGATIVE_SHARE, -1, 1)
        kinds = [
            (0.20, sign * self._factors(0.8, size)),
            (0.18, place),
            (0.12, sign * length),
            (0.20, sign / length),
            (heights, height),
            (0.10, sign * product * y_scale ** rng.integers(-1, 2, size)),
            (0.06, np.log(length) * rng.choice([-1, 1, 1 / np.log(10), -1 / np.log(10)], size)),
            (0.08, sign * self._factors(3, size) * length ** rng.integers(-1, 2, size)),
            (0.02, sign * self._factors(25, size)),
        ]
        shares, values = zip(*kinds)
        guesses = np.choose(rng.choice(len(kinds), size, p=np.divide(shares, sum(shares))), values)
        guesses = np.where(np.isfinite(guesses) & (guesses != 0), guesses, sign)
        return guesses.reshape(*guesses.shape[:-1], *shape)

    def varied(self, parents: Array, fresh: Array) -> Array:
        """Each parent with a few parameters from ``fresh``, rescaled, or copied from another."""
        rng, shape = self.rng, parents.shape[-2:]
        count, n_params = shape
        rescaled = parents * self._factors(1, shape)
        rescaled *= np.where(rng.random(shape) < NEGATIVE_SHARE, -1, 1)
        others = rng.permuted(np.arange(n_params) + np.zeros(shape, dtype=int), axis=1)
        copied = parents[..., np.arange(count)[:, None], others] * self._factors(0.3, shape)
        changes = np.choose(rng.choice(3, shape, p=[0.65, 0.25, 0.1]), [fresh, rescaled, copied])
        # Neighbours in the signature tend to belong to one component, such as a peak.
        first = rng.integers(n_params, size=(count, 1))
        changed = (np.arange(n_params) - first) % n_params <= rng.integers(2, size=(count, 1))
        changed |= rng.random(shape) < 0.5 / n_params
        changes = np.where((changes < self.low) | (changes > self.high), fresh, changes)
        return np.where(changed, changes, parents)

    def lively(self, curve: Curve, hint: Array, count: int) -> tuple[Array, Array]:
        """``count`` guesses, the most revealing first, and flags for where the curve is defined.

        A curve that is flat, or all in one row, hides how x and its parameters enter it.
        """
        for _ in range(MAX_BATCHES):
            guesses = self.fresh((count, len(hint)), np.ones_like(self.responses))
            guesses[::2] = np.where(
                np.isnan(hint), guesses[::2], hint * self._factors(0.1, len(hint))
            )
            values = curve.call(guesses, curve.probe[None])
            defined = np.all(np.isfinite(values), axis=1)
            changes = np.abs(np.diff(values, axis=1)) / np.abs(values).max(axis=1, keepdims=True)
            liveliness = np.where(defined, np.sum(changes > 1e-6, axis=1), -1)
            if defined.any():
                break
        order = np.argsort(-liveliness, kind="stable")
        return guesses[order], defined[order]

    def _factors(self, decades: float, shape: int | tuple[int, ...]) -> Array:
        return 10 ** self.rng.uniform(-decades, decades, shape)

    def _places(self, feature: Array, misfit: Array) -> Array:
        rng, size = self.rng, len(feature)
        squares = misfit**2
        interest = 1 + np.nan_to_num(squares * self.n_rows / squares.sum(axis=-1, keepdims=True))
        shares = np.cumsum(interest * (np.arange(misfit.shape[-1]) < self.n_rows), axis=-1)
        at_row = self._inputs_at(feature, _count_below(shares / shares[..., -1:], rng.random(size)))
        ranges = self.ranges[..., feature]
        # Mostly between the neighbouring rows, and now and then beyond the data.
        mean_gap: Array = ranges / self.n_distinct[..., feature]
        spacing = np.minimum(mean_gap, np.abs(at_row))
        reach = np.where(rng.random(size) < 0.85, spacing / 2, ranges)
        return at_row + reach * rng.normal(size=size)

    def _lengths(self, feature: Array) -> Array:
        """From a third of the rows' spacing to thrice their range, or the size of some x."""
        rng, size = self.rng, len(feature)
        shrinkage = (9.0 * self.n_distinct[..., feature]) ** -rng.random(size)
        spanned = 3 * self.ranges[..., feature] * shrinkage
        value = np.abs(self._inputs_at(feature, self._any_rows(size)))
        use_value = (rng.random(size) < 0.3) & (value > 0)
        return np.where(use_value, value * self._factors(0.5, size), spanned)

    def _any_rows(self, size: int) -> Array:
        return self.rng.integers(2**32, size=size) * self.n_rows >> 32

    def _inputs_at(self, feature: Array, rows: Array) -> Array:
        cells = self.inputs.reshape(*self.inputs.shape[:-2], -1)
        return np.take_along_axis(cells, feature * self.inputs.shape[-1] + rows, axis=-1)


def _count_below(rising: Array, values: Array) -> Array:
    """``searchsorted`` in each row of ``rising``."""
    if rising.ndim == 1:
        return rising.searchsorted(values, side="right")
    order = np.argsort(values)
    places = values[order].searchsorted(rising) + (len(values) + 1) * np.c_[: len(rising)]
    counts = np.bincount(places.ravel(), minlength=len(rising) * (len(values) + 1))
    return counts.reshape(len(rising), -1).cumsum(axis=1)[:, np.argsort(order)]
