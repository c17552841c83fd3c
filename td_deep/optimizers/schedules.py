"""Step-size schedules: the factor on `optimizer.lr` at each update."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from td_deep.core.settings import Fraction, PerRun, Positive
from td_deep.core.trees import Weights


@dataclass(frozen=True)
class Constant:
    def init(self, weights: Weights) -> Any:
        return ()

    def factor(
        self, state: Any, updates: Tensor, entries: tuple[Tensor, Tensor], used: Tensor
    ) -> tuple[Any, Any]:
        """The factor and the new state. `entries` are the batch's states and output columns."""
        return 1.0, state


@dataclass(frozen=True)
class Decaying(Constant):
    """(1 + t / scale) ** -power after t updates. A power in (1/2, 1] meets the Robbins-Monro conditions."""

    power: PerRun[Fraction] = 0.75
    scale: PerRun[Positive] = 100.0

    def after(self, count: Tensor) -> Tensor:
        return (1 + count / self.scale) ** -self.power

    def factor(
        self, state: Any, updates: Tensor, entries: tuple[Tensor, Tensor], used: Tensor
    ) -> tuple[Any, Any]:
        return self.after(updates), state


@dataclass(frozen=True)
class PerState(Decaying):
    """The same, with t counted for each entry of a table. With lr, power and scale at 1: the sample mean."""

    scale: PerRun[Positive] = 1.0

    def init(self, weights: Weights) -> Any:
        return torch.zeros_like(weights["table"], dtype=torch.int64)

    def factor(
        self, state: Any, updates: Tensor, entries: tuple[Tensor, Tensor], used: Tensor
    ) -> tuple[Any, Any]:
        visits = torch.zeros_like(state).index_put(entries, used.long(), accumulate=True)
        return self.after(state), state + visits.clamp(max=1)
