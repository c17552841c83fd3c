"""What becomes of z under repeated steps z += offset − matrix · z."""

from typing import NamedTuple

import numpy as np

from td_deep.core.model import Array

ROUNDING = 1e-12  # a rate below this share of the largest cannot be told from zero


class Modes(NamedTuple):
    eigenvalues: Array  # of the matrix; those of neutral directions are exactly zero
    rest: Array  # where z stands still, with whatever the steps conserve as it was at the start
    drift: Array  # the part of the first step that never dies away; if it is not zero, z has no rest


def modes(matrix: Array, offset: Array, start: Array, scale: float) -> Modes:
    """`scale` is the size of the terms that the matrix was summed from, and so of its rounding errors."""
    basis, core = _without_neutral_directions(matrix, ROUNDING * scale)
    eigenvalues = np.linalg.eigvals(matrix)
    eigenvalues[np.argsort(np.abs(eigenvalues))[: len(matrix) - len(core)]] = 0
    first_step = offset - matrix @ start
    along = basis.T @ first_step
    return Modes(eigenvalues, start + basis @ np.linalg.solve(core, along), first_step - basis @ along)


def _without_neutral_directions(matrix: Array, tolerance: float) -> tuple[Array, Array]:
    """An orthonormal basis of the largest invariant subspace where the matrix is invertible, and it there.

    Singular values decide, since a repeated zero eigenvalue can come out as large as √rounding.
    """
    basis = np.eye(len(matrix))
    while (rank := np.linalg.matrix_rank(matrix, tolerance) if matrix.size else 0) < len(matrix):
        image = np.linalg.svd(matrix).U[:, :rank]
        basis, matrix = basis @ image, image.T @ matrix @ image
    return basis, matrix


def log_factors(steps: Array) -> Array:
    """log |1 − step|, accurate also where the step is too small to show beside 1."""
    with np.errstate(all="ignore"):
        size = np.abs(steps)
        return np.where(size < 0.5, np.log1p(size**2 - 2 * steps.real) / 2, np.log(np.abs(1 - steps)))
