"""A small convolutional network for pixels."""

import itertools
from dataclasses import dataclass
from typing import Annotated

import torch
from annotated_types import Ge, Le
from torch import Tensor, nn

from td_deep.agent.networks.base import Sizes
from td_deep.agent.networks.mlp import ACTIVATIONS, Layered, Width
from td_deep.agent.networks.sparse import sparsify
from td_deep.core.errors import InputError


def patches(images: Tensor, kernel: int) -> Tensor:
    """Every kernel x kernel window, from [batch, H, W, C] to [batch, H', W', kernel * kernel * C]."""
    rows, columns = (size - kernel + 1 for size in images.shape[1:3])
    offsets = itertools.product(range(kernel), repeat=2)
    return torch.cat([images[:, i : i + rows, j : j + columns] for i, j in offsets], dim=-1)


class ConvolutionalNetwork(nn.Module):
    """One convolution with stride 1 and no padding, then one hidden layer.

    The convolution is a linear layer on patches: batched over runs that is one matrix product, where
    `nn.Conv2d` would become a slow grouped convolution. LayerNorm takes a feature map as a whole.
    """

    def __init__(self, sizes: Sizes, settings: "Conv") -> None:
        super().__init__()
        channels, kernel, width = settings.channels, settings.kernel, settings.width
        rows, columns, colors = sizes.inputs
        features = (rows - kernel + 1) * (columns - kernel + 1) * channels
        self.kernel, self.activation = kernel, settings.activation
        self.filters = nn.Linear(kernel * kernel * colors, channels)
        self.hidden = settings.linear_layer(features, width)
        self.output = settings.linear_layer(width, sizes.outputs)
        self.norms = nn.ModuleList(map(settings.norm_layer, (features, width)))
        sparsify(self, settings.sparsity)

    def forward(self, images: Tensor) -> Tensor:
        maps, activation = self.filters(patches(images, self.kernel)).flatten(1), ACTIVATIONS[self.activation]
        hidden = self.hidden(activation(self.norms[0](maps)))
        return self.output(activation(self.norms[1](hidden)))


@dataclass(frozen=True)
class Conv(Layered):
    """The defaults are the DQN network of MinAtar (Young and Tian 2019)."""

    channels: Annotated[int, Ge(1), Le(1024)] = 16
    kernel: Annotated[int, Ge(1), Le(16)] = 3
    width: Width = 128

    reads_images = True

    def build(self, sizes: Sizes) -> nn.Module:
        if len(sizes.inputs) != 3:
            raise InputError(
                "network: conv needs images of [height, width, channels], "
                f"but this problem's observations are {list(sizes.inputs)}; use network=mlp"
            )
        rows, columns, _ = sizes.inputs
        if self.kernel > min(rows, columns):
            raise InputError(f"network.kernel: {self.kernel} does not fit in an image of {rows} x {columns}")
        return ConvolutionalNetwork(sizes, self)
