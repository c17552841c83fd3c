"""A module's linear and convolutional layers, and which of them feeds which, found by trying it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

KINDS = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d


class Layer(NamedTuple):
    name: str
    weights: tuple[str, ...]  # the names of its own, each with a first axis over its units
    units: int
    is_linear: bool
    is_output: bool  # it reaches the outputs through no other layer
    feeds: tuple[str, ...] = ()  # the layers that read its units one by one, and nothing else

    def by_unit(self, read: Tensor, axis: int) -> Tensor:
        """What a layer that it feeds reads along `axis`, with that axis split in two: units, then places."""
        if self.is_linear:
            return read.unflatten(axis, (-1, self.units)).transpose(axis, axis + 1)
        return read.unflatten(axis, (self.units, -1))

    def at_inputs(self, per_unit: Tensor, inputs: int) -> Tensor:
        """For each of so many inputs of a layer that it feeds, its unit's entry."""
        places = inputs // self.units
        spread = per_unit.expand(places, -1) if self.is_linear else per_unit[:, None].expand(-1, places)
        return spread.flatten()


class _Call(NamedTuple):
    name: str
    layer: Any
    read: Tensor
    written: Tensor  # cut loose from what it was computed from


@torch.enable_grad()
def find_layers(module: nn.Module, forward: Any) -> tuple[Layer, ...]:
    """`forward` gives the outputs of a pass through the module, which is left with hooks."""
    names = {layer: name for name, layer in module.named_modules() if isinstance(layer, KINDS)}
    calls: list[_Call] = []

    def cut(layer: Any, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
        loose = output.detach().requires_grad_()
        calls.extend(_Call(names[layer], layer, read, loose) for read in arguments[:1])
        return loose.clone()

    for layer in names:
        layer.register_forward_hook(cut)
    outputs = forward()
    matrices = [weight for weight in module.parameters() if weight.requires_grad and weight.ndim > 1]

    def sources(result: Tensor) -> tuple[set[str], bool]:
        """The layers that it comes from directly, and whether another matrix lies on the way."""
        if not (result.requires_grad and calls):
            return set(), False
        wanted = [*(call.written for call in calls), *matrices]
        found = torch.autograd.grad(result.sum(), wanted, allow_unused=True, retain_graph=True)
        reached = {call.name for call, gradient in zip(calls, found, strict=False) if gradient is not None}
        return reached, any(gradient is not None for gradient in found[len(calls) :])

    final, read = sources(outputs)[0], [(call, sources(call.read)) for call in calls]
    layers = {}
    for name, layer, _, _ in calls:
        units, is_linear = len(layer.weight), isinstance(layer, nn.Linear)
        readers = [(call, found) for call, found in read if name in found[0]]
        is_plain = name not in final and all(
            found == ({name}, False) and call.layer.weight.shape[1] % units == 0 for call, found in readers
        )
        own = (key for key, weight in layer.named_parameters() if weight.requires_grad)
        weights = tuple(f"{name}.{key}".removeprefix(".") for key in own)
        feeds = tuple(dict.fromkeys(call.name for call, _ in readers if is_plain))
        layers[name] = Layer(name, weights, units, is_linear, name in final, feeds)
    return tuple(layers.values())
