"""What all optimizers share. Unlike `torch.optim`'s, their settings may differ between a batch's runs."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from torch import Tensor

from td_deep.agent.optimizers.parts import Clip, Part, Shrink
from td_deep.core.settings import NonNegative, PerRun, Positive
from td_deep.core.trees import Weights, tensorize, tree_map, zeros_like


@dataclass(frozen=True)
class Optimizer(Part):
    """Clip, ridge, its own scaling, and weight decay, in that order. It can itself be a part of a `Chain`."""

    lr: PerRun[NonNegative] = 0.1
    ridge: PerRun[NonNegative] = 0.0  # adds -ridge * w to the direction
    weight_decay: PerRun[NonNegative] = 0.0  # shrinks w apart from the direction, as in AdamW
    clip: PerRun[Positive] | None = None  # the largest norm of a direction

    is_adaptive: ClassVar[bool] = True  # a step is not in proportion to its direction

    @abstractmethod
    def precondition(self, direction: Weights, state: Any, count: Tensor) -> tuple[Weights, Any]:
        """The change per unit of step size at update number `count` (from 1), and the new state."""

    def is_plain(self) -> bool:
        """Whether a step is exactly the step size times the direction."""
        return False

    def rescale(self, direction: Weights, weights: Weights, state: Any, count: Tensor) -> tuple[Weights, Any]:
        return self.precondition(direction, state, count)

    def change(self, direction: Weights, weights: Weights, state: Any, count: Tensor) -> tuple[Weights, Any]:
        if self.clip is not None:
            direction, _ = Clip(self.clip).change(direction, weights, (), count)
        direction, _ = Shrink(self.ridge).change(direction, weights, (), count)
        direction, state = self.rescale(direction, weights, state, count)
        return Shrink(self.weight_decay).change(direction, weights, state, count)

    def step(
        self, weights: Weights, direction: Weights, state: Any, count: Tensor, step_size: Tensor
    ) -> tuple[Weights, Any]:
        """The one method that a run calls. It also gets `td_error` and `random`, if it takes them."""
        change, state = self.change(direction, weights, state, count)
        return tree_map(lambda w, c: w + step_size * c, weights, change), state


@dataclass(frozen=True)
class Chain(Optimizer):
    """An optimizer whose scaling is a sequence of parts."""

    @abstractmethod
    def parts(self) -> Sequence[Part]: ...

    def init(self, weights: Weights) -> Any:
        return [part.init(weights) for part in self.parts()]

    def rescale(self, direction: Weights, weights: Weights, state: Any, count: Tensor) -> tuple[Weights, Any]:
        states = []
        for part, before in zip(self.parts(), state, strict=True):
            direction, after = tensorize(part, self.lr.dtype).change(direction, weights, before, count)
            states.append(after)
        return direction, states

    def precondition(self, direction: Weights, state: Any, count: Tensor) -> tuple[Weights, Any]:
        return self.rescale(direction, zeros_like(direction), state, count)
