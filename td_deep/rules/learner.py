"""What a rule may look at."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from td_deep.core.shapes import conform
from td_deep.core.trees import Weights
from td_deep.optimizers.base import Optimizer

Gradient = Callable[[Tensor], Weights]


def take(outputs: Tensor, action: Tensor | None) -> Tensor:
    """Each row's value: that of the action, or else the best one. A state value is its row's only one."""
    if action is None or outputs.shape[-1] == 1:
        return outputs.amax(-1)
    return outputs.gather(-1, action[..., None])[..., 0]


@dataclass
class Learner:
    """One run at one update."""

    network: Callable[[Weights, Tensor], Tensor]  # observations [...] to outputs [..., outputs]
    weights: Weights
    target_weights: Weights  # equal to `weights` under target=none
    head: tuple[str, ...]  # the last layer's weights, which the outputs are linear in
    optimizer: Optimizer
    step_size: Any
    count: Tensor  # this update's number, from 1
    epsilon: Tensor
    seen: list[Tensor] = field(default_factory=list)  # outputs that verdicts can use at no extra cost

    def online(self, observation: Tensor) -> Tensor:
        return self.network(self.weights, observation)

    def target(self, observation: Tensor) -> Tensor:
        return self.network(self.target_weights, observation)

    def differentiate(self, observation: Tensor, read: Callable[[Tensor], Tensor]) -> tuple[Tensor, Gradient]:
        """y = read(outputs), and the function c -> sum of c[i] * gradient of y[i]."""

        def forward(weights: Weights) -> tuple[Tensor, Tensor]:
            outputs = self.network(weights, observation)
            return read(outputs), outputs

        result, pull, outputs = torch.func.vjp(forward, self.weights, has_aux=True)  # type: ignore[misc]
        self.seen.append(outputs)
        return result, lambda c: pull(conform("rule: the argument of gradient()", c, result))[0]

    def predict(self, observation: Tensor, action: Tensor | None = None) -> tuple[Tensor, Gradient]:
        """Values [batch], and the function c -> sum of c[i] * gradient of value i."""
        return self.differentiate(observation, lambda outputs: take(outputs, action))
