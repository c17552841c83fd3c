"""A small convolutional network for pixels."""

import itertools
from dataclasses import dataclass
from typing import Annotated

import torch
from annotated_types import Ge, Le
from torch import Tensor, nn

from td_deep.core.errors import InputError
from td_deep.networks.base import Network, Sizes
from td_deep.networks.mlp import Width


def patches(images: Tensor, kernel: int) -> Tensor:
    """Every kernel x kernel window, from [batch, H, W, C] to [batch, H', W', kernel * kernel * C]."""
    rows, columns = (size - kernel + 1 for size in images.shape[1:3])
    offsets = itertools.product(range(kernel), repeat=2)
    return torch.cat([images[:, i : i + rows, j : j + columns] for i, j in offsets], dim=-1)


class ConvolutionalNetwork(nn.Module):
    """One convolution with stride 1 and no padding, then one hidden layer, both rectified.

    The convolution is a linear layer on patches: batched over runs that is one matrix product, where
    `nn.Conv2d` would become a slow grouped convolution. LayerNorm takes a feature map as a whole.
    """

    def __init__(self, sizes: Sizes, channels: int, kernel: int, width: int, layer_norm: bool) -> None:
        super().__init__()
        rows, columns, colors = sizes.inputs
        features = (rows - kernel + 1) * (columns - kernel + 1) * channels
        self.kernel = kernel
        self.filters = nn.Linear(kernel * kernel * colors, channels)
        self.hidden = nn.Linear(features, width)
        self.output = nn.Linear(width, sizes.outputs)
        self.norms = nn.ModuleList(
            nn.LayerNorm(n) if layer_norm else nn.Identity() for n in (features, width)
        )

    def forward(self, images: Tensor) -> Tensor:
        maps = self.filters(patches(images, self.kernel)).flatten(1)
        hidden = self.hidden(self.norms[0](maps).relu())
        return self.output(self.norms[1](hidden).relu())


@dataclass(frozen=True)
class Conv(Network):
    """The defaults are the DQN network of MinAtar (Young and Tian 2019)."""

    channels: Annotated[int, Ge(1), Le(1024)] = 16
    kernel: Annotated[int, Ge(1), Le(16)] = 3
    width: Width = 128
    layer_norm: bool = False

    def build(self, sizes: Sizes) -> nn.Module:
        if len(sizes.inputs) != 3:
            raise InputError(
                "network: conv needs images of [height, width, channels], "
                f"but this problem's observations are {list(sizes.inputs)}; use network=mlp"
            )
        rows, columns, _ = sizes.inputs
        if self.kernel > min(rows, columns):
            raise InputError(f"network.kernel: {self.kernel} does not fit in an image of {rows} x {columns}")
        return ConvolutionalNetwork(sizes, self.channels, self.kernel, self.width, self.layer_norm)
