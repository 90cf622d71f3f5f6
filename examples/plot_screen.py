"""
Which of 2,000 compounds are the most potent?
=============================================

One call fits every compound's dose-response curve. Compounds are ranked by the upper limit of
their IC50, so that a noisy curve cannot lead by luck.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_nlci import CurveRegressor, IntervalDisplay, fit_curves


def response(dose, top, ic50, hill):
    return top / (1 + (dose / ic50) ** hill)


rng = np.random.default_rng(0)
compound = np.repeat(np.arange(2000), 16)
dose = np.tile(np.geomspace(0.003, 100, 16), 2000)
y = rng.normal(response(dose, 100, rng.lognormal(0, 0.8, 2000)[compound], 1.2), 4)

result = fit_curves(CurveRegressor(response, p0=[100, 1, 1]), dose[:, None], y, by=compound)
ic50, lower, upper = result.function_interval(lambda ic50: ic50)
best = np.argsort(upper)[:15]

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
names = [f"compound {label}" for label in result.labels[best]]
left.errorbar(ic50[best], names, xerr=np.abs([lower, upper] - ic50)[:, best], fmt="o")
left.set_xlabel("IC50")
left.invert_yaxis()
rows = compound == result.labels[best[0]]
IntervalDisplay.from_estimator(result[result.labels[best[0]]], dose[rows, None], y[rows], ax=right)
right.set(xscale="log", title=names[0])
plt.show()
