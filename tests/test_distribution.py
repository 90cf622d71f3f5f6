"""The predictive distribution, and its score."""

import numpy as np
import pytest
import statsmodels.api as sm
from cases import ESTIMATORS, KINDS, line, s_curve
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.integrate import quad
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import KFold, cross_val_score
from sklearn.preprocessing import PowerTransformer

from sklearn_nlci import (
    CurveRegressor,
    LogisticSumRegressor,
    make_interval_scorer,
    predict_distribution,
    predict_interval,
)

QUERY = np.array([[-2.0], [0.3], [0.4], [4.0]])


def transformed(regressor, **transform):
    return TransformedTargetRegressor(regressor, **transform, check_inverse=False)


def cases():
    rng = np.random.default_rng(0)
    X, y = s_curve(120)
    mean, default = 2 + np.tanh(X[:, 0]), ESTIMATORS["default"]
    yield "skewed", default(), X, y + rng.exponential(0.3, 120)
    yield "two outputs", default(), X, np.c_[y, 50 - 9 * y + rng.normal(size=120)]
    yield "counts", default(), X, rng.poisson(2 * (mean - 1)).astype(float)
    yield "proportional", ESTIMATORS["curve"](), X, rng.normal(mean, 0.03 * mean**2)
    yield "log", transformed(default(), func=np.log, inverse_func=np.exp), X, y + 2
    yield (
        "reciprocal",
        transformed(default(), func=np.reciprocal, inverse_func=np.reciprocal),
        X,
        y + 9,
    )
    yield "root", transformed(default(), func=np.sqrt, inverse_func=np.square), X, y + 5
    yield "Box-Cox", transformed(default(), transformer=PowerTransformer("box-cox")), X, y + 5


@pytest.fixture(scope="module", params=list(cases()), ids=lambda case: case[0])
def model(request):
    _, estimator, X, y = request.param
    return estimator.fit(X, y)


@pytest.fixture(scope="module")
def straight():
    X, y = s_curve(12)
    return CurveRegressor(line, noise="constant").fit(X, y), sm.OLS(y, sm.add_constant(X)).fit()


@pytest.mark.parametrize("kind", KINDS)
def test_quantiles_are_the_delta_limits(model, kind):
    distribution = predict_distribution(model, QUERY, kind)
    for level in (0.2, 0.8, 0.99):
        limits = predict_interval(model, QUERY, kind=kind, confidence_level=level)
        assert_allclose(np.stack(distribution.interval(level), axis=-1), limits, rtol=1e-12)


@pytest.mark.parametrize("kind", KINDS)
def test_draws_follow_the_distribution_function(model, kind):
    distribution = predict_distribution(model, QUERY, kind)
    draws = distribution.rvs(4000, random_state=0)
    for level in (0.05, 0.5, 0.9):
        value = distribution.ppf(level)
        chance = distribution.cdf(value)
        assert (chance > level - 1e-9).all()
        assert (distribution.cdf(value - 1e-9) <= level).all()
        assert_allclose(distribution.sf(value), 1 - chance, atol=1e-12)
        assert_allclose(np.mean(draws <= value, axis=0), chance, atol=3.5 * 0.5 / np.sqrt(4000))
    assert_array_equal(distribution.cdf(-np.inf), 0)
    assert_array_equal(distribution.sf(np.inf), 0)


def test_a_lines_distribution_is_students(straight):
    model, ols = straight
    design, y = sm.add_constant(QUERY), np.array([[-5.0], [0.1], [30]])
    of_mean = design @ ols.cov_params() @ design.T
    for kind, cov in [("confidence", of_mean), ("prediction", of_mean + ols.scale * np.eye(4))]:
        ours = model.predict_distribution(QUERY, kind)
        theirs = stats.t(10, design @ ols.params, np.sqrt(np.diag(cov)))
        assert_allclose(ours.cov(), cov, rtol=1e-6)
        assert_allclose(ours.mean(), theirs.mean())
        assert_allclose(ours.std() ** 2, np.diag(cov), rtol=1e-6)
        assert_allclose(ours.sf(y), theirs.sf(y), rtol=1e-5)
        assert_allclose(ours.ppf([[0], [0.3], [1]]), theirs.ppf([[0], [0.3], [1]]), rtol=1e-6)
        assert_allclose(np.cov(ours.rvs(100_000).T), cov * 10 / 8, atol=0.03 * cov.max())


def test_draws_of_the_mean_are_smooth_curves_whatever_the_other_rows():
    model = ESTIMATORS["default"]().fit(*s_curve())
    grid = np.linspace(-5, 5, 201)[:, None]
    distribution = model.predict_distribution(grid, "confidence")
    curves = distribution.rvs(2000, random_state=0)
    assert (np.diff(curves, 2).std(axis=0) < 0.25 * distribution.std()[1:-1]).all()
    assert_allclose(
        model.predict_distribution(grid[::7], "confidence").rvs(2000, 0), curves[:, ::7]
    )
    contrast = np.eye(201)[120] - np.eye(201)[90]
    estimate, _, upper = model.function_interval(lambda m: contrast @ m, grid)
    error = np.sqrt(contrast @ distribution.cov() @ contrast)
    assert_allclose(upper - estimate, stats.t.ppf(0.975, model.dof_) * error, rtol=0.01)


