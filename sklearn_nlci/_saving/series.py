"""The saved form of a forecaster's series: arrays and plain values."""

from typing import Any

import numpy as np

from .._inference.differencing import Differences
from .._inference.linear_paths import LinearModels
from .._inference.series import SeriesModel

DIFFERENCES = ("level", "slope", "seasonal", "season", "persistence", "log")
RIVALS = ("coefficients", "spreads", "deviations", "dofs", "errors")


def save_series(model: SeriesModel) -> dict[str, Any]:
    rivals = model.rivals and {
        "differences": [_fields(own, DIFFERENCES) for own in model.rivals.differences],
        **_fields(model.rivals, RIVALS),
    }
    return {
        **_fields(model, ("values", "exog", "lags", "share", "bounds", "exog_changes")),
        "differences": _fields(model.differences, DIFFERENCES),
        "rivals": rivals,
    }


def load_series(saved: dict[str, Any]) -> SeriesModel:
    if rivals := saved["rivals"]:
        differences = [Differences(**own) for own in rivals["differences"]]
        rivals = LinearModels(**rivals | {"differences": differences})
    fields: dict[str, Any] = dict(
        saved, differences=Differences(**saved["differences"]), rivals=rivals
    )
    return SeriesModel(**fields)


def migrate_forecaster(state: dict[str, Any]) -> dict[str, Any]:
    """In format 1 the estimator alone forecast, from the last values as they were."""
    window = state["last_window_"]
    series: dict[str, Any] = {
        "values": window,
        "exog": np.empty((len(window), 0)),
        "lags": np.arange(1, len(window) + 1),
        "share": 1.0,
        "differences": {},
        "rivals": None,
        "bounds": (-np.inf, np.inf),
    }
    return {**state, "_series": series, "_exog_names": None, "season_": None}


def _fields(record: Any, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(record, name) for name in names}
