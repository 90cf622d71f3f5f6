"""Confidence and prediction intervals for small neural networks and nonlinear curves."""

from . import datasets, timeseries
from ._displays.interval import IntervalDisplay
from ._displays.profile import ProfileDisplay
from ._displays.studies import CoverageDisplay, StabilityDisplay
from ._estimators.bootstrap_result import BootstrapResult
from ._estimators.curve import CurveRegressor
from ._estimators.diagnostics import ProfileTrace
from ._estimators.networks import LogisticSumRegressor, NetworkRegressor
from ._inference.curvature import Curvature
from ._inference.inverse import InverseResult
from ._workflows.coverage import CoverageResult, simulate_coverage
from ._workflows.cross_validation import cross_val_interval
from ._workflows.prediction_error import BootstrapErrorResult, bootstrap_error
from ._workflows.scoring import IntervalScorer, make_interval_scorer
from ._workflows.wrappers import predict_interval

__version__ = "0.1.0"

__all__ = [
    "BootstrapErrorResult",
    "BootstrapResult",
    "CoverageDisplay",
    "CoverageResult",
    "Curvature",
    "CurveRegressor",
    "IntervalDisplay",
    "IntervalScorer",
    "InverseResult",
    "LogisticSumRegressor",
    "NetworkRegressor",
    "ProfileDisplay",
    "ProfileTrace",
    "StabilityDisplay",
    "bootstrap_error",
    "cross_val_interval",
    "datasets",
    "make_interval_scorer",
    "predict_interval",
    "simulate_coverage",
    "timeseries",
]
