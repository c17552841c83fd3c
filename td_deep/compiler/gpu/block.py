"""Each kind of loop, shared out among the threads of a team of warps, and the stages that they are in.

Single numbers are computed by every thread of the team.
"""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence

import torch

from td_deep.compiler.arrays import Access, Buffer, Home, Layout, buffer_of
from td_deep.compiler.emitter import Emitter, Variable
from td_deep.compiler.gpu import division
from td_deep.compiler.gpu.costs import MOST_UNROLLED, WARP, instructions, uses_tensor_cores
from td_deep.compiler.gpu.products import fma_tiles, tensor_core_tiles
from td_deep.compiler.gpu.stages import Staged, Team
from td_deep.compiler.loops import Lines, Loop, Map, Product, Reduce
from td_deep.compiler.values import Affine, Position, Value, lanes_from

SHARED = "ptr addrspace(3) @shared"
GLOBAL = "ptr addrspace(1)"
BASES = {Home.CHIP: SHARED, Home.ROW: f"{GLOBAL} %row", Home.TABLE: f"{GLOBAL} %tables"}
MOST_FETCHED = 16  # loads under way in a thread, each of which holds registers

Span = tuple[Home, int, int]  # of bytes


class Block(Emitter):
    def __init__(
        self, declarations: dict[str, str], index_type: torch.dtype, threads: int, flushes: bool, tf32: bool
    ) -> None:
        super().__init__(declarations, BASES, index_type)
        self.threads, self.flushes, self.tf32 = threads, flushes, tf32
        self.thread = self.own_number()
        self.read: list[Span] = []  # since the last barrier
        self.written: list[Span] = []
        self.posted: set[Buffer] = set()  # what earlier teams have written

    def own_number(self) -> Value:
        """In the team."""
        return self.value(self.emit("call i32 @thread()", torch.int32) & (self.threads - 1))

    def emit_stages(self, staged: Staged) -> None:
        """After the phase's opening, which the whole block has gone through."""
        whole_block, everyones = self.threads, self.registers
        if whole_block == WARP:
            self.emit_loops(staged.phase.body)
            return
        if not all(loop.in_registers for loop in staged.phase.opening):
            self.barrier(True)
        # So that the assembler knows that all of a warp takes each branch.
        warp = self.emit(f"call i32 @uniform({self.thread.to(torch.int32) >> 5})", torch.int32)
        for number, stage in enumerate(staged.stages):
            if number:
                self.barrier(True)
            for team, loops in stage.items():
                with self.when(
                    None if WARP * team.warps == whole_block else (warp & -team.warps).equals(team.first)
                ):
                    self.registers = dict(everyones)
                    self.emit_team(team, loops, staged)
        self.threads = whole_block

    def emit_team(self, team: Team, loops: Sequence[Loop], staged: Staged) -> None:
        def slot(buffer: Buffer) -> Layout:
            assert staged.board is not None
            start = staged.board.start + staged.slots[buffer]
            return Layout(Buffer(buffer.dtype, 1, staged.board.home, start=start), ())

        def on_the_board(buffers: Iterable[Buffer]) -> list[Buffer]:
            return sorted(staged.slots.keys() & buffers, key=staged.slots.__getitem__)

        self.threads, self.read, self.written = WARP * team.warps, [], []
        self.thread = self.own_number()
        written = {buffer for loop in loops for buffer in loop.written_buffers}
        taken = on_the_board(buffer for loop in loops for buffer in loop.read_buffers)
        taken = [buffer for buffer in taken if buffer in self.posted]
        for buffer in taken:
            self.registers[buffer] = Variable(self, buffer.dtype, initial=self.load(slot(buffer), ()))
        self.emit_loops(loops)
        if written.intersection(taken):
            self.barrier(False)
        for buffer in on_the_board(written):
            self.store(slot(buffer), (), self.registers[buffer].get())
        self.posted |= written

    def barrier(self, whole_block: bool) -> None:
        self.line(f"call void @{'block' if whole_block else 'warp'}_barrier()")
        self.read, self.written = [], []

    def synchronize(self, loop: Loop) -> None:
        reads = _spans(loop, loop.reads | (loop.condition.buffers if loop.condition else set()))
        writes = _spans(loop, loop.writes)
        if _overlap(reads + writes, self.written) or _overlap(writes, self.read):
            self.barrier(self.threads > WARP)  # the loops of a larger team in a stage never meet
        self.read += reads
        self.written += writes

    def emit_loop(self, loop: Loop) -> None:
        self.synchronize(loop)
        with self.when_set(loop.condition):
            match loop:
                case Product():
                    (tensor_core_tiles if uses_tensor_cores(loop, self.tf32) else fma_tiles)(self, loop)
                case Reduce():
                    self.reduce(loop)
                case Map() | Lines() if loop.in_registers:
                    loop.visit(self, ())
                case Map():
                    self.map(loop)
                case Lines():
                    for item in self.share_out(loop.size):
                        loop.visit(self, self.unravel(item, loop.shape))

    def map(self, loop: Map) -> None:
        """A thread takes neighbors along the last axis, and the one before if far reads can overlap."""
        tile, most = [1] * len(loop.shape), MOST_UNROLLED / (1 + instructions(loop))
        for axis in reversed(range(len(tile))[-2 if _far_reads(loop) else -1 :]):
            count = loop.size // math.prod(tile)
            fitting = (n for n in (4, 2) if 2 * count > n * self.threads and loop.shape[axis] % n == 0)
            tile[axis] = next((n for n in fitting if n * math.prod(tile) <= most), 1)
        for item in self.share_out(loop.size // math.prod(tile)):
            corner = self.unravel(item, [size // n for size, n in zip(loop.shape, tile, strict=True)])
            starts = [Affine.of(index) * n for index, n in zip(corner, tile, strict=True)]
            rows = [[start + i for i in range(n)] for start, n in zip(starts[:-1], tile, strict=False)]
            lanes = [[lanes_from(start, tile[-1])] for start in starts[-1:]]
            positions = list(itertools.product(*rows, *lanes))
            self.fetch(loop, positions)
            for position in positions:
                loop.visit(self, position)

    def fetch(self, loop: Map, positions: Sequence[Position]) -> None:
        """Start these positions' reads off chip, since no load can pass a store that may be to its place."""
        for layout, position in list(itertools.product(_far_reads(loop), positions))[:MOST_FETCHED]:
            self.load(layout, position)

    def share_out(self, count: int) -> Iterator[Value]:
        """Each number below `count`, once, in some thread."""
        rounds, rest = divmod(count, self.threads)
        if rounds == 1 and not rest:
            yield self.thread
            return
        with self.loop(rounds + bool(rest)) as turn:
            item = self.thread + turn * self.threads
            with self.when(item < count if rest else None):
                yield item

    def reduce(self, loop: Reduce) -> None:
        """A thread for each partial result. Whole warps take part, as they must in a shuffle."""
        lanes, terms, dtype = loop.lanes, loop.terms.shape[-1], loop.result.dtype
        count = self.threads if loop.in_registers else -(-loop.size * lanes // WARP) * WARP
        for item in self.share_out(count):
            output, lane = divmod(item, lanes)
            outer = self.unravel(output.call("umin", loop.size - 1), loop.shape)
            partial = Variable(self, dtype, initial=loop.neutral)
            for turn in self.each(terms // lanes, 4):
                term = loop.terms.at(self, (*outer, lane + turn * lanes))
                partial.set(loop.combine(partial.get(), term))
            if rest := terms % lanes:
                term = loop.terms.at(self, (*outer, lane.call("umin", rest - 1) + (terms - rest)))
                partial.set(loop.combine(partial.get(), (lane < rest).where(term, loop.neutral)))
            total, half = partial.get(), lanes
            while half := half // 2:
                total = loop.combine(total, self.shuffle(total, half))
            with self.when(None if loop.in_registers else lane.equals(0) & (output < loop.size)):
                loop.result.write(self, outer, total)

    def shuffle(self, value: Value, mask: int) -> Value:
        """The value of the thread whose number differs from this one's by these bits."""

        def exchanged(word: Value) -> Value:
            return self.emit(f"call i32 @shuffle({word}, i32 {mask})", torch.int32)

        if value.dtype.itemsize < 4:
            return exchanged(value.to(torch.int32)).to(value.dtype)
        if value.dtype.itemsize == 4:
            return exchanged(value.cast("bitcast", torch.int32)).cast("bitcast", value.dtype)
        words = self.pure(f"bitcast {value} to <2 x i32>", torch.int32, 2)
        others = self.join([exchanged(words.pick([half])) for half in range(2)])
        return self.pure(f"bitcast {others} to {value.type}", value.dtype)

    def divide(self, a: Value, b: Value) -> Value:
        if a.dtype != torch.float32 or not self.flushes or "%" not in a.text:
            return super().divide(a, b)
        if self.tf32:
            return self.lane_by_lane("rough_quotient", a, b)
        if a.lanes == 1:  # the assembler's own, but kept from its slow path at zero
            quotient = super().divide(a.equals(0).where(1, a), b)
            return a.equals(0).where(a * quotient, quotient)
        inverse = functools.partial(self.lane_by_lane, "rough_inverse")
        return self.remember(
            ("quotient", a, b), lambda: division.quotients(a, b, inverse, super(Block, self).divide)
        )

    def root(self, x: Value) -> Value:
        if x.dtype != torch.float32 or not self.flushes:
            return super().root(x)
        if self.tf32:
            return self.lane_by_lane("rough_root", x)
        return division.root(x, functools.partial(self.lane_by_lane, "rough_inverse_root"))

    def lane_by_lane(self, function: str, *args: Value) -> Value:
        lanes = range(args[0].lanes)
        return self.join([self.call(function, torch.float32, 1, *(a.pick([i]) for a in args)) for i in lanes])


def _far_reads(loop: Loop) -> list[Layout]:
    reads = (read for read in loop.reads if isinstance(read, Layout) and read.buffer.home is Home.ROW)
    return sorted(reads, key=lambda read: (read.buffer.number, read.offset, read.strides))


def _spans(loop: Loop, accesses: Iterable[Access]) -> list[Span]:
    spans: list[Span] = []
    for access in accesses:
        if (buffer := buffer_of(access)).home in (Home.CHIP, Home.ROW):
            first, last = (buffer.start + place * buffer.dtype.itemsize for place in loop.extent(access))
            spans.append((buffer.home, first, last))
    return spans


def _overlap(these: list[Span], those: list[Span]) -> bool:
    return any(a[0] is b[0] and a[1] < b[2] and b[1] < a[2] for a in these for b in those)
