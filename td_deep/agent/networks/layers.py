"""A module's layers, and which of them feeds which, found by trying it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

KINDS = nn.Linear, nn.Conv1d, nn.Conv2d, nn.Conv3d
RECURRENT = nn.RNNBase, nn.RNNCellBase


class Layer(NamedTuple):
    name: str
    weights: tuple[str, ...]  # the names of its own
    units: int  # along the first axis of each of them; 0 for a recurrent layer
    is_linear: bool
    is_output: bool  # it reaches the outputs through no other layer
    feeds: tuple[str, ...] = ()  # the layers that read its units one by one, and nothing else
    products: int = 0  # its multiply-adds for one observation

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
    matrix: Tensor
    read: Tensor
    written: Tensor  # cut loose from what it was computed from


def _matrix(part: nn.Module) -> Tensor | None:
    """Of a linear or a convolutional layer, PyTorch's or one that is built like them."""
    if isinstance(part, KINDS):
        return part.weight
    own = list(part.parameters(recurse=False))
    is_alike = not list(part.children()) and len({weight.shape[:1] for weight in own}) == 1
    matrices = (
        weight for weight in own if weight.ndim > 1 and not isinstance(part, (nn.Embedding, *RECURRENT))
    )
    return next(matrices, None) if is_alike else None


@torch.enable_grad()
def find_layers(module: nn.Module, forward: Any) -> tuple[Layer, ...]:
    """`forward` gives the outputs of a pass through the module, which is left with hooks."""
    inner = [(name, part) for name, part in module.named_modules() if name or isinstance(part, KINDS)]
    names = {part: name for name, part in inner if isinstance(part, RECURRENT) or _matrix(part) is not None}
    calls: list[_Call] = []
    layers: dict[str, Layer] = {}

    def cut(layer: Any, arguments: tuple[Tensor, ...], output: Any) -> Any:
        name, matrix = names[layer], _matrix(layer)
        is_matrix_product = (
            matrix is not None and isinstance(output, Tensor) and len(matrix) in output.shape[1:]
        )
        if is_matrix_product or isinstance(layer, RECURRENT):
            own = (key for key, weight in layer.named_parameters() if weight.requires_grad)
            layers[name] = Layer(
                name, tuple(f"{name}.{key}".removeprefix(".") for key in own), 0, False, False
            )
        if matrix is None or not is_matrix_product:
            return output
        loose = output.detach().requires_grad_()
        calls.extend(_Call(name, matrix, read, loose) for read in arguments[:1])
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
    for name, matrix, _, written in calls:
        readers = [(call, found) for call, found in read if name in found[0]]
        is_plain = name not in final and all(
            found == ({name}, False) and call.matrix.shape[1] % len(matrix) == 0 for call, found in readers
        )
        layers[name] = layers[name]._replace(
            units=len(matrix),
            is_linear=matrix.ndim == 2,
            is_output=name in final,
            feeds=tuple(dict.fromkeys(call.name for call, _ in readers if is_plain)),
            products=written.numel() // len(outputs) * matrix[0].numel(),
        )
    return tuple(layers.values())
