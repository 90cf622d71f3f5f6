"""The saved form of a fit: the rows, the settings, and what was learned from them.

It holds arrays and plain values, under names that are written out here and nowhere else, so
the records can change freely. Whatever follows from these, such as covariances and leverages,
is worked out again on loading. A change to this file's output needs a new format.
"""

from typing import Any

from .._data.groups import Groups
from .._data.sample import Sample
from .._data.scaling import Scaling
from .._data.warps import Cycle, Warp
from .._fitting.grouped_noise import restored_groups
from .._fitting.noise import textbook_shape
from .._fitting.record import Fit
from .._models.members import Members
from .._noise.law import Law, Laws
from .._noise.noise import Noise
from .._noise.powers import PowerOfMean, PowerOfRoom, PowerOfSigma
from .._noise.shapes import Tails
from .._noise.smooth import SmoothLaw
from .._noise.support import Support
from .._solver.threads import numerical_work
from .._solver.workers import SERIAL
from .._uncertainty.base import Uncertainty
from .._uncertainty.classical import Classical
from .._uncertainty.known_noise import KnownNoise
from .._uncertainty.learned_noise import LearnedNoise
from .._uncertainty.mean_fit import MeanFit, linearise_fit
from .._uncertainty.posterior import Posterior
from .models import load_model, save_model

type Plain = dict[str, Any]

LAWS: dict[str, tuple[type, tuple[str, ...]]] = {
    "smooth": (SmoothLaw, ("knots", "coefficients", "offset", "bounds", "bend")),
    "power of mean": (PowerOfMean, ("coefficients", "spread", "floors", "least_mean")),
    "power of room": (PowerOfRoom, ("coefficients", "spread", "floors", "least_mean", "bounds")),
    "power of sigma": (PowerOfSigma, ("coefficients", "spread")),
}


def save_fit(fit: Fit) -> Plain:
    sample, scaling, members = fit.sample, fit.scaling, fit.members
    return {
        "rows": {
            "X": sample.X,
            "Y": sample.Y,
            "sigma": sample.sigma,
            "places": sample.source_row,
            "stated_by": sample.stated_by,
            "flat": sample.flat,
            "groups": sample.groups and sample.groups.of_row,
        },
        "units": {
            "x_shift": scaling.x_shift,
            "x_scale": scaling.x_scale,
            "y_shift": scaling.y_shift,
            "y_scale": scaling.y_scale,
            "warps": [tuple(warp) for warp in scaling.warps],
            "cycles": [tuple(cycle) for cycle in scaling.cycles],
        },
        "model": save_model(fit),
        "solution": {
            "theta": members.theta,
            "decay": members.penalty,
            "rivals": members.rivals,
            "precision": fit.precision,
            "n_iter": members.n_iter,
            "converged": members.converged,
        },
        "noise": _save_noise(fit.noise),
        "uncertainty": _save_uncertainty(fit.uncertainty),
    }


@numerical_work()
def load_fit(saved: Plain) -> Fit:
    rows, units, solution = saved["rows"], saved["units"], saved["solution"]
    groups = None if rows.get("groups") is None else Groups(rows["groups"])
    sample = Sample(
        rows["X"], rows["Y"], rows["sigma"], rows["places"], rows["stated_by"], rows["flat"], groups
    )
    warps = tuple(Warp(*warp) for warp in units["warps"])
    cycles = tuple(Cycle(*cycle) for cycle in units["cycles"])
    scaling = Scaling(
        units["x_shift"], units["x_scale"], units["y_shift"], units["y_scale"], warps, cycles
    )
    recipe, model = load_model(saved["model"], sample, solution["theta"])
    members = Members(
        model,
        solution["theta"],
        solution["decay"],
        solution["n_iter"],
        solution["converged"],
        solution["rivals"],
    )
    mean = linearise_fit(sample, scaling, members, solution["precision"], SERIAL)
    laws = tuple(tuple(map(_load_law, own)) for own in saved["noise"]["laws"])
    if recipe.absolute_sigma:
        uncertainty: Uncertainty = KnownNoise.of(mean)
    else:
        uncertainty = _load_uncertainty(saved["uncertainty"], mean, laws)
    noise = _load_noise(saved["noise"], uncertainty, laws)
    if saved["uncertainty"]["kind"] == "learned noise":
        uncertainty = LearnedNoise.under(uncertainty, noise)
    if groups is not None and uncertainty.dof > 0:
        uncertainty = restored_groups(uncertainty, noise)
    return Fit.of(recipe, noise, uncertainty)


def _save_noise(noise: Noise) -> Plain:
    shape = noise.shape
    tails = None
    if isinstance(shape, Tails):
        tails = {"scores": shape.scores, "errors": shape.errors, "dof": shape.dof}
    laws = [[_save_law(law) for law in own] for own in noise.laws]
    support = {name: getattr(noise.support, name) for name in ("low", "high", "binary")}
    return {"levels": noise.levels, "laws": laws, "tails": tails, "support": support}


def _load_noise(saved: Plain, uncertainty: Uncertainty, laws: Laws) -> Noise:
    tails = saved["tails"]
    support = Support(**saved["support"]) if saved["support"] else Support.unbounded(len(laws))
    if tails is None:
        return Noise(saved["levels"], laws, textbook_shape(uncertainty), support)
    shape = Tails(tails["scores"], tails["errors"], tails.get("dof", uncertainty.dof))
    return Noise(saved["levels"], laws, shape, support)


def _save_law(law: Law) -> Plain:
    kind = next(kind for kind, (cls, _) in LAWS.items() if type(law) is cls)
    return {"kind": kind, **{name: getattr(law, name) for name in LAWS[kind][1]}}


def _load_law(saved: Plain) -> Law:
    cls, names = LAWS[saved["kind"]]
    return cls(**{name: saved[name] for name in names})


def _save_uncertainty(uncertainty: Uncertainty) -> Plain:
    shared = {"variance": uncertainty.variance, "dof": uncertainty.dof}
    if isinstance(uncertainty, Posterior):
        own = {"flexibility": uncertainty.flexibility, "misfit": uncertainty.misfit}
        return {"kind": "posterior", **shared, **own}
    return {
        "kind": "learned noise" if isinstance(uncertainty, LearnedNoise) else "classical",
        **shared,
    }


def _load_uncertainty(saved: Plain, mean: MeanFit, laws: Laws) -> Uncertainty:
    shared = mean, saved["variance"], saved["dof"]
    if saved["kind"] == "posterior":
        return Posterior(*shared, saved["flexibility"], saved["misfit"], laws)
    return Classical(*shared)
