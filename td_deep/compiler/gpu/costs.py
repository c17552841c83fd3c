"""Roughly how many cycles a loop takes on some warps. Only the order of the work depends on this."""

import contextlib
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

from td_deep.compiler.arrays import Home, Layout
from td_deep.compiler.emitter import Emitter
from td_deep.compiler.loops import Lines, Loop, Map, Product, Reduce
from td_deep.compiler.values import Position, Value

WARP = 32
FREE = ("getelementptr", "bitcast", "trunc", "freeze", "extractelement", "insertelement")
WEIGHTS = {"fdiv": 12, "sdiv": 30, "srem": 30, "load": 0.3}  # as so many instructions in a chain
MOST_UNROLLED = 1200  # instructions for the positions of a thread's tile; more would spill registers
FAR_BYTES = 2**13  # a table this large that is only dipped into lies off chip
START, FAR_READ, SHUFFLE = 30, 500, 30  # cycles
ALONE, IN_COMPANY = 3.0, 1.5  # cycles for an instruction that waits for the last one, and for one of many


class _Meter(Emitter):
    """Counts the instructions that would be run."""

    def __init__(self) -> None:
        self.count, self.times = 0.0, 1
        super().__init__({}, {}, torch.int32)

    def emit(self, instruction: str, dtype: torch.dtype, lanes: int = 1) -> Value:
        name = instruction.partition(" ")[0]
        if name not in FREE:
            by_constant = "%" not in instruction.rpartition(" ")[2] and name != "fdiv"
            weight = min(WEIGHTS.get(name, 1), 4) if by_constant else WEIGHTS.get(name, 1)
            self.count += self.times * weight * (2 if dtype.itemsize == 8 else 1)
        return super().emit(instruction, dtype, lanes)

    @contextlib.contextmanager
    def loop(self, count: int | Value, stop: Callable[[], Value] | None = None) -> Iterator[Any]:
        before = self.times
        self.times *= count if isinstance(count, int) and stop is None else 2
        with super().loop(count, stop) as counter:
            yield counter
        self.times = before

    def load(self, layout: Layout, position: Position, again: bool = False) -> Value:
        kind = "freeze" if layout.buffer.home is Home.REGISTER else "load"
        return self.pure(f"{kind} {layout.buffer.number} {layout.locate(position)}", layout.buffer.dtype)

    def store(self, layout: Layout, position: Position, number: Any) -> None:
        self.count += self.times * (layout.buffer.home is not Home.REGISTER)


def instructions(loop: Loop) -> float:
    """For one position, apart from a product's multiply-adds."""
    code = _Meter()
    position = tuple(code.emit("freeze", torch.int32) for _ in loop.shape)
    if isinstance(loop, Reduce):
        loop.combine(*[loop.terms.at(code, (*position, 0))] * 2)
    elif isinstance(loop, Map | Lines):
        loop.visit(code, position)
    return code.count


def uses_tensor_cores(loop: Product, tf32: bool) -> bool:
    return (
        tf32 and min(*loop.result.shape[1:], loop.left.shape[-1]) >= 16 and loop.result.dtype == torch.float32
    )


class Cost(NamedTuple):
    latency: float
    positions: int
    each: float  # instructions for one of them

    @classmethod
    def of(cls, loop: Loop, tf32: bool) -> "Cost":
        latency, positions, each = float(START if loop.shape else 0), loop.size, instructions(loop)
        dipped = (read for read in loop.reads - loop.writes if not isinstance(read, Layout))
        if not isinstance(loop, Product | Reduce) and any(
            not b.temporary and b.bytes > FAR_BYTES for b in dipped
        ):
            latency += FAR_READ
        if isinstance(loop, Product):
            each += loop.left.shape[-1] * (0.2 if uses_tensor_cores(loop, tf32) else 1)
        if isinstance(loop, Reduce):
            positions, each = loop.size * loop.lanes, each * -(-loop.terms.shape[-1] // loop.lanes)
            each += SHUFFLE * math.log2(loop.lanes) / ALONE
        return cls(latency, positions, each)

    def cycles(self, warps: int) -> float:
        """A multiprocessor has four schedulers, so more warps than that gain less."""
        rounds = -(-self.positions // (WARP * warps))
        return 1 + self.latency + self.each * (ALONE + IN_COMPANY * (rounds - 1)) * max(1, warps / 4) ** 0.6
