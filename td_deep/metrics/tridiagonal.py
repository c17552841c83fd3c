"""A symmetric matrix as two bands with the same eigenvalues, so that a GPU has little to send back.

Each reflection is Householder's, and moves what is left of the matrix up by one row and column. So all are
the same code, and a matrix of n rows takes n of them.
"""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from td_deep.core.model import Array

NEGLIGIBLE = 1e-200  # a squared length, where the largest entry was 1


def begin(gram: Tensor) -> dict[str, Tensor]:
    """Scaled, so that no square overflows."""
    return {"gram": gram / gram.abs().amax().clamp(min=1e-300), "bands": gram.new_zeros(len(gram), 2)}


def reflect(gram: Tensor, bands: Tensor) -> dict[str, Tensor]:
    row, rest = pad(gram[0, 1:], (0, 1)), pad(gram[1:, 1:], (0, 1, 0, 1))
    length = (row * row).sum().sqrt()
    beside = torch.where(row[0] < 0, length, -length)
    normal = row - beside * (torch.arange(len(row), device=row.device) == 0)
    square = (normal * normal).sum()
    scale = torch.where(square > NEGLIGIBLE, 2 / square, 0)
    image = scale * (rest * normal).sum(1)
    image = image - scale / 2 * (image * normal).sum() * normal
    return {
        "gram": rest - (normal[:, None] * image + image[:, None] * normal),
        "bands": torch.cat([bands[1:], torch.stack([gram[0, 0], beside])[None]]),
    }


def expanded(bands: Array) -> Array:
    """The lower triangles of [runs, n, n], from [runs, n, 2]."""
    count, size, _ = bands.shape
    matrices, places = np.zeros((count, size, size)), np.arange(size)
    matrices[:, places, places] = bands[..., 0]
    matrices[:, places[1:], places[:-1]] = bands[:, :-1, 1]
    return matrices
