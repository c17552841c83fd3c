"""Memory for the generated code's intermediate results."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
from llvmlite import ir

from td_deep.population.native.arrays import Array, Buffer, Layout, Position, row_major
from td_deep.population.native.scalars import Emitter, memory_type
from td_deep.population.native.trace import Ref

TILE = 8


class Workspace:
    def __init__(self, code: Emitter, allocate: Callable[[int], Buffer], vector_bytes: int) -> None:
        self.code, self.allocate, self.vector_bytes = code, allocate, vector_bytes

    def empty(self, shape: Sequence[int], dtype: torch.dtype) -> Array:
        buffer = self.allocate(torch.Size(shape).numel() * dtype.itemsize)
        return Array(self.code, shape, dtype, Layout(buffer, row_major(shape)))

    def lazy(self, result: Ref, element: Callable[[Position], Any], operands: Iterable[Any] = ()) -> Array:
        return Array(
            self.code, result.shape, result.dtype, element, [a for a in operands if isinstance(a, Array)]
        )

    def copy(self, array: Array) -> Array:
        result = self.empty(array.shape, array.dtype)
        if is_transposed(array):
            self.code.for_each(array.shape[:-2], lambda outer: self._transpose(array, result, outer))
        else:
            result.fill(array)
        return result

    def settle(self, array: Array) -> Array:
        """Compute the array now, once, for all that read it. A single number stays in a register."""
        if array.size == 1:
            number = array.at((0,) * len(array.shape))
            array.source, array.operands = lambda _: number, []
        else:
            array.source = self.copy(array).source
        return array

    def pack(self, array: Array) -> Array:
        """The same elements, stored in row-major order."""
        if array.is_packed:
            return array
        if array.packed is None:
            array.packed = self.copy(array)
        return array.packed

    def load_vector(self, array: Array, position: Position, length: int) -> Any:
        kind = ir.VectorType(memory_type(array.dtype), length)
        return self.code.builder.load(array.address(position), typ=kind, align=array.dtype.itemsize)

    def store_vector(self, array: Array, position: Position, vector: Any) -> None:
        self.code.builder.store(vector, array.address(position), align=array.dtype.itemsize)

    def _transpose(self, source: Array, result: Array, outer: Position) -> None:
        """Square tiles go through registers: interleaving the halves log2(TILE) times transposes one."""
        rows, columns = source.shape[-2:]
        code, half = self.code, TILE // 2
        mask_type = ir.VectorType(ir.IntType(32), TILE)
        masks = [mask_type([start + i // 2 + TILE * (i % 2) for i in range(TILE)]) for start in (0, half)]

        def tile(position: Position) -> None:
            # The last tile overlaps its neighbor rather than run over the edge.
            row, column = (
                code.number(index * TILE).call("smin", size - TILE)
                for index, size in zip(position, (rows, columns), strict=True)
            )
            lines = [self.load_vector(source, (*outer, row, column + i), TILE) for i in range(TILE)]
            for _ in range(TILE.bit_length() - 1):
                lines = [
                    code.builder.shuffle_vector(lines[i], lines[i + half], mask)
                    for i in range(half)
                    for mask in masks
                ]
            for i, line in enumerate(lines):
                self.store_vector(result, (*outer, row + i, column), line)

        code.for_each((-(-rows // TILE), -(-columns // TILE)), tile)


def is_transposed(array: Array) -> bool:
    if array.layout is None or len(array.shape) < 2 or min(array.shape[-2:]) < TILE:
        return False
    return array.layout.strides[-2] == 1 and array.layout.strides[-1] > 1
