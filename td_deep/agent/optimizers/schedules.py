"""Step-size schedules: the factor on `optimizer.lr` at each update."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor

from td_deep.core.errors import InputError
from td_deep.core.settings import Count, Fraction, NonNegative, PerRun, Positive
from td_deep.core.trees import Weights

Entries = tuple[Tensor, Tensor]  # a batch's states and output columns


@dataclass(frozen=True)
class Schedule(ABC):
    per_entry: ClassVar[bool] = False  # the factor is a table, with one number for each of the network's

    @abstractmethod
    def factor(self, updates: Tensor, step: Tensor) -> Tensor | float:
        """After so many updates, at this step of the run."""

    def init(self, weights: Weights) -> Any:
        return ()

    def advance(
        self, state: Any, updates: Tensor, step: Tensor, entries: Entries, used: Tensor
    ) -> tuple[Any, Any]:
        """The factor and the new state."""
        factor = self.factor(updates, step)
        if isinstance(factor, Tensor) and factor.ndim:
            raise InputError(f"schedule: its factor must be one number, not {list(factor.shape)}")
        return factor, state


@dataclass(frozen=True)
class Constant(Schedule):
    def factor(self, updates: Tensor, step: Tensor) -> Tensor | float:
        return 1.0


@dataclass(frozen=True)
class Falling(Schedule):
    """Linear in the run's steps: from 1 to `end` over `steps` of them, and `end` from then on."""

    steps: PerRun[Count]
    end: PerRun[NonNegative] = 0.0

    def factor(self, updates: Tensor, step: Tensor) -> Tensor | float:
        return 1 + (self.end - 1) * (step - 1).minimum(self.steps) / self.steps


@dataclass(frozen=True)
class Decaying(Schedule):
    """(1 + t / scale) ** -power after t updates. A power in (1/2, 1] meets the Robbins-Monro conditions."""

    power: PerRun[Fraction] = 0.75
    scale: PerRun[Positive] = 100.0

    def factor(self, updates: Tensor, step: Tensor) -> Tensor | float:
        return (1 + updates / self.scale) ** -self.power


@dataclass(frozen=True)
class PerState(Decaying):
    """The same, with t counted for each entry of a table. With lr, power and scale at 1: the sample mean."""

    scale: PerRun[Positive] = 1.0

    per_entry = True

    def init(self, weights: Weights) -> Any:
        return torch.zeros_like(weights["table"], dtype=torch.int64)

    def advance(
        self, state: Any, updates: Tensor, step: Tensor, entries: Entries, used: Tensor
    ) -> tuple[Any, Any]:
        visits = torch.zeros_like(state).index_put(entries, used.long(), accumulate=True)
        return self.factor(state, step), state + visits.clamp(max=1)
