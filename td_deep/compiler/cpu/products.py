"""Matrix products, in tiles whose sums stay in registers."""

import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

from td_deep.compiler.arrays import strides_for
from td_deep.compiler.cpu.chunks import Chunked
from td_deep.compiler.emitter import Variable
from td_deep.compiler.loops import Product
from td_deep.compiler.values import Affine, Value, lanes_from, type_of

LEAST_SIDE, LEAST_DEEP_SIDE = 48, 120  # of a product's chunk
DEEP, STRETCH = 768, 128  # terms of a product's sums: beyond so many, so many are taken at a time
MOST_PARTIAL_SUMS = 2**16


class Split(NamedTuple):
    """How a product is cut into chunks."""

    axis: int  # of [batch, rows, columns]
    chunks: int
    panel: int  # the width of a tile
    is_deep: bool


class Products(Chunked):
    vector_bytes: int

    def tile_shape(self, loop: Product, width: int) -> tuple[int, list[tuple[int, int]]]:
        """Its height, and its vectors. AVX-512 has 32 registers and most others 16, less the factors'."""
        rows, vectors = loop.result.shape[1], _cover(width, self.vector_bytes // loop.result.dtype.itemsize)
        most = min(8, (24 if self.vector_bytes == 64 else 12) // len(vectors))
        return next((h for h in range(most, most // 2, -1) if rows % h == 0 and rows < 96), most), vectors

    def split(self, loop: Product, chunks: int) -> Split:
        """A chunk should read little twice, and a deep one's partial sums must fit on the stack."""
        batch, rows, columns = loop.result.shape
        panel = (4 if self.vector_bytes == 64 else 2) * self.vector_bytes // loop.result.dtype.itemsize
        if chunks == 1 or max(rows, columns) < 2 * LEAST_SIDE:
            return Split(0, min(chunks, batch), panel, False)
        axis = 1 if rows >= columns or rows >= 4 * LEAST_SIDE else 2
        chunks = max(
            2, min(chunks, loop.result.shape[axis] // (LEAST_DEEP_SIDE if loop.depth > DEEP else LEAST_SIDE))
        )
        is_deep = loop.depth > DEEP and rows * columns <= chunks * MOST_PARTIAL_SUMS
        return Split(axis, chunks, panel, is_deep)

    def product(self, loop: Product) -> None:
        """In tiles whose sums stay in registers."""
        split = self.split(loop, self.chunks)
        for (item,) in (self.positions if split.axis else self.outermost)(loop.result.shape[:1]):
            if split.is_deep:
                self.deep_product(loop, item, split)
                continue
            for rows, columns in self.tiles(loop, split):
                self.tile(loop, item, rows, columns)

    def tiles(self, loop: Product, split: Split) -> Iterator[tuple[list[Any], list[Any]]]:
        _, rows, columns = loop.result.shape
        for column, width in self.blocks(columns, split.panel, split.axis == 2):
            height, vectors = self.tile_shape(loop, width)
            if split.axis == 1:  # a chunk has the same rows in every panel
                height = min(self.tile_shape(loop, each)[0] for each in _widths(columns, split.panel))
            for row, count in self.blocks(rows, height, split.axis == 1):
                lines = [Affine.of(row) + down for down in range(count)]
                yield lines, [lanes_from(column + at, length) for at, length in vectors]

    def deep_product(self, loop: Product, item: Any, split: Split) -> None:
        """A stretch of k at a time for all of the chunk's tiles, so that its factors stay in the cache."""
        (_, *sides), dtype = loop.result.shape, loop.result.dtype
        heights = (self.tile_shape(loop, each)[0] for each in _widths(sides[1], split.panel))
        block = min(heights) if split.axis == 1 else split.panel
        origin: list[Any] = [0, 0]
        origin[split.axis - 1] = self.first_of(sides[split.axis - 1] // block) * block
        sides[split.axis - 1] = sides[split.axis - 1] // split.chunks + 2 * block
        stack, start = (
            f"ptr {self.reserve(f'[{math.prod(sides)} x {type_of(dtype)}]')}",
            origin[0] * sides[1] + origin[1],
        )

        def place(row: Affine, column: Any) -> tuple[str, int, str]:
            offset, lanes = row * sides[1] + Affine.of(column), getattr(column, "count", 1)
            first = self.value(Affine(offset.terms, offset.constant)) - start
            return (
                type_of(dtype, lanes),
                lanes,
                f"{self.pointer(stack, type_of(dtype), first)}, align {dtype.itemsize}",
            )

        def partial(row: Affine, column: Any) -> Value:
            kind, lanes, address = place(row, column)
            return self.emit(f"load {kind}, {address}", dtype, lanes)

        for index in self.each(math.prod(sides)):
            self.line(f"store {self.value(0, dtype)}, {self.pointer(stack, type_of(dtype), index)}")
        outer, *inner = loop.left.shape[2:]
        length = max(1, STRETCH // math.prod(inner))
        for stretch in self.each(-(-outer // length)):
            steps = self.value(outer - stretch * length).call("smin", length)
            for rows, columns in self.tiles(loop, split):
                totals = [
                    [Variable(self, dtype, place(r, c)[1], partial(r, c)) for c in columns] for r in rows
                ]
                with self.loop(steps) as k:
                    self.accumulate(loop, item, stretch * length + k, rows, columns, totals)
                for row, line in zip(rows, totals, strict=True):
                    for column, total in zip(columns, line, strict=True):
                        self.line(f"store {total.get()}, {place(row, column)[2]}")
        for rows, columns in self.tiles(loop, split):
            for down in self.each(len(rows)):
                for column in columns:
                    loop.finish(self, (item, rows[0] + down, column), partial(rows[0] + down, column))

    def accumulate(
        self,
        loop: Product,
        item: Any,
        k: Any,
        rows: list[Any],
        columns: list[Any],
        totals: list[list[Variable]],
    ) -> None:
        """For one index of the outermost of k's axes."""
        for rest in self.positions(loop.left.shape[3:]):
            places = zip((k, *rest), strides_for(loop.left.shape[2:]), strict=True)
            term = sum((Affine.of(index) * stride for index, stride in places), Affine()) if rest else k
            for down, line in zip(rows, totals, strict=True):
                factor = loop.left.at(self, (item, down, k, *rest))
                for column, total in zip(columns, line, strict=True):
                    total.set(factor.fma(loop.right.at(self, (item, term, column)), total.get()))

    def tile(self, loop: Product, item: Any, rows: list[Any], columns: list[Any]) -> None:
        dtype, depth, height = loop.result.dtype, loop.depth, len(rows)
        lengths = [getattr(column, "count", 1) for column in columns]
        totals = [[Variable(self, dtype, length, 0) for length in lengths] for _ in range(height)]
        for k in self.each(loop.left.shape[2], depth if depth <= 2 else 1):
            self.accumulate(loop, item, k, rows, columns, totals)
        if sum(source.depth for _, source in loop.assignments) * height <= 80:
            for down, line in zip(rows, totals, strict=True):
                for column, total in zip(columns, line, strict=True):
                    loop.finish(self, (item, down, column), total.get())
            return
        # Much follows each sum, so its code is written out for one row only.
        kinds = [type_of(dtype, length) for length in lengths]
        stacks = [f"ptr {self.reserve(f'[{height} x {kind}]')}" for kind in kinds]
        for number, line in enumerate(totals):
            for kind, stack, total in zip(kinds, stacks, line, strict=True):
                self.line(f"store {total.get()}, {self.pointer(stack, kind, number)}")
        for turn in self.each(height):
            for kind, stack, column, length in zip(kinds, stacks, columns, lengths, strict=True):
                sums: Value = self.emit(f"load {kind}, {self.pointer(stack, kind, turn)}", dtype, length)
                loop.finish(self, (item, rows[0] + turn, column), sums)


def _widths(columns: int, panel: int) -> list[int]:
    return [width for width in (min(columns, panel), columns % panel) if width]


def _cover(width: int, lanes: int) -> list[tuple[int, int]]:
    """The offsets and lengths of vectors that cover a width. LLVM handles only powers of two well."""
    rest = [2**bit for bit in reversed(range(lanes.bit_length())) if width % lanes & 2**bit]
    lengths = [lanes] * (width // lanes) + rest
    return list(zip(itertools.accumulate(lengths, initial=0), lengths, strict=False))
