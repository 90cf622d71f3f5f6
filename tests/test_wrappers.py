"""Intervals through pipelines, searches and target transforms; scorers; cross-validation."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from cases import BOOTSTRAPS, ESTIMATORS, METHODS, covers, line, s_curve, width
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.cross_decomposition import PLSRegression
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectFromModel, SelectKBest, VarianceThreshold, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.impute import KNNImputer
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, cross_validate
from sklearn.pipeline import Pipeline, make_pipeline, make_union
from sklearn.preprocessing import (
    OneHotEncoder,
    PolynomialFeatures,
    PowerTransformer,
    StandardScaler,
    TargetEncoder,
)

from sklearn_nlci import (
    CurveRegressor,
    LogisticSumRegressor,
    bootstrap_error,
    cross_val_interval,
    make_interval_scorer,
    predict_interval,
    simulate_coverage,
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


def test_probing_a_transform_raises_no_warning():
    X, y = s_curve()
    model = TransformedTargetRegressor(CurveRegressor(line, [0, 1]), transformer=PowerTransformer())
    limits = predict_interval(model.fit(X, np.exp(2 * y)), [[0.0]])
    assert model.transformer_.lambdas_[0] < 0  # so its inverse has an end
    assert_allclose(
        model.transformer_.transform(limits.T).T, model.regressor_.predict_interval([[0]])
    )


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
    (X, y), sigma, weights = s_curve(), np.linspace(1, 5, 40), 1.5 + np.arange(40) % 2
    groups, model = np.arange(40) % 4, CurveRegressor(line, [0, 1])
    test = groups == 0
    manual = model.fit(X[~test], y[~test], weights[~test], sigma[~test])
    levels = sigma / np.sqrt(weights)
    expected = manual.predict_interval(X[test], kind="prediction", sigma=levels[test])
    with config_context(enable_metadata_routing=routing):
        scaler = StandardScaler()
        if routing:
            model.set_fit_request(sigma=True, sample_weight=True)
            scaler.set_fit_request(sample_weight=False)
        pipeline = make_pipeline(scaler, model)
        folds = list(GroupKFold(4).split(X, y, groups))
        limits = cross_val_interval(pipeline, X, y, cv=folds, sigma=sigma, sample_weight=weights)
        assert_allclose(limits[test], expected)
        if routing:
            scorer = make_interval_scorer("width").set_score_request(sample_weight=True)
            params = {"sigma": sigma, "sample_weight": weights}
            scores = cross_validate(
                pipeline, X, y, cv=[(~test, test)], scoring=scorer, params=params
            )
            assert scores["test_score"][0] == pytest.approx(
                -np.average(width(expected), weights=weights[test])
            )


@pytest.mark.parametrize("name", ["sigma", "sample_weight"])
def test_cross_validation_needs_no_requests_under_routing(name):
    (X, y), given = s_curve(), {name: np.linspace(1, 5, 40)}
    core = CurveRegressor(line, [0, 1])
    expected = cross_val_interval(core, X, y, **given)
    wrapped = TransformedTargetRegressor(
        make_pipeline(StandardScaler(), core), transformer=StandardScaler()
    )
    with config_context(enable_metadata_routing=True):
        for model in (core, wrapped, GridSearchCV(wrapped, {})):
            assert_allclose(cross_val_interval(model, X, y, **given), expected, atol=1e-6)
        assert not core.get_metadata_routing().consumes("fit", [name, f"innermost_{name}"])


@pytest.mark.parametrize("names", [["sigma"], ["sigma", "sample_weight"]])
def test_a_scorer_that_misses_the_fits_sigma_refuses(names):
    (X, y), given = s_curve(), dict.fromkeys(names, np.linspace(1, 5, 40))
    model, scorer = CurveRegressor(line, [0, 1]), make_interval_scorer("interval_score")
    with pytest.raises(ValueError, match="enable_metadata_routing"):
        cross_validate(model, X, y, scoring=scorer, params=given, error_score="raise")
    with pytest.warns(UserWarning) as caught:
        search = GridSearchCV(model, {"tol": [1e-5]}, scoring=scorer).fit(X, y, **given)
    assert "enable_metadata_routing" in str(caught[0].message) and np.isnan(search.best_score_)
    with pytest.raises(ValueError, match="could not score"):
        predict_interval(search, X)


def test_weights_score_as_the_sigma_that_they_imply_and_zero_drops_a_row():
    (X, y), weights = s_curve(), 1.0 + np.arange(40) % 5
    model, scorer = CurveRegressor(line, [0, 1]), make_interval_scorer("interval_score")
    sigma = weights[1:] ** -0.5
    expected = scorer(model.fit(X[1:], y[1:], sigma=sigma), X[1:], y[1:], sigma=sigma)
    weights[0], y[0], limits = 0, 100, []
    for scaled in (weights, 1e-3 * weights):
        assert scorer(model.fit(X, y, scaled), X, y, scaled) == pytest.approx(expected)
        limits.append(cross_val_interval(model, X, y, cv=FOLDS, sample_weight=scaled))
    assert_allclose(*limits)


def test_a_scorer_needs_no_weights_that_are_all_alike_or_declined():
    X, y = s_curve()
    model, scorer = CurveRegressor(line, [0, 1]), make_interval_scorer("width")
    plain, weighted = (
        cross_validate(model, X, y, scoring=scorer, params=params)["test_score"]
        for params in ({}, {"sample_weight": np.r_[100.5, np.full(39, 100)]})
    )
    assert_allclose(weighted, plain, rtol=0.005)
    typical = model.fit(X, y, sigma=np.linspace(1, 5, 40)).predict_interval(X, kind="prediction")
    assert scorer.set_score_request(sigma=False)(model, X, y) == pytest.approx(
        -width(typical).mean()
    )


def test_a_step_that_asks_for_the_weights_gets_them_too():
    (X, y), weights = s_curve(), np.linspace(1, 5, 40)
    through_origin = CurveRegressor(lambda x, b: b * x, [1], noise="constant")
    test = np.arange(40) < 8
    with config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=True)
        model = make_pipeline(scaler, through_origin)
        limits = cross_val_interval(model, X, y, sample_weight=weights)
    x = X[:, 0] - np.average(X[~test, 0], weights=weights[~test])
    slope = np.sum((weights * x * y)[~test]) / np.sum((weights * x * x)[~test])
    assert_allclose(limits[test].mean(axis=1), slope * x[test], rtol=1e-5)


@pytest.mark.parametrize("method", METHODS)
def test_one_seed_fixes_cross_validation_by_any_method(method):
    X, y = s_curve(24)
    options = {"n_resamples": 39} if method in BOOTSTRAPS else {}
    first, second = (
        cross_val_interval(
            LogisticSumRegressor(1),
            X,
            y,
            cv=2,
            method=method,
            confidence_level=0.8,
            random_state=0,
            **options,
        )
        for _ in range(2)
    )
    assert_array_equal(first, second)


def test_a_simultaneous_statement_is_about_the_rows_of_all_folds():
    (X, y), model = s_curve(), CurveRegressor(line, [0, 1])
    assert_allclose(
        cross_val_interval(model, X, y, simultaneous="bonferroni"),
        cross_val_interval(model, X, y, confidence_level=1 - 0.05 / 40),
    )


def test_cross_validation_refuses_a_model_that_has_seen_the_rows():
    X, y = s_curve()
    model = CurveRegressor(line, [0, 1])
    frozen = FrozenEstimator(clone(model).fit(X, y))
    for seen in (frozen, make_pipeline(StandardScaler(), frozen), transformed(frozen, None, None)):
        with pytest.raises(ValueError, match="cannot be frozen"):
            cross_val_interval(seen, X, y)
    with pytest.raises(ValueError, match="rows that it tests"):
        cross_val_interval(model, X, y, cv=[(np.arange(40), np.arange(40))])


def test_a_frozen_transformer_is_fine_even_if_it_can_predict():
    X, y = s_curve()
    model = CurveRegressor(line, [0, 1])
    step = KMeans(1, n_init=1).fit([[-5.0]])
    limits = cross_val_interval(make_pipeline(FrozenEstimator(step), model), X, y, random_state=0)
    assert_allclose(limits, cross_val_interval(model, X + 5, y))


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, np.ndarray.tolist])
def test_cross_validation_takes_rows_by_position(table):
    X, y = s_curve()
    model, labelled = CurveRegressor(line, [0, 1]), pd.Series(y, index=np.arange(40)[::-1])
    assert_allclose(
        cross_val_interval(model, table(X), labelled, cv=FOLDS),
        cross_val_interval(model, X, y, cv=FOLDS),
    )


class MostCorrelated(TransformerMixin, BaseEstimator):
    """A user's selector, with no tag to say that it needs y."""

    def fit(self, X, y=None):
        self.column_ = np.argmax(np.abs((y - y.mean()) @ X))
        return self

    def transform(self, X):
        return X[:, [self.column_]]


