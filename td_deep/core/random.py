"""Random numbers that are a pure function of (seed, purpose, step).

A run's draws therefore depend neither on its neighbors in a batch, nor on the device, nor on how
often it is logged. The generator is SplitMix64's mixing function applied to a counter.
"""

import math
import zlib

import torch
from torch import Tensor

_GOLDEN = 0x9E3779B97F4A7C15 - 2**64
_ROUNDS = ((30, 0xBF58476D1CE4E5B9 - 2**64), (27, 0x94D049BB133111EB - 2**64))


def _top(bits: Tensor, count: int) -> Tensor:
    """The highest bits of a signed word; the mask undoes the shift's sign extension."""
    return (bits >> (64 - count)) & (2**count - 1)


def _mix(bits: Tensor) -> Tensor:
    for shift, multiplier in _ROUNDS:
        bits = (bits ^ _top(bits, 64 - shift)) * multiplier
    return bits ^ _top(bits, 33)


def key_from_seed(seed: Tensor) -> Tensor:
    return _mix((seed + 1) * _GOLDEN)


class Random:
    """The draws of one run, for one purpose, at one step. Each call gives fresh numbers."""

    def __init__(self, key: Tensor, purpose: str, step: Tensor, dtype: torch.dtype = torch.float32) -> None:
        self.dtype = dtype
        self._stream = _mix((key ^ zlib.crc32(purpose.encode())) + step * _GOLDEN)
        self._used = 0

    def _bits(self, shape: tuple[int, ...]) -> Tensor:
        first = self._used + 1
        self._used += math.prod(shape)
        counters = torch.arange(first, self._used + 1, device=self._stream.device).reshape(shape)
        return _mix((self._stream + counters) * _GOLDEN)

    def uniform(self, *shape: int) -> Tensor:
        """In [0, 1), with 24 bits, so that float32 and float64 runs get the same draws."""
        return _top(self._bits(shape), 24).to(self.dtype) * 2.0**-24

    def integers(self, count: int | Tensor, *shape: int) -> Tensor:
        """Uniform on 0, ..., count - 1."""
        return _top(self._bits(shape), 62) % count

    def normal(self, *shape: int) -> Tensor:
        radius = (-2 * (1 - self.uniform(*shape)).log()).sqrt()
        return radius * (2 * math.pi * self.uniform(*shape)).cos()

    def choice(self, cumulative: Tensor) -> Tensor:
        """One index, given cumulative weights. An index of weight zero is never drawn."""
        return (cumulative[:-1] <= self.uniform() * cumulative[-1]).sum()
