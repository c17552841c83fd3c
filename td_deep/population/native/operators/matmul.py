"""Matrix products, in tiles whose sums stay in vector registers."""

import itertools
from collections.abc import Iterator
from typing import Any

from llvmlite import ir

from td_deep.population.native.arrays import Array, Position
from td_deep.population.native.operators.reductions import add_in_any_order, reduce
from td_deep.population.native.operators.registry import Kind, operator
from td_deep.population.native.operators.views import transpose
from td_deep.population.native.scalars import Index, memory_type
from td_deep.population.native.trace import Ref
from td_deep.population.native.workspace import Workspace

FEW_ROWS = 4  # below this, transposing the right factor would cost more than it saves


@operator(Kind.PRODUCT, "bmm", "mm")
def matmul(space: Workspace, result: Ref, left: Array, right: Array) -> Array:
    *batch, rows, columns = result.shape
    if columns == 1 and rows > 1:
        flipped = Ref((*batch, 1, rows), result.dtype)
        return matmul(space, flipped, _transposed(space, right), _transposed(space, left)).reshaped(
            result.shape
        )
    along_columns = right.layout is not None and right.layout.strides[-1] == 1
    if not result.dtype.is_floating_point or (rows < FEW_ROWS and not along_columns):
        return _dot_products(space, result, left, right)
    right = right if along_columns else space.pack(right)
    product = space.empty(result.shape, result.dtype)
    space.code.for_each(batch, lambda outer: _tiles(space, product, left, right, outer))
    return product


def _transposed(space: Workspace, array: Array) -> Array:
    *batch, rows, columns = array.shape
    return transpose(space, Ref((*batch, columns, rows), array.dtype), array, -2, -1)


def _dot_products(space: Workspace, result: Ref, left: Array, right: Array) -> Array:
    def term(position: Position) -> Any:
        *outer, row, column, inner = position
        return left.at((*outer, row, inner)) * right.at((*outer, inner, column))

    terms = space.lazy(Ref((*result.shape, left.shape[-1]), result.dtype), term)
    return reduce(space, result, terms, -1, add_in_any_order, 0)


def _blocks(space: Workspace, size: int, block: int) -> Iterator[tuple[Index, int]]:
    """The start and length of each block: once inside a loop over the full ones, then the rest."""
    if size >= block:
        with space.code.loop(size // block) as index:
            yield index * block, block
    if size % block:
        yield size - size % block, size % block


def _vectors(width: int, lanes: int) -> list[tuple[int, int]]:
    """The offsets and lengths that cover a width. LLVM handles only powers of two well."""
    lengths = [lanes] * (width // lanes) + [
        2**bit for bit in reversed(range(lanes.bit_length())) if width % lanes & 2**bit
    ]
    return list(zip(itertools.accumulate(lengths, initial=0), lengths, strict=False))


def _tiles(space: Workspace, product: Array, left: Array, right: Array, outer: Position) -> None:
    code, builder = space.code, space.code.builder
    *_, rows, columns = product.shape
    lanes = space.vector_bytes // product.dtype.itemsize
    # AVX-512 has 32 registers, most other processors 16; a few are needed for the factors.
    across, sums = (4, 20) if space.vector_bytes == 64 else (2, 12)

    def spread(number: Any, length: int) -> Any:
        word = ir.IntType(32)
        lone = builder.insert_element(ir.VectorType(number.type, length)(ir.Undefined), number, word(0))
        return builder.shuffle_vector(lone, lone, ir.VectorType(word, length)(None))

    for column, width in _blocks(space, columns, across * lanes):
        vectors = _vectors(width, lanes)
        for row, height in _blocks(
            space, rows, 8 if 8 * len(vectors) <= sums else min(4, sums // len(vectors))
        ):
            totals = {
                (down, offset, length): code.allocate(ir.VectorType(memory_type(product.dtype), length)(None))
                for down in range(height)
                for offset, length in vectors
            }
            with code.loop(left.shape[-1]) as inner:
                lines = {
                    offset: space.load_vector(right, (*outer, inner, column + offset), length)
                    for offset, length in vectors
                }
                for (down, offset, length), total in totals.items():
                    factor = spread(left.at((*outer, row + down, inner)).value, length)
                    builder.store(
                        code.intrinsic("fmuladd", [factor, lines[offset], builder.load(total)]), total
                    )
            for (down, offset, _), total in totals.items():
                space.store_vector(product, (*outer, row + down, column + offset), builder.load(total))
