"""The saved form of estimators: arrays and plain values, under a format number.

Their pickles name no private class, so the code can move freely. A change to any record's
fields needs a new `FORMAT`, a migration on loading, and a new set of test fixtures.
"""

from dataclasses import fields
from typing import Any

from .._fitting.covariance import Covariance
from .._fitting.curve import CurveRecipe
from .._fitting.edges import Edges
from .._fitting.network import NetworkRecipe
from .._fitting.noise import NoiseCurve
from .._fitting.record import Fit, Members, Noise
from .._fitting.sample import Sample, Scaling
from .._fitting.tails import Tails
from .._models.curve import Curve
from .._models.network import Network

FORMAT = 1

_RECORDS: dict[str, type] = {
    "covariance": Covariance,
    "curve": Curve,
    "curve recipe": CurveRecipe,
    "edges": Edges,
    "fit": Fit,
    "members": Members,
    "network": Network,
    "network recipe": NetworkRecipe,
    "noise": Noise,
    "noise curve": NoiseCurve,
    "sample": Sample,
    "scaling": Scaling,
    "tails": Tails,
}
_TAGS = {record: tag for tag, record in _RECORDS.items()}


class Saved:
    """A mixin for estimators that pickle in this form."""

    def __getstate__(self) -> dict[str, Any]:
        state = {**vars(self), "_format": FORMAT}
        if "_fit" in state:
            state["_fit"] = _to_plain(state["_fit"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if state["_format"] > FORMAT:
            raise ValueError(
                f"This estimator was saved in format {state['_format']}, by a newer "
                f"sklearn-nlci; this version reads formats up to {FORMAT}. Upgrade "
                "sklearn-nlci to load it."
            )
        vars(self).update({name: state[name] for name in state.keys() - {"_format"}})
        if "_fit" in state:
            self._fit: Fit = _from_plain(state["_fit"])


def _to_plain(value: Any) -> Any:
    if type(value) in _TAGS:
        content = {field.name: _to_plain(getattr(value, field.name)) for field in fields(value)}
        return {"record": _TAGS[type(value)], **content}
    return tuple(map(_to_plain, value)) if isinstance(value, tuple) else value


def _from_plain(value: Any) -> Any:
    if isinstance(value, dict):
        content = {name: _from_plain(item) for name, item in value.items() if name != "record"}
        return _RECORDS[value["record"]](**content)
    return tuple(map(_from_plain, value)) if isinstance(value, tuple) else value
