"""
What if the noise is not constant?
==================================

The defaults find out. Here the noise grows with x, and the data have a gap. The
prediction band follows the noise, and both bands widen where there are no data.
"""

import matplotlib.pyplot as plt
import numpy as np

from sklearn_nlci import IntervalDisplay, LogisticSumRegressor

rng = np.random.default_rng(0)
x = np.concatenate([rng.uniform(0, 4.2, 130), rng.uniform(6.3, 10, 120)])
X, y = x[:, None], rng.normal(np.sin(x) + x / 5, 0.05 + 0.04 * x)

model = LogisticSumRegressor(random_state=0).fit(X, y)
print("The noise varies:", model.noise_varies_)

figure, ax = plt.subplots(figsize=(7, 3.2), layout="constrained")
IntervalDisplay.from_estimator(model, X, y, ax=ax)
plt.show()
