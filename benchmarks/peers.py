"""Other tools that give 95% prediction intervals, each as ``peer(X, y, X_new)``."""

import warnings

import numpy as np
from mapie.regression import CrossConformalRegressor
from scipy.stats import norm
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import ConstantKernel, Matern, WhiteKernel
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPRegressor
from sklearn.preprocessing import StandardScaler

# An exact Gaussian process costs n^3 time and n^2 memory per input.
GP_MAX_ROWS = 5_000


def standardised(peer):
    """Give the peer standardised inputs and target, as a careful user would."""

    def run(X, y, X_new):
        scaler = StandardScaler().fit(X)
        with warnings.catch_warnings(action="ignore"):
            limits = peer(scaler.transform(X), (y - y.mean()) / y.std(), scaler.transform(X_new))
        return y.mean() + y.std() * limits

    return run


def cv_plus(estimator, X, y, X_new):
    folds = KFold(5, shuffle=True, random_state=0)
    mapie = CrossConformalRegressor(estimator, confidence_level=0.95, cv=folds)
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
    return mean[:, None] + norm.ppf([0.025, 0.975]) * std[:, None]


def peers_for(n_rows):
    peers = {"MAPIE MLP": mapie_mlp, "MAPIE boosting": mapie_boosting}
    return peers | ({"GP": gaussian_process} if n_rows <= GP_MAX_ROWS else {})
