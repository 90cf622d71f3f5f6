"""The covariances that a user can ask for by name.

References
----------
Brittain, S. (2000). Nonlinear Models for Neural Networks. MSc thesis, University of Natal.
Section 3.2 has "expected", "observed" and "hessian_sandwich".
"""

from dataclasses import replace

from .._fitting.record import Fit
from .._uncertainty.sandwich import Sandwich, robust_sandwich
from .information import inverse_hessian_power, obstacle

COVARIANCES = ("expected", "sandwich", "observed", "hessian_sandwich")


def with_covariance(fit: Fit, name: str) -> Fit:
    """The fit under any of them but the first, which is its own."""
    if fit.sample.groups is not None:
        if name == "sandwich" and not fit.uncertainty.why_unidentified:
            return fit
        raise ValueError(
            f"covariance={name!r} does not apply after a fit with groups, whose covariance is "
            "already a sandwich. Leave it out."
        )
    reason = fit.uncertainty.why_unidentified if name == "sandwich" else obstacle(fit)
    if reason:
        raise ValueError(f"covariance={name!r} is not available: {reason}.")
    if name == "sandwich":
        return replace(fit, uncertainty=robust_sandwich(fit.uncertainty))
    filling = inverse_hessian_power(fit, 0.5 if name == "observed" else 1)
    if isinstance(fit.uncertainty, Sandwich):
        filling = filling @ fit.uncertainty.filling
    return replace(fit, uncertainty=Sandwich.around(fit.uncertainty, filling))
