"""The text of `summary`."""

from collections.abc import Collection

import numpy as np

from .._fitting.record import Fit
from .._inference.curvature import curvature
from .._inference.f_tests import stated_rss
from .._inference.importance import total_effects
from .._inference.information import obstacle
from .._inference.intervals import Request, interval_limits
from .._inference.misfit import clear_misfit
from .._inference.profile.region import MAX_PROFILED, has_tangled_region, regions_apart
from .._models.network import Network
from .._solver.batch import Array
from .._solver.workers import SERIAL
from .analysis import Analysis
from .groups import describe_groups
from .reporting import reported

# Of more inputs than this, only those that matter most are listed.
MAX_LISTED = 30


class Summary(str):
    """Text that shows unquoted at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def summarise(analysis: Analysis, method: str) -> Summary:
    title, fit = type(analysis.estimator).__name__, analysis.fit
    members, sample = fit.members, fit.sample
    identified = not fit.uncertainty.why_unidentified
    shape = "varies with x" if fit.noise.varies else "constant"
    if np.ptp(sample.sigma):
        shape += ", times each row's sigma"
    state = "converged" if members.converged else "DID NOT CONVERGE"
    facts = {
        "Observations": sample.n_rows,
        "Groups": describe_groups(fit),
        "Parameters": f"{fit.model.n_params} ({fit.effective_params:.1f} effective)",
        "Networks averaged": None if identified else len(members.theta),
        "Cycles": "; ".join(
            f"period {period:.5g} in feature {j}" for j, period in fit.scaling.cycles
        ),
        "Effects": "multiply" if fit.model.multiplicative else None,
        "Degrees of freedom": f"{max(fit.residual_dof, 0):.4g}",
        "Residual sum of squares": _numbers(stated_rss(fit)),
        "Noise standard deviation": f"{_numbers(fit.typical_noise())} ({shape})",
        "Convergence": f"{state} after {members.n_iter} iterations",
        "Chi-square": _chi_square(fit),
        **fit.recipe.remarks(),
    }
    lines = [title, *(f"  {name:<26}{value}" for name, value in facts.items() if value)]
    if identified and fit.dof > 0:
        lines += ["", *_parameter_table(analysis, method)]
    if isinstance(fit.model, Network) and sample.X.shape[1] > 1:
        lines += ["", *_input_table(analysis)]
    return Summary("\n".join([*lines, "", *(_lack_of_fit(analysis) or _verdict(fit))]))


def _chi_square(fit: Fit) -> str | None:
    return "{:.6g} (p = {:.3g})".format(*fit.chi_square) if fit.recipe.absolute_sigma else None


def _numbers(values: Array) -> str:
    return ", ".join(f"{value:.6g}" for value in values)


def _parameter_table(analysis: Analysis, method: str) -> list[str]:
    fit = analysis.fit
    estimate, names = fit.uncertainty.estimate(fit.parameter_values), fit.parameters.names
    request = Request(method, 0.95, False, len(names))
    limits = interval_limits(fit, estimate, request, None, analysis.workers)[0]
    columns = np.column_stack([estimate.centre[0], estimate.deviation[0], limits])
    lines = _table(names, ("estimate", "std. error", "95% lower", "95% upper"), columns, ".6g")
    if method == "profile":
        reported(limits)
        lines.append("  The limits are those of the profile likelihood.")
    return lines


def _input_table(analysis: Analysis) -> list[str]:
    shares = total_effects(analysis.fit)
    unnamed = [f"x{k}" for k in range(len(shares))]
    names = np.array(getattr(analysis.estimator, "feature_names_in_", unnamed))
    order = np.argsort(-shares.sum(axis=1), kind="stable")
    listed, outputs = order[:MAX_LISTED], [f"output {k}" for k in range(shares.shape[1])]
    return [
        "Inputs: the share of y's variance that each moves, alone or with others",
        *_table(names[listed], outputs if outputs[1:] else ["share"], shares[listed], ".1%"),
        *[f"  and {len(order) - MAX_LISTED} that matter less"] * (len(order) > MAX_LISTED),
    ]


def _table(names: Collection[str], headings: Collection[str], cells: Array, form: str) -> list[str]:
    width = max(map(len, names))
    return [f"  {'':{width}}" + "".join(f"{heading:>13}" for heading in headings)] + [
        f"  {name:{width}}" + "".join(f"{value:13{form}}" for value in row)
        for name, row in zip(names, cells)
    ]


def _lack_of_fit(analysis: Analysis) -> list[str]:
    fit = analysis.fit
    if fit.uncertainty.why_unidentified or fit.model.n_outputs > 1 or analysis.has_groups:
        return []
    evidence = clear_misfit(fit, getattr(analysis.estimator, "by_in_", None))
    if not evidence:
        return []
    return [
        f"Clear lack of fit: {evidence}.",
        "The model's form is wrong, or the rows are not independent. Either way, do not rely on",
        "its intervals. ResidualDisplay shows where it fails.",
    ]


def _undetermined(fit: Fit) -> tuple[list[str], list[str]]:
    """The parameters that have an infinite 95% limit; and those whose region has two parts."""
    if fit.dof <= 0:
        return [], []
    # A network's weights trade off in so many ways that their profiles can take a minute.
    quick = fit.model.n_params <= MAX_PROFILED and not isinstance(fit.model, Network)
    tangled = quick and fit.remembered(has_tangled_region)
    estimate, names = fit.uncertainty.estimate(fit.parameter_values), fit.parameters.names
    request = Request("profile" if tangled else "delta", 0.95, False, len(names))
    limits = interval_limits(fit, estimate, request, None, SERIAL)[0]
    open_ended = [name for name, row in zip(names, limits) if np.isinf(row).any()]
    return open_ended, regions_apart(fit, limits, 0.95) if tangled else []


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _verdict(fit: Fit) -> list[str]:
    if fit.uncertainty.why_unidentified:
        return [
            "Linearisation: with weight decay it holds on average over x, and not at a",
            "sharp corner. The weights themselves are not identified.",
        ]
    names, apart = _undetermined(fit)
    if names:
        second = (
            [f"A second range of {_listed(apart)}, far outside them, fits too."] if apart else []
        )
        return [
            f"The data do not determine {_listed(names)}: the 95% limits are open.",
            *second,
            "Linearisation: do not trust it for parameters. Use method='profile'.",
        ]
    if reason := obstacle(fit):
        return [f"Linearisation: not checked, since {reason}."]
    bends = curvature(fit, 0.95)
    if not np.isfinite([bends.max_intrinsic, bends.max_parameter_effects]).all():
        return ["Linearisation: doubtful, since the curvature could not be computed."]
    if bends.max_intrinsic > bends.cutoff:
        advice = "doubtful. Compare method='profile', and check with simulate_coverage."
    elif bends.max_parameter_effects > bends.cutoff:
        advice = "trust it for predictions; for parameters, use method='profile'."
    else:
        advice = "it can be trusted, for predictions and for parameters."
    return [
        f"Curvature: intrinsic {bends.max_intrinsic:.3g}, parameter effects "
        f"{bends.max_parameter_effects:.3g}, cut-off {bends.cutoff:.3g}",
        f"Linearisation: {advice}",
    ]
