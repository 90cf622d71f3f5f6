"""Write the saved estimators that every later release must load.

Run this once for each new format: ``python tests/saved_models.py``. Never replace or
delete the files of an earlier format.
"""

import pickle
from pathlib import Path

import numpy as np
from cases import sigmoid

from sklearn_nlci import CurveRegressor, LogisticSumRegressor, NetworkRegressor
from sklearn_nlci._saving.saved import FORMAT
from sklearn_nlci.timeseries import Forecaster

FOLDER = Path(__file__).parent / "saved"
QUERY = np.array([[-1.0], [0.5], [4.0]])


def fitted_models():
    x = np.linspace(-3, 3, 30)
    X, Y = (x[:, None], np.random.default_rng(0).normal(np.tanh(x), 0.05 * (3.5 + x), (2, 30)).T)
    rng, groups = np.random.default_rng(1), np.arange(30) % 24
    shifted, sharp = Y[:, 0] + rng.normal(0, 0.2, 24)[groups], rng.normal(np.tanh(x), 0.02)
    start, skewed = [-1, 2, 0, 2], np.geomspace(0.05, 50, 60)[:, None] - 2
    proportional = (2.2 + 2 * np.tanh(x)) * rng.normal(1, 0.1, 30)
    sales = np.exp(np.arange(48) / 30 + np.sin(np.arange(48) * np.pi / 6) / 3)
    days = np.linspace(-3, 3, 90)
    return {
        "counts": LogisticSumRegressor(3, n_init=2, random_state=0).fit(
            skewed, rng.poisson(np.log(skewed[:, 0] + 3) ** 2)
        ),
        "cycle-and-link": LogisticSumRegressor(2, n_init=2, random_state=0).fit(
            days[:, None], np.exp(days + np.sin(12 * days) / 2 + np.cos(np.arange(90) ** 2) / 8)
        ),
        "grouped-network": LogisticSumRegressor(2, n_init=2, random_state=0).fit(
            X, shifted, groups=groups
        ),
        "grouped-curve": CurveRegressor(sigmoid, start, random_state=0).fit(
            X, shifted, groups=groups
        ),
        "noise-law": CurveRegressor(sigmoid, [0, 4, 0, 2], random_state=0).fit(X, proportional),
        "treatments": CurveRegressor(
            sigmoid,
            start,
            by=1,
            shared=["rise"],
            fixed={"low": -1},
            bounds={"b": (0, None)},
            absolute_sigma=True,
            random_state=0,
        ).fit(np.c_[x, groups % 2], sharp, sigma=np.full(30, 0.02)),
        "seasons": Forecaster(LogisticSumRegressor(1, n_init=1, random_state=0), [1, 12]).fit(
            sales * rng.lognormal(0, 0.02, 48)
        ),
        "default": LogisticSumRegressor(2, noise="varying", n_init=2, random_state=0).fit(
            X, Y[:, 0]
        ),
        "textbook": LogisticSumRegressor(1, alpha=0, random_state=0).fit(X, Y[:, 0], sigma=3.5 + x),
        "network": NetworkRegressor((2, 2), n_init=1, random_state=0).fit(X, Y),
        "curve": CurveRegressor(sigmoid, [-1, 2, 0, 2], random_state=0).fit(X, Y[:, 0]),
        "forecaster": Forecaster(LogisticSumRegressor(1, n_init=1, random_state=0), 1).fit(Y[:, 0]),
    }


def queries(model):
    """A second feature is a level of ``by``."""
    return np.c_[QUERY, [0, 1, 0]][:, : model.n_features_in_]


def answers(model):
    if isinstance(model, Forecaster):
        return {"predict": model.predict(1)}
    rows = queries(model)
    return {
        "predict": np.array(model.predict(rows, return_std=True)),
        **{
            method: model.predict_interval(rows, method, kind="prediction")
            for method in ("delta", "profile")
        },
    }


if __name__ == "__main__":
    for name, model in fitted_models().items():
        with (FOLDER / f"format{FORMAT}-{name}.pickle").open("xb") as file:
            pickle.dump((model, answers(model)), file)
