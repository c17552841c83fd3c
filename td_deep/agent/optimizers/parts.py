"""The parts that optimizers are made of. Each turns a direction into another."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from td_deep.agent.component import Component
from td_deep.core.trees import Weights, norm, tree_map, zeros_like


class Part(Component, ABC):
    def init(self, weights: Weights) -> Any:
        return ()

    @abstractmethod
    def change(self, direction: Weights, weights: Weights, state: Any, count: Tensor) -> tuple[Weights, Any]:
        """The new direction at update number `count` (from 1), and the new state."""


@dataclass(frozen=True)
class Clip(Part):
    """d ← d min(1, most / ‖d‖)."""

    most: Any

    def change(self, direction: Weights, weights: Weights, state: Any, count: Tensor) -> tuple[Weights, Any]:
        shrink = (self.most / norm(direction)).clamp(max=1)
        return tree_map(lambda d: shrink * d, direction), state


@dataclass(frozen=True)
class Shrink(Part):
    """d ← d − rate w: an L2 penalty before Adam, and AdamW's weight decay after it."""

    rate: Any

    def change(self, direction: Weights, weights: Weights, state: Any, count: Tensor) -> tuple[Weights, Any]:
        return tree_map(lambda d, w: d - self.rate * w, direction, weights), state


@dataclass(frozen=True)
class Momentum(Part):
    """d ← m, where m ← beta m + d."""

    beta: Any

    def init(self, weights: Weights) -> Any:
        return zeros_like(weights)

    def change(self, direction: Weights, weights: Weights, state: Any, count: Tensor) -> tuple[Weights, Any]:
        moving = tree_map(lambda m, d: self.beta * m + d, state, direction)
        return moving, moving
