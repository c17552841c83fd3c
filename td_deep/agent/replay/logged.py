"""A user's logged dataset, held once for all runs."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from td_deep.agent.replay.base import Draw, Source
from td_deep.agent.replay.ring import equal_shares, windows
from td_deep.core.random import Random
from td_deep.core.records import Batch, Transition


@dataclass(frozen=True)
class Logged(Source):
    steps: Transition
    width: int
    batch_size: int | None  # None: every row, at every update

    def draw(self, memory: Any, random: Random, gamma: Tensor) -> Draw:
        size = len(self.steps.reward)
        rows = (
            random.integers(size, self.batch_size)
            if self.batch_size
            else torch.arange(size, device=gamma.device)
        )
        return Draw(windows(self.steps, rows, size, self.width, gamma, equal_shares(gamma, len(rows))), rows)

    def miniature(self, windows: int) -> Source:
        return replace(self, batch_size=min(self.batch_shape()[0], windows))

    def batch_shape(self) -> tuple[int, int]:
        return self.batch_size or len(self.steps.reward), self.width

    def sample(self, memory: Any, random: Random, gamma: Tensor, count: int) -> Batch:
        return Logged(self.steps, 1, count).draw(memory, random, gamma).batch
