"""What an operator's handler works with: new arrays, and the list of loops that fill them."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import torch

from td_deep.compiler.arrays import Array, Buffer, Element, Home, Layout, squeezed, strides_for
from td_deep.compiler.emitter import Emitter
from td_deep.compiler.graph import Ref
from td_deep.compiler.loops import Lines, Loop, Map, Transpose
from td_deep.compiler.values import Position, Value

TILE = 8  # smaller matrices are not worth transposing


class Preferences(Protocol):
    """How a machine likes its memory. None of this changes a result."""

    @property
    def transposes(self) -> bool:
        """Whether to copy a matrix that would be read across its rows."""

    @property
    def fetches_early(self) -> bool:
        """Whether a few numbers from a large table get a loop of their own, which can come early."""

    def padding(self, row: int, dtype: torch.dtype) -> int:
        """Elements to leave after each row of a matrix."""


def allocate(
    ref: Ref, axes: Sequence[int] | None, machine: Preferences | None, temporary: bool = True
) -> Array:
    long = squeezed([ref.shape[axis] for axis in axes] if axes is not None else ref.shape)
    is_matrix = machine and 2 <= len(long) <= 2 + machine.transposes and long[-2] > 2
    padding = machine.padding(long[-1], ref.dtype) if machine and is_matrix else 0
    home = Home.ROW if not temporary else Home.REGISTER if ref.size == 1 else Home.SCRATCH
    buffer = Buffer(ref.dtype, ref.size + (padding and padding * math.prod(long[:-1])), home, temporary)
    return Array.stored(
        ref.shape, Layout(buffer, strides_for(ref.shape, axes, padding)), strides_for(ref.shape, axes)
    )


class Workspace:
    def __init__(self, machine: Preferences) -> None:
        self.machine = machine
        self.loops: list[Loop] = []
        self.copies: dict[Any, Array] = {}  # of stored arrays, in another order

    def empty(self, ref: Ref | Array, axes: Sequence[int] | None = None, padded: bool = True) -> Array:
        return allocate(Ref(ref.shape, ref.dtype), axes, self.machine if padded else None)

    def lazy(
        self, result: Ref | Array, element: Element, operands: Iterable[Any] = (), gathers: bool = False
    ) -> Array:
        """An array whose elements may read the operands anywhere."""
        arrays = [operand for operand in operands if isinstance(operand, Array)]
        reads = frozenset().union(*(array.buffers for array in arrays))
        depth = 1 + max((array.depth for array in arrays), default=0)
        return Array(
            result.shape,
            result.dtype,
            element,
            reads,
            strides_for(result.shape),
            gathers=gathers,
            depth=depth,
        )

    def constant(self, result: Ref | Array, number: Any) -> Array:
        grain = (0,) * len(result.shape)
        return Array(result.shape, result.dtype, lambda *_: number, frozenset(), grain, regular=True)

    def pointwise(self, result: Ref | Array, formula: Callable[..., Value], *operands: Array) -> Array:
        arrays = [operand.broadcast(result.shape) for operand in operands]
        axes = next((array.axes for array in arrays if not array.is_broadcast), None)
        arrays = [self.along(array, axes) for array in arrays]
        return Array(
            result.shape,
            result.dtype,
            lambda code, position: formula(*(array.at(code, position) for array in arrays)),
            frozenset().union(*(array.reads for array in arrays)),
            strides_for(result.shape, axes),
            regular=all(array.regular for array in arrays),
            gathers=any(array.gathers for array in arrays),
            depth=1 + max(array.depth for array in arrays),
        )

    def fill(self, target: Array, source: Array, condition: Array | None = None) -> None:
        if target.size:
            axes = target.axes
            target, source = target.arranged(axes), source.broadcast(target.shape).arranged(axes)
            loop = Map(
                target.shape, set(source.reads), set(target.reads), [(target, source)], condition=condition
            )
            self.loops.append(loop)

    def copy(self, array: Array) -> Array:
        result = self.empty(array, array.axes)
        self.fill(result, array)
        return result

    def store(self, array: Array) -> Array:
        """Computed now, once, for all that read it."""
        return self.copy(array) if array.layout is None else array

    def pack(self, array: Array) -> Array:
        """Stored in row-major order, with no gaps."""
        if array.is_packed:
            return array
        result = self.empty(array, padded=False)
        self.fill(result, self.along(array, result.axes))
        return result

    def along(self, array: Array, axes: Sequence[int] | None) -> Array:
        """The same elements, quick to read in the order of these axes."""
        if not (self.machine.transposes and array.layout and axes and len(axes) > 1):
            return array
        strides, inner = array.layout.strides, axes[-1]
        across = next((axis for axis in axes[:-1] if strides[axis] == 1), None)
        if across is None or strides[inner] <= 1 or min(array.shape[across], array.shape[inner]) < TILE:
            return array
        if (key := (array.layout, array.shape, tuple(axes))) not in self.copies:
            result = self.copies[key] = self.empty(array, axes)
            order = [*(axis for axis in axes[:-1] if axis != across), across, inner]
            target, source = result.arranged(order), array.arranged(order)
            self.loops.append(
                Transpose(target.shape, set(source.buffers), set(target.buffers), target, source)
            )
        return self.copies[key]

    def lines(
        self,
        shape: Sequence[int],
        visit: Callable[[Emitter, Position], None],
        target: Array,
        operands: Iterable[Any],
        contiguous: bool = False,
    ) -> None:
        """`visit` changes the target, in parts that no other position touches."""

        def widened(code: Emitter, position: Position) -> None:
            moving = iter(position)
            visit(code, tuple(0 if size == 1 else next(moving) for size in shape))

        reads = target.buffers.union(*(array.buffers for array in operands if isinstance(array, Array)))
        if 0 not in shape:
            self.loops.append(Lines(squeezed(shape), set(reads), set(target.buffers), widened, contiguous))
