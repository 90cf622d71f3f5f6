"""Agreement with R (MASS, minpack.lm and investr), on every reference case."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from r_figures import SHIPPED
from scipy.special import expit

from sklearn_nlci import CurveRegressor, LogisticSumRegressor, datasets


def four_parameters(x, left, right, middle, scale):
    return left + (right - left) * expit((x - middle) / scale)


CURVES = {
    "bean_root": lambda x, a, b, c: a * expit(b + c * x),
    "two_logistics": lambda x, a, b, c, d, e, f, g: e + f * expit(a + b * x) + g * expit(c + d * x),
    "dnase_logis": lambda x, top, middle, scale: top * expit((x - middle) / scale),
    "dnase_fpl": four_parameters,
    "ryegrass_fpl": four_parameters,
}
# Units, and whether there is an intercept.
NETWORKS = {
    "bean_root": (1, False),
    "two_logistics": (2, True),
    "dnase_logis_network": (1, False),
    "dnase_fpl_network": (1, True),
    "ryegrass_fpl_network": (1, True),
}
CASES = [("curve", name) for name in CURVES] + [("network", name) for name in NETWORKS]
SAME_PARAMETERS = [case for case in CASES if case[0] == "curve" or "network" in case[1]]


@pytest.fixture
def fitted(request):
    kind, name = request.param
    if name in SHIPPED:
        case, (X, y) = SHIPPED[name], getattr(datasets, f"load_{name}")()
    else:
        case = request.getfixturevalue("r_cases")[name]
        X, y = request.getfixturevalue("read_table")(case["file"])
        X = np.log(X) if case["x"].startswith("log") else X
    if kind == "curve":
        model = CurveRegressor(CURVES[name], 1.05 * np.array(case["estimates"]), noise="constant")
    else:
        units, intercept = NETWORKS[name]
        model = LogisticSumRegressor(units, alpha=0, fit_intercept=intercept, random_state=0)
    return model.fit(X, y), case


def assert_matches(limits, reference):
    expected = np.column_stack([reference["lower"], reference["upper"]])
    assert_allclose((limits - expected) / np.diff(expected), 0, atol=1e-4)


@pytest.mark.parametrize("fitted", CASES, indirect=True, ids=str)
def test_limits_for_predictions(fitted):
    model, case = fitted
    grid = np.array(case["grid"])[:, None]
    assert_allclose(model.predict(grid), case["fit"], rtol=1e-6)
    assert model.dof_ == case["df"]
    assert_matches(model.predict_interval(grid, "profile"), case["profile_mean"])
    for kind, bands in case["delta"].items():
        for band, reference in bands.items():
            simultaneous = band != "pointwise" and band
            assert_matches(
                model.predict_interval(grid, kind=kind, simultaneous=simultaneous), reference
            )


@pytest.mark.parametrize("fitted", SAME_PARAMETERS, indirect=True, ids=str)
def test_limits_for_parameters(fitted):
    model, case = fitted
    assert_allclose(model.params_, case["estimates"], rtol=1e-5)
    reach = case["t_quantile"] * np.array(case["standard_errors"])
    assert_allclose(np.diff(model.parameter_interval())[:, 0], 2 * reach, rtol=1e-5)
    assert_matches(model.parameter_interval("profile"), case["profile_parameters"])


@pytest.mark.parametrize("fitted", CASES, indirect=True, ids=str)
def test_curvature(fitted):
    model, case = fitted
    for name, value in vars(model.curvature()).items():
        assert value == pytest.approx(case["curvature"][name], rel=1e-4)


@pytest.mark.parametrize("fitted", CASES[2:5], indirect=True, ids=str)
def test_inverse_predictions(fitted):
    model, case = fitted
    responses = [entry["y0"] for entry in case["inverse"]]
    for kind, key in (("confidence", "mean_response"), ("prediction", "new_observation")):
        for method, field in (("delta", "inversion"), ("wald", "wald_exact")):
            expected = [[entry[key]["estimate"], *entry[key][field]] for entry in case["inverse"]]
            result = model.inverse_interval(responses, method, kind=kind)
            assert_allclose(np.transpose(result), expected, atol=1e-5)
