"""Learn the noise from a fit's residuals: its law, its level and its shape."""

import numpy as np

from .._noise.law import Law, Rows, Stated
from .._noise.noise import Noise
from .._noise.shapes import Textbook, fit_tails
from .._noise.smooth import fit_smooth_law
from .._solver.batch import Array
from .._uncertainty.base import Uncertainty
from .._uncertainty.mean_fit import MeanFit

# Residuals below this many roundings say nothing about how the noise varies.
LEAST_VISIBLE_NOISE = 1e3
# Residuals are divided by this power of 1 - leverage. Under weight decay the rows that a
# flexible model leans on look quiet, so there it goes most of the way to leaving each out.
LEVERAGE_POWER, LEVERAGE_POWER_UNDER_DECAY = 0.5, 0.85
# A prediction without its own row is at most this many residuals from that with it.
MAX_HELD_OUT_SHIFT = 10


def learn_noise(choice: str, uncertainty: Uncertainty, dofs: Array) -> Noise:
    """``choice`` is the ``noise`` parameter, and ``dofs`` are each output's."""
    fit, all_rows = uncertainty.mean, uncertainty.mean.noise_rows()
    visible = uncertainty.variance >= (LEAST_VISIBLE_NOISE * fit.rounding) ** 2
    laws, held_out_ratio = zip(
        *(
            _learn_law(choice if visible[output] else "constant", fit, output, rows)
            for output, rows in enumerate(all_rows)
        )
    )
    scales = np.array([law.scale(rows) for law, rows in zip(laws, all_rows)])
    errors = fit.residuals / scales
    levels = np.maximum(np.sqrt(np.sum(errors**2, axis=1) / dofs), fit.rounding)
    if choice == "constant" and not fit.members.penalty.any():
        return Noise(levels, laws, textbook_shape(uncertainty))

    errors /= np.sqrt(fit.unexplained_share)
    size = np.sqrt(np.mean(errors**2, axis=1))
    errors /= np.maximum(size, fit.rounding)[:, None] * held_out_ratio
    # Intervals add the members' disagreement, of which the residuals already hold some.
    disagreement = fit.members.values(all_rows[0].inputs[None]).var(axis=0)
    errors /= np.sqrt(1 + disagreement / (levels[:, None] * scales) ** 2)
    return Noise(levels, laws, fit_tails(errors, uncertainty.dof))


def textbook_shape(uncertainty: Uncertainty) -> Textbook:
    return Textbook(uncertainty.residual_pool() / np.sqrt(uncertainty.variance)[:, None])


def _learn_law(choice: str, fit: MeanFit, output: int, rows: Rows) -> tuple[Law, Array]:
    """One output's law; and each row's level without that row, over its level with it."""
    stated = Stated(), np.ones_like(rows.mean)
    if choice == "constant":
        return stated
    residuals, share = fit.residuals[output], fit.unexplained_share[output]
    power = LEVERAGE_POWER_UNDER_DECAY if fit.members.penalty.any() else LEVERAGE_POWER
    held_out_mean = rows.mean - residuals * np.minimum(1 / share - 1, MAX_HELD_OUT_SHIFT)
    result = fit_smooth_law(rows._replace(mean=held_out_mean), residuals / share**power)
    if choice == "auto" and not result.supported:
        return stated
    return result.law, result.held_out_ratio
