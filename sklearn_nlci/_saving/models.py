"""The saved form of each kind of model, with the settings that its refits need."""

from typing import Any, cast

import numpy as np

from .._data.sample import Sample
from .._fitting.curve import Calling, CurveRecipe
from .._fitting.curve_checks import probe_of
from .._fitting.curve_minimum import SearchReport
from .._fitting.network import NetworkRecipe
from .._fitting.record import Fit, Recipe
from .._models.calls import Anchors
from .._models.curve import Curve
from .._models.layout import Layout
from .._models.link import Link
from .._models.network import Network
from .._models.parameters import Parameters
from .._solver.batch import Array
from .._solver.model import Model

SETTINGS = ("noise", "max_iter", "tol", "seed")


def save_model(fit: Fit) -> dict[str, Any]:
    recipe = fit.recipe
    own = _save_curve(recipe, fit) if isinstance(recipe, CurveRecipe) else _save_network(fit)
    return {**own, **{name: getattr(recipe, name) for name in SETTINGS}}


def load_model(saved: dict[str, Any], sample: Sample, theta: Array) -> tuple[Recipe, Model]:
    settings = {name: saved[name] for name in SETTINGS}
    if saved["kind"] == "curve":
        return _load_curve(saved, settings, sample, theta)
    return _load_network(saved, settings)


def _save_network(fit: Fit) -> dict[str, Any]:
    recipe, network = cast(NetworkRecipe, fit.recipe), cast(Network, fit.model)
    return {
        "kind": "network",
        "sizes": network.sizes,
        "ridges": network.ridges,
        "link": network.link and network.link._asdict(),
        "hidden": recipe.hidden,
        "logistic": recipe.logistic,
        "intercept": recipe.intercept,
        "alpha": recipe.alpha,
        "n_init": recipe.n_init,
    }


def _load_network(saved: dict[str, Any], settings: dict[str, Any]) -> tuple[Recipe, Model]:
    recipe = NetworkRecipe(
        hidden=saved["hidden"],
        logistic=saved["logistic"],
        intercept=saved["intercept"],
        alpha=saved["alpha"],
        n_init=saved["n_init"],
        **settings,
    )
    link = saved["link"] and Link(**saved["link"])
    return recipe, Network(saved["sizes"], recipe.logistic, recipe.intercept, saved["ridges"], link)


def _save_curve(recipe: CurveRecipe, fit: Fit) -> dict[str, Any]:
    _, broadcasts, anchors = cast(Calling, recipe.calling)
    layout, fitted = recipe.layout, cast(Curve, fit.model).parameters
    return {
        "kind": "curve",
        "func": recipe.user_func,
        "jac": recipe.user_jac,
        "p0": recipe.p0,
        "names": layout.arguments,
        "fixed": layout.fixed,
        "bounds": layout.bounds,
        "by_level": layout.by_level,
        "column": layout.column,
        "levels": layout.levels,
        "level_anchors": recipe.level_anchors and [a and a._asdict() for a in recipe.level_anchors],
        "absolute_sigma": recipe.absolute_sigma,
        "origin": fitted.origin,
        "axes": fitted.axes,
        "broadcasts": broadcasts,
        "anchors": anchors and {"first": anchors.first, "lowest": anchors.lowest},
        "n_init": recipe.n_init,
        "n_starts": recipe.report.n_starts,
        "replaced_rss": recipe.report.replaced_rss,
        "poor": recipe.report.poor,
    }


def _load_curve(
    saved: dict[str, Any], settings: dict[str, Any], sample: Sample, theta: Array
) -> tuple[Recipe, Model]:
    probe, anchors = probe_of(sample.X.T), saved["anchors"]
    if anchors is not None:
        anchors = Anchors(np.unique(probe), anchors["first"], anchors["lowest"])
    layout = Layout(
        *(saved[key] for key in ("names", "fixed", "bounds", "by_level", "column", "levels"))
    )
    of_levels = saved["level_anchors"]
    recipe = CurveRecipe(
        user_func=saved["func"],
        user_jac=saved["jac"],
        layout=layout,
        level_anchors=of_levels and tuple(a and Anchors(**a) for a in of_levels),
        absolute_sigma=saved["absolute_sigma"],
        p0=saved["p0"],
        n_init=saved["n_init"],
        calling=Calling(probe, saved["broadcasts"], anchors),
        report=SearchReport(saved["n_starts"], saved["replaced_rss"], saved["poor"]),
        **settings,
    )
    parameters = Parameters(recipe.names, saved["origin"], saved["axes"])
    return recipe, recipe.curve_at(parameters, theta, sample)
