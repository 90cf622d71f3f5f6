"""Other tools that give 95% prediction intervals, each as ``peer(X, y, X_new)``."""

import warnings

import numpy as np
from mapie.conformity_scores import ResidualNormalisedScore
from mapie.regression import CrossConformalRegressor, SplitConformalRegressor
from scipy.stats import norm, skew
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, DotProduct, Matern, WhiteKernel
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict, train_test_split
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import PowerTransformer, StandardScaler

# An exact Gaussian process costs n^3 time and n^2 memory per input.
GP_MAX_ROWS = 5_000
# With more inputs than this, they share one length, and a linear term stands in for the rest.
GP_MAX_LENGTHS = 25
LEVELS = (0.025, 0.975)
FOLDS = KFold(5, shuffle=True, random_state=0)


def standardised(peer):
    """Give the peer standardised inputs and target, as a careful user would."""

    def run(X, y, X_new):
        scaler = StandardScaler().fit(X)
        with warnings.catch_warnings(action="ignore"):
            limits = peer(scaler.transform(X), (y - y.mean()) / y.std(), scaler.transform(X_new))
        return y.mean() + y.std() * limits

    return run


def cv_plus(estimator, X, y, X_new):
    mapie = CrossConformalRegressor(estimator, confidence_level=0.95, cv=FOLDS)
    return mapie.fit_conformalize(X, y).predict_interval(X_new)[1][:, :, 0]


@standardised
def mapie_mlp(X, y, X_new):
    return cv_plus(MLPRegressor(hidden_layer_sizes=50, solver="lbfgs", random_state=0), X, y, X_new)


@standardised
def mapie_boosting(X, y, X_new):
    return cv_plus(HistGradientBoostingRegressor(random_state=0), X, y, X_new)


def matern_process(n_features):
    kernel = ConstantKernel() * Matern(np.ones(n_features), nu=2.5) + WhiteKernel(0.1)
    return GaussianProcessRegressor(kernel)


@standardised
def gaussian_process(X, y, X_new):
    mean, std = matern_process(X.shape[1]).fit(X, y).predict(X_new, return_std=True)
    return mean[:, None] + norm.ppf(LEVELS) * std[:, None]


def peers_for(n_rows):
    peers = {"MAPIE MLP": mapie_mlp, "MAPIE boosting": mapie_boosting}
    return peers | ({"GP": gaussian_process} if n_rows <= GP_MAX_ROWS else {})


def carefully(peer):
    """Even out skewed inputs, and give a response that is never negative no negative limit."""

    def run(X, y, X_new):
        with warnings.catch_warnings(action="ignore"):
            scaler = StandardScaler().fit(X)
            X, X_new = scaler.transform(X), scaler.transform(X_new)
            indicator = np.array([len(np.unique(column)) <= 2 for column in X.T])
            for table in (X, X_new):
                table[:, indicator] *= scaler.scale_[indicator]
            if (skewed := ~indicator & (np.abs(skew(X)) > 1)).any():
                power = PowerTransformer().fit(X[:, skewed])
                for table in (X, X_new):
                    table[:, skewed] = power.transform(table[:, skewed])
            limits = np.sort(peer(X, y, X_new))
        return np.maximum(limits, 0) if y.min() >= 0 else limits

    return run


def on_the_likelier_scale(peer):
    """``peer`` also gives its log-likelihood for each row, which chooses between y and its log."""

    def on_scale(X, z, X_new):
        limits, likelihood = peer(X, (z - z.mean()) / z.std(), X_new)
        return z.mean() + z.std() * limits, likelihood - np.log(z.std())

    def run(X, y, X_new):
        limits, likelihood = on_scale(X, y, X_new)
        if y.min() < 0 or skew(y) < 0.5:
            return limits
        offset = 0 if y.min() > 0 else y[y > 0].min()
        logs, of_logs = on_scale(X, np.log(y + offset), X_new)
        return np.exp(logs) - offset if of_logs - np.log(y + offset).mean() > likelihood else limits

    return run


@carefully
def quantile_lightgbm(X, y, X_new):
    """Conformalised quantile regression, calibrated on five folds so that no row is spent."""
    from lightgbm import LGBMRegressor

    settings = {"n_estimators": 150, "learning_rate": 0.05, "num_leaves": 8, "verbose": -1}
    scores, limits = [], []
    for train, test in FOLDS.split(X):
        ends = [
            LGBMRegressor(objective="quantile", alpha=level, n_jobs=1, **settings).fit(
                X[train], y[train]
            )
            for level in LEVELS
        ]
        lower, upper = (end.predict(X[test]) for end in ends)
        scores.extend(np.maximum(lower - y[test], y[test] - upper))
        limits.append(np.column_stack([end.predict(X_new) for end in ends]))
    margin = np.quantile(scores, 0.95 * (1 + 1 / len(y)), method="higher")
    return np.mean(limits, axis=0) + np.array([-margin, margin])


@carefully
@on_the_likelier_scale
def ngboost(X, y, X_new):
    """Stopped where a fifth of the rows, held out, are likeliest."""
    from ngboost import NGBRegressor

    X, X_stop, y, y_stop = train_test_split(X, y, test_size=0.2, random_state=0)
    model = NGBRegressor(n_estimators=500, learning_rate=0.03, verbose=False, random_state=0)
    model.fit(X, y, X_stop, y_stop, early_stopping_rounds=20)
    stop, new = (model.pred_dist(rows, model.best_val_loss_itr + 1) for rows in (X_stop, X_new))
    return np.column_stack([new.ppf(level) for level in LEVELS]), stop.logpdf(y_stop).mean()


@carefully
@on_the_likelier_scale
def transformed_process(X, y, X_new):
    process = matern_process(X.shape[1])
    if X.shape[1] > GP_MAX_LENGTHS:
        smooth = ConstantKernel() * Matern(np.sqrt(X.shape[1]), nu=2.5)
        process.kernel = smooth + 0.01 * DotProduct(0, "fixed") + WhiteKernel(0.1)
    mean, std = process.fit(X, y).predict(X_new, return_std=True)
    limits = mean[:, None] + norm.ppf(LEVELS) * std[:, None]
    return limits, process.log_marginal_likelihood_value_ / len(y)


@carefully
def mapie_normalised(X, y, X_new):
    """Split conformal limits, scaled by a forest, around an MLP whose decay is validated."""
    z = (y - y.mean()) / y.std()
    X, X_held, z, z_held = train_test_split(X, z, test_size=0.25, random_state=0)
    mlp = MLPRegressor(hidden_layer_sizes=30, activation="tanh", solver="lbfgs", random_state=0)
    folds = KFold(3, shuffle=True, random_state=0)
    search = GridSearchCV(mlp, {"alpha": [0.01, 0.3, 3, 20]}, cv=folds, refit=False).fit(X, z)
    mlp.set_params(**search.best_params_, max_iter=2000).fit(X, z)
    sizes = np.abs(z - cross_val_predict(mlp, X, z, cv=folds))
    forest = RandomForestRegressor(50, min_samples_leaf=10, max_features=0.5, random_state=0)
    score = ResidualNormalisedScore(forest.fit(X, sizes), prefit=True)
    mapie = SplitConformalRegressor(mlp, confidence_level=0.95, conformity_score=score)
    limits = mapie.conformalize(X_held, z_held).predict_interval(X_new)[1][:, :, 0]
    return y.mean() + y.std() * limits


STRONG_PEERS = {
    "quantile LightGBM": quantile_lightgbm,
    "NGBoost": ngboost,
    "GP": transformed_process,
    "MAPIE": mapie_normalised,
}