def test_under_a_logarithm_the_moments_are_lognormal(straight):
    X, y = s_curve(12)
    model = transformed(straight[0], func=np.log, inverse_func=np.exp).fit(X, np.exp(y))
    mean, std = straight[0].predict(QUERY, return_std=True)
    ours, theirs = predict_distribution(model, QUERY), stats.lognorm(std, scale=np.exp(mean))
    assert_allclose([ours.mean(), ours.std()], [theirs.mean(), theirs.std()], rtol=1e-3)
    assert_array_equal([ours.cdf(-1), ours.ppf(0), ours.ppf(1)], [[0] * 4, [0] * 4, [np.inf] * 4])


def test_the_hedge_in_the_far_tails_does_not_inflate_a_typical_lognormal_mean():
    model = transformed(LogisticSumRegressor(random_state=0), func=np.log, inverse_func=np.exp)
    means = []
    for rng in map(np.random.default_rng, range(9)):
        X = rng.random((30, 1))
        model.fit(X, np.exp(X[:, 0] + rng.normal(-0.5, 1, 30)))
        means.append(predict_distribution(model, [[0.5]]).mean())
    # One standard error of the logarithm of a lognormal mean: sqrt((s^2 + s^4 / 2) / n).
    assert np.log(np.median(means)) == pytest.approx(0.5, abs=np.sqrt(1.5 / 30))


def test_shapes_follow_scipy(straight):
    distribution = straight[0].predict_distribution(QUERY)
    assert [distribution.rvs(size).shape for size in (None, 4, (7, 4), (2, 3))] == [
        (4,),
        (4, 4),
        (7, 4),
        (2, 3, 4),
    ]
    assert not np.array_equal(distribution.rvs(), distribution.rvs())
    levels = [0.1, 0.2, 0.7]
    alone = straight[0].predict_distribution(QUERY[:1]).ppf(levels)
    assert_allclose(alone, distribution.ppf(np.c_[levels])[:, 0])
    with pytest.raises(ValueError, match="does not broadcast"):
        distribution.ppf(levels)
    with pytest.raises(ValueError, match="between 0 and 1"):
        distribution.ppf(95)
    with pytest.raises(ValueError, match="sigma does not apply"):
        straight[0].predict_distribution(QUERY, sigma=2.0)


def test_the_crps_is_its_integral(straight):
    model, y = straight[0], np.array([-0.9, 0.1, 3.0, 1.0])
    mean, std = model.predict(QUERY, return_std=True)
    expected = [
        quad(lambda v, m=m, s=s: stats.t.cdf(v, 10, m, s) ** 2, -30, at)[0]
        + quad(lambda v, m=m, s=s: stats.t.sf(v, 10, m, s) ** 2, at, 30)[0]
        for m, s, at in zip(mean, std, y)
    ]
    assert_allclose(model.predict_distribution(QUERY).crps(y), expected, rtol=1e-3)
    assert_allclose(make_interval_scorer("crps")(model, QUERY, y), -np.mean(expected), rtol=1e-3)


def test_the_crps_scorer_prefers_the_right_model_and_refuses_a_level():
    scorer, cv = make_interval_scorer("crps"), KFold(3, shuffle=True, random_state=0)
    right, wrong = (
        cross_val_score(model, *s_curve(), scoring=scorer, cv=cv).mean()
        for model in (ESTIMATORS["curve"](), CurveRegressor(line))
    )
    assert wrong < right < 0
    with pytest.raises(ValueError, match="confidence_level does not apply"):
        make_interval_scorer("crps", confidence_level=0.9)


def test_what_a_square_root_puts_below_zero_falls_on_zero(straight):
    X, y = s_curve(12)
    model = transformed(straight[0], func=np.sqrt, inverse_func=np.square).fit(X, (y + 1.3) ** 2)
    below = model.regressor_.predict_distribution(QUERY).cdf(0)
    assert below[0] > 0.01
    assert_allclose(predict_distribution(model, QUERY).cdf(0), below, atol=1e-12)


def test_a_mostly_zero_amount_survives_its_logarithm():
    rng, x = np.random.default_rng(0), np.linspace(-1, 1, 600)
    chance = stats.logistic.cdf(2 * x - 1.5)
    y = (rng.random(600) < chance) * rng.lognormal(4 + x, 0.5)
    model = transformed(LogisticSumRegressor(random_state=0), func=np.log1p, inverse_func=np.expm1)
    amounts = predict_distribution(model.fit(x[:, None], y), x[:, None])
    size = stats.lognorm(0.5, scale=np.exp(4 + x))
    upper = amounts.ppf(0.975)
    assert np.mean(chance * size.sf(upper)) < 0.04 and upper.max() < 10 * y.max()
    mean = chance * size.mean()
    deviation = np.sqrt(chance * (size.var() + size.mean() ** 2) - mean**2)
    for found, expected in ((amounts.mean(), mean), (amounts.std(), deviation)):
        assert_allclose(
            found[300:].reshape(2, -1).mean(1), expected[300:].reshape(2, -1).mean(1), 0.3
        )
