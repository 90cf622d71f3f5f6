"""
How uncertain is my forecast?
=============================

Yearly sunspot numbers, as statsmodels ships them, forecast eleven years ahead from the
last nine. Modelling the square root keeps the limits positive and steadies the noise.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.compose import TransformedTargetRegressor
from statsmodels.datasets import sunspots

from sklearn_nlci import LogisticSumRegressor
from sklearn_nlci.timeseries import Forecaster

series = sunspots.load_pandas().data.set_index("YEAR")["SUNACTIVITY"]
model = TransformedTargetRegressor(
    LogisticSumRegressor(random_state=0),
    func=np.sqrt,
    inverse_func=lambda root: np.maximum(root, 0) ** 2,
)
forecaster = Forecaster(model, n_lags=9).fit(series.iloc[:-11])
limits = forecaster.predict_interval(11, confidence_level=0.9, n_resamples=199)

figure, ax = plt.subplots(figsize=(7, 3.2), layout="constrained")
series.iloc[-60:].plot(ax=ax, color="0.3", label="observed", ylim=(0, 240))
forecaster.predict(11).plot(ax=ax, label="forecast", xlabel="year")
ax.fill_between(limits.index, limits["lower"], limits["upper"], alpha=0.3, label="90% limits")
ax.legend(loc="upper center", ncols=3)
plt.show()
