"""Inverse prediction for a whole plate."""

import numpy as np
import pandas as pd
import pytest
from cases import ESTIMATORS, assert_rate, line, s_curve
from numpy.testing import assert_allclose
from scipy.stats import t
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    FunctionTransformer,
    OneHotEncoder,
    PowerTransformer,
    SplineTransformer,
    StandardScaler,
)

from sklearn_nlci import CurveRegressor, inverse_interval, predict_interval

x = np.linspace(1, 10, 20)
ERRORS = np.random.default_rng(0).normal(size=20)
y = 2 + 3 * x + 0.5 * ERRORS


def straight():
    return CurveRegressor(line, [0, 1], noise="constant")


def plane(x, a, b, c):
    return a + b * x[0] + c * x[1]


def fieller(sigma, reading, own_sigma, count):
    """The roots of the textbook's quadratic, for a weighted straight line."""
    design = np.column_stack([np.ones(20), x]) / sigma[:, None]
    (a, b), rss = np.linalg.lstsq(design, y / sigma)[:2]
    V, k = np.linalg.inv(design.T @ design), t.ppf(0.975, 18) ** 2 * rss[0] / 18
    constant = (reading - a) ** 2 - k * (V[0, 0] + own_sigma**2 / count)
    linear = -2 * (b * (reading - a) + k * V[0, 1])
    return [(reading - a) / b, *np.sort(np.roots([b**2 - k * V[1, 1], linear, constant]))]


@pytest.mark.parametrize(("method", "tolerance"), [("delta", 1e-7), ("profile", 2e-3)])
def test_each_reading_has_its_own_sigma_and_replicates(method, tolerance):
    readings, sigma, counts = np.array([[0.0, 9], [20, 40]]), [[1, 2], [3, 1]], [1, 4]
    model = straight().fit(x[:, None], y, sigma=np.sqrt(x))
    result = model.inverse_interval(
        readings, method, kind="prediction", sigma=sigma, n_replicates=counts
    )
    expected = [fieller(np.sqrt(x), *each) for each in np.broadcast(readings, sigma, counts)]
    assert result.lower.shape == (2, 2)
    assert_allclose(np.reshape(result, (3, 4)).T, expected, atol=tolerance)


def test_the_mean_of_skewed_replicates_is_covered():
    rng = np.random.default_rng(0)
    X = np.linspace(0, 10, 600)[:, None]
    model = ESTIMATORS["default"]().fit(X, 3 * X[:, 0] + rng.exponential(size=600))
    truth = rng.uniform(2, 8, 400)
    readings = 3 * truth + rng.exponential(size=(8, 400)).mean(axis=0)
    _, lower, upper = model.inverse_interval(readings, kind="prediction", n_replicates=8)
    assert_rate(np.mean((lower < truth) & (truth < upper)), 0.95, 400)


def test_replicates_from_one_new_group_share_its_error():
    rng, groups = np.random.default_rng(0), np.arange(2000) // 10
    X = rng.uniform(0, 10, (2000, 1))
    model = straight().fit(X, rng.normal(3 * X[:, 0] + rng.normal(size=200)[groups]), groups=groups)
    readings = rng.normal(15, np.sqrt(1 + 1 / 6), 400)
    _, lower, upper = model.inverse_interval(readings, kind="prediction", n_replicates=6)
    assert_rate(np.mean((lower < 5) & (upper > 5)), 0.95, 400)


def test_bad_wells_give_one_warning_and_leave_the_rest_alone(bean):
    with pytest.warns(UserWarning, match="1 of 5 .* missing.* 2 of 5 .* out of range") as caught:
        result = np.array(bean.inverse_interval([5, 30, np.nan, -1, 15]))
    assert len(caught) == 1 and caught[0].filename == __file__
    assert np.isnan(result[:, 1:4]).all()
    assert_allclose(result[:, [0, 4]], bean.inverse_interval([5, 15]), rtol=1e-12)


def hill(x, top, log_half, slope):
    return top * x**slope / (np.exp(log_half * slope) + x**slope)


