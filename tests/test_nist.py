"""NIST's certified values for nonlinear regression, from both starts, with no jac."""

import re

import numpy as np
import pytest
from numpy import arctan, cos, exp, pi, sin
from numpy.testing import assert_allclose
from sklearn.exceptions import ConvergenceWarning

from sklearn_nlci import CurveRegressor


def saturation(x, a, b):
    return a * (1 - exp(-b * x))


def chwirut(x, a, b, c):
    return exp(-a * x) / (b + c * x)


def gauss(x, a, b, c, d, e, f, g, h):
    return a * exp(-b * x) + c * exp(-(((x - d) / e) ** 2)) + f * exp(-(((x - g) / h) ** 2))


def lanczos(x, *b):
    return sum(size * exp(-rate * x) for size, rate in zip(b[::2], b[1::2]))


def rational(x, *b):
    split = len(b) // 2 + 1
    below = 1 + sum(c * x ** (k + 1) for k, c in enumerate(b[split:]))
    return sum(c * x**k for k, c in enumerate(b[:split])) / below


def enso(x, *b):
    waves = [(12, b[1], b[2]), b[3:6], b[6:9]]
    return b[0] + sum(c * cos(2 * pi * x / t) + s * sin(2 * pi * x / t) for t, c, s in waves)


MODELS = {
    "Bennett5": lambda x, a, b, c: a * (b + x) ** (-1 / c),
    "BoxBOD": saturation,
    "Chwirut1": chwirut,
    "Chwirut2": chwirut,
    "DanWood": lambda x, a, b: a * x**b,
    "ENSO": enso,
    "Eckerle4": lambda x, a, b, c: a / b * exp(-0.5 * ((x - c) / b) ** 2),
    **{f"Gauss{k}": gauss for k in (1, 2, 3)},
    "Hahn1": rational,
    "Kirby2": rational,
    **{f"Lanczos{k}": lanczos for k in (1, 2, 3)},
    "MGH09": lambda x, a, b, c, d: a * (x**2 + x * b) / (x**2 + x * c + d),
    "MGH10": lambda x, a, b, c: a * exp(b / (x + c)),
    "MGH17": lambda x, a, b, c, d, e: a + b * exp(-x * d) + c * exp(-x * e),
    "Misra1a": saturation,
    "Misra1b": lambda x, a, b: a * (1 - (1 + b * x / 2) ** -2),
    "Misra1c": lambda x, a, b: a * (1 - (1 + 2 * b * x) ** -0.5),
    "Misra1d": lambda x, a, b: a * b * x / (1 + b * x),
    "Nelson": lambda x, a, b, c: a - b * x[0] * exp(-c * x[1]),
    "Rat42": lambda x, a, b, c: a / (1 + exp(b - c * x)),
    "Rat43": lambda x, a, b, c, d: a / (1 + exp(b - c * x)) ** (1 / d),
    "Roszman1": lambda x, a, b, c, d: a - b * x - arctan(c / (x - d)) / pi,
    "Thurber": rational,
}


@pytest.mark.parametrize("start", [0, 1])
@pytest.mark.parametrize("name", MODELS)
def test_certified_values(shared, name, start):
    path = shared / "nist" / f"{name}.dat"
    lines = re.findall(r"^\s*b\d+\s*=(.*)$", path.read_text(), flags=re.MULTILINE)
    *starts, estimates, errors = np.loadtxt(lines).T
    data = np.loadtxt(path, skiprows=60)
    y = np.log(data[:, 0]) if name == "Nelson" else data[:, 0]

    model = CurveRegressor(MODELS[name], starts[start])
    if (name, start) == ("MGH10", 0):  # the one run that fails, and it says so
        with pytest.warns(ConvergenceWarning):
            model.set_params(max_iter=200).fit(data[:, 1:], y)
        return
    model.fit(data[:, 1:], y)

    assert_allclose(model.params_, estimates, rtol=1e-6)
    if name != "Lanczos1":  # its residuals are rounding noise
        assert_allclose(np.sqrt(np.diag(model.covariance_)), errors, rtol=1e-4)
