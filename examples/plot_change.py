"""
Did my series change, and when?
===============================

The Nile's yearly flow at Aswan, as statsmodels ships it, fell near 1898 (Cobb, 1978).
"""

import matplotlib.pyplot as plt
from statsmodels.datasets import nile

from sklearn_nlci import LogisticSumRegressor, StabilityDisplay
from sklearn_nlci.timeseries import make_windows, stability_test

data = nile.load_pandas().data
X, y = make_windows(data["volume"], n_lags=1)
years = data["year"].to_numpy()[1:]

result = stability_test(LogisticSumRegressor(), X, y, random_state=0)
print(result)
print(f"The first year after the change is {years[result.location]:.0f}.")

figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(7, 5), layout="constrained")
top.plot(years, y, color="0.3")
top.set(ylabel="flow")
StabilityDisplay(result, years).plot(bottom)
plt.show()
