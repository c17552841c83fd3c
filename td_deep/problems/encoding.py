"""How observations from outside become a network's inputs."""

from dataclasses import dataclass

import torch
from torch import Tensor


@dataclass(frozen=True)
class Encoding:
    states: int | None = None  # where an observation is a state's number
    mean: Tensor | None = None
    scale: Tensor | None = None
    as_image: bool = False  # [height, width, channels], whatever order they came in

    def __call__(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        if self.states is not None:
            return (observations[:, None] == torch.arange(self.states, device=observations.device)).to(dtype)
        inputs = (observations if observations.ndim > 1 else observations[:, None]).to(dtype)
        inputs = inputs if self.mean is None else inputs - self.mean
        inputs = inputs if self.scale is None else inputs / self.scale
        return _channels_last(inputs) if self.as_image else inputs


def _channels_last(images: Tensor) -> Tensor:
    """The picture is in the two neighboring axes that are equally long, or else in the longest two."""
    shape = images.shape[1:]
    if len(shape) < 2:
        return images
    pairs = [
        (shape[axis] == shape[axis + 1], shape[axis] * shape[axis + 1]) for axis in range(len(shape) - 1)
    ]
    rows = 1 + pairs.index(max(pairs))
    moved = images.movedim((rows, rows + 1), (1, 2))
    return moved.reshape(*moved.shape[:3], -1)
