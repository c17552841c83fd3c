"""Each kind of loop, on one core's vector registers."""

import math
from collections.abc import Iterator, Sequence

import torch

from td_deep.compiler.arrays import Home, Layout, strides_for
from td_deep.compiler.cpu import teams
from td_deep.compiler.cpu.products import Products
from td_deep.compiler.emitter import Variable
from td_deep.compiler.loops import Lines, Loop, Map, Product, Reduce, Transpose
from td_deep.compiler.values import Position, Value, lanes_from, type_of
from td_deep.compiler.workspace import TILE


class Core(Products):
    def __init__(
        self, declarations: dict[str, str], bases: dict[Home, str], vector_bytes: int, label: str
    ) -> None:
        super().__init__(declarations, bases, torch.int64)
        self.vector_bytes = vector_bytes
        self.parts: list[Core] = []  # a function for each large loop, which does one chunk of it
        self.label = label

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
