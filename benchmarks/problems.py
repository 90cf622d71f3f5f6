"""A generator of regression problems: a shape, an input law, a noise law and a size.

``generate(k)`` is the k-th problem for tuning. ``generate(k, held_out=True)`` has other
seeds, and also draws on families that tuning never sees: keep it for judging the result.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy import cos, exp, pi, sin
from scipy.special import expit, ndtr


class Data(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_new: np.ndarray
    mean_new: np.ndarray
    y_new: np.ndarray


# A shape takes a generator, the inputs that matter and the rows. It returns a function of
# ``(inputs, rows)`` places, which lie mostly between 0 and 1.


def _along_a_direction(curve):
    def shape(rng, d, n):
        direction, profile = rng.normal(size=d), curve(rng, n / d**2)
        direction /= np.linalg.norm(direction)
        return lambda u: profile(0.5 + direction @ (u - 0.5))

    return shape


def _summed(*curves):
    def shape(rng, d, n):
        terms = [curves[rng.integers(len(curves))](rng, n / d) for _ in range(d)]
        sizes = rng.uniform(0.3, 1, d)
        return lambda u: sum(size * term(t) for size, term, t in zip(sizes, terms, u))

    return shape


def _random_field(smoothness):
    """A draw from a Matérn process, by random Fourier features."""

    def shape(rng, d, n):
        length = rng.uniform(0.15, 0.5) * np.sqrt(d)
        spread = np.sqrt(rng.chisquare(2 * smoothness, (60, 1)) / (2 * smoothness))
        waves, phases = rng.normal(size=(60, d)) / (length * spread), rng.uniform(0, 2 * pi, 60)
        return lambda u: cos(waves @ u + phases[:, None]).sum(axis=0)

    return shape


def _line(rng, n):
    return lambda t: t


def _sine(rng, n):
    cycles, phase = exp(rng.uniform(np.log(0.5), np.log(np.clip(n / 20, 1, 10)))), rng.random()
    return lambda t: sin(2 * pi * (cycles * t + phase))


def _bump(rng, n):
    centre, width = rng.uniform(0.25, 0.75), rng.uniform(np.clip(6 / n, 0.04, 0.2), 0.25)
    return lambda t: exp(-0.5 * ((t - centre) / width) ** 2)


def _sigmoid(rng, n):
    centre, slope = rng.uniform(0.3, 0.7), rng.uniform(5, 25)
    return lambda t: expit(slope * (t - centre))


def _logarithm(rng, n):
    knee = rng.uniform(0.03, 0.3)
    return lambda t: np.arcsinh(t / knee) / 3


def _cubic(rng, n):
    coefficients = rng.normal(size=4)
    return lambda t: np.polyval(coefficients, 2 * t - 1) / 2


def _chirp(rng, n):
    cycles = rng.uniform(1, np.clip(n / 40, 1.5, 5))
    return lambda t: sin(2 * pi * cycles * t**2)


def _two_peaks(rng, n):
    width, height = rng.uniform(np.clip(4 / n, 0.05, 0.14), 0.15), rng.uniform(-1, 1)
    return lambda t: 1 / (1 + ((t - 0.3) / width) ** 2) + height / (1 + ((t - 0.7) / width) ** 2)


def _hinge(rng, n):
    corner, sharpness = rng.uniform(0.3, 0.7), rng.uniform(10, 40)
    return lambda t: 2 * np.logaddexp(0, sharpness * (t - corner)) / sharpness


def _growth(rng, n):
    rate = rng.uniform(1, 4)
    return lambda t: exp(rate * (t - 1))


def _damped_wave(rng, n):
    cycles, decay = rng.uniform(1, np.clip(n / 30, 1.5, 4)), rng.uniform(1, 3)
    return lambda t: exp(-decay * np.tanh(t)) * cos(2 * pi * cycles * t)


def _two_steps(rng, n):
    slope, height = rng.uniform(10, 30), rng.uniform(-1.5, 1.5)
    return lambda t: expit(slope * (t - 0.3)) + height * expit(slope * (t - 0.65))


def _saturation(rng, n):
    rate = rng.uniform(1, 4)
    return lambda t: 1 - exp(-rate * t)


def _bowl(rng, n):
    centre = rng.uniform(0, 1)
    return lambda t: 2 * (t - centre) ** 2


def _rippled_slope(rng, n):
    wave, height = _sine(rng, n), rng.uniform(0.05, 0.3)
    return lambda t: t + height * wave(t)


def _rise_and_fall(rng, n):
    turn, sharpness = rng.uniform(0.15, 0.4), rng.uniform(6, 15)
    return lambda t: expit(sharpness * (t - turn)) * expit(3 * (turn - t))


def _best_of_three_planes(rng, d, n):
    slopes = rng.normal(size=(3, d)) / np.sqrt(d)
    return lambda u: np.logaddexp.reduce(8 * slopes @ (u - 0.5), axis=0)


def _product_of_waves(rng, d, n):
    waves = [_sine(rng, n / (3 * d)) for _ in range(d)]
    return lambda u: sum(wave(u[j]) * waves[j - 1](u[j - 1]) for j, wave in enumerate(waves))


def _gated(rng, d, n):
    """The last input switches the others' effect on."""
    slopes, centre = rng.normal(size=d), rng.uniform(0.3, 0.7)
    return lambda u: expit(8 * (u[-1] - centre)) * (0.5 + slopes @ (u - 0.5))


