"""A feed-forward network of any depth.

It always computes with tanh, since ``logistic(z) = (1 + tanh(z / 2)) / 2`` makes a
logistic network the same model in other coordinates, and centred ones are better
conditioned. The parameters are the layers' matrices in turn, each of shape
``(1 + fan_in, fan_out)`` with the biases in the first row.
"""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import cast

import numpy as np

from .._solver.batch import Array, Order, apply, combine, empty_rows, gram, order_for, shared_sums
from .._solver.model import Evaluation, Model
from .link import Link

# On many processors `np.tanh` takes twice as long as its formula in `np.exp`. With fewer sums than
# this, the formula's extra calls cost more than that saves.
MANY_SUMS = 2**12


@dataclass(frozen=True)
class Network(Model):
    sizes: tuple[int, ...]  # inputs, each hidden layer, outputs
    logistic: bool
    intercept: bool
    # Fixed sums of the given inputs, which count as the last of the network's own. They add no
    # shape, but have their own weight decay: so units can be steep in one direction alone.
    ridges: tuple[tuple[float, ...], ...] = ()
    link: Link | None = None  # without one, the outputs are the last sums

    standardised = True

    @cached_property
    def shapes(self) -> list[tuple[int, int]]:
        shapes = [(1 + i, o) for i, o in zip(self.sizes, self.sizes[1:])]
        shapes[-1] = (self.intercept + self.sizes[-2], self.sizes[-1])
        return shapes

    @cached_property
    def n_params(self) -> int:
        return sum(rows * columns for rows, columns in self.shapes)

    @property
    def n_outputs(self) -> int:
        return self.sizes[-1]

    @property
    def n_linear(self) -> int:
        return self.shapes[-1][0] if self.n_outputs == 1 and self.link is None else 0

    @property
    def multiplicative(self) -> bool:
        return self.link is not None

    @property
    def lifted(self) -> bool:
        """Whether the last units are ``1 + tanh``: no intercept is there to absorb it."""
        return self.logistic and not self.intercept

    def evaluate(self, theta: Array, inputs: Array) -> Evaluation:
        return _ForwardPass(self, theta, inputs)

    def with_ridge(self, direction: Array) -> Network:
        sizes = (self.sizes[0] + 1, *self.sizes[1:])
        return replace(self, sizes=sizes, ridges=(*self.ridges, tuple(direction.tolist())))

    def with_more_inputs(self, count: int) -> Network:
        """They follow the given ones, and have no part in any ridge."""
        ridges = tuple(ridge + (0.0,) * count for ridge in self.ridges)
        return replace(self, sizes=(self.sizes[0] + count, *self.sizes[1:]), ridges=ridges)

    def own_inputs(self, inputs: Array) -> Array:
        """``(..., n_inputs, n)`` given inputs, and then the ridges."""
        if not self.ridges:
            return inputs
        return np.concatenate([inputs, np.array(self.ridges, inputs.dtype) @ inputs], axis=-2)

    def layers(self, flat: Array) -> list[Array]:
        """Views of an array, with its parameter axis 1 split into the layers' matrices."""
        views, start = [], 0
        for shape in self.shapes:
            stop = start + shape[0] * shape[1]
            views.append(flat[:, start:stop].reshape(len(flat), *shape, *flat.shape[2:]))
            start = stop
        return views

    @cached_property
    def decay_groups(self) -> Array:
        """Label the parameters that share a weight decay.

        Input ``j`` has label ``j``. Then come the first biases, and each later layer.
        Intercepts are not decayed, and have label -1.
        """
        labels = np.empty((1, self.n_params), dtype=int)
        first, *later = self.layers(labels)
        first[0] = np.roll(np.arange(self.sizes[0] + 1), 1)[:, None]
        for depth, layer in enumerate(later):
            layer[0] = self.sizes[0] + 1 + depth
        later[-1][0, : int(self.intercept)] = -1
        return labels[0]

    def turns(self, stretches: Array) -> Array:
        """An input for each first unit: in turn, those whose ``stretches`` are above one."""
        steep = np.flatnonzero(stretches > 1)
        return np.resize(steep if len(steep) else 0, self.sizes[1])

    def starts(
        self, inputs: Array, steepness: Array, stretches: Array, rng: np.random.Generator
    ) -> Array:
        """Random weights, with each first unit turning at some row of the data.

        ``steepness`` is the length of those units' weight vectors, ``(n_starts, units)``, before
        each is stretched along the input whose turn it is.
        """
        (n_starts, n_units), inputs = steepness.shape, self.own_inputs(inputs)
        theta = rng.standard_normal((n_starts, self.n_params))
        first, *later = self.layers(theta)
        slopes = first[:, 1:]
        slopes *= (steepness / np.linalg.norm(slopes, axis=1))[:, None]
        turns, units = self.turns(stretches), np.arange(n_units)
        if (steep := stretches > 1).any():
            slopes[:, turns, units] = steepness * np.sqrt(steep.mean()) * stretches[turns]
        # A row from each stratum spreads the units along the input where they are steepest.
        lines, line_of = np.unique(turns, return_inverse=True)
        orders = np.argsort(inputs[lines], kind="stable")
        strata = (units + rng.random((n_starts, n_units))) / n_units
        centres = inputs[:, orders[line_of, (strata * orders.shape[1]).astype(int)]]
        first[:, 0] = -np.einsum("bjk,jbk->bk", slopes, centres)
        for layer in later:
            layer /= np.sqrt(layer.shape[1])
        return theta

    def with_one_unit_from(self, theta: Array, donors: Array) -> Array:
        """Copies of ``theta``, each with one first unit swapped for a donor's."""
        mixed, copies = np.tile(theta, (len(donors), 1)), np.arange(len(donors))
        own, given = self.layers(mixed)[0], self.layers(donors)[0]
        n_units = self.sizes[1]
        own[copies, :, copies % n_units] = given[copies, :, copies // n_units % n_units]
        return mixed

    def with_twin_units(self, theta: Array, donors: Array) -> Array:
        """As `with_one_unit_from`, with the next unit a slightly shifted copy of the new one."""
        mixed, copies = self.with_one_unit_from(theta, donors), np.arange(len(donors))
        first, n_units = self.layers(mixed)[0], self.sizes[1]
        first[copies, :, (copies + 1) % n_units] = first[copies, :, copies % n_units]
        first[copies, 0, copies % n_units] += 0.5
        self.layers(mixed)[-1][...] = self.layers(donors)[-1]  # the fit's own may be huge
        return mixed

    def user_layers(
        self, theta: Array, x_shift: Array, x_scale: Array, y_scale: Array
    ) -> list[Array]:
        """Each layer as ``(batch, 1 + fan_in, fan_out)``, in the user's coordinates.

        The map is linear: the caller adds the shift of y to the last biases.
        """
        layers = [layer.copy() for layer in self.layers(theta)]
        if not self.intercept:
            layers[-1] = np.insert(layers[-1], 0, 0.0, axis=1)
        if self.ridges:
            given, of_ridges = np.split(layers[0], [-len(self.ridges)], axis=1)
            given[:, 1:] += np.transpose(self.ridges) @ of_ridges
            layers[0] = given
        layers[0][:, 1:] /= x_scale[:, None]
        layers[0][:, 0] -= x_shift @ layers[0][:, 1:]
        if self.logistic:
            for layer in layers[:-1]:
                layer *= 2
            for layer in layers[1:]:
                layer[:, 0] -= layer[:, 1:].sum(axis=1)
                layer[:, 1:] *= 2
        layers[-1] *= y_scale
        layers[-1][:, 0] *= self.intercept
        return layers

    def flattened(self, layers: list[Array]) -> Array:
        """Batches of `user_layers` as vectors: layer by layer, each unit's bias and weights."""
        if not self.intercept:
            layers = [*layers[:-1], layers[-1][:, 1:]]
        return np.hstack([layer.swapaxes(1, 2).reshape(len(layer), -1) for layer in layers])

    def weight_names(self) -> tuple[str, ...]:
        """Where each entry of a `flattened` vector stands in the estimator's attributes."""
        last = len(self.sizes) - 2
        return tuple(
            f"coefs_[{depth}][{i - 1}, {j}]" if i else f"intercepts_[{depth}][{j}]"
            for depth, (fan_in, fan_out) in enumerate(pairwise(self.sizes))
            for j in range(fan_out)
            for i in range(depth == last and not self.intercept, 1 + fan_in)
        )

    def in_standard_form(self, theta: Array) -> Array:
        """One of the equivalent signs and orders of a single layer's units."""
        if len(self.sizes) > 3:
            return theta
        theta = theta.copy()
        hidden, output = (layer[0] for layer in self.layers(theta[None]))
        output = output[int(self.intercept) :]
        if not self.lifted:
            signs = np.where(hidden[1] < 0, -1, 1)
            hidden *= signs
            output *= signs[:, None]
        order = np.argsort(np.arctan2(-hidden[0], hidden[1]), kind="stable")
        hidden[...], output[...] = hidden[:, order], output[order]
        return theta


class _ForwardPass(Evaluation):
    def __init__(self, network: Network, theta: Array, inputs: Array) -> None:
        self.network, self.dtype = network, inputs.dtype
        self.order = order_for(*theta.shape)
        self.layers = network.layers(theta)
        inputs = network.own_inputs(inputs)
        self.signals = [self._with_ones(*inputs.shape)]
        self.signals[0][:, 1:] = inputs
        for layer in self.layers[:-1]:
            sums = combine(layer, self.signals[-1], self.order)
            self.signals.append(self._with_ones(*sums.shape))
            _tanh(sums, out=self.signals[-1][:, 1:])
        last = self.signals[-1]
        self.features = last if network.intercept else last[:, 1:] + network.lifted

    def basis(self) -> Array:
        return self.features

    def values(self) -> Array:
        return self._sums() if self.network.link is None else self._linked[0]

    def _sums(self) -> Array:
        return combine(self.layers[-1], self.features, self.order)

    @cached_property
    def _linked(self) -> tuple[Array, Array]:
        return cast(Link, self.network.link).values_and_slopes(self._sums())

    def jacobian(self) -> Array:
        n_problems, _, n_rows = self.features.shape
        n_outputs = self.network.n_outputs
        shape = (n_problems, self.network.n_params, n_outputs, n_rows)
        jacobian = np.empty(shape, self.dtype, order=self.order)
        *hidden, output = self.network.layers(jacobian)
        if n_outputs > 1:
            output[...] = 0
        for k in range(n_outputs):
            output[:, :, k, k] = self.features

        # Back-propagation. A layer's bias row is the derivative by its units' sums.
        layers = [layer.astype(self.dtype, copy=False) for layer in self.layers]
        pull = layers[-1][:, int(self.network.intercept) :, :, None]
        if self.network.link is not None:
            gains = self._linked[1]
            output *= gains[:, None, None]
            pull = pull * gains[:, None]
        for depth in reversed(range(len(hidden))):
            units = self.signals[depth + 1][:, 1:, None]
            slope = units * units
            np.subtract(1, slope, out=slope)
            by_sum = np.multiply(slope, pull, out=hidden[depth][:, 0])
            below = self.signals[depth][:, 1:, None, None]
            np.multiply(by_sum[:, None], below, out=hidden[depth][:, 1:])
            if depth:
                pull = layers[depth][:, 1:] @ by_sum.reshape(*by_sum.shape[:2], -1)
                pull = pull.reshape(n_problems, -1, n_outputs, n_rows)
        return jacobian

    def moments(
        self, errors: Array, weights: Array | None, order: Order, with_gram: bool
    ) -> tuple[Array, Array | None]:
        """A unit's columns are its slope times each input, so they share their products."""
        one_design = len(self.layers) == 2 and len(self.signals[0]) == 1
        if not (one_design and self.order == "F" and self.network.n_linear):
            return super().moments(errors, weights, order, with_gram)
        design, units, features = self.signals[0][0], self.signals[1][:, 1:], self.features
        slopes = units * units
        np.subtract(1, slopes, out=slopes)
        slopes *= self.layers[1][:, int(self.network.intercept) :].astype(self.dtype)
        if weights is not None:
            slopes, features = slopes * weights, features * weights
        n_problems, n_params = len(units), self.network.n_params
        gradient = np.empty((n_problems, n_params), self.dtype, order="F")
        hidden, output = self.network.layers(gradient)
        hidden[...] = shared_sums(slopes * errors[:, None], design)
        output[..., 0] = apply(features, errors, "F")
        if not with_gram:
            return gradient, None

        n_inputs, n_units = hidden.shape[1:]
        first, second, pair_of = _pairs(n_inputs)
        pairs, split = design[first] * design[second], n_inputs * n_units
        system = np.zeros((n_problems, n_params, n_params), self.dtype, order="F")
        system[:, split:, split:] = gram(features, "F")
        within = system[:, :split, :split].reshape(n_problems, *hidden.shape[1:] * 2)
        for j in range(n_units):
            slope, own = slopes[:, j, None], slice(j, split, n_units)
            system[:, split:, own] = shared_sums(features * slope, design).swapaxes(1, 2)
            block = shared_sums(slopes[:, j:] * slope, pairs)[:, pair_of]
            within[:, :, j, :, j:], within[:, :, j:, :, j] = block, block.swapaxes(2, 3)
        return gradient, system

    def _with_ones(self, n_problems: int, size: int, n_rows: int) -> Array:
        order = self.order if n_problems > 1 else "C"
        signal = empty_rows((n_problems, 1 + size, n_rows), self.dtype, order)
        signal[:, 0] = 1
        return signal


def _tanh(sums: Array, out: Array) -> None:
    """To within a rounding of one. It may overwrite the ``sums``."""
    # In single precision the formula gains little, and has no digits to spare near zero.
    if sums.size < MANY_SUMS or sums.dtype != np.float64:
        np.tanh(sums, out=out)
        return
    with np.errstate(over="ignore", under="ignore"):
        sums *= 2
        np.exp(sums, out=sums)
        sums += 1
        np.divide(2, sums, out=sums)
        np.subtract(1, sums, out=out)


@cache
def _pairs(size: int) -> tuple[Array, Array, Array]:
    """The two members of each unordered pair, and a table of the pairs' places."""
    first, second = np.triu_indices(size)
    places = np.empty((size, size), dtype=int)
    places[first, second] = places[second, first] = np.arange(len(first))
    return first, second, places
