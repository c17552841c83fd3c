"""A module as a pure function from weights and observations to outputs."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from td_deep.core.trees import Weights


@dataclass(frozen=True)
class ModuleCall:
    module: nn.Module

    def __call__(self, weights: Weights, inputs: Tensor) -> Tensor:
        return torch.func.functional_call(self.module, weights, (inputs,))


@dataclass(frozen=True)
class ValueFunction:
    call: Callable[[Weights, Tensor], Tensor]
    inputs: Tensor | None  # of each state, on a finite problem
    observation_dims: int
    head: tuple[str, ...]  # the weights that the outputs are linear in, if any
    deep: bool

    def __call__(self, weights: Weights, observations: Tensor, encode: Callable[[Tensor], Tensor]) -> Tensor:
        """Outputs for observations with any leading shape."""
        leading = observations.shape[: observations.ndim - self.observation_dims]
        if self.inputs is not None and leading.numel() > len(self.inputs):
            # More queries than states: evaluate each state once.
            return self.call(weights, self.inputs)[observations]
        flat = observations.reshape(-1, *observations.shape[len(leading) :])
        inputs = encode(flat) if self.inputs is None else self.inputs[flat]
        return self.call(weights, inputs).reshape(*leading, -1)


def split_weights(module: nn.Module) -> tuple[Weights, Weights]:
    """What is learned, and what is fixed: buffers and frozen parameters."""
    named = dict(module.named_parameters())
    learned = {name: weight.detach() for name, weight in named.items() if weight.requires_grad}
    fixed = {name: weight for name, weight in named.items() if not weight.requires_grad}
    return learned, fixed | dict(module.named_buffers())
