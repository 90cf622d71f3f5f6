"""Factors of ``inv(J'J + L)`` at a solution, and the leverages that follow."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from .._solver.batch import BATCH_WORK, Array, blocks, diagonal
from .._solver.model import Model
from .._solver.problem import Problem
from .._solver.workers import Workers


@dataclass(frozen=True)
class Covariance:
    root: Array  # (members, p, rank), with root @ root.T = inv(A)
    null_space: Array  # (p, p - rank): what a gradient must be orthogonal to
    column_scale: Array  # (members, p): the root of A's diagonal

    @property
    def rank(self) -> int:
        return self.root.shape[2]

    @property
    def least_eigenvalue(self) -> float:
        """A lower bound on that of any member's ``A``, scaled to a unit diagonal."""
        if self.null_space.size:
            return 0.0
        scaled = self.root * self.column_scale[:, :, None]
        return float(1 / (scaled**2).sum(axis=(1, 2)).max())


def factor_covariance(problem: Problem, theta: Array) -> Covariance:
    if problem.penalty.any():
        return _with_decay(problem, theta)
    parts = (jacobian for _, jacobian in problem.weighted_jacobians(theta))
    return factor_jacobian(problem.model, parts)


def assess_members(problem: Problem, theta: Array, workers: Workers) -> tuple[Covariance, Array]:
    """The members' covariances, and their mean leverages ``(n_outputs, n)``."""
    parts = blocks(len(theta), int(BATCH_WORK // problem.step_work))
    tasks = [(problem.select(part), theta[part]) for part in parts]
    covariances, totals = zip(*workers.for_large_arrays().map(_assess, tasks, "leverages"))
    covariance = Covariance(
        np.concatenate([part.root for part in covariances]),
        covariances[0].null_space,
        np.concatenate([part.column_scale for part in covariances]),
    )
    return covariance, sum(totals[1:], totals[0]) / len(theta)


def assess_jacobian(problem: Problem, jacobian: Array) -> tuple[Covariance, Array]:
    """`assess_members` for one without decay, from its `Problem.whole_jacobian`."""
    covariance = factor_jacobian(problem.model, [jacobian])
    return covariance, leverages(covariance.root[0], jacobian).reshape(problem.targets.shape[1:])


def _assess(task: tuple[Problem, Array]) -> tuple[Covariance, Array]:
    covariance = factor_covariance(*task)
    return covariance, _total_leverages(*task, covariance)


def _total_leverages(problem: Problem, theta: Array, covariance: Covariance) -> Array:
    """The diagonal of the hat matrix, ``(n_outputs, n)``, summed over the members."""
    root = covariance.root
    # Their error grows only with the root of the condition number.
    if problem.penalty.any() and problem.is_large and covariance.least_eigenvalue > 1e-8:
        problem, root = problem.in_single_precision(), root.astype(np.float32)
    result = np.zeros(problem.targets.shape[1:])
    for member in range(len(theta)):
        for rows, jacobian in problem.weighted_jacobians(theta[[member]]):
            result[:, rows] += leverages(root[member], jacobian[0])
    return result


def leverages(root: Array, jacobian: Array) -> Array:
    """For a ``(p, n_outputs, n)`` weighted Jacobian."""
    whitened = root.T @ jacobian.reshape(len(root), -1)
    return np.minimum(np.einsum("rn,rn->n", whitened, whitened), 1).reshape(jacobian.shape[1:])


def _with_decay(problem: Problem, theta: Array) -> Covariance:
    n_members, n_params = theta.shape
    root = np.zeros((n_members, n_params, n_params))
    for member, matrix in enumerate(root):
        for _, jacobian in problem.weighted_jacobians(theta[[member]]):
            rows = jacobian.reshape(n_params, -1)
            matrix += rows @ rows.T
    # The relative term outweighs the rounding in J'J, so that the factors exist.
    diagonal(root)[...] += problem.penalty + 1e-12 * diagonal(root)
    scale = np.sqrt(diagonal(root))
    for matrix in root:
        matrix[...] = lapack.dtrtri(lapack.dpotrf(matrix)[0])[0]
    return Covariance(root, np.empty((n_params, 0)), scale)


def factor_jacobian(model: Model, parts: Iterable[Array]) -> Covariance:
    """Without decay: QR and then SVD, since forming J'J would square the condition number."""
    n_params = model.n_params
    triangle = np.empty((0, n_params))
    for jacobian in parts:
        stacked = np.concatenate([triangle, jacobian.reshape(n_params, -1).T])
        triangle = lapack.dgeqrf(stacked, lwork=32 * n_params)[0][:n_params].copy()
        triangle[np.arange(len(triangle))[:, None] > np.arange(n_params)] = 0
    scale = np.hypot.reduce(triangle, axis=0, initial=0.0)
    if model.standardised:
        # A saturated unit's columns are rounding noise, which must not be magnified.
        scale = np.maximum(scale, 1e-6 * scale.max())
    scale[scale == 0] = 1
    _, singular, axes = np.linalg.svd(triangle / scale)
    cutoff = max(1e-12, 10 * model.derivative_error) * singular[0]
    rank = np.count_nonzero(singular > cutoff)
    axes = axes.T / scale[:, None]
    return Covariance((axes[:, :rank] / singular[:rank])[None], axes[:, rank:], scale[None])
