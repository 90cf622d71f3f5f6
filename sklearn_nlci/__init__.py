"""Confidence and prediction intervals for small neural networks and nonlinear curves."""

from . import datasets
from ._estimators.bootstrap_result import BootstrapResult
from ._estimators.curve import CurveRegressor
from ._estimators.networks import LogisticSumRegressor, NetworkRegressor

__version__ = "0.1.0"
