"""What a rule may look at."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import torch
from torch import Tensor

from td_deep.core.errors import InputError
from td_deep.core.random import Random
from td_deep.core.shapes import conform
from td_deep.core.trees import Weights, tree_map
from td_deep.networks.function import Encode, Head, ValueFunction
from td_deep.optimizers.base import Optimizer

Gradient = Callable[[Tensor], Weights]


class Forward(Protocol):
    """The network, at the weights that a gradient is being taken for."""

    def __call__(self, observation: Tensor, action: Tensor | None = None, training: bool = True) -> Head: ...


def take(outputs: Tensor, action: Tensor | None) -> Tensor:
    """Each row's value: that of the action, or else the best one. A state value is its row's only one."""
    if action is None or outputs.shape[-1] == 1:
        return outputs.amax(-1)
    return outputs.gather(-1, action[..., None])[..., 0]


@dataclass
class Learner:
    """One network of one run, at one update.

    An `action` counts only for a critic of continuous actions. Passes that a gradient is taken through
    are in training mode, where BatchNorm uses and records the batch's statistics, and dropout is on.
    All others are in evaluation mode.
    """

    function: ValueFunction
    encode: Encode
    weights: Weights
    target_weights: Weights  # equal to `weights` under target=none
    buffers: Weights  # as the training passes so far have left them
    optimizer: Optimizer
    step_size: Any
    count: Tensor  # this update's number, from 1
    epsilon: Tensor
    streams: Callable[[str], Random]
    extras: Mapping[str, "Learner"] = field(default_factory=dict)  # the rule's other networks
    seen: list[Tensor] = field(default_factory=list)  # outputs that verdicts can use at no extra cost

    @functools.cached_property
    def random(self) -> Random:
        """The rule's own stream, which is fresh at each update."""
        return self.streams("rule")

    @functools.cached_property
    def _layers_random(self) -> Random | None:
        return None if self.function.call.training_module is None else self.streams("layers")

    @property
    def head(self) -> tuple[str, ...]:
        """The last layer's weights, which the outputs are linear in."""
        return self.function.head

    def member(self, index: int) -> "Learner":
        """One network of an ensemble, to evaluate by itself."""
        if self.function.call.copies == 1:
            return self
        function = replace(self.function, call=replace(self.function.call, copies=1))
        weights, target, buffers = tree_map(
            lambda stacked: stacked[index], (self.weights, self.target_weights, self.buffers)
        )
        return replace(
            self, function=function, weights=weights, target_weights=target, buffers=buffers, seen=[]
        )

    def evaluate(self, weights: Weights, observation: Tensor, action: Tensor | None = None) -> Head:
        return self.function(self.buffers | weights, observation, action, self.encode)[0]

    def network(self, weights: Weights, observation: Tensor, action: Tensor | None = None) -> Tensor:
        """Observations [...] to outputs [..., outputs]."""
        return self.evaluate(weights, observation, action).outputs

    def online(self, observation: Tensor, action: Tensor | None = None) -> Tensor:
        return self.network(self.weights, observation, action)

    def target(self, observation: Tensor, action: Tensor | None = None) -> Tensor:
        return self.network(self.target_weights, observation, action)

    def linearize(self, compute: Callable[[Forward], tuple[Tensor, Any]]) -> tuple[Tensor, Gradient, Any]:
        """With y, other = compute(network): y, the function c -> Σ c[i] ∇y[i], and `other`."""

        def traced(weights: Weights) -> tuple[Tensor, Any]:
            changed: Weights = {}
            seen: list[Tensor] = []

            def forward(observation: Tensor, action: Tensor | None = None, training: bool = True) -> Head:
                tensors, random = self.buffers | changed | weights, self._layers_random if training else None
                head, statistics = self.function(tensors, observation, action, self.encode, random)
                changed.update(statistics)
                seen.append(head.outputs)
                return head

            result, other = compute(forward)
            return result, ([] if other is None else [other], changed, seen)

        result, pull, (other, changed, seen) = torch.func.vjp(traced, self.weights, has_aux=True)  # type: ignore[misc]
        self.buffers = self.buffers | changed
        self.seen.extend(seen)

        def gradient(coefficients: Tensor) -> Weights:
            return pull(conform("rule: the argument of gradient()", coefficients, result))[0]

        return result, gradient, other[0] if other else None

    def descend(self, loss: Callable[[Forward], tuple[Tensor, Any]]) -> tuple[Weights, Any]:
        """With L, other = loss(network), where L is one number: the direction −∇L, and `other`."""
        total, gradient, other = self.linearize(loss)
        if total.ndim:
            raise InputError(f"rule: a loss must be one number, not {list(total.shape)}; sum it by weight")
        return gradient(-torch.ones_like(total)), other

    def differentiate(
        self, observation: Tensor, read: Callable[[Tensor], Tensor], action: Tensor | None = None
    ) -> tuple[Tensor, Gradient]:
        """y = read(outputs), and the function c -> Σ c[i] ∇y[i]."""
        return self.linearize(lambda network: (read(network(observation, action).outputs), None))[:2]

    def predict(self, observation: Tensor, action: Tensor | None = None) -> tuple[Tensor, Gradient]:
        """Values [batch], and the function c -> Σ c[i] ∇v[i]."""
        if self.function.call.copies > 1:
            raise InputError("rule: predict() is for a single network; with copies, use differentiate()")
        return self.differentiate(observation, lambda outputs: take(outputs, action), action)