class FirstColumn(MostCorrelated):
    def fit(self, X, y):
        self.column_ = 0
        return self


def wide_table():
    rng = np.random.default_rng(0)
    return rng.integers(0, 4, (40, 6)).astype(float), rng.normal(size=40)


@pytest.mark.parametrize(
    "step",
    [
        SelectKBest(f_regression, k=2),
        SelectFromModel(Ridge()),
        TargetEncoder(),
        MostCorrelated(),
        make_pipeline(VarianceThreshold(), SelectKBest(f_regression, k=2)),
        make_union(PCA(1), SelectKBest(f_regression, k=1)),
        make_column_transformer((TargetEncoder(), [0]), (StandardScaler(), [1])),
    ],
    ids=lambda step: type(step).__name__,
)
def test_rows_are_not_held_out_from_a_step_that_has_seen_their_responses(step):
    X, y = wide_table()
    model = make_pipeline(StandardScaler(), step, ESTIMATORS["fixed decay"]()).fit(X, y)
    options = {"method": "conformal", "kind": "prediction"}
    for call in (
        lambda: predict_interval(model, X[:1], **options),
        lambda: cross_val_interval(model, X, y, cv=2, **options),
        lambda: simulate_coverage(model, X, X, methods=["conformal"], kind="prediction"),
        lambda: bootstrap_error(model, X, y),
    ):
        with pytest.raises(ValueError, match=r"learned from y.*FrozenEstimator"):
            call()


