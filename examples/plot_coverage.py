"""
Does 95% mean 95% for my design?
================================

Simulate data sets from the fitted model, refit, and count. With 15 rows the percentile
bootstrap covers too seldom, and the studentised bootstrap does not.
"""

import matplotlib.pyplot as plt

from sklearn_nlci import CoverageDisplay, LogisticSumRegressor
from sklearn_nlci.datasets import load_bean_root

X, y = load_bean_root()
model = LogisticSumRegressor(1, alpha=0, fit_intercept=False).fit(X, y)

display = CoverageDisplay.from_estimator(
    model, X, X[1::2], methods=["delta", "bootstrap", "percentile"], n_resamples=499, random_state=0
)
print(display.result)
plt.show()
