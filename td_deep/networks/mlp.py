"""The multilayer perceptron."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from annotated_types import Ge, Le, Len, Lt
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
    """A hidden layer is BatchNorm, linear, dropout, LayerNorm and the activation, where each is asked for.

    BatchNorm also comes before the last layer, as in CrossQ. Dropout's place is DroQ's.
    """

    def __init__(
        self,
        sizes: Sequence[int],
        activation: Activation,
        layer_norm: bool,
        batch_norm: bool = False,
        spectral_norm: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        self.activation = activation
        self.layers = nn.ModuleList(nn.Linear(*pair) for pair in itertools.pairwise(sizes))
        self.norms = nn.ModuleList(nn.LayerNorm(n) if layer_norm else nn.Identity() for n in sizes[1:-1])
        self.batch_norms = nn.ModuleList(
            nn.BatchNorm1d(n, eps=1e-3, momentum=0.01) if batch_norm else nn.Identity() for n in sizes[:-1]
        )
        self.dropout = nn.Dropout(dropout) if dropout else nn.Identity()
        for layer in self.layers[:-1] if spectral_norm else ():
            # The first singular vectors are found in float64, so that they round alike on other processors.
            nn.utils.parametrizations.spectral_norm(layer.double()).float()

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.batch_norms[0](inputs.flatten(1))
        for place, norm in enumerate(self.norms):
            hidden = ACTIVATIONS[self.activation](norm(self.dropout(self.layers[place](hidden))))
            hidden = self.batch_norms[place + 1](hidden)
        return self.layers[-1](hidden)


@dataclass(frozen=True)
class MLP(Network):
    width: Width = 64
    depth: Annotated[int, Ge(1), Le(64)] = 2
    layers: Annotated[tuple[Width, ...], Len(1, 64)] | None = None  # unequal widths; replaces the two above
    activation: Activation = "relu"
    layer_norm: bool = False
    batch_norm: bool = False
    spectral_norm: bool = False  # of the hidden layers
    dropout: Annotated[float, Ge(0), Lt(1)] = 0.0

    def build(self, sizes: Sizes) -> nn.Module:
        hidden = self.layers or (self.width,) * self.depth
        units = [math.prod(sizes.inputs), *hidden, sizes.outputs]
        if sum(a * b for a, b in itertools.pairwise(units)) > MOST_WEIGHTS:
            raise InputError(f"network.width: the network would have more than {MOST_WEIGHTS:,} weights")
        return Perceptron(
            units, self.activation, self.layer_norm, self.batch_norm, self.spectral_norm, self.dropout
        )
