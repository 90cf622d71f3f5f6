"""
Do the methods agree on my data?
================================

The bean-root analysis of Brittain (2000): one logistic unit, and 95% limits for the mean
water content by every method. Centring the limits on the fit shows how they differ. The
percentile and BCa limits are narrower because they lack Student's correction.
"""

import matplotlib.pyplot as plt

from sklearn_nlci import IntervalDisplay, LogisticSumRegressor
from sklearn_nlci.datasets import load_bean_root

X, y = load_bean_root()
model = LogisticSumRegressor(1, alpha=0, fit_intercept=False, random_state=0).fit(X, y)
print(model.summary())

# %%
points = X[1::4]
methods = ["delta", "profile", "bootstrap", "percentile", "bca", "basic"]
print(f"\n{'95% limits at':14}" + "".join(f"{f'x = {x}':>16}" for x in points[:, 0]))
for method in methods:
    limits = model.predict_interval(points, method)
    print(f"{method:14}" + "".join(f"{low:9.2f} {high:6.2f}" for low, high in limits))

# %%
figure, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
IntervalDisplay.from_estimator(model, X, y, ax=left)
IntervalDisplay.from_estimator(model, X, method=methods[:5], centered=True, ax=right)
left.set(xlabel="distance from the tip", ylabel="water content")
right.set(xlabel="distance from the tip")
figure.savefig("bean_root.png")
print("\nSaved bean_root.png")
