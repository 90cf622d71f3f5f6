"""
What is the ED50 of my dose-response curve?
===========================================

Pass the function that you would give to ``curve_fit``. The profile of the ED50 bends away
from its linearisation, so its limits should not be symmetric.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_nlci import CurveRegressor, IntervalDisplay, ProfileDisplay


def response(dose, top, ed50, slope):
    return top * dose**slope / (ed50**slope + dose**slope)


dose = np.repeat([0.25, 0.5, 1, 2, 4, 8, 12], 3)
y = np.random.default_rng(0).normal(response(dose, 100, 3, 1.4), 5)
X = dose[:, None]

model = CurveRegressor(response, p0=[80, 2, 1]).fit(X, y)
print(model.summary())
print("\nED50 by profile:", model.parameter_interval("profile")[1].round(2))
print("Dose for a mean response of 30:", np.round(model.inverse_interval(30), 2))

# %%
figure, axes = plt.subplots(1, 3, figsize=(12, 3.6), layout="constrained")
IntervalDisplay.from_estimator(model, X, y, method="profile", ax=axes[0])
ProfileDisplay.from_estimator(model, parameter="ed50", ax=axes[1])
ProfileDisplay.from_estimator(model, 5.0, scale="sum_of_squares", ax=axes[2])
plt.show()
