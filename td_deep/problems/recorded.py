"""A problem known only through a logged dataset."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from td_deep.core.random import Random
from td_deep.problems.base import Environment
from td_deep.problems.encoding import Encoding


@dataclass(frozen=True)
class DatasetOnly:
    standardize: bool = True  # scale inputs to the data; center them too, unless the network has no bias
    action_range: tuple[float, float] | None = None  # of continuous actions; None: the data's own


@dataclass(frozen=True)
class Recorded(Environment):
    """Has the sizes of an environment, but cannot be stepped."""

    actions: Any  # a count, or a Box
    max_reward: float
    first: Tensor
    encoding: Encoding
    time_limit: int  # how long episodes are, which bounds the values at gamma = 1

    steppable = False

    @property
    def states(self) -> int | None:
        return self.encoding.states

    def reset(self, random: Random) -> Tensor:
        return self.first

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        raise TypeError("a dataset has no simulator")

    def encode(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        return self.encoding(observations, dtype)
