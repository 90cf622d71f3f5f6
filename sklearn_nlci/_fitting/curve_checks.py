"""Try out a user's function before relying on it."""

from dataclasses import replace

import numpy as np

from .._models.curve import Curve, Function, as_argument, call_in_batch, call_one_by_one
from .._solver.batch import Array, blocks, spread_rows

PROBE_ROWS = 200


def check_function(func: Function, params: Array, inputs: Array) -> None:
    """It must work at ``params``, and compute each row by itself."""
    if inputs.shape[1] == 1:
        inputs = np.unique(inputs)[None, None]
    values = _call_at_start(func, "func", params, inputs, (inputs.shape[2],))
    for rows in blocks(len(values), (len(values) + 1) // 2):
        again = call_one_by_one(func, params[None], inputs[..., rows], ())[0]
        # The tolerance leaves room for an adaptive integrator inside the function.
        if not np.abs(again - values[rows]).max() <= 1e-3 * np.abs(values).max():
            raise ValueError(
                f"func ({_name(func)}) gives a row a value that depends on the other rows of x. "
                "Predictions at new rows need each row computed by itself: use constants for "
                "x.mean() or x.max(), and start an integration at a fixed time, not at x[0]."
            )


def check_jacobian(curve: Curve, p0: Array, inputs: Array) -> None:
    if curve.jac is None:
        return
    given = _call_at_start(curve.jac, "jac", p0, inputs, (inputs.shape[2], len(p0)))
    numerical = replace(curve, jac=None).evaluate(p0[None], inputs).jacobian()[0, :, 0].T
    size = np.linalg.norm(numerical, axis=0)
    wrong = (np.linalg.norm(given - numerical, axis=0) > 0.1 * size) & (size > 0)
    if wrong.any() and curve.derivative_error < 1e-7:
        raise ValueError(
            f"jac ({_name(curve.jac)}) is not the derivative of func at p0, in column "
            f"{wrong.argmax()}. Correct it, or leave it out: it is not needed for accuracy."
        )


def broadcasts(func: Function, p0: Array, inputs: Array) -> bool:
    """Whether one call with arrays of parameters gives what separate calls do."""
    rows = inputs[..., spread_rows(inputs.shape[2], PROBE_ROWS)]
    rng = np.random.default_rng(0)
    n_problems = 3 if rows.shape[2] != 3 else 4
    jitter = 1e-3 * rng.random((n_problems, len(p0)))
    params = np.where(p0 == 0, jitter, p0 * (1 + jitter))
    shuffled = np.array([rng.permutation(rows[0], axis=1) for _ in params])
    for x in (rows, shuffled):
        expected = call_one_by_one(func, params, x, ())
        for order in "CF":
            try:
                values = call_in_batch(func, params, x, order)
            except Exception:  # whatever it raises, it takes one set at a time
                return False
            if values.shape != expected.shape or not np.allclose(values, expected, 1e-10, 0):
                return False
    return True


def _call_at_start(
    function: Function, role: str, p0: Array, inputs: Array, shape: tuple[int, ...]
) -> Array:
    x, label = as_argument(inputs[0]), f"{role} ({_name(function)})"
    try:
        values = np.asarray(function(x, *p0))
    except Exception as error:
        raise ValueError(
            f"{label} failed at p0, called with x of shape {x.shape} and {len(p0)} "
            f"parameters: {type(error).__name__}: {error}"
        ) from error
    if values.shape == ():
        values = np.broadcast_to(values, shape)
    if values.shape != shape:
        raise ValueError(
            f"{label} returned the wrong shape at p0: {values.shape}, not {shape}, "
            f"for x of shape {x.shape}."
        )
    if values.dtype.kind not in "fiub":
        raise ValueError(f"{label} must return real numbers, not {values.dtype}.")
    if not np.isfinite(values).all():
        raise ValueError(
            f"{label} returned NaN or infinity at p0={p0.tolist()}, for "
            f"{np.sum(~np.isfinite(values))} of {values.size} values. Choose a p0 at "
            "which it is defined for every row."
        )
    return values.astype(float)


def _name(function: Function) -> str:
    return getattr(function, "__name__", repr(function))
