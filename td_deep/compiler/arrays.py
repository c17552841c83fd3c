"""Tensors in the generated code: stored in a buffer, or computed wherever an element is read."""

import enum
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import torch

from td_deep.compiler.values import Affine, Position, Value

if TYPE_CHECKING:
    from td_deep.compiler.emitter import Emitter

Element = Callable[["Emitter", Position], Any]


class Home(enum.Enum):
    ROW = enum.auto()  # a run's own part of main memory
    CHIP = enum.auto()  # a thread block's shared memory
    SCRATCH = enum.auto()  # main memory that holds nothing between phases
    TABLE = enum.auto()  # shared by all runs, and reached through a table of addresses
    REGISTER = enum.auto()  # a single number, of which every thread has a copy
    NOWHERE = enum.auto()  # read only by the loop that makes it, so never stored


@dataclass(eq=False)
class Buffer:
    dtype: torch.dtype
    length: int
    home: Home
    temporary: bool = True
    start: int = 0  # in bytes from the start of its home; for a table, its number
    number: int = field(default_factory=itertools.count().__next__)  # breaks ties, so that the code repeats

    @property
    def bytes(self) -> int:
        return self.length * self.dtype.itemsize


class Layout(NamedTuple):
    """Which element of a buffer goes with each position. An axis of length 1 has a stride of 0."""

    buffer: Buffer
    strides: tuple[int, ...]
    offset: int = 0

    def locate(self, position: Position) -> Affine:
        total = Affine(constant=self.offset)
        for index, stride in zip(position, self.strides, strict=True):
            if stride and index != 0:
                total += Affine.of(index) * stride
        return total


Access = Layout | Buffer  # a bare buffer may be touched anywhere


def buffer_of(access: Access) -> Buffer:
    return access if isinstance(access, Buffer) else access.buffer


def strides_for(shape: Sequence[int], axes: Sequence[int] | None = None, padding: int = 0) -> tuple[int, ...]:
    """Packed with `axes` from outermost to innermost, and with padding after each innermost row."""
    strides, step = [0] * len(shape), 1
    for axis in reversed(range(len(shape)) if axes is None else axes):
        if shape[axis] != 1:
            strides[axis], step, padding = step, step * shape[axis] + padding, 0
    return tuple(strides)


@dataclass(frozen=True, eq=False)
class Array:
    shape: tuple[int, ...]
    dtype: torch.dtype
    element: Element
    reads: frozenset[Access]
    grain: tuple[int, ...]  # the strides that it would best be stored with; the same on every machine
    layout: Layout | None = None  # if it is stored
    regular: bool = False  # whether an element depends on its position through layouts alone
    gathers: bool = False  # whether it reads at places that are only known at run time
    depth: int = 0  # of the expression
    is_copy: bool = False  # its elements are those of the one layout that it reads

    @classmethod
    def stored(cls, shape: Sequence[int], layout: Layout, grain: tuple[int, ...]) -> "Array":
        def element(code: "Emitter", position: Position) -> Value:
            return code.load(layout, position)

        return cls(tuple(shape), layout.buffer.dtype, element, frozenset([layout]), grain, layout, True)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def buffers(self) -> frozenset[Buffer]:
        return frozenset(map(buffer_of, self.reads))

    @property
    def is_broadcast(self) -> bool:
        return any(size > 1 and not step for size, step in zip(self.shape, self.grain, strict=True))

    @property
    def axes(self) -> list[int]:
        """Those that are not of length 1, from the outermost in memory to the innermost."""
        long = [axis for axis, size in enumerate(self.shape) if size != 1]
        return long if self.is_broadcast else sorted(long, key=lambda axis: -self.grain[axis])

    @property
    def is_packed(self) -> bool:
        return self.layout is not None and self.layout.strides == strides_for(self.shape)

    def at(self, code: "Emitter", position: Position) -> Value:
        if self.layout is not None:
            return code.load(self.layout, position)
        position = tuple(0 if size == 1 else index for index, size in zip(position, self.shape, strict=True))
        return code.remember((self, position), lambda: code.value(self.element(code, position), self.dtype))

    def only(self, code: "Emitter") -> Value:
        return self.at(code, (0,) * len(self.shape))

    def write(self, code: "Emitter", position: Position, number: Any) -> None:
        assert self.layout is not None
        code.store(self.layout, position, number)

    def view(self, shape: Sequence[int], origin: Callable[[Position], Position]) -> "Array":
        """The array whose element at a position is this one's at `origin(position)`, an affine map."""
        zero = (0,) * len(shape)
        first: Any = origin(zero)
        moves: list[Any] = [
            first if size == 1 else origin(replace_at(zero, axis, 1)) for axis, size in enumerate(shape)
        ]

        def along(strides: tuple[int, ...]) -> tuple[int, tuple[int, ...]]:
            offset, *places = (sum(map(int.__mul__, strides, at)) for at in (first, *moves))
            return offset, tuple(place - offset for place in places)

        def moved(layout: Layout) -> Layout:
            offset, strides = along(layout.strides)
            return Layout(layout.buffer, strides, layout.offset + offset)

        grain = along(self.grain)[1]
        if self.layout is not None:
            return Array.stored(shape, moved(self.layout), grain)
        reads = frozenset(moved(read) if isinstance(read, Layout) else read for read in self.reads)
        return Array(
            tuple(shape),
            self.dtype,
            lambda code, position: self.at(code, origin(position)),
            reads,
            grain,
            regular=self.regular,
            gathers=self.gathers,
            depth=self.depth + 1,
            is_copy=self.is_copy,
        )

    def arranged(self, axes: Sequence[int]) -> "Array":
        """With these axes, in this order. Those left out must be of length 1."""
        places = [axes.index(axis) if axis in axes else None for axis in range(len(self.shape))]
        if list(axes) == list(range(len(self.shape))):
            return self
        return self.view(
            [self.shape[axis] for axis in axes],
            lambda position: tuple(0 if place is None else position[place] for place in places),
        )

    def broadcast(self, shape: Sequence[int]) -> "Array":
        if tuple(shape) == self.shape:
            return self
        extra = len(shape) - len(self.shape)
        return self.view(
            shape,
            lambda position: tuple(0 if n == 1 else position[extra + i] for i, n in enumerate(self.shape)),
        )

    def reshaped(self, shape: Sequence[int]) -> "Array":
        """Where only axes of length 1 come and go; else the array must be packed."""
        if squeezed(shape) != squeezed(self.shape):
            assert self.layout is not None
            return Array.stored(shape, self.layout._replace(strides=strides_for(shape)), strides_for(shape))

        def origin(position: Position) -> Position:
            moving = (index for index, size in zip(position, shape, strict=True) if size != 1)
            return tuple(0 if size == 1 else next(moving) for size in self.shape)

        return self if tuple(shape) == self.shape else self.view(shape, origin)


def squeezed(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(size for size in shape if size != 1)


def replace_at(position: Sequence[Any], dim: int, index: Any) -> tuple[Any, ...]:
    dim %= max(len(position), 1)
    return (*position[:dim], index, *position[dim + 1 :])[: len(position)]
