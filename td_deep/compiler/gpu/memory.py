"""What lives on chip: the front of a run's row of global memory, copied there and back at each launch."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from td_deep.compiler.arrays import Buffer, Home, Layout
from td_deep.compiler.gpu.driver import Chip
from td_deep.compiler.gpu.stages import Spans
from td_deep.compiler.loops import Product
from td_deep.compiler.machine import Job
from td_deep.compiler.passes import aligned, lifetimes, share_memory

ALIGNMENT = 16
ROW_ALIGNMENT = 128
SMALL = 2048  # bytes
MOST_AIMED_AT = 3  # blocks of several warps; the registers allow no more
MOST_BLOCKS = 16  # on a multiprocessor


class Placement(NamedTuple):
    front: int
    row_bytes: int
    chip_bytes: int
    short_row_bytes: int


class Budget:
    """Single numbers come first, then the steps' temporaries, then the leaves that steps go through.

    Small leaves that steps only dip into get what is left, as long as no fewer blocks fit side by side.
    """

    def __init__(self, job: Job, chip: Chip, crowded: bool) -> None:
        self.job, self.chip = job, chip
        frequent = [phase for phase, often in zip(job.phases, job.frequent, strict=True) if often]
        loops = [loop for phase in frequent for loop in phase.loops]
        self.accesses = {access for loop in loops for access in loop.reads | loop.writes}
        swept = {access.buffer for access in self.accesses if isinstance(access, Layout)}
        factors = {
            b for loop in loops if isinstance(loop, Product) for b in loop.left.buffers | loop.right.buffers
        }
        self.by_size = sorted(job.state, key=lambda buffer: (buffer.length > 1, buffer.bytes, buffer.number))
        wanted = [buffer for buffer in self.by_size if buffer.length == 1 or buffer in swept]
        # An optimizer's moments are read once in a step, so they lose least by lying off chip.
        needed = [buffer for buffer in wanted if buffer.bytes <= SMALL or buffer in factors]
        self.wanted = list(dict.fromkeys(needed + wanted))
        scratch = max((share_memory(lifetimes(phase), ALIGNMENT) for phase in frequent), default=0)
        blocks = min(chip.blocks(_end(wanted) + scratch), MOST_AIMED_AT)
        if crowded and blocks == 1 and _end(needed) + scratch <= chip.room(2):
            blocks = 2  # so that one works while the other waits
        self.limit = chip.room(blocks)
        self.spare = self.limit - _end(wanted) - 2 * SMALL  # for large temporaries, with nothing crowded out

    def place(self, spans: Sequence[Spans]) -> Placement:
        """`spans` has the lifetimes of each phase's temporaries."""
        job, chip = self.job, self.chip
        room = self.limit - min(_end(b for b in self.wanted if b.bytes <= SMALL), self.limit // 2)
        scratch = max(
            (_fit(each, room)[1] for each, often in zip(spans, job.frequent, strict=True) if often), default=0
        )

        def claim(buffers: Iterable[Buffer], end: int, room: int) -> int:
            for buffer in buffers:
                if buffer.home is Home.ROW and _after(end, buffer) + buffer.bytes <= room - scratch:
                    buffer.home, buffer.start = Home.CHIP, _after(end, buffer)
                    end = buffer.start + buffer.bytes
            return end

        def off_chip(apart: bool, end: int) -> int:
            for buffer in self.by_size:
                if buffer.home is Home.ROW and (buffer in job.apart) == apart:
                    buffer.start = _after(end, buffer)
                    end = buffer.start + buffer.bytes
            return aligned(end, ROW_ALIGNMENT)

        end = claim(self.wanted, ALIGNMENT, self.limit)  # after the flag for faults
        dipped = (buffer for buffer in self.by_size if buffer in self.accesses and buffer.bytes <= SMALL)
        end = claim(dipped, end, chip.room(min(chip.blocks(aligned(end, ALIGNMENT) + scratch), MOST_BLOCKS)))
        front = aligned(end, ALIGNMENT)
        end, spilled = off_chip(False, front), 0
        for each in spans:
            on_chip, _ = _fit(each, scratch)
            spilled = max(
                spilled, share_memory({b: span for b, span in each.items() if b not in on_chip}, ALIGNMENT)
            )
            for buffer in each:
                buffer.home, shift = (Home.CHIP, front) if buffer in on_chip else (Home.ROW, end)
                buffer.start += shift
        short = aligned(end + spilled, ROW_ALIGNMENT)
        return Placement(front, off_chip(True, short), front + scratch, short)


def _end(buffers: Iterable[Buffer]) -> int:
    """Of these in a row, after the flag for faults."""
    return functools.reduce(lambda end, buffer: _after(end, buffer) + buffer.bytes, buffers, ALIGNMENT)


def _after(end: int, buffer: Buffer) -> int:
    return aligned(end, buffer.dtype.itemsize if buffer.length == 1 else ALIGNMENT)


def _fit(spans: Spans, room: int) -> tuple[Spans, int]:
    """The temporaries that fit once the largest are left out, and the bytes that they use."""
    kept = dict(spans)
    while (used := share_memory(kept, ALIGNMENT)) > room:
        del kept[
            max(kept, key=lambda buffer: (buffer.bytes, kept[buffer][1] - kept[buffer][0], buffer.number))
        ]
    return kept, used
