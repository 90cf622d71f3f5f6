"""The text of `summary`."""

import numpy as np
from scipy.special import stdtrit

from .._fitting.record import Fit
from .._inference import curvature
from .._inference.parameters import parameter_query
from .._solver.batch import Array


class Summary(str):
    """Text that shows unquoted at a prompt."""

    def __repr__(self) -> str:
        return str(self)


def summarise(title: str, fit: Fit, parameters: tuple[Array, Array, list[str]] | None) -> Summary:
    members, sample = fit.members, fit.sample
    squares = (fit.residuals * fit.scaling.y_scale[:, None]) ** 2 * sample.precision
    shape = "varies with x" if fit.noise.varies else "constant"
    if np.ptp(sample.sigma):
        shape += ", times each row's sigma"
    state = "converged" if members.converged else "DID NOT CONVERGE"
    facts = {
        "Observations": f"{sample.n_observations:g}",
        "Parameters": f"{fit.model.n_params} ({fit.effective_params:.1f} effective)",
        "Networks averaged": len(members.theta) if fit.decayed else None,
        "Degrees of freedom": f"{max(fit.dof, 0):.4g}",
        "Residual sum of squares": _numbers(squares @ sample.counts),
        "Noise standard deviation": f"{_numbers(fit.typical_noise())} ({shape})",
        "Convergence": f"{state} after {members.n_iter} iterations",
    }
    lines = [title, *(f"  {name:<26}{value}" for name, value in facts.items() if value)]
    if parameters is not None and fit.dof > 0:
        lines += ["", *_parameter_table(fit, *parameters)]
    return Summary("\n".join([*lines, "", *_verdict(fit)]))


def _numbers(values: Array) -> str:
    return ", ".join(f"{value:.6g}" for value in values)


def _parameter_table(fit: Fit, offset: Array, matrix: Array, names: list[str]) -> list[str]:
    query = parameter_query(fit, matrix)
    estimates, errors = offset + query.centre[0], query.deviation[0]
    reach = stdtrit(fit.dof, 0.975) * errors
    width = max(map(len, names))
    headings = ("estimate", "std. error", "95% lower", "95% upper")
    columns = np.column_stack([estimates, errors, estimates - reach, estimates + reach])
    return [f"  {'':{width}}" + "".join(f"{heading:>13}" for heading in headings)] + [
        f"  {name:{width}}" + "".join(f"{value:13.6g}" for value in row)
        for name, row in zip(names, columns)
    ]


def _verdict(fit: Fit) -> list[str]:
    if fit.decayed:
        return [
            "Linearisation: with weight decay it holds on average over x, and not at a",
            "sharp corner. The weights themselves are not identified.",
        ]
    if reason := curvature.obstacle(fit):
        return [f"Linearisation: not checked, since {reason}."]
    bends = curvature.curvature(fit, 0.95)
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
