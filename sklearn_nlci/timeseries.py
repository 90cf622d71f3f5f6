"""Windows, forecasts with intervals, and a test for change over time."""

from ._workflows.series.forecaster import Forecaster
from ._workflows.series.stability import StabilityResult, stability_test
from ._workflows.series.windows import make_windows

__all__ = ["Forecaster", "StabilityResult", "make_windows", "stability_test"]
