"""What a rule may look at."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import torch
from torch import Tensor

from td_deep.agent.networks.call import JUDGING, Head, Mode
from td_deep.agent.networks.function import Preprocessing, ValueFunction
from td_deep.agent.optimizers.base import Optimizer
from td_deep.core.errors import InputError
from td_deep.core.random import Random
from td_deep.core.records import History
from td_deep.core.shapes import conform
from td_deep.core.trees import Weights, tree_map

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
    All others are in evaluation mode. Noisy layers draw anew in each pass, unless values are being judged.
    """

    function: ValueFunction
    preprocessing: Preprocessing
    weights: Weights
    target_weights: Weights  # equal to `weights` under target=none
    buffers: Weights  # as the training passes so far have left them
    optimizer: Optimizer
    step_size: Any
    count: Tensor  # this update's number, from 1
    epsilon: Tensor
    streams: Callable[[str], Random]
    state: Any = ()  # the rule's own
    is_judging: bool = False
    extras: Mapping[str, "Learner"] = field(default_factory=dict)  # the rule's other networks
    seen: list[Tensor] = field(default_factory=list)  # outputs that verdicts can use at no extra cost

    @functools.cached_property
    def random(self) -> Random:
        """The rule's own stream, which is fresh at each update."""
        return self.streams("rule")

    @functools.cached_property
    def _layers_random(self) -> Random:
        return self.streams("layers")

    def _mode(self, training: bool) -> Mode:
        draws = self.function.call.draws_in(training) and (training or not self.is_judging)
        return Mode(self._layers_random, training) if draws else JUDGING

    @property
    def head(self) -> tuple[str, ...]:
        """The last layer's weights, which the outputs are linear in."""
        return self.function.head

    @property
    def networks(self) -> dict[str, "Learner"]:
        return {"": self, **self.extras}

    def member(self, index: int) -> "Learner":
        """One network of an ensemble, to evaluate by itself."""
        if self.function.call.copies == 1:
            return self
        function = self.function.member(index)
        weights, target, buffers = tree_map(
            lambda stacked: stacked[index], (self.weights, self.target_weights, self.buffers)
        )
        return replace(
            self, function=function, weights=weights, target_weights=target, buffers=buffers, seen=[]
        )

    def evaluate(self, weights: Weights, observation: Tensor, action: Tensor | None = None) -> Head:
        return self.function(
            self.buffers | weights, observation, action, self.preprocessing, self._mode(False)
        ).head

    def next_hidden(self, history: History, action: Tensor) -> Tensor:
        """Of a recurrent network, once it has seen the latest step."""
        hidden = self.function(self.buffers | self.weights, history, action, self.preprocessing).hidden
        assert hidden is not None
        return hidden

    def activity(self, observation: Tensor, action: Tensor) -> Weights:
        """For each layer that feeds another, its units' mean |output|: [units], or [members, units]."""
        call, tensors, found = self.function.call, self.buffers | self.weights, {}
        for layer in (layer for layer in call.layers if layer.feeds):
            tapped = replace(
                self.function, call=replace(call, final_layers=layer.feeds[:1], has_features=True)
            )
            read = tapped(tensors, observation, action, self.preprocessing).head.features
            assert read is not None
            sizes = layer.by_unit(read.abs().mean(0).unflatten(0, (call.copies, -1)), 1).mean(-1)
            found[layer.name] = sizes if call.copies > 1 else sizes[0]
        return found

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
                tensors, mode = self.buffers | changed | weights, self._mode(training)
                head, statistics, _ = self.function(tensors, observation, action, self.preprocessing, mode)
                changed.update(statistics)
                seen.append(head.outputs)
                return head

            result, other = compute(forward)
            return result, ([] if other is None else [other], changed, seen)

        result, vjp, (other, changed, seen) = torch.func.vjp(traced, self.weights, has_aux=True)  # type: ignore[misc]
        self.buffers = self.buffers | changed
        self.seen.extend(seen)

        def gradient(coefficients: Tensor) -> Weights:
            return vjp(conform("rule: the argument of gradient()", coefficients, result))[0]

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
