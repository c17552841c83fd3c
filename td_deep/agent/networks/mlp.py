"""The multilayer perceptron."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import torch
from annotated_types import Ge, Le, Len, Lt
from torch import Tensor, nn

from td_deep.agent.networks.base import Network, Sizes
from td_deep.agent.networks.noisy import NoisyLinear
from td_deep.agent.networks.sparse import sparsify
from td_deep.core.errors import InputError

Activation = Literal["relu", "tanh", "elu", "gelu", "silu", "leaky_relu"]
Width = Annotated[int, Ge(1), Le(16_384)]
Share = Annotated[float, Ge(0), Lt(1)]

MOST_WEIGHTS = 10**8
ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "relu": torch.relu,
    "tanh": torch.tanh,
    "elu": nn.functional.elu,
    "gelu": nn.functional.gelu,
    "silu": nn.functional.silu,
    "leaky_relu": nn.functional.leaky_relu,
}


@dataclass(frozen=True, kw_only=True)
class Layered(Network):
    """The settings of the hidden layers, which the perceptron and the convolutional network share."""

    activation: Activation = "relu"
    layer_norm: bool = False
    layer_norm_gains: bool = True  # a learned scale and shift for each unit
    noisy: bool = False
    sparsity: Share = 0.0  # of the first weights

    def linear_layer(self, inputs: int, outputs: int) -> nn.Linear:
        return (NoisyLinear if self.noisy else nn.Linear)(inputs, outputs)

    def norm_layer(self, size: int) -> nn.Module:
        return (
            nn.LayerNorm(size, elementwise_affine=self.layer_norm_gains) if self.layer_norm else nn.Identity()
        )


class Perceptron(nn.Module):
    """A hidden layer is BatchNorm, linear, dropout, LayerNorm and the activation, where each is asked for.

    BatchNorm also comes before the last layer, as in CrossQ. Dropout's place is DroQ's.
    """

    def __init__(self, sizes: Sequence[int], settings: "MLP") -> None:
        super().__init__()
        self.activation = settings.activation
        self.layers = nn.ModuleList(settings.linear_layer(*pair) for pair in itertools.pairwise(sizes))
        self.norms = nn.ModuleList(map(settings.norm_layer, sizes[1:-1]))
        self.batch_norms = nn.ModuleList(
            nn.BatchNorm1d(n, eps=1e-3, momentum=0.01) if settings.batch_norm else nn.Identity()
            for n in sizes[:-1]
        )
        self.dropout = nn.Dropout(settings.dropout) if settings.dropout else nn.Identity()
        sparsify(self, settings.sparsity)
        for layer in self.layers[:-1] if settings.spectral_norm else ():
            # The first singular vectors are found in float64, so that they round alike on other processors.
            nn.utils.parametrizations.spectral_norm(layer.double()).float()

    def forward(self, inputs: Tensor) -> Tensor:
        hidden = self.batch_norms[0](inputs.flatten(1))
        for place, norm in enumerate(self.norms):
            hidden = ACTIVATIONS[self.activation](norm(self.dropout(self.layers[place](hidden))))
            hidden = self.batch_norms[place + 1](hidden)
        return self.layers[-1](hidden)


@dataclass(frozen=True)
class MLP(Layered):
    width: Width = 64
    depth: Annotated[int, Ge(1), Le(64)] = 2
    layers: Annotated[tuple[Width, ...], Len(1, 64)] | None = None  # unequal widths; replaces the two above
    batch_norm: bool = False
    spectral_norm: bool = False  # of the hidden layers
    dropout: Share = 0.0

    def build(self, sizes: Sizes) -> nn.Module:
        hidden = self.layers or (self.width,) * self.depth
        units = [math.prod(sizes.inputs), *hidden, sizes.outputs]
        if sum(a * b for a, b in itertools.pairwise(units)) > MOST_WEIGHTS:
            raise InputError(f"network.width: the network would have more than {MOST_WEIGHTS:,} weights")
        if self.spectral_norm and self.sparsity * min(units[:-2]) > min(units[:-2]) - 1:
            raise InputError("network.sparsity: leaves a layer no weights, so it has no spectral norm")
        return Perceptron(units, self)
