"""Ways through a loop's positions: all of them, or those of one chunk."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from td_deep.compiler.emitter import Emitter
from td_deep.compiler.values import Position, Value


class Chunked(Emitter):
    chunk: Value | None = None  # its number, in a function that does one chunk of a loop
    chunks = 1

    def own(self, count: int) -> Iterator[Any]:
        """This chunk's share of the indices below `count`."""
        first, stop = self.first_of(count), self.first_of(count, 1)
        with self.when(first < stop), self.loop(stop - first) as index:
            yield first + index

    def first_of(self, count: int, later: int = 0) -> Value:
        assert self.chunk is not None
        return divmod((self.chunk + later) * count, self.chunks)[0]

    def outermost(self, shape: Sequence[int]) -> Iterator[Position]:
        """All positions, or this chunk's."""
        if self.chunk is None:
            yield from self.positions(shape)
            return
        cut = next((n for n in range(1, len(shape)) if math.prod(shape[:n]) >= 2 * self.chunks), len(shape))
        for flat in self.own(math.prod(shape[:cut])):
            for rest in self.positions(shape[cut:]):
                yield (*self.unravel(flat, shape[:cut]), *rest)

    def blocks(self, size: int, block: int, is_split: bool = False) -> Iterator[tuple[Any, int]]:
        """The start and length of each block: once inside a loop over the full ones, then the rest."""
        chunk = self.chunk if is_split else None
        if size >= block:
            for index in self.each(size // block) if chunk is None else self.own(size // block):
                yield index * block, block
        if size % block:
            with self.when(None if chunk is None else chunk.equals(self.chunks - 1)):
                yield size - size % block, size % block
