"""Each kind of loop, on one core's vector registers."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any

import torch

from td_deep.compiler.arrays import Home, Layout, strides_for
from td_deep.compiler.emitter import Emitter, Variable
from td_deep.compiler.loops import Lines, Loop, Map, Product, Reduce, Transpose
from td_deep.compiler.values import Affine, Position, Value, lanes_from, type_of
from td_deep.compiler.workspace import TILE


class Core(Emitter):
    def __init__(self, declarations: dict[str, str], bases: dict[Home, str], vector_bytes: int) -> None:
        super().__init__(declarations, bases, torch.int64)
        self.vector_bytes = vector_bytes

    def emit_loop(self, loop: Loop) -> None:
        with self.when_set(loop.condition):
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

    def blocks(self, size: int, block: int) -> Iterator[tuple[Any, int]]:
        """The start and length of each block: once inside a loop over the full ones, then the rest."""
        if size >= block:
            with self.loop(size // block) as index:
                yield index * block, block
        if size % block:
            yield size - size % block, size % block

    def vectors(self, shape: Sequence[int], lanes: int) -> Iterator[Position]:
        for outer in self.positions(shape[:-1]):
            if not shape:
                yield ()
            for start, length in self.blocks(shape[-1] if shape else 0, lanes):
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
        for outer in self.positions(loop.shape):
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
        for *outer, down, across in self.positions([*batch, -(-rows // side), -(-columns // side)]):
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

    def product(self, loop: Product) -> None:
        """In tiles whose sums stay in registers: AVX-512 has 32 and most others 16, less the factors'."""
        batch, rows, columns = loop.result.shape
        lanes = self.vector_bytes // loop.result.dtype.itemsize
        across, sums = (4, 24) if self.vector_bytes == 64 else (2, 12)
        for (item,) in self.positions([batch]):
            for column, width in self.blocks(columns, across * lanes):
                vectors = _cover(width, lanes)
                most = min(8, sums // len(vectors))
                height = next((h for h in range(most, most // 2, -1) if rows % h == 0 and rows < 96), most)
                for row, count in self.blocks(rows, height):
                    self.tile(
                        loop, item, row, count, [lanes_from(column + at, length) for at, length in vectors]
                    )

    def tile(self, loop: Product, item: Any, row: Any, height: int, columns: list[Any]) -> None:
        dtype, depth = loop.result.dtype, loop.left.shape[-1]
        lengths = [getattr(column, "count", 1) for column in columns]
        totals = [[Variable(self, dtype, length, 0) for length in lengths] for _ in range(height)]
        rows = [Affine.of(row) + down for down in range(height)]
        for k in self.each(depth, depth if depth <= 2 else 1):
            for down, line in zip(rows, totals, strict=True):
                factor = loop.left.at(self, (item, down, k))
                for column, total in zip(columns, line, strict=True):
                    total.set(factor.fma(loop.right.at(self, (item, k, column)), total.get()))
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


def _cover(width: int, lanes: int) -> list[tuple[int, int]]:
    """The offsets and lengths of vectors that cover a width. LLVM handles only powers of two well."""
    rest = [2**bit for bit in reversed(range(lanes.bit_length())) if width % lanes & 2**bit]
    lengths = [lanes] * (width // lanes) + rest
    return list(zip(itertools.accumulate(lengths, initial=0), lengths, strict=False))
