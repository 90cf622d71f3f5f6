"""Confidence and prediction intervals for small neural networks and nonlinear curves."""

from . import datasets, timeseries
from ._displays.effect import EffectDisplay
from ._displays.interval import IntervalDisplay
from ._displays.profile import ProfileDisplay
from ._displays.region import RegionDisplay
from ._displays.residuals import ResidualDisplay
from ._displays.studies import CoverageDisplay, StabilityDisplay
from ._estimators.bootstrap_result import BootstrapResult
from ._estimators.curve import CurveRegressor
from ._estimators.curve_fits import CurveFits
from ._estimators.diagnostics import ProfileTrace
from ._estimators.distribution import PredictiveDistribution
from ._estimators.functions import FunctionResult
from ._estimators.many_curves import fit_curves
from ._estimators.networks import LogisticSumRegressor, NetworkRegressor
from ._estimators.region import JointRegion
from ._inference.curvature import Curvature
from ._inference.f_tests import FTest
from ._inference.inverse import InverseResult
from ._workflows.calibration import inverse_interval
from ._workflows.comparison import compare_curves
from ._workflows.coverage import CoverageResult, simulate_coverage
from ._workflows.cross_validation import cross_val_interval
from ._workflows.effects import (
    PartialDependenceResult,
    function_interval,
    partial_dependence_interval,
    slope_interval,
)
from ._workflows.prediction_error import BootstrapErrorResult, bootstrap_error
from ._workflows.scoring import IntervalScorer, make_interval_scorer
from ._workflows.wrappers import predict_distribution, predict_interval

__version__ = "0.2.0"

__all__ = [
    "BootstrapErrorResult",
    "BootstrapResult",
    "CoverageDisplay",
    "CoverageResult",
    "Curvature",
    "CurveFits",
    "CurveRegressor",
    "EffectDisplay",
    "FTest",
    "FunctionResult",
    "IntervalDisplay",
    "IntervalScorer",
    "InverseResult",
    "JointRegion",
    "LogisticSumRegressor",
    "NetworkRegressor",
    "PartialDependenceResult",
    "PredictiveDistribution",
    "ProfileDisplay",
    "ProfileTrace",
    "RegionDisplay",
    "ResidualDisplay",
    "StabilityDisplay",
    "bootstrap_error",
    "compare_curves",
    "cross_val_interval",
    "datasets",
    "fit_curves",
    "function_interval",
    "inverse_interval",
    "make_interval_scorer",
    "partial_dependence_interval",
    "predict_distribution",
    "predict_interval",
    "simulate_coverage",
    "slope_interval",
    "timeseries",
]
