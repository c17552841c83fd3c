"""Convolutions and pooling, as matrix products and reductions over the windows of an image."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from td_deep.compiler.decompositions.common import aten, replaces
from td_deep.compiler.graph import Unsupported


class _Windows:
    """Of images [batch, channels, *sides]."""

    def __init__(
        self, shape: Sequence[int], kernel: Any, stride: Any, padding: Any, dilation: Any = (1,)
    ) -> None:
        self.shape, rank = shape, len(shape) - 2
        kernel, self.stride, self.padding, self.dilation = (
            list(sizes) * (rank // len(sizes)) for sizes in (kernel, stride or kernel, padding, dilation)
        )
        self.padded = [side + 2 * extra for side, extra in zip(shape[2:], self.padding, strict=True)]
        self.offsets = list(itertools.product(*map(range, kernel)))
        self.counts = [
            (side - spacing * (size - 1) - 1) // step + 1
            for side, spacing, size, step in zip(self.padded, self.dilation, kernel, self.stride, strict=True)
        ]

    def slices(self, offset: Sequence[int]) -> list[tuple[int, int, int, int]]:
        along = enumerate(zip(offset, self.dilation, self.counts, self.stride, strict=True), 2)
        return [
            (dim, i * gap, i * gap + (count - 1) * step + 1, step) for dim, (i, gap, count, step) in along
        ]

    def widths(self, sign: int) -> list[int]:
        return [sign * extra for extra in reversed(self.padding) for _ in range(2)]

    def cut(self, images: Tensor, outside: float = 0) -> Tensor:
        """To [batch, channels, offsets, *counts]."""
        images, parts = pad(images, self.widths(1), value=outside) if any(self.padding) else images, []
        for offset in self.offsets:
            part = images
            for where in self.slices(offset):
                part = aten.slice(part, *where)
            parts.append(part)
        return torch.stack(parts, 2)

    def add_back(self, windows: Tensor) -> Tensor:
        total = windows.new_zeros(*self.shape[:2], *self.padded)
        for offset, part in zip(self.offsets, windows.unbind(2), strict=True):
            for dim, *where in self.slices(offset):
                sizes = [*part.shape[:dim], total.shape[dim], *part.shape[dim + 1 :]]
                part = aten.slice_backward(part, sizes, dim, *where)
            total = total + part
        return pad(total, self.widths(-1))


def _by_group(images: Tensor, groups: int, sides: int) -> Tensor:
    """[batch, channels, ..., *sides] to [groups, a group's channels and the rest, batch and sides]."""
    split = images.reshape(len(images), groups, -1, math.prod(images.shape[-sides:]))
    return split.permute(1, 2, 0, 3).flatten(2)


def _by_image(grouped: Tensor, shape: Sequence[int]) -> Tensor:
    return grouped.unflatten(2, (shape[0], -1)).permute(2, 0, 1, 3).reshape(shape)


def _windows(
    images: Tensor, weight: Tensor, stride: Any, padding: Any, dilation: Any, transposed: bool
) -> _Windows:
    if transposed:
        raise Unsupported("a transposed convolution")
    return _Windows(images.shape, weight.shape[2:], stride, padding, dilation)


@replaces("convolution")
def convolution(images: Tensor, weight: Tensor, bias: Tensor | None, *options: Any) -> Tensor:
    windows, groups, sides = _windows(images, weight, *options[:4]), options[-1], images.ndim - 2
    maps = weight.reshape(groups, len(weight) // groups, -1) @ _by_group(windows.cut(images), groups, sides)
    maps = _by_image(maps, (len(images), len(weight), *windows.counts))
    return maps if bias is None else maps + bias.view(-1, *(1,) * sides)


@replaces("convolution_backward")
def convolution_backward(gradient: Tensor, images: Tensor, weight: Tensor, _: Any, *options: Any) -> Any:
    windows, (groups, wanted), sides = _windows(images, weight, *options[:4]), options[-2:], images.ndim - 2
    cut, grouped = windows.cut(images), _by_group(gradient, groups, sides)
    filters = weight.reshape(groups, len(weight) // groups, -1)
    return (
        windows.add_back(_by_image(filters.mT @ grouped, cut.shape)) if wanted[0] else None,
        (grouped @ _by_group(cut, groups, sides).mT).view(weight.shape) if wanted[1] else None,
        grouped.sum(-1).flatten() if wanted[2] else None,
    )


@replaces("max_pool2d_with_indices")
def max_pool(
    images: Tensor,
    kernel: Any,
    stride: Any = (),
    padding: Any = (0,),
    dilation: Any = (1,),
    ceil: bool = False,
) -> tuple[Tensor, Tensor]:
    if ceil or images.ndim != 4:
        raise Unsupported("pooling with ceil_mode, or of a single image")
    windows = _Windows(images.shape, kernel, stride, padding, dilation)
    places = torch.arange(math.prod(images.shape[2:])).view(1, 1, *images.shape[2:])
    cut = windows.cut(images, -math.inf)
    return cut.amax(2), windows.cut(places).expand_as(cut).gather(2, cut.argmax(2, True))[:, :, 0]


@replaces("max_pool2d_with_indices_backward")
def max_pool_backward(gradient: Tensor, images: Tensor, *options: Any) -> Tensor:
    places = options[-1].flatten(-2)
    return (
        torch.zeros_like(images).flatten(-2).scatter_add(-1, places, gradient.flatten(-2)).view(images.shape)
    )


def _averaged(images: Tensor, kernel: Any, stride: Any = (), padding: Any = (0,), *options: Any) -> _Windows:
    if images.ndim != 4 or tuple(options) != (False, True, None)[: len(options)]:
        raise Unsupported("average pooling with options, or of a single image")
    return _Windows(images.shape, kernel, stride, padding)


@replaces("avg_pool2d")
def average_pool(images: Tensor, *options: Any) -> Tensor:
    return _averaged(images, *options).cut(images).mean(2)


@replaces("avg_pool2d_backward")
def average_pool_backward(gradient: Tensor, images: Tensor, *options: Any) -> Tensor:
    windows = _averaged(images, *options)
    count = len(windows.offsets)
    return windows.add_back((gradient / count)[:, :, None].expand(-1, -1, count, -1, -1))
