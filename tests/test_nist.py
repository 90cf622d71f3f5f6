"""NIST's certified values for nonlinear regression, with no jac."""

import runpy
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_nlci import CurveRegressor

PROBLEMS = runpy.run_path(Path(__file__).parents[1] / "benchmarks" / "curve_problems.py")
every_problem = pytest.mark.parametrize("name", PROBLEMS["NIST"])


@pytest.mark.parametrize("start", [0, 1])
@every_problem
def test_certified_values(shared, name, start):
    case, starts, errors = PROBLEMS["read_nist"](shared / "nist", name)
    model = CurveRegressor(case.func, starts[start], noise="constant").fit(case.X, case.y)
    assert_allclose(model.params_, case.hint, rtol=1e-6)
    if name != "Lanczos1":  # its residuals are rounding noise
        assert_allclose(np.sqrt(np.diag(model.covariance_)), errors, rtol=1e-4)


@every_problem
def test_no_start_is_needed(shared, name):
    case, *_ = PROBLEMS["read_nist"](shared / "nist", name)
    certified = case.func(np.squeeze(case.X.T), *case.hint)
    found = CurveRegressor(case.func).fit(case.X, case.y).predict(case.X)
    assert_allclose(found, certified, atol=1e-6 * np.ptp(case.y))