@pytest.mark.parametrize(
    "step",
    [
        VarianceThreshold(),
        PCA(2),
        FirstColumn(),
        KNNImputer(),
        SelectKBest(lambda X, y: X.var(axis=0), k=2),
        make_column_transformer((StandardScaler(), [1])),
        FrozenEstimator(SelectKBest(f_regression, k=2).fit(np.eye(6), np.arange(6))),
    ],
    ids=lambda step: type(step).__name__,
)
def test_conformal_intervals_follow_steps_that_ignore_y(step):
    X, y = wide_table()
    model = make_pipeline(step, ESTIMATORS["fixed decay"]()).fit(X, y)
    assert_array_equal(
        predict_interval(model, X[:1], "conformal", kind="prediction"),
        model[-1].predict_interval(step.transform(X[:1]), "conformal", kind="prediction"),
    )


def plane(x, *b):
    return b[0] + sum(slope * column for slope, column in zip(b[1:], x))


@pytest.mark.parametrize(
    ("n_rows", "n_given", "n_kept", "kind", "method"),
    [
        (60, 2000, 15, "prediction", "delta"),
        (400, 50, 5, "confidence", "delta"),
        (400, 50, 5, "confidence", "percentile"),
    ],
)
def test_intervals_allow_for_inputs_that_were_picked_by_luck(n_rows, n_given, n_kept, kind, method):
    model = CurveRegressor(plane, np.zeros(n_kept + 1), n_init=1, random_state=0)
    pipeline, rates = make_pipeline(SelectKBest(f_regression, k=n_kept), model), []
    options = {"n_resamples": 199} if method in BOOTSTRAPS else {}
    for rng in map(np.random.default_rng, range(20)):
        X, y = rng.normal(size=(n_rows + 100, n_given)), rng.normal(size=n_rows + 100)
        pipeline.fit(X[100:], y[100:])
        limits = predict_interval(pipeline, X[:100], method, kind=kind, **options)
        rates.append(covers(limits, y[:100] * (kind == "prediction")).mean())
    assert np.mean(rates) > 0.93  # the last step's own limits cover about 0.7


class Components(PLSRegression):
    def fit_transform(self, X, y=None):
        return self.fit(X, y).transform(X)


@pytest.mark.parametrize(
    "steps",
    [
        [SelectKBest(f_regression, k=50), PCA(3)],
        [Components(3)],
        [make_pipeline(PolynomialFeatures(2), SelectKBest(f_regression, k=3))],
        [make_union(make_pipeline(SelectKBest(f_regression, k=50), PCA(2)), PCA(1))],
    ],
    ids=["pooled later", "weighs all", "nested", "in a union"],
)
def test_intervals_allow_for_luck_that_is_pooled_or_nested(steps):
    pipeline, rates = make_pipeline(*steps, CurveRegressor(plane, np.zeros(4), n_init=1)), []
    n_given = 3 if isinstance(steps[0], Pipeline) else 1000
    for rng in map(np.random.default_rng, range(10)):
        X, y = rng.normal(size=(160, n_given)), rng.normal(size=160)
        limits = predict_interval(pipeline.fit(X[100:], y[100:]), X[:100], kind="prediction")
        own = pipeline[-1].predict_interval(pipeline[:-1].transform(X[:100]), kind="prediction")
        assert (np.diff(limits) > np.diff(own)).all()
        rates.append(covers(limits, y[:100]).mean())
    assert np.mean(rates) > 0.93  # after pooling, the last step's own limits cover about 0.6


@pytest.mark.parametrize("step", [SelectKBest(f_regression, k=2), PCA(5)])
def test_strong_inputs_and_blind_choices_cost_no_width(step):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(100, 30))
    y = rng.normal(2 * X[:, 0] + 2 * X[:, 1])
    model = make_pipeline(step, ESTIMATORS["default"]()).fit(X, y)
    assert_array_equal(predict_interval(model, X), model[-1].predict_interval(step.transform(X)))
