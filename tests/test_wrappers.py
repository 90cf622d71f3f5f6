"""Intervals through pipelines, searches and target transforms; scorers; cross-validation."""

import numpy as np
import pandas as pd
import pytest
from cases import ESTIMATORS, line, s_curve, width
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, PowerTransformer, StandardScaler

from sklearn_nlci import (
    CurveRegressor,
    LogisticSumRegressor,
    cross_val_interval,
    make_interval_scorer,
    predict_interval,
)

FOLDS = KFold(4, shuffle=True, random_state=0)


def transformed(model, func, inverse):
    return TransformedTargetRegressor(model, func=func, inverse_func=inverse, check_inverse=False)


def test_a_search_around_a_log_target_around_a_pipeline_gives_the_manual_limits():
    X, y = s_curve(80)
    frame = pd.DataFrame({"x": X[:, 0], "site": pd.Categorical(["a", "b"] * 40)})
    y = np.exp(y + (frame["site"] == "a"))
    encode = make_column_transformer((OneHotEncoder(), ["site"]), remainder=StandardScaler())
    inner = transformed(make_pipeline(encode, LogisticSumRegressor(random_state=0)), np.log, np.exp)
    grid = {"regressor__logisticsumregressor__n_units": [1, 3]}
    search = GridSearchCV(
        inner, grid, cv=FOLDS, scoring=make_interval_scorer("interval_score")
    ).fit(frame, y)

    rows = encode.fit_transform(frame)
    manual = LogisticSumRegressor(*search.best_params_.values(), random_state=0).fit(
        rows, np.log(y)
    )
    for method in ("delta", "percentile"):
        expected = np.exp(manual.predict_interval(rows, method, kind="prediction"))
        assert_array_equal(predict_interval(search, frame, method, kind="prediction"), expected)


def test_wrappers_nest_in_any_order():
    X, y = s_curve()
    core = ESTIMATORS["textbook"]()
    search = GridSearchCV(Pipeline([("only", core)]), {"only__tol": [1e-5]}, cv=FOLDS)
    scaled = TransformedTargetRegressor(search, transformer=StandardScaler())
    nested = transformed(make_pipeline("passthrough", StandardScaler(), scaled), np.log, np.exp)
    frozen = make_pipeline(FrozenEstimator(nested.fit(X, np.exp(y))))
    assert_allclose(predict_interval(frozen, X), np.exp(core.fit(X, y).predict_interval(X)))


@pytest.mark.parametrize(
    ("func", "inverse", "unbounded"),
    [
        (np.log, np.exp, [0, np.inf]),
        (np.negative, np.negative, [-np.inf, np.inf]),
        (lambda y: -np.log(y), lambda z: np.exp(-z), [0, np.inf]),
        (np.sinh, np.arcsinh, [-np.inf, np.inf]),
    ],
)
def test_decreasing_transforms_and_infinite_limits(func, inverse, unbounded):
    X, y = s_curve()
    model = transformed(ESTIMATORS["textbook"](), func, inverse).fit(np.hstack([X, X]), y + 2)
    rows = np.array([[1.0, 1.0], [1.0, -1.0]])
    expected = np.sort(inverse(model.regressor_.predict_interval(rows)[0]))
    assert_array_equal(predict_interval(model, rows), [expected, unbounded])


def test_a_limit_past_the_range_of_a_transform_is_infinite():
    X, y = s_curve(noise=0.3)
    model = TransformedTargetRegressor(
        CurveRegressor(line, [0, 1]), transformer=PowerTransformer("box-cox")
    )
    limits = predict_interval(
        model.fit(X, 1 / (2 - y)), [[0.0], [5.0]], kind="prediction", confidence_level=0.999999
    )
    assert model.transformer_.lambdas_[0] < 0
    assert np.isposinf(limits[1, 1]) and np.isfinite(limits[:, 0]).all()


def test_each_output_goes_through_its_own_transform():
    X, y = s_curve()
    Y, core = np.column_stack([y, 100 * s_curve(seed=1)[1]]), ESTIMATORS["textbook"]()
    model = TransformedTargetRegressor(core, transformer=StandardScaler()).fit(X, Y)
    assert_allclose(predict_interval(model, X), core.fit(X, Y).predict_interval(X), rtol=1e-6)


def test_refusals():
    X, y = s_curve()
    model = CurveRegressor(line, [0, 1])
    with pytest.raises(ValueError, match="Ridge has no intervals"):
        predict_interval(make_pipeline(Ridge()).fit(X, y), X)
    with pytest.raises(ValueError, match="refit=False"):
        predict_interval(GridSearchCV(model, {"tol": [1e-5]}, refit=False).fit(X, y), X)
    with pytest.raises(ValueError, match="not monotone"):
        predict_interval(
            transformed(model, np.sqrt, np.square).fit(X, y**2),
            X,
            kind="prediction",
            confidence_level=0.9999,
        )
    with pytest.raises(NotFittedError):
        predict_interval(make_pipeline(StandardScaler(), model), X)
    with pytest.raises(ValueError, match="'prediction'"):
        make_interval_scorer("width", kind="confidence")
    with pytest.raises(ValueError, match="exactly once"):
        cross_val_interval(model, X, y, cv=ShuffleSplit())


def test_scorers_follow_their_definitions_and_the_sign_convention():
    X, y = s_curve()
    model = CurveRegressor(line, [0, 1])
    scoring = {
        name: make_interval_scorer(name, confidence_level=0.8)
        for name in ("coverage", "width", "interval_score")
    }
    scores = cross_validate(model, X, y, cv=FOLDS, scoring=scoring)
    lower, upper = cross_val_interval(model, X, y, cv=FOLDS, confidence_level=0.8).T
    penalty = 10 * np.abs(np.clip(y, lower, upper) - y)
    assert scores["test_coverage"].mean() == pytest.approx(np.mean(penalty == 0))
    assert scores["test_width"].mean() == pytest.approx(np.mean(lower - upper))
    assert scores["test_interval_score"].mean() == pytest.approx(np.mean(lower - upper - penalty))
    search = GridSearchCV(model, {"tol": [1e-5]}, cv=FOLDS, scoring=scoring, refit="width")
    assert search.fit(X, y, sample_weight=np.ones(40)).best_score_ == pytest.approx(
        np.mean(lower - upper)
    )


@pytest.mark.parametrize("routing", [False, True])
def test_sigma_and_weights_reach_the_fit_and_the_intervals(routing):
    (X, y), sigma, counts = s_curve(), np.linspace(1, 5, 40), 1 + np.arange(40) % 2
    groups, model = np.arange(40) % 4, CurveRegressor(line, [0, 1])
    test = groups == 0
    manual = model.fit(X[~test], y[~test], counts[~test], sigma[~test])
    expected = manual.predict_interval(X[test], kind="prediction", sigma=sigma[test])
    with config_context(enable_metadata_routing=routing):
        scaler = StandardScaler()
        if routing:
            model.set_fit_request(sigma=True, sample_weight=True)
            scaler.set_fit_request(sample_weight=False)
        pipeline = make_pipeline(scaler, model)
        limits = cross_val_interval(
            pipeline, X, y, cv=GroupKFold(4), groups=groups, sigma=sigma, sample_weight=counts
        )
        assert_allclose(limits[test], expected)
        if routing:
            scorer = make_interval_scorer("width").set_score_request(sample_weight=False)
            params = {"sigma": sigma, "sample_weight": counts}
            scores = cross_validate(
                pipeline, X, y, cv=[(~test, test)], scoring=scorer, params=params
            )
            assert scores["test_score"][0] == pytest.approx(-width(expected).mean())
