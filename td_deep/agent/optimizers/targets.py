"""Target networks. The built-in choices are one rule with other numbers, so they share a batch."""

from dataclasses import dataclass
from typing import Annotated

import torch
from annotated_types import Gt, Le
from torch import Tensor

from td_deep.core.settings import Count, PerRun
from td_deep.core.trees import Weights, select, tree_map

Rate = Annotated[float, Gt(0), Le(1)]


@dataclass(frozen=True)
class Target:
    """How the target network follows the online one. Define `follow`."""

    def follow(self, target: Weights, online: Weights, updates: Tensor) -> Weights:
        """The target's weights after update number `updates` (from 1)."""
        return dict(online)

    def sync(self) -> "Target":
        """The form that it takes in the step."""
        return self

    def lags(self) -> bool:
        """Whether the two networks can differ."""
        return self.sync() != TargetSync()


@dataclass(frozen=True)
class TargetSync(Target):
    """Every `period` updates, the target moves by `tau` toward the online weights."""

    period: PerRun[Count] = 1
    tau: PerRun[Rate] = 1.0

    def follow(self, target: Weights, online: Weights, updates: Tensor) -> Weights:
        # At tau = 1 the copy is exact, and stays so after an overflow.
        moved = tree_map(lambda t, w: torch.where(self.tau == 1, w, t + self.tau * (w - t)), target, online)
        return select(updates % self.period == 0, moved, target)


@dataclass(frozen=True)
class NoTarget(Target):
    def sync(self) -> Target:
        return TargetSync()


@dataclass(frozen=True)
class Hard(Target):
    period: Count = 100

    def sync(self) -> Target:
        return TargetSync(period=self.period)


@dataclass(frozen=True)
class Polyak(Target):
    tau: Rate = 0.01
    every: Count = 1  # updates between moves

    def sync(self) -> Target:
        return TargetSync(self.every, self.tau)
