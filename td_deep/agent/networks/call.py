"""A module as a pure function from weights and a batch of inputs to outputs and features."""

import contextlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from td_deep.agent.networks.layers import Layer
from td_deep.agent.networks.recurrent import Use
from td_deep.agent.networks.stateful import PerRunLayers
from td_deep.core.random import Random
from td_deep.core.trees import Weights


class Head(NamedTuple):
    """What a network gives. A rule says how the outputs become values."""

    outputs: Tensor
    features: Tensor | None = None  # the last hidden layer's


class Mode(NamedTuple):
    """With a stream, noisy layers draw. In training, so does dropout, and BatchNorm uses the batch."""

    random: Random | None = None
    training: bool = False


JUDGING = Mode()


class Output(NamedTuple):
    head: Head
    buffers: Weights  # those that a training pass has changed
    hidden: Tensor | None = None  # of a recurrent network, after this step


def as_head(result: Any) -> Head:
    """A recurrent module may also return its state."""
    return result if isinstance(result, Head) else Head(result[0] if type(result) is tuple else result)


@dataclass(frozen=True)
class ModuleCall:
    module: nn.Module  # as it is judged
    training_module: nn.Module | None = None  # as it learns, where that differs
    noisy_module: nn.Module | None = None  # as it explores and bootstraps, where it has noise
    changing: tuple[str, ...] = ()  # the buffers that a training pass changes
    noise_buffers: tuple[str, ...] = ()  # those that every pass fills anew
    mixes_rows: bool = False  # in a training pass
    recurrences: tuple[Use, ...] = ()
    layers: tuple[Layer, ...] = ()
    final_layers: tuple[str, ...] = ()  # whose inputs are the features, unless the module gives its own
    has_features: bool = False
    input_shape: tuple[int, ...] | None = None  # of one row; None for the number of a state
    copies: int = 1  # above 1, each weight has a first axis over them, and their outputs lie side by side

    @property
    def hidden_size(self) -> int:
        return self.copies * sum(use.size for use in self.recurrences)

    @property
    def products(self) -> int:
        return self.copies * sum(layer.products for layer in self.layers)

    def draws_in(self, training: bool) -> bool:
        """Whether such a pass differs from one that judges."""
        return (self.training_module if training else self.noisy_module) is not None

    def __call__(
        self, weights: Weights, inputs: Tensor, mode: Mode = JUDGING, hidden: Tensor | None = None
    ) -> Output:
        """Without `hidden`, a recurrent network is at an episode's start."""
        (random, training), given = mode, [] if hidden is None else [hidden]
        if self.copies == 1:
            parts, changed, after = self._one(weights, inputs, mode, *given)
            return Output(Head(*parts), changed, *after)

        def one(own: Weights, key: list[Tensor], state: list[Tensor]) -> Any:
            stream = random and Random(key[0], "copy", torch.zeros_like(key[0]), random.dtype)
            return self._one(own, inputs, Mode(stream, training), *state)

        keys = [] if random is None else [random.integers(2**62, self.copies)]
        states = [each.unflatten(1, (self.copies, -1)).movedim(1, 0) for each in given]
        parts, changed, after = torch.func.vmap(one)(weights, keys, states)
        parts, after = ([part.movedim(0, 1).flatten(1) for part in each] for each in (parts, after))
        return Output(Head(*parts), changed, *after)

    def _one(
        self, weights: Weights, inputs: Tensor, mode: Mode, hidden: Tensor | None = None
    ) -> tuple[list[Tensor], Weights, list[Tensor]]:
        other = (self.training_module if mode.training else self.noisy_module) if mode.random else None
        module = self.module if other is None else other
        changing = self.changing if mode.random and mode.training else ()
        tensors = weights | {name: weights[name].clone() for name in (*changing, *self.noise_buffers)}
        layers = PerRunLayers(mode.random, inputs, self.recurrences, hidden)
        fed: dict[int, Tensor] = {}

        def note(layer: nn.Module, arguments: tuple[Tensor, ...]) -> None:
            fed[id(arguments[0])] = arguments[0]  # two heads on one trunk count it once

        with contextlib.ExitStack() as stack:
            for name in self.final_layers:
                stack.enter_context(module.get_submodule(name).register_forward_pre_hook(note))
            if self.training_module is not None or self.recurrences:
                stack.enter_context(layers)
            head = as_head(torch.func.functional_call(module, tensors, (inputs,)))
        parts, carried = [head.outputs], layers.carry.carried
        if self.has_features:
            features = [part.flatten(1) for part in fed.values() or [head.features] if part is not None]
            parts.append(features[0] if len(features) == 1 else torch.cat(features, 1))
        changed = {name: tensors[name].detach() for name in changing}
        return parts, changed, [torch.cat(carried, 1)] if carried else []


def split_weights(module: nn.Module) -> tuple[Weights, Weights]:
    """What is learned, and what is not: buffers and frozen parameters."""
    named = dict(module.named_parameters())
    learned = {name: weight.detach() for name, weight in named.items() if weight.requires_grad}
    fixed = {name: weight for name, weight in named.items() if not weight.requires_grad}
    return learned, fixed | dict(module.named_buffers())