@pytest.mark.parametrize("blank", [[], [0.0]])
@pytest.mark.parametrize("method", ["delta", "wald"])
def test_doses_over_twelve_decades(blank, method):
    dose = np.r_[blank, np.logspace(-14, -2, 25)]
    response = np.random.default_rng(0).normal(hill(dose, 100, -23, 0.4), 0.3)
    model = CurveRegressor(hill, [90, -22, 0.5], noise="constant").fit(dose[:, None], response)
    wanted = np.logspace(-15, -6, 10)
    readings = model.predict(wanted[:, None])
    estimate, lower, upper = model.inverse_interval(readings, method)
    assert_allclose(estimate, wanted, rtol=1e-9)
    if method == "delta":
        assert_allclose(model.predict_interval(lower[:, None])[:, 1], readings, rtol=1e-8)
        assert_allclose(model.predict_interval(upper[:, None])[:, 0], readings, rtol=1e-8)
    else:
        slope = model.params_[2] * readings * (1 - readings / model.params_[0]) / wanted
        half_width = model.predict_interval(wanted[:, None])[:, 1] - readings
        assert_allclose(upper - estimate, half_width / slope, rtol=1e-5)


def test_a_bracket_chooses_the_side_of_a_peak():
    model = CurveRegressor(lambda x, a, b, c: a - b * (x - c) ** 2, [20, 1, 5])
    a, b, c = model.fit(x[:, None], 20 - (x - 5) ** 2 + 0.3 * ERRORS).params_
    with pytest.raises(ValueError, match=r"monotone.*bracket"):
        model.inverse_interval(15)
    for side, bracket in ((-1, (0, 5)), (1, (5, np.inf))):
        estimate, lower, upper = model.inverse_interval(15, bracket=bracket)
        assert estimate == pytest.approx(c + side * np.sqrt((a - 15) / b))
        assert_allclose(
            np.abs(model.predict_interval([[lower], [upper]]) - 15).min(1), 0, atol=1e-8
        )
    with pytest.warns(UserWarning, match="within the bracket"):
        assert np.isnan(model.inverse_interval(5, bracket=(3, 5)).estimate)


def test_other_inputs_are_held_by_name_or_position():
    frame = pd.DataFrame({"dose": x, "heat": np.arange(20) % 3})
    model = CurveRegressor(plane, [0, 1, 1]).fit(frame, y + frame.heat)
    a, b, c = model.params_
    result = model.inverse_interval([10, 20], at={"heat": [2, 0]})
    assert_allclose(result.estimate, [(10 - a - 2 * c) / b, (20 - a) / b])
    at_lower = pd.DataFrame({"dose": result.lower, "heat": [2, 0]})
    assert_allclose(model.predict_interval(at_lower)[:, 1], [10, 20])
    for at in ({1: 2}, [2], 2, pd.Series({"heat": 2})):
        assert_allclose(model.inverse_interval(10, at=at), np.array(result)[:, 0])
    assert model.inverse_interval(10, at={"dose": 2})[0] == pytest.approx((10 - a - 2 * b) / c)
    for at, message in ((None, "leaves"), ({"hat": 1}, "not an input"), ([1, 2], "must be a dict")):
        with pytest.raises(ValueError, match=message):
            model.inverse_interval(10, at=at)


@pytest.mark.parametrize(
    ("step", "inputs"),
    [
        (StandardScaler(), 2000 + x),
        (FunctionTransformer(np.log10), 10.0 ** (x - 13)),
        (FunctionTransformer(np.sqrt), (x - 1) ** 2),
        (make_pipeline(FunctionTransformer(np.reciprocal), StandardScaler()), 1 / x),
        (PowerTransformer("box-cox"), np.exp(x)),
    ],
)
def test_through_a_pipeline_x_is_in_the_users_units(step, inputs):
    model = TransformedTargetRegressor(
        make_pipeline(step, straight()), func=np.log, inverse_func=np.exp
    ).fit(inputs[:, None], np.exp(y / 10))
    with pytest.warns(UserWarning, match="1 of 3 readings are out of range"):
        result = np.array(inverse_interval(model, [3, 12, -1], kind="prediction"))
    assert_allclose(model.predict(result[0, :2, None]), [3, 12])
    for limit in result[1:, :2]:
        band = predict_interval(model, limit[:, None], kind="prediction")
        assert_allclose(np.abs(band - [[3], [12]]).min(axis=1), 0, atol=1e-7)


