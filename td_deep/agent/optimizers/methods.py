"""SGD, Adam, RMSProp and Adagrad, with the formulas and defaults of `torch.optim`."""

from dataclasses import dataclass
from typing import Annotated, Any

from annotated_types import Ge, Lt
from torch import Tensor

from td_deep.agent.optimizers.base import Optimizer
from td_deep.core.settings import PerRun, Positive
from td_deep.core.trees import Weights, tree_map, zeros_like

Decay = Annotated[float, Ge(0), Lt(1)]


@dataclass(frozen=True)
class SGD(Optimizer):
    is_adaptive = False

    def precondition(self, direction: Weights, state: Any, count: Tensor) -> tuple[Weights, Any]:
        return direction, state

    def is_plain(self) -> bool:
        # A subclass may take other steps.
        return type(self) is SGD and self.clip is None and self.ridge == self.weight_decay == 0


@dataclass(frozen=True)
class Adam(Optimizer):
    beta1: PerRun[Decay] = 0.9
    beta2: PerRun[Decay] = 0.999
    eps: PerRun[Positive] = 1e-8

    def init(self, weights: Weights) -> Any:
        return zeros_like(weights), zeros_like(weights)

    def precondition(self, direction: Weights, state: Any, count: Tensor) -> tuple[Weights, Any]:
        mean = tree_map(lambda m, d: self.beta1 * m + (1 - self.beta1) * d, state[0], direction)
        square = tree_map(lambda v, d: self.beta2 * v + (1 - self.beta2) * d * d, state[1], direction)
        mean_scale, square_scale = 1 / (1 - self.beta1**count), 1 / (1 - self.beta2**count)
        change = tree_map(lambda m, v: m * mean_scale / ((v * square_scale).sqrt() + self.eps), mean, square)
        return change, (mean, square)


@dataclass(frozen=True)
class Adagrad(Optimizer):
    eps: PerRun[Positive] = 1e-10

    def init(self, weights: Weights) -> Any:
        return zeros_like(weights)

    def accumulate(self, square: Tensor, direction: Tensor) -> Tensor:
        return square + direction * direction

    def precondition(self, direction: Weights, state: Any, count: Tensor) -> tuple[Weights, Any]:
        square = tree_map(self.accumulate, state, direction)
        return tree_map(lambda d, v: d / (v.sqrt() + self.eps), direction, square), square


@dataclass(frozen=True)
class RMSProp(Adagrad):
    """Adagrad that forgets."""

    eps: PerRun[Positive] = 1e-8
    alpha: PerRun[Decay] = 0.99

    def accumulate(self, square: Tensor, direction: Tensor) -> Tensor:
        return self.alpha * square + (1 - self.alpha) * direction * direction
