"""The data of the two publications. Each function returns ``X, y``."""

import numpy as np
from scipy.special import expit

from ._estimators.validation import RandomState, check_count, check_number, draw_seed
from ._solver.batch import Array

__all__ = ["load_bean_root", "load_two_logistics", "make_symmetry", "make_two_logistics"]

# fmt: off
_BEAN_ROOT = (
    1.3, 1.3, 1.9, 3.4, 5.3, 7.1, 10.6, 16.0, 16.4, 18.3, 20.9, 20.5, 21.3, 21.2, 20.9,
)
_TWO_LOGISTICS = (
    1.5944, 1.6226, 1.6215, 1.6114, 1.6294, 1.6492, 1.6743, 1.7077, 1.7634, 1.8317,
    1.8983, 1.9395, 1.8281, 1.5749, 1.3045, 1.1668, 1.1327, 1.0776, 1.0825, 1.0827,
    1.0926, 1.0846, 1.1050, 1.0972, 1.0956,
)
# fmt: on


def load_bean_root() -> tuple[Array, Array]:
    """Water content of bean root cells, against distance from the root's tip.

    Heyes and Brown (1956), as given by Ratkowsky (1983, p. 88).

    Returns
    -------
    X : ndarray of shape (15, 1)
        Distances, from 0.5 to 14.5.
    y : ndarray of shape (15,)
        Water content.
    """
    return np.arange(0.5, 15)[:, None], np.array(_BEAN_ROOT)


def load_two_logistics() -> tuple[Array, Array]:
    """The simulated sum of two logistic curves in Table 4.2 of Brittain (2000).

    Returns
    -------
    X : ndarray of shape (25, 1)
        The whole numbers from -12 to 12.
    y : ndarray of shape (25,)
        One draw of `make_two_logistics`, to four decimals.
    """
    return np.arange(-12.0, 13)[:, None], np.array(_TWO_LOGISTICS)


def make_two_logistics(
    n_samples: int = 25, *, noise: float = 0.01, random_state: RandomState = None
) -> tuple[Array, Array]:
    """Simulate ``0.1 + logistic(0.5 + 0.5 x) + 1.5 logistic(1 - x)``, with noise.

    Parameters
    ----------
    n_samples : int, default=25
        How many values of x, evenly spaced from -12 to 12.
    noise : float, default=0.01
        The standard deviation of the normal errors. Zero gives the true curve.
    random_state : int, RandomState or Generator, default=None
        Seeds the errors.

    Returns
    -------
    X : ndarray of shape (n_samples, 1)
        The inputs.
    y : ndarray of shape (n_samples,)
        The responses.
    """
    x = np.linspace(-12, 12, check_count("n_samples", n_samples))
    rng = np.random.default_rng(draw_seed(random_state))
    mean = 0.1 + expit(0.5 + 0.5 * x) + 1.5 * expit(1 - x)
    return x[:, None], rng.normal(mean, check_number("noise", noise))


def make_symmetry(n_bits: int = 8) -> tuple[Array, Array]:
    """Every code of ``n_bits`` bits, and whether it reads the same backwards.

    Parameters
    ----------
    n_bits : int, default=8
        The length of a code, up to 20. Of the 256 eight-bit codes, 16 are symmetric.

    Returns
    -------
    X : ndarray of shape (2 ** n_bits, n_bits)
        The codes, counting up from zero.
    y : ndarray of shape (2 ** n_bits,)
        1 for a symmetric code, and 0 otherwise.
    """
    if check_count("n_bits", n_bits, 2) > 20:
        raise ValueError(f"n_bits must be at most 20, which is a million rows; got {n_bits}.")
    codes = (np.arange(2**n_bits)[:, None] >> np.arange(n_bits)[::-1]) & 1
    return codes.astype(float), (codes == codes[:, ::-1]).all(axis=1).astype(float)
