"""The seam: what a machine supplies, and what is the same for all of them."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from td_deep.compiler.arrays import Buffer
from td_deep.compiler.emitter import Emitter
from td_deep.compiler.llvm import Target
from td_deep.compiler.loops import Phase

# Given a table of addresses, the rows of some runs, and the numbers of the phases that they go through.
# On a GPU it returns at once.
Launch = Callable[[Tensor, Tensor, bytes], None]


@dataclass(frozen=True)
class Job:
    """What a machine is to write code for. The first byte of a run's row says that it has met a fault."""

    phases: Sequence[Phase]
    frequent: Sequence[bool]  # for each phase, whether it comes at most steps
    state: Sequence[Buffer]  # a run's own, for the machine to place
    largest: int  # buffer, in bytes
    flushes: bool  # whether float32 numbers below the normal range count as zero
    apart: Collection[Buffer] = ()  # of the state, to lie at the row's end, so that short rows lack them


@dataclass
class Plan:
    """What it takes to use compiled code, as plain data."""

    row_bytes: int
    scratch_bytes: int  # for each thread of a processor, or each block of a GPU
    short_row_bytes: int  # of a row without the leaves that are kept apart
    threads: int = 1
    flushes: bool = True
    shares_loops: bool = False  # with idle cores
    tables: list[str] = field(default_factory=list)
    places: dict[str, Any] = field(default_factory=dict)  # each leaf's first byte in a row, and its strides


class Machine(ABC):
    """A frozen dataclass, whose fields are all that its code depends on."""

    transposes: bool
    fetches_early = False
    reads_windows = False  # whether the left factor of its products may have several axes for k
    exact = True  # whether it gives the bits that every other exact machine gives

    @property
    def precise(self) -> "Machine":
        """The exact machine for the same hardware."""
        return self

    @property
    @abstractmethod
    def target(self) -> Target: ...

    @abstractmethod
    def padding(self, row: int, dtype: torch.dtype) -> int: ...

    @abstractmethod
    def generate(self, job: Job) -> tuple[str, Plan]:
        """LLVM's text of a function named drive."""

    @abstractmethod
    def load(self, code: bytes, plan: Plan) -> Launch: ...


@contextlib.contextmanager
def in_phase(code: Emitter, phase: Phase, fault_flag: str) -> Iterator[None]:
    """Around the code of its body."""
    code.emit_loops(phase.opening)
    with code.when_set(phase.guard):
        yield
    with code.when(code.faulted.get()):
        code.line(f"store i8 1, {fault_flag}")


def emit_steps(code: Emitter, order: str, count: int, call: Callable[[int], None]) -> None:
    """Go through the phases that the bytes at `order` name. The function's `%length` says how many."""
    with code.loop(code.emit("freeze i32 %length", torch.int32).to(code.index_type)) as place:
        chosen = code.emit(f"load i8, {code.pointer(order, 'i8', place)}", torch.uint8)
        *labels, after = (code.name() for _ in range(count + 1))
        cases = " ".join(f"i8 {number}, label %{label}" for number, label in enumerate(labels))
        code.line(f"switch {chosen}, label %{after} [{cases}]")
        for number, label in enumerate(labels):
            code.begin_block(label)
            with code.scope():
                call(number)
            code.line(f"br label %{after}")
        code.begin_block(after)


def denormal_mode(flushes: bool) -> str:
    """Optimizers' moments decay into denormal numbers, which many processors are very slow with."""
    return '"denormal-fp-math-f32"="preserve-sign,preserve-sign"' if flushes else ""
