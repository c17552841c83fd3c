"""The multilayer perceptron."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from annotated_types import Ge, Le, Len
from torch import Tensor, nn

from td_deep.core.errors import InputError
from td_deep.networks.base import Network, Sizes

Activation = Literal["relu", "tanh", "elu", "gelu", "silu"]
Width = Annotated[int, Ge(1), Le(16_384)]

MOST_WEIGHTS = 10**8
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "elu": nn.functional.elu,
    "gelu": nn.functional.gelu,
    "silu": nn.functional.silu,
}


class Perceptron(nn.Module):
    """Each hidden layer is linear, then LayerNorm if asked for, then the activation."""

    def __init__(self, sizes: Sequence[int], activation: Activation, layer_norm: bool) -> None:
        super().__init__()
        self.activation = activation
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(sizes))
        self.norms = nn.ModuleList(nn.LayerNorm(n) if layer_norm else nn.Identity() for n in sizes[1:-1])

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = inputs.flatten(1)
        for layer, norm in zip(self.layers, self.norms, strict=False):
            hidden = ACTIVATIONS[self.activation](norm(layer(hidden)))
        return self.layers[-1](hidden)


@dataclass(frozen=True)
class MLP(Network):
    width: Width = 64
    depth: Annotated[int, Ge(1), Le(64)] = 2
    layers: Annotated[tuple[Width, ...], Len(1, 64)] | None = None  # unequal widths; replaces the two above
    activation: Activation = "relu"
    layer_norm: bool = False

    def build(self, sizes: Sizes) -> nn.Module:
        hidden = self.layers or (self.width,) * self.depth
        units = [math.prod(sizes.inputs), *hidden, sizes.outputs]
        if sum(a * b for a, b in itertools.pairwise(units)) > MOST_WEIGHTS:
            raise InputError(f"network.width: the network would have more than {MOST_WEIGHTS:,} weights")
        return Perceptron(units, self.activation, self.layer_norm)
