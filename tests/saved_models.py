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
    return {
        "default": LogisticSumRegressor(2, noise="varying", n_init=2, random_state=0).fit(
            X, Y[:, 0]
        ),
        "textbook": LogisticSumRegressor(1, alpha=0, random_state=0).fit(X, Y[:, 0], sigma=3.5 + x),
        "network": NetworkRegressor((2, 2), n_init=1, random_state=0).fit(X, Y),
        "curve": CurveRegressor(sigmoid, [-1, 2, 0, 2], random_state=0).fit(X, Y[:, 0]),
        "forecaster": Forecaster(LogisticSumRegressor(1, n_init=1, random_state=0), 1).fit(Y[:, 0]),
    }


def answers(model):
    if isinstance(model, Forecaster):
        return {"predict": model.predict(1)}
    return {
        "predict": np.array(model.predict(QUERY, return_std=True)),
        **{
            method: model.predict_interval(QUERY, method, kind="prediction")
            for method in ("delta", "profile")
        },
    }


if __name__ == "__main__":
    for name, model in fitted_models().items():
        with (FOLDER / f"format{FORMAT}-{name}.pickle").open("xb") as file:
            pickle.dump((model, answers(model)), file)
