"""Tensors in the generated code: stored in a buffer, or computed wherever an element is read."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from td_deep.population.native.scalars import Emitter, Index, Scalar, memory_type, register_type

Position = tuple[Index, ...]


@dataclass(frozen=True, eq=False)
class Buffer:
    pointer: Any
    temporary: bool


@dataclass(frozen=True)
class Layout:
    buffer: Buffer
    strides: tuple[int, ...]
    offset: int = 0

    def locate(self, position: Position) -> Index:
        total: Index = self.offset
        for index, stride in zip(position, self.strides, strict=True):
            if stride and index != 0:
                term = index if stride == 1 else index * stride
                total = term if total == 0 else total + term
        return total


def row_major(shape: Sequence[int]) -> tuple[int, ...]:
    return tuple(math.prod(shape[dim + 1 :]) for dim in range(len(shape)))


class Array:
    def __init__(
        self,
        code: Emitter,
        shape: Sequence[int],
        dtype: torch.dtype,
        source: Layout | Callable[[Position], Any],
        operands: Iterable["Array"] = (),
    ) -> None:
        self.code, self.shape, self.dtype = code, tuple(shape), dtype
        self.source = source
        self.operands = list(operands)
        self.elementwise = False  # each element reads only its own position in the operands
        self.packed: Array | None = None  # a row-major copy, once one is made

    @property
    def layout(self) -> Layout | None:
        return self.source if isinstance(self.source, Layout) else None

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_packed(self) -> bool:
        if self.layout is None:
            return False
        strides = zip(self.shape, self.layout.strides, row_major(self.shape), strict=True)
        return all(size == 1 or have == want for size, have, want in strides)

    def reads(self, buffer: Buffer, seen: set["Array"]) -> bool:
        if self in seen:
            return False
        seen.add(self)
        return (
            self.layout.buffer is buffer if self.layout else any(a.reads(buffer, seen) for a in self.operands)
        )

    def can_overwrite(self, old: "Array", seen: set["Array"]) -> bool:
        """Whether each element reads at most that element of `old` which it would replace."""
        assert old.layout is not None
        if self is old or self in seen:
            return True
        seen.add(self)
        if self.layout is None and self.elementwise and self.shape == old.shape:
            return all(operand.can_overwrite(old, seen) for operand in self.operands)
        return not self.reads(old.layout.buffer, set())

    def at(self, position: Position) -> Scalar:
        position = tuple(0 if size == 1 else index for index, size in zip(position, self.shape, strict=True))
        return self.code.remember((self, position), lambda: self._element(position))

    def broadcast_at(self, position: Position) -> Scalar:
        return self.at(position[len(position) - len(self.shape) :])

    def _element(self, position: Position) -> Scalar:
        if not isinstance(self.source, Layout):
            return self.code.number(self.source(position), self.dtype)
        loaded = self.code.builder.load(self.address(position), typ=memory_type(self.dtype))
        return Scalar(self.code, self.code.builder.trunc(loaded, register_type(self.dtype)), self.dtype)

    def address(self, position: Position) -> Any:
        assert self.layout is not None
        offset = self.code.number(self.layout.locate(position)).value
        return self.code.builder.gep(
            self.layout.buffer.pointer, [offset], inbounds=True, source_etype=memory_type(self.dtype)
        )

    def write(self, position: Position, number: Any) -> None:
        value = self.code.number(number, self.dtype).value
        self.code.builder.store(
            self.code.builder.zext(value, memory_type(self.dtype)), self.address(position)
        )

    def update(self, position: Position, change: Callable[[Scalar], Scalar]) -> None:
        self.write(position, change(self._element(position)))

    def fill(self, source: "Array") -> None:
        if self.is_packed and source.is_packed and self.shape == source.shape and len(self.shape) > 1:
            self.reshaped([self.size]).fill(source.reshaped([self.size]))
        else:
            self.code.for_each(
                self.shape, lambda position: self.write(position, source.broadcast_at(position))
            )

    def view(self, shape: Sequence[int], origin: Callable[[Position], Position]) -> "Array":
        """The array whose element at a position is this one's at `origin(position)`, an affine map."""
        if self.layout is None:
            return Array(self.code, shape, self.dtype, lambda position: self.at(origin(position)), [self])
        dims = range(len(shape))
        steps = [(0,) * len(shape)] + [tuple(int(dim == other) for other in dims) for dim in dims]
        offset, *moved = (self.layout.locate(origin(step)) for step in steps)
        strides: Any = tuple(
            0 if size == 1 else place - offset for size, place in zip(shape, moved, strict=True)
        )
        return Array(self.code, shape, self.dtype, Layout(self.layout.buffer, strides, offset))  # type: ignore[arg-type]

    def reshaped(self, shape: Sequence[int]) -> "Array":
        assert self.layout is not None
        return Array(
            self.code, shape, self.dtype, Layout(self.layout.buffer, row_major(shape), self.layout.offset)
        )


def replace_at(position: Position, dim: int, index: Index) -> Position:
    dim %= max(len(position), 1)
    return (*position[:dim], index, *position[dim + 1 :])[: len(position)]
