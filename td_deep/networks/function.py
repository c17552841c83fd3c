"""A module as a pure function from weights and observations to outputs and features."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from td_deep.core.errors import InputError
from td_deep.core.random import Random
from td_deep.core.trees import Weights, tree_map
from td_deep.networks.stateful import PerRunLayers

Encode = Callable[[Tensor], Tensor]


class Head(NamedTuple):
    """What a network gives. A rule says how the outputs become values."""

    outputs: Tensor
    features: Tensor | None = None  # the last hidden layer's


@dataclass(frozen=True)
class ModuleCall:
    module: nn.Module  # as it acts, bootstraps and is judged
    training_module: nn.Module | None = None  # as it learns, where that differs
    changing: tuple[str, ...] = ()  # the buffers that a training pass changes
    mixes_rows: bool = False  # in a training pass
    final_layers: tuple[str, ...] = ()  # whose inputs are the features, unless the module gives its own
    has_features: bool = False
    input_shape: tuple[int, ...] | None = None  # of one row; None for the number of a state
    copies: int = 1  # above 1, each weight has a first axis over them, and their outputs lie side by side

    def __call__(
        self, weights: Weights, inputs: Tensor, random: Random | None = None
    ) -> tuple[Head, Weights]:
        """With `random` this is a training pass, which also gives the buffers that it has changed."""
        if self.training_module is None:
            random = None
        if self.copies == 1:
            parts, changed = self._one(weights, inputs, random)
            return Head(*parts), changed

        def one(own: Weights, *key: Tensor) -> tuple[list[Tensor], Weights]:
            stream = random and Random(key[0], "copy", torch.zeros_like(key[0]), random.dtype)
            return self._one(own, inputs, stream)

        keys = [] if random is None else [random.integers(2**62, self.copies)]
        parts, changed = torch.func.vmap(one)(weights, *keys)
        return Head(*(part.movedim(0, 1).flatten(1) for part in parts)), changed

    def _one(self, weights: Weights, inputs: Tensor, random: Random | None) -> tuple[list[Tensor], Weights]:
        module = self.training_module if random and self.training_module is not None else self.module
        changing = self.changing if random else ()
        tensors = weights | {name: weights[name].clone() for name in changing}
        fed: dict[int, Tensor] = {}

        def note(layer: nn.Module, arguments: tuple[Tensor, ...]) -> None:
            fed[id(arguments[0])] = arguments[0]  # two heads on one trunk count it once

        with contextlib.ExitStack() as stack:
            for name in self.final_layers:
                stack.enter_context(module.get_submodule(name).register_forward_pre_hook(note))
            if self.training_module is not None:
                stack.enter_context(PerRunLayers(random))
            result = torch.func.functional_call(module, tensors, (inputs,))
        head = result if isinstance(result, Head) else Head(result)
        parts = [head.outputs]
        if self.has_features:
            features = [part.flatten(1) for part in fed.values() or [head.features] if part is not None]
            parts.append(features[0] if len(features) == 1 else torch.cat(features, 1))
        return parts, {name: tensors[name].detach() for name in changing}


@dataclass(frozen=True)
class ValueFunction:
    call: ModuleCall
    inputs: Tensor | None  # of each state, on a finite problem
    observation_dims: int
    head: tuple[str, ...]  # the weights that the outputs are linear in, if any
    deep: bool
    reads_action: bool = False  # a critic of continuous actions

    @property
    def has_features(self) -> bool:
        return self.call.has_features

    @property
    def weight_count(self) -> int:
        return self.call.copies * sum(weight.numel() for weight in self.call.module.parameters())

    def __call__(
        self,
        weights: Weights,
        observations: Tensor,
        actions: Tensor | None,
        encode: Encode,
        random: Random | None = None,
    ) -> tuple[Head, Weights]:
        """For observations with any leading shape. With `random`, it is a training pass."""
        leading = observations.shape[: observations.ndim - self.observation_dims]
        rows_matter = random is not None and self.call.training_module is not None
        if self.inputs is not None and leading.numel() > len(self.inputs) and not rows_matter:
            # More queries than states: evaluate each state once.
            return tree_map(lambda part: part[observations], self.call(weights, self.inputs)[0]), {}
        flat = observations.reshape(-1, *observations.shape[len(leading) :])
        inputs = encode(flat) if self.inputs is None else self.inputs[flat]
        if self.reads_action:
            inputs = _with_actions(inputs, actions, leading)
        head, changed = self.call(weights, inputs, random)
        return tree_map(lambda part: part.reshape(*leading, -1), head), changed


def _with_actions(inputs: Tensor, actions: Tensor | None, leading: torch.Size) -> Tensor:
    """Along the last axis, so that an image gets each number of the action as one more channel."""
    if actions is None or actions.shape[:-1] != leading:
        raise InputError("rule: with continuous actions, the critic needs one action for each observation")
    rows = actions.reshape(len(inputs), *[1] * (inputs.ndim - 2), -1)
    return torch.cat([inputs, rows.expand(*inputs.shape[:-1], -1)], -1)


def split_weights(module: nn.Module) -> tuple[Weights, Weights]:
    """What is learned, and what is not: buffers and frozen parameters."""
    named = dict(module.named_parameters())
    learned = {name: weight.detach() for name, weight in named.items() if weight.requires_grad}
    fixed = {name: weight for name, weight in named.items() if not weight.requires_grad}
    return learned, fixed | dict(module.named_buffers())