def _product(rng, d, n):
    centres = rng.uniform(0, 0.6, (d, 1))
    return lambda u: np.sum((u - centres) * np.roll(u - centres, 1, axis=0), axis=0)


def _radial(rng, d, n):
    centre = rng.uniform(0.3, 0.7, (d, 1))
    return lambda u: 1 / (1 + 15 * np.mean((u - centre) ** 2, axis=0))


SHAPES = {
    "plane": _along_a_direction(_line),
    "wave": _along_a_direction(_sine),
    "bump": _along_a_direction(_bump),
    "sigmoid": _along_a_direction(_sigmoid),
    "logarithms": _summed(_logarithm),
    "additive": _summed(_line, _sine, _bump, _sigmoid, _cubic),
    "products": _product,
    "smooth field": _random_field(50),
    "chirp": _along_a_direction(_chirp),
    "two peaks": _along_a_direction(_two_peaks),
    "hinges and growth": _summed(_hinge, _growth),
    "radial": _radial,
    "rough field": _random_field(2.5),
    "damped wave": _along_a_direction(_damped_wave),
    "two steps": _along_a_direction(_two_steps),
    "saturations and bowls": _summed(_saturation, _bowl),
    "gated": _gated,
}
HELD_OUT_SHAPES = {
    "rippled slope": _along_a_direction(_rippled_slope),
    "rise and fall": _summed(_rise_and_fall),
    "best of three planes": _best_of_three_planes,
    "product of waves": _product_of_waves,
}


# An input law turns standard normal draws into the inputs, and the places that the shape sees.


def _correlated(z):
    z = np.sqrt(0.7) * z.sum(axis=0) / np.sqrt(len(z)) + np.sqrt(0.3) * z
    return z, 0.5 + z / 5


def _levels(z):
    return np.floor(8 * ndtr(z)) / 7


def _with_dummies(z):
    x = ndtr(z)
    x[1::2] = x[1::2] > np.linspace(0.6, 0.95, len(x[1::2]))[:, None]
    return x, x


INPUTS = {
    "uniform": lambda z: (ndtr(z), ndtr(z)),
    "normal": lambda z: (z, 0.5 + z / 5),
    "correlated": _correlated,
    "lognormal, acting by its log": lambda z: (exp(1.5 * z), 0.5 + z / 5),
    "lognormal, acting as it is": lambda z: (exp(0.6 * z), exp(0.6 * z) / 4),
    "eight doses": lambda z: (10 ** (5 * _levels(z)), _levels(z)),
    "with dummies": _with_dummies,
    "Pareto": lambda z: (ndtr(z) ** -1.0, -np.log(ndtr(z)) / 4),
    "two clusters": lambda z: (z + 1.5 * np.sign(z), 0.5 + (z + 1.5 * np.sign(z)) / 8),
    "counts": lambda z: (np.floor(exp(1 + z)), np.log1p(np.floor(exp(1 + z))) / 3.5),
    "left-skewed": lambda z: (100 - exp(z), ndtr(z)),
    "U-shaped": lambda z: (sin(pi * ndtr(z) / 2) ** 2,) * 2,
    "exponential": lambda z: (-np.log(ndtr(-z)), -np.log(ndtr(-z)) / 4),
    "heavy-tailed": lambda z: (np.sinh(z), ndtr(z)),
    "five-point scale": lambda z: (np.floor(5 * ndtr(z)), np.floor(5 * ndtr(z)) / 4),
}
HELD_OUT_INPUTS = {
    "triangular": lambda z: (np.sqrt(ndtr(z)),) * 2,
    "zero a third of the time": lambda z: (np.maximum(z + 0.43, 0), np.maximum(z + 0.43, 0) / 3),
    "areas, acting by their roots": lambda z: (ndtr(z) ** 2, ndtr(z)),
    "whole years of age": lambda z: (np.round(18 + 25 * exp(0.4 * z)), (exp(0.4 * z) - 0.3) / 2),
}


# A noise law takes a signal of unit variance, a noise level and the first input's ranks. It
# returns the mean response and a draw of the response.


def _additive(errors):
    return lambda rng, f, level, rank: (f, f + level * errors(rng, rank))


def _log_link(f):
    return exp(2.5 * np.tanh(f / 3))  # bounded, so that no single row holds most of the total


def _binary(rng, f, level, rank):
    return expit(2 * f), 1.0 * (rng.random(len(f)) < expit(2 * f))


def _lognormal(rng, f, level, rank):
    spread = min(level, 0.7)
    return _log_link(f), _log_link(f) * rng.lognormal(-(spread**2) / 2, spread, len(f))


