"""The network of DQN on Atari."""

import math
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Ge, Le
from torch import Tensor, nn

from td_deep.agent.networks.base import Sizes
from td_deep.agent.networks.conv import patches
from td_deep.agent.networks.mlp import ACTIVATIONS, Layered, Width
from td_deep.agent.networks.sparse import sparsify
from td_deep.core.errors import InputError

SMALLEST = 36  # image that leaves one pixel


class NatureNetwork(nn.Module):
    """Each convolution is a linear layer on patches, as in `conv`. LayerNorm takes a pixel's channels."""

    def __init__(self, sizes: Sizes, settings: "Nature") -> None:
        super().__init__()
        *sides, colors = sizes.inputs
        places, base = math.prod((side // 4 - 1) // 2 - 3 for side in sides), settings.channels
        self.activation = settings.activation
        shapes = (64 * colors, base), (16 * base, 2 * base), (18 * base, 2 * base)
        self.filters = nn.ModuleList(nn.Linear(*shape) for shape in shapes)
        self.hidden = settings.linear_layer(places * 2 * base, settings.width)
        self.output = settings.linear_layer(settings.width, sizes.outputs)
        self.norms = nn.ModuleList(map(settings.norm_layer, (base, 2 * base, 2 * base, settings.width)))
        sparsify(self, settings.sparsity)

    def forward(self, images: Tensor) -> Tensor:
        def activated(place: int, sums: Tensor) -> Tensor:
            return ACTIVATIONS[self.activation](self.norms[place](sums))

        maps = activated(0, self.filters[0](images.unfold(1, 8, 4).unfold(2, 8, 4).flatten(3)))
        maps = activated(1, self.filters[1](patches(_in_squares(maps), 2)))
        maps = activated(2, self.filters[2](patches(maps, 3)))
        return self.output(activated(3, self.hidden(maps.flatten(1))))


def _in_squares(maps: Tensor) -> Tensor:
    """Each 2 × 2 pixels as one, so that a stride of 2 becomes one of 1, whose gradient is cheaper."""
    rows, columns = (side // 2 for side in maps.shape[1:3])
    squares = maps[:, : 2 * rows, : 2 * columns].reshape(len(maps), rows, 2, columns, -1)
    return squares.transpose(2, 3).flatten(3)


@dataclass(frozen=True)
class Nature(Layered):
    """Convolutions of 8, 4 and 3 pixels with strides of 4, 2 and 1, and a dense layer (Mnih et al. 2015)."""

    channels: Annotated[int, Ge(1), Le(256)] = 32  # of the first; the others have twice as many
    width: Width = 512

    reads_images = True

    def build(self, sizes: Sizes) -> nn.Module:
        if len(sizes.inputs) != 3 or min(sizes.inputs[:2]) < SMALLEST:
            raise InputError(
                f"network: nature needs images of at least {SMALLEST} × {SMALLEST} pixels, but these "
                f"observations are {list(sizes.inputs)}; use network=conv or network=mlp"
            )
        return NatureNetwork(sizes, self)
