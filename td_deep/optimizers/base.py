"""What all optimizers share. Unlike `torch.optim`'s, their settings may differ between a batch's runs."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from td_deep.core.settings import NonNegative, PerRun, Positive
from td_deep.core.trees import Weights, norm, tree_map


@dataclass(frozen=True)
class Optimizer(ABC):
    lr: PerRun[NonNegative] = 0.1
    ridge: PerRun[NonNegative] = 0.0  # adds -ridge * w to the direction
    weight_decay: PerRun[NonNegative] = 0.0  # shrinks w apart from the direction, as in AdamW
    clip: PerRun[Positive] | None = None  # the largest norm of a direction

    def init(self, weights: Weights) -> Any:
        return ()

    @abstractmethod
    def precondition(self, direction: Weights, state: Any, count: Tensor) -> tuple[Weights, Any]:
        """The change per unit of step size at update number `count` (from 1), and the new state."""

    def step(
        self, weights: Weights, direction: Weights, state: Any, count: Tensor, step_size: Tensor
    ) -> tuple[Weights, Any]:
        if self.clip is not None:
            shrink = (self.clip / norm(direction)).clamp(max=1)
            direction = tree_map(lambda d: shrink * d, direction)
        direction = tree_map(lambda d, w: d - self.ridge * w, direction, weights)
        change, state = self.precondition(direction, state, count)
        return tree_map(lambda w, c: w + step_size * (c - self.weight_decay * w), weights, change), state