def _overdispersed(rng, f, level, rank):
    return 3 * _log_link(f), 1.0 * rng.poisson(_log_link(f) * rng.gamma(3, size=len(f)))


def _mostly_zero(rng, f, level, rank):
    chance = expit(f - 0.5)
    return chance, (rng.random(len(f)) < chance) * rng.gamma(4, 0.25, len(f))


def _beta(rng, f, level, rank):
    mean = 0.05 + 0.9 * expit(f)
    return mean, rng.beta(14 * mean, 14 * (1 - mean))


NOISES = {
    "normal": _additive(lambda rng, rank: rng.normal(size=len(rank))),
    "t(4)": _additive(lambda rng, rank: rng.standard_t(4, len(rank)) / np.sqrt(2)),
    "skewed": _additive(lambda rng, rank: rng.exponential(size=len(rank)) - 1),
    "rising": _additive(lambda rng, rank: rng.normal(size=len(rank)) * (0.3 + 1.3 * rank)),
    "binary": _binary,
    "Poisson": lambda rng, f, level, rank: (2 * _log_link(f), 1.0 * rng.poisson(2 * _log_link(f))),
    "lognormal": _lognormal,
    "Laplace": _additive(lambda rng, rank: rng.laplace(size=len(rank)) / np.sqrt(2)),
    "overdispersed counts": _overdispersed,
    "mostly zero": _mostly_zero,
    "uniform": _additive(lambda rng, rank: rng.uniform(-(3**0.5), 3**0.5, len(rank))),
    "contaminated": _additive(
        lambda rng, rank: rng.normal(0, np.where(rng.random(len(rank)) < 0.05, 3, 0.76))
    ),
    "gamma": lambda rng, f, level, rank: (_log_link(f), _log_link(f) * rng.gamma(5, 0.2, len(f))),
    "shares of ten": lambda rng, f, level, rank: (expit(f), rng.binomial(10, expit(f)) / 10),
}
HELD_OUT_NOISES = {
    "Gumbel": _additive(lambda rng, rank: (rng.gumbel(size=len(rank)) - np.euler_gamma) * 0.78),
    "loud at both ends": _additive(lambda rng, rank: rng.normal(0, 0.4 + 2.2 * abs(rank - 0.5))),
    "waiting times": lambda rng, f, level, rank: (_log_link(f), rng.exponential(_log_link(f))),
    "beta": _beta,
}


@dataclass(frozen=True)
class Problem:
    shape: str
    inputs: str
    noise: str
    n_rows: int
    n_inputs: int
    n_active: int
    level: float  # of additive noise, over the signal's standard deviation
    signal: Callable
    seed: tuple

    def draw(self, repeat=0, n_new=200):
        """One data set, and new rows from the same law."""
        rng, n = np.random.default_rng([*self.seed, repeat]), self.n_rows
        z = rng.normal(size=(self.n_inputs, n + n_new))
        x, places = (INPUTS | HELD_OUT_INPUTS)[self.inputs](z)
        respond = (NOISES | HELD_OUT_NOISES)[self.noise]
        mean, y = respond(rng, self.signal(places), self.level, ndtr(z[0]))
        return Data(x.T[:n], y[:n], x.T[n:], mean[n:], y[n:])

    def __str__(self):
        return (
            f"{self.shape}; {self.n_active} of {self.n_inputs} inputs, {self.inputs}; "
            f"{self.noise} noise {self.level:.2f}; {self.n_rows} rows"
        )


def generate(index, held_out=False, noise=None):
    """A problem. ``noise`` names its noise law, which is otherwise normal a third of the time."""
    seed = (int(held_out), index)
    rng = np.random.default_rng(seed)
    shapes = SHAPES | HELD_OUT_SHAPES if held_out else SHAPES
    laws = INPUTS | HELD_OUT_INPUTS if held_out else INPUTS
    noises = NOISES | HELD_OUT_NOISES if held_out else NOISES
    shape, law = str(rng.choice(list(shapes))), str(rng.choice(["uniform", *laws]))
    drawn = str(rng.choice(["normal"] * (len(noises) // 3) + list(noises)))
    n_inputs = int(rng.choice([1, 1, 1, 1, 2, 2, 3, 4, 6, 10]))
    n_active = int(rng.integers((n_inputs + 2) // 3, n_inputs + 1))
    n_rows = int(exp(rng.uniform(np.log(30 + 10 * n_inputs), np.log(600))))
    level = float(exp(rng.uniform(np.log(0.1), np.log(1.5))))

    function = shapes[shape](rng, n_active, n_rows)
    reference = function(laws[law](rng.normal(size=(n_inputs, 2000)))[1][:n_active])
    centre, spread = reference.mean(), reference.std()

    def signal(places):
        return (function(places[:n_active]) - centre) / spread

    return Problem(shape, law, noise or drawn, n_rows, n_inputs, n_active, level, signal, seed)
