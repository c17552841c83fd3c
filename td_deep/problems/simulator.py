"""The environment that a finite model describes."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from td_deep.core.indexing import get
from td_deep.core.model import FiniteModel
from td_deep.core.random import Random
from td_deep.problems.base import Environment


@dataclass(frozen=True)
class Simulator(Environment):
    """States are numbers. Only the possible successors are kept, so a step does not cost S."""

    actions: int
    start: Tensor  # [S], cumulative
    successors: Tensor  # [S, A, K]
    chances: Tensor  # [S, A, K], cumulative
    rewards: Tensor  # [S, A, K]
    reward_noise: Tensor | None  # [S, A]
    terminal: Tensor  # [S]
    time_limit: Any  # a tensor, so that it may differ between the runs of a batch; or None

    @classmethod
    def of(cls, model: FiniteModel, dtype: torch.dtype) -> Self:
        possible = model.transitions > 0
        successors = np.argsort(~possible, axis=-1, kind="stable")[..., : possible.sum(-1).max()]
        return cls(
            actions=model.actions,
            time_limit=None if model.time_limit is None else torch.tensor(model.time_limit),
            start=torch.tensor(model.start.cumsum(), dtype=dtype),
            successors=torch.tensor(successors),
            chances=torch.tensor(
                np.take_along_axis(model.transitions, successors, -1).cumsum(-1), dtype=dtype
            ),
            rewards=torch.tensor(np.take_along_axis(model.rewards, successors, -1), dtype=dtype),
            reward_noise=torch.tensor(model.reward_noise, dtype=dtype) if model.reward_noise.any() else None,
            terminal=torch.tensor(model.terminal),
        )

    def reset(self, random: Random) -> Tensor:
        return random.choice(self.start)

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        outcome = random.choice(get(self.chances, state, action))
        successor, reward = (
            get(self.successors, state, action, outcome),
            get(self.rewards, state, action, outcome),
        )
        if self.reward_noise is not None:
            reward = reward + get(self.reward_noise, state, action) * random.normal()
        return successor, reward, get(self.terminal, successor)