def test_a_pipeline_with_named_and_encoded_columns():
    frame = pd.DataFrame({"site": ["a", "b"] * 10, "dose": x})
    encode = make_column_transformer(
        (OneHotEncoder(drop="first"), ["site"]), (StandardScaler(), ["dose"])
    )
    model = make_pipeline(encode, CurveRegressor(plane, [0, 1, 1]))
    result = inverse_interval(model.fit(frame, y), [10, 20], at={"site": ["b", "a"]})
    at_upper = pd.DataFrame({"site": ["b", "a"], "dose": result.upper})
    assert_allclose(predict_interval(model, at_upper)[:, 0], [10, 20])
    with pytest.raises(ValueError, match="unknown categories"):
        inverse_interval(model, 10, at={"site": "c"})


def test_a_pipeline_that_hides_the_range_of_x_needs_a_bracket():
    model = make_pipeline(SplineTransformer(3, 1), ESTIMATORS["fixed decay"]()).fit(*s_curve())
    with pytest.raises(ValueError, match="finite bracket"):
        inverse_interval(model, 0.2)
    estimate = inverse_interval(model, 0.2, bracket=(-3, 3)).estimate
    assert model.predict([[estimate]]) == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_replicates": 3}, "kind='prediction'"),
        ({"n_replicates": 0.5, "kind": "prediction"}, "whole number"),
        ({"n_replicates": [1, 2, 3], "kind": "prediction"}, "one for each reading"),
        ({"sigma": 1.0, "kind": "prediction"}, "sigma does not apply"),
        ({"bracket": (5, 1)}, "lower one first"),
        ({"at": {0: 1}}, "leaves none"),
        ({"replicates": 2}, "Each option"),
    ],
    ids=str,
)
def test_refusals(bean, options, message):
    with pytest.raises(ValueError, match=message):
        inverse_interval(bean, [5, 10], **options)


def test_a_missing_well_needs_no_sigma_or_count():
    x = np.linspace(1, 10, 12)
    y = np.random.default_rng(0).normal(2 * x, 0.02 * x)
    model = CurveRegressor(lambda x, b: b * x).fit(x[:, None], y, sigma=x)
    with pytest.warns(UserWarning, match="1 of 2 readings are missing"):
        found = model.inverse_interval(
            [8, np.nan], kind="prediction", sigma=[4, np.nan], n_replicates=[2, 0]
        )
    assert np.isnan(found.lower).tolist() == [False, True]


@pytest.mark.parametrize("kind", ["confidence", "prediction"])
def test_profile_limits_are_where_the_whole_band_meets_the_readings(kind):
    skewed = np.random.default_rng(0).exponential(size=300)
    doses = np.linspace(0.2, 6, 300)
    model = CurveRegressor(lambda x, top, half: top * x / (half + x), [10, 2])
    model.fit(doses[:, None], 10 * doses / (2 + doses) + skewed - 1)
    readings = np.array([4.0, 4.1, 6.0])
    _, lower, upper = model.inverse_interval(readings, "profile", kind=kind)
    band = model.predict_interval(np.r_[lower, upper][:, None], "profile", kind=kind)
    assert_allclose(np.r_[band[:3, 1], band[3:, 0]], np.tile(readings, 2), atol=1e-3)


def test_rounding_in_a_huge_extrapolation_is_no_limit():
    # A height of zero is in the region, so the band holds small readings at any later x.
    noisy = 0.1 * np.exp(0.2 * x) + np.random.default_rng(4).normal(0, 2, 20)
    model = CurveRegressor(lambda x, a, b: a * np.exp(b * x), [1, 0.1], bounds={"a": (0, None)})
    model.fit(x[:, None], noisy)
    assert noisy @ noisy < model.rss_ * (1 + t.ppf(0.975, 18) ** 2 / 18)
    assert model.inverse_interval(model.predict([[8.0]]), "profile").upper == np.inf
