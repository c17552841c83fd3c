"""Each kind of loop, on one core's vector registers."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import torch

from td_deep.compiler.arrays import Home, Layout, strides_for
from td_deep.compiler.cpu import teams
from td_deep.compiler.emitter import Emitter, Variable
from td_deep.compiler.loops import Lines, Loop, Map, Product, Reduce, Transpose
from td_deep.compiler.values import Affine, Position, Value, lanes_from, type_of
from td_deep.compiler.workspace import TILE

LEAST_SIDE = 48  # of a product's chunk
DEEP, STRETCH = 768, 128  # terms of a product's sums: beyond so many, so many are taken at a time
MOST_PARTIAL_SUMS = 2**16


class Split(NamedTuple):
    """How a product is cut into chunks."""

    axis: int  # of [batch, rows, columns]
    chunks: int
    panel: int  # the width of a tile
    is_deep: bool


class Core(Emitter):
    def __init__(
        self, declarations: dict[str, str], bases: dict[Home, str], vector_bytes: int, label: str
    ) -> None:
        super().__init__(declarations, bases, torch.int64)
        self.vector_bytes = vector_bytes
        self.parts: list[Core] = []  # a function for each large loop, which does one chunk of it
        self.label = label
        self.chunk: Value | None = None
        self.chunks = 1

    def emit_loop(self, loop: Loop) -> None:
        with self.when_set(loop.condition):
            if (chunks := teams.chunks_of(loop)) > 1:
                self.share(loop, self.split(loop, chunks).chunks if isinstance(loop, Product) else chunks)
            else:
                self.visit(loop)

    def visit(self, loop: Loop) -> None:
        match loop:
            case Product():
                self.product(loop)
            case Map():
                self.map(loop)
            case Transpose():
                self.transpose(loop)
            case Reduce():
                self.reduce(loop)
            case Lines():
                lanes = self.vector_bytes // 4 if loop.contiguous else 1
                for position in self.vectors(loop.shape, lanes):
                    loop.visit(self, position)

    def share(self, loop: Loop, chunks: int) -> None:
        part = Core(self.declarations, self.bases, self.vector_bytes, f"{self.label}.{len(self.parts)}")
        part.chunk, part.chunks = Value(part, "%chunk", torch.int64), chunks
        needed = sorted(loop.read_buffers & self.registers.keys(), key=lambda buffer: buffer.number)
        passed = f"ptr {self.reserve(f'[{len(needed)} x i64]')}"
        for slot, buffer in enumerate(needed):
            self.line(f"store {self.registers[buffer].get()}, {self.pointer(passed, 'i64', slot)}")
            place = part.pointer("ptr %registers", "i64", slot)
            number = part.emit(f"load {type_of(buffer.dtype)}, {place}", buffer.dtype)
            part.registers[buffer] = Variable(part, buffer.dtype, initial=number)
        part.visit(loop)
        with part.when(part.faulted.get()):
            part.line(f"store i8 1, {self.bases[Home.ROW]}")
        self.parts.append(part)
        bases = ", ".join(self.bases.values())
        self.line(f"call void @share(ptr %board, ptr {part.label}, {bases}, {passed}, i64 {chunks})")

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

    def vectors(self, shape: Sequence[int], lanes: int) -> Iterator[Position]:
        splits_rows = math.prod(shape[:-1]) < self.chunks
        for outer in (self.positions if splits_rows else self.outermost)(shape[:-1]):
            if not shape:
                yield ()
            for start, length in self.blocks(shape[-1] if shape else 0, lanes, splits_rows):
                yield (*outer, lanes_from(start, length))

    def map(self, loop: Map) -> None:
        shape, layouts = (
            loop.shape,
            [access for access in loop.reads | loop.writes if isinstance(access, Layout)],
        )
        regular = all(source.regular for _, source in loop.assignments)
        lanes = self.vector_bytes // min(max(4, *(layout.buffer.dtype.itemsize for layout in layouts)), 8)
        if shape and regular and all(a.strides == strides_for(shape) or not any(a.strides) for a in layouts):
            shape = (*[1] * (len(shape) - 1), loop.size)  # as one long row
        if len(shape) == 1 and any(source.gathers for _, source in loop.assignments):
            lanes = 1  # no load would be shared
        for position in self.vectors(shape, lanes):
            loop.visit(self, position)

    def reduce(self, loop: Reduce) -> None:
        lanes, dtype = loop.lanes, loop.result.dtype
        for outer in self.outermost(loop.shape):
            partial = Variable(self, dtype, lanes, loop.neutral)
            for start, length in self.blocks(loop.terms.shape[-1], lanes):
                terms = loop.terms.at(self, (*outer, lanes_from(start, length)))
                if length < lanes:
                    rest = self.value(loop.neutral, dtype).spread(max(length, 2))
                    places = [lane if lane < length else rest.lanes for lane in range(lanes)]
                    terms = terms.spread(rest.lanes).pick(places, rest)
                partial.set(loop.combine(partial.get(), terms))
            total = partial.get()
            while half := total.lanes // 2:
                total = loop.combine(total.pick([*range(half)]), total.pick([*range(half, 2 * half)]))
            loop.result.write(self, outer, total)

    def transpose(self, loop: Transpose) -> None:
        """Square tiles go through registers: interleaving the halves log2(side) times transposes one."""
        *batch, rows, columns = loop.shape
        lanes = self.vector_bytes // loop.result.dtype.itemsize
        side = 2 * TILE if min(rows, columns, lanes) >= 2 * TILE else TILE
        half = side // 2
        masks = [[start + i // 2 + side * (i % 2) for i in range(side)] for start in (0, half)]
        for *outer, down, across in self.outermost([*batch, -(-rows // side), -(-columns // side)]):
            # The last tile overlaps its neighbor rather than run over the edge.
            row, column = (
                self.value(index * side).call("smin", size - side)
                for index, size in ((down, rows), (across, columns))
            )
            lines = [loop.source.at(self, (*outer, lanes_from(row, side), column + i)) for i in range(side)]
            for _ in range(side.bit_length() - 1):
                lines = [lines[i].pick(mask, lines[i + half]) for i in range(half) for mask in masks]
            for i, line in enumerate(lines):
                loop.result.write(self, (*outer, row + i, lanes_from(column, side)), line)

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
        chunks = max(1, min(chunks, loop.result.shape[axis] // LEAST_SIDE))
        is_deep = loop.left.shape[-1] > DEEP and rows * columns <= chunks * MOST_PARTIAL_SUMS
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
        (_, *sides), depth, dtype = loop.result.shape, loop.left.shape[-1], loop.result.dtype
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
        for stretch in self.each(-(-depth // STRETCH)):
            steps = (depth - stretch * STRETCH).call("smin", STRETCH)
            for rows, columns in self.tiles(loop, split):
                totals = [
                    [Variable(self, dtype, place(r, c)[1], partial(r, c)) for c in columns] for r in rows
                ]
                with self.loop(steps) as k:
                    self.accumulate(loop, item, stretch * STRETCH + k, rows, columns, totals)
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
        for down, line in zip(rows, totals, strict=True):
            factor = loop.left.at(self, (item, down, k))
            for column, total in zip(columns, line, strict=True):
                total.set(factor.fma(loop.right.at(self, (item, k, column)), total.get()))

    def tile(self, loop: Product, item: Any, rows: list[Any], columns: list[Any]) -> None:
        dtype, depth, height = loop.result.dtype, loop.left.shape[-1], len(rows)
        lengths = [getattr(column, "count", 1) for column in columns]
        totals = [[Variable(self, dtype, length, 0) for length in lengths] for _ in range(height)]
        for k in self.each(depth, depth if depth <= 2 else 1):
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
