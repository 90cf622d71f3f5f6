"""Bring a state saved by version 0.1.0 to format 2.

Format 1 merged equal rows, and read whole-number weights as repeats. Those rows are repeated
here, so that the fit means what it did.
"""

from typing import Any

import numpy as np

from .._models.signature import parameter_names
from .._solver.batch import Array
from .series import migrate_forecaster

# Weights that would add more rows than this were never repeats, and become precisions. The
# attributes that counted them as rows are then worked out again.
MAX_REPEATS = 10**7
FROM_COUNTS = ("dof_", "noise_std_", "covariance_")


def migrate(state: dict[str, Any]) -> dict[str, Any]:
    if "last_window_" in state:
        return migrate_forecaster(state)
    if "_fit" not in state:
        return state
    state = dict(state)
    fit, has_sigma, flat = state["_fit"], state.pop("_has_sigma"), state.pop("_flat")
    if fit["sample"]["counts"].sum() > len(fit["sample"]["source_row"]) + MAX_REPEATS:
        fit, has_sigma = _with_counts_as_precisions(fit), True
        state = {name: value for name, value in state.items() if name not in FROM_COUNTS}
    sample, members, noise = fit["sample"], fit["members"], fit["noise"]
    rows, places = _spelled_out(sample)
    stated_by = ("sigma",) if has_sigma else ()
    state["_fit"] = {
        "rows": {
            "X": sample["X"][rows],
            "Y": sample["Y"][rows],
            "sigma": sample["sigma"][rows],
            "places": places,
            "stated_by": stated_by,
            "flat": flat,
        },
        "units": {**_fields(fit["scaling"]), "warps": [], "cycles": []},
        "model": _model(fit["recipe"], members),
        "solution": {
            "theta": members["theta"],
            "decay": members["penalty"],
            "rivals": members["rivals"],
            "precision": fit["precision"][:, rows],
            "n_iter": members["n_iter"],
            "converged": members["converged"],
        },
        "noise": {
            "levels": noise["levels"],
            "laws": [
                [] if curve is None else [{"kind": "smooth", "bend": (0.0, 1.0), **_fields(curve)}]
                for curve in noise["curves"]
            ],
            "tails": noise["tails"] and _fields(noise["tails"]),
            "support": None,
        },
        "uncertainty": {
            "kind": "classical" if fit["edges"] is None else "posterior",
            "variance": fit["variance"],
            "dof": fit["dof"],
            "flexibility": 1.0,
            "misfit": np.zeros_like(fit["variance"]),
        },
    }
    return state


def _fields(record: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in record.items() if name != "record"}


def _model(recipe: dict[str, Any], members: dict[str, Any]) -> dict[str, Any]:
    model = members["model"]
    if model["record"] == "network":
        return {
            "kind": "network",
            "sizes": model["sizes"],
            "ridges": (),
            "link": None,
            **_fields(recipe),
        }
    names = parameter_names(model["func"], members["theta"].shape[1])
    whitening = {"origin": model["origin"], "axes": model["axes"]}
    calling = {"broadcasts": model["broadcasts"], "anchors": None}
    search = {"n_init": None, "n_starts": 0, "replaced_rss": None, "poor": False}
    layout = {
        "names": names,
        "fixed": np.full(len(names), np.nan),
        "bounds": np.tile([[-np.inf], [np.inf]], len(names)),
        "by_level": np.zeros(len(names), dtype=bool),
        "column": None,
        "levels": (),
        "level_anchors": None,
        "absolute_sigma": False,
    }
    return {"kind": "curve", **layout, **whitening, **calling, **search, **_fields(recipe)}


def _with_counts_as_precisions(fit: dict[str, Any]) -> dict[str, Any]:
    sample, members, noise = fit["sample"], fit["members"], fit["noise"]
    counts, unit = sample["counts"], sample["counts"].mean()
    dof = max(len(counts) - np.sum(fit["leverage"] * counts) / len(fit["leverage"]), 0)
    factor = fit["dof"] / (unit * dof) if dof else np.inf
    ones = np.ones_like(sample["source_counts"])
    return fit | {
        "sample": sample | {"sigma": sample["sigma"] / np.sqrt(counts), "source_counts": ones},
        "members": members | {"penalty": members["penalty"] / unit},
        "noise": noise | {"levels": noise["levels"] * np.sqrt(factor)},
        "precision": fit["precision"] * counts / unit,
        "variance": fit["variance"] * factor,
        "dof": float(dof),
    }


def _spelled_out(sample: dict[str, Any]) -> tuple[Array, Array]:
    """The merged row that each new one copies, and the user's rows' places."""
    source = sample["source_row"]
    given = np.repeat(source, np.maximum(sample["source_counts"], 1).astype(int))
    used = np.flatnonzero(given >= 0)
    order = used[np.argsort(given[used], kind="stable")]
    places = np.full(len(given), -1)
    places[order] = np.arange(len(order))
    return given[order], places
