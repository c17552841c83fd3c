"""Loops as data. Each says what it computes, reads and writes; a machine says how its positions are visited.

The positions of a loop's shape never depend on each other. Whatever does depend on an order is fixed here, so
that all machines give the same bits.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from td_deep.compiler.arrays import Access, Array, Buffer, Home, Layout, buffer_of
from td_deep.compiler.emitter import Emitter
from td_deep.compiler.values import Affine, Position, Value


@dataclass(eq=False)
class Loop:
    shape: tuple[int, ...]
    reads: set[Access]
    writes: set[Access]
    condition: Array | None = field(default=None, kw_only=True)  # a stored flag; without it, nothing is done

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def read_buffers(self) -> set[Buffer]:
        return set(map(buffer_of, self.reads)) | (self.condition.buffers if self.condition else set())

    @property
    def written_buffers(self) -> set[Buffer]:
        return set(map(buffer_of, self.writes))

    @property
    def in_registers(self) -> bool:
        return all(buffer.home is Home.REGISTER for buffer in self.written_buffers)

    def extent(self, access: Access) -> tuple[int, int]:
        """From which element of the buffer to just before which."""
        if not isinstance(access, Layout):
            return 0, access.length
        reach = sum((size - 1) * stride for size, stride in zip(self.shape, access.strides, strict=True))
        return access.offset, access.offset + reach + 1


@dataclass(eq=False)
class Map(Loop):
    """At each position, every target takes its source's element, in turn."""

    assignments: list[tuple[Array, Array]]

    def visit(self, code: Emitter, position: Position) -> None:
        position = tuple(index if isinstance(index, int) else Affine.of(index) for index in position)
        for target, source in self.assignments:
            target.write(code, position, source.at(code, position))


@dataclass(eq=False)
class Product(Map):
    """Each element is a chain of fused multiply-adds, from zero and in the order of k. Maps may follow."""

    result: Array  # [batch, rows, columns]
    left: Array  # [batch, rows, k], or with several axes for k
    right: Array

    @property
    def depth(self) -> int:
        return self.right.shape[1]

    def finish(self, code: Emitter, position: Position, total: Value) -> None:
        with code.scope():
            self.result.write(code, position, total)
            self.visit(code, self.squeezed(position))

    def squeezed(self, position: Position) -> Position:
        """One of the result's, as the maps that follow know it."""
        return tuple(i for i, size in zip(position, self.result.shape, strict=True) if size != 1)


@dataclass(eq=False)
class Transpose(Loop):
    """A copy whose last two axes lie the other way round in the source."""

    result: Array
    source: Array


@dataclass(eq=False)
class Reduce(Loop):
    """Term t of the last axis joins partial result t mod `lanes`. Then the upper half of those joins the
    lower, again and again."""

    result: Array
    terms: Array
    lanes: int
    combine: Callable[[Value, Value], Value]
    neutral: Any


@dataclass(eq=False)
class Lines(Loop):
    """Scans and scatters: at each position, work that has to be done in order."""

    visit: Callable[[Emitter, Position], None]
    contiguous: bool  # whether neighbors along the last axis are neighbors in memory


@dataclass
class Phase:
    """The guard's loops, then the others if the guard holds."""

    opening: list[Loop]
    guard: Array | None  # in a register
    body: list[Loop]

    @property
    def loops(self) -> list[Loop]:
        return self.opening + self.body
