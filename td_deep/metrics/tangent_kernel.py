"""Dot products between the gradients of single values.

A linear layer that sees one row, once, has the outer product of two vectors for a gradient. Its part of the
kernel comes from those vectors, so a gradient of its size is never made for each sample.
"""

from collections.abc import Callable, Collection
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from td_deep.core.trees import Weights

Value = Callable[[Weights, Tensor, Tensor], Tensor]  # of one observation and action


class _Layers(TorchFunctionMode):
    """Notes how each weight is used, and adds a nudge to the outputs of the layers that have one."""

    def __init__(self, weights: Weights, nudges: Weights) -> None:
        super().__init__()
        self.names, self.nudges = {id(weight): name for name, weight in weights.items()}, nudges
        self.inputs: Weights = {}
        self.used_otherwise: set[str] = set()
        self.level = torch._C._functorch.maybe_current_level()  # a module's own vmap hides more rows

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result, others = function(*args, **kwargs or {}), tree_leaves((args, kwargs))
        name = self.names.get(id(args[1])) if function is torch.nn.functional.linear and args[1:] else None
        same_level = self.level == torch._C._functorch.maybe_current_level()
        if name and name not in self.inputs and same_level and args[0].shape[:-1].numel() == 1:
            self.inputs[name] = args[0].flatten()
            result = result + self.nudges[name] if name in self.nudges else result
            del others[1]
        self.used_otherwise.update(self.names[id(other)] for other in others if id(other) in self.names)
        return result


def lone_layers(value: Value, weights: Weights, observation: Tensor, action: Tensor) -> set[str]:
    with _Layers(weights, {}) as layers:
        value(weights, observation, action)
    return {name for name in layers.inputs.keys() - layers.used_otherwise if weights[name].ndim == 2}


def tangent_kernel(
    value: Value, weights: Weights, observations: Tensor, actions: Tensor, columns: int, lone: Collection[str]
) -> Tensor:
    """[samples, columns]: of every sample with the first few."""

    def nudged(given: tuple[Weights, Weights], observation: Tensor, action: Tensor) -> tuple[Tensor, Weights]:
        with _Layers({name: weights[name] for name in lone}, given[1]) as layers:
            return value(weights | given[0], observation, action), layers.inputs

    def products(parts: Tensor) -> Tensor:
        rows = parts.reshape(len(parts), -1)
        return rows @ rows[:columns].T

    whole = {name: weight for name, weight in weights.items() if name not in lone}
    nudges = {name: torch.zeros_like(weights[name][:, 0]) for name in weights if name in lone}
    of_each = torch.func.vmap(torch.func.grad(nudged, has_aux=True), in_dims=(None, 0, 0))
    (gradients, slopes), inputs = of_each((whole, nudges), observations, actions)
    terms = [*map(products, gradients.values()), *(products(slopes[n]) * products(inputs[n]) for n in slopes)]
    return torch.stack(terms).sum(0)
