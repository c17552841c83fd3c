"""A problem known only through a logged dataset."""

from dataclasses import dataclass

import torch
from torch import Tensor

from td_deep.core.random import Random
from td_deep.problems.base import Environment


@dataclass(frozen=True)
class DatasetOnly:
    standardize: bool = True  # scale inputs to the data; center them too, unless the network has no bias


@dataclass(frozen=True)
class Recorded(Environment):
    """Has the sizes of an environment, but cannot be stepped."""

    actions: int
    max_reward: float
    first: Tensor
    mean: Tensor
    scale: Tensor
    time_limit: int  # how long episodes are, which bounds the values at gamma = 1

    def reset(self, random: Random) -> Tensor:
        return self.first

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        raise TypeError("a dataset has no simulator")

    def encode(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        return (observations.to(dtype) - self.mean) / self.scale
