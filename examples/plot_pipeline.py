"""
How do I get intervals from a pipeline?
=======================================

Call the function ``predict_interval`` on the outermost estimator. Here a network predicts
the logarithm of disease progression in scikit-learn's diabetes data.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import load_diabetes
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from sklearn_nlci import IntervalDisplay, LogisticSumRegressor, cross_val_interval, predict_interval

X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
encode = make_column_transformer((OneHotEncoder(drop="first"), ["sex"]), remainder="passthrough")
pipeline = make_pipeline(encode, LogisticSumRegressor(random_state=0))
model = TransformedTargetRegressor(pipeline, func=np.log, inverse_func=np.exp).fit(X, y)

print(predict_interval(model, X[:3], kind="prediction").round())
lower, upper = cross_val_interval(model, X, y).T
print(f"Out-of-fold coverage: {np.mean((lower <= y) & (y <= upper)):.3f}")

# %%
# The curve along one feature, with the others at their medians.
IntervalDisplay.from_estimator(model, X, y, feature="bmi")
plt.show()
