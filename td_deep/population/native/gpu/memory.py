"""What lives on chip: the front of a run's row of global memory, copied there and back at each launch."""

from typing import NamedTuple

from td_deep.population.native.arrays import Buffer, Home, Layout, buffer_of
from td_deep.population.native.machine import Job
from td_deep.population.native.passes import aligned, lifetimes, share_memory

ALIGNMENT = 16
SMALL = 2048  # bytes; a larger leaf is worth its room only if steps go through all of it

Spans = dict[Buffer, tuple[int, int]]


class Placement(NamedTuple):
    front: int
    chip_bytes: int
    row_bytes: int


def place(job: Job, room: int) -> Placement:
    """Small leaves have the first claim, then the steps' temporaries, then the leaves that steps use."""
    spans = [lifetimes(phase) for phase in job.phases]
    steps = [phase for phase, often in zip(job.phases, job.frequent, strict=True) if often]
    swept = {
        a.buffer
        for phase in steps
        for loop in phase.loops
        for a in loop.reads | loop.writes
        if isinstance(a, Layout)
    }
    touched = {buffer_of(a) for phase in steps for loop in phase.loops for a in loop.reads | loop.writes}
    little = {b for b in job.state if b.length == 1 or (b.bytes <= SMALL and b in touched)}
    by_size = sorted(job.state, key=lambda buffer: (buffer.length > 1, buffer.bytes, buffer.number))
    small = min(sum(aligned(b.bytes, ALIGNMENT) for b in little) + ALIGNMENT, room // 2)
    needed = (_fit(each, room - small)[1] for each, often in zip(spans, job.frequent, strict=True) if often)
    scratch = max(needed, default=0)

    end = ALIGNMENT  # after the flag for faults
    for buffer in by_size:
        if (buffer in little or buffer in swept) and _after(end, buffer) + buffer.bytes <= room - scratch:
            buffer.home, buffer.start = Home.CHIP, _after(end, buffer)
            end = buffer.start + buffer.bytes
    front = end = aligned(end, ALIGNMENT)
    for buffer in by_size:
        if buffer.home is Home.ROW:
            buffer.start = _after(end, buffer)
            end = buffer.start + buffer.bytes
    end, spilled = aligned(end, ALIGNMENT), 0
    for each in spans:
        on_chip, _ = _fit(each, scratch)
        spilled = max(
            spilled, share_memory({b: span for b, span in each.items() if b not in on_chip}, ALIGNMENT)
        )
        for buffer in each:
            buffer.home, shift = (Home.CHIP, front) if buffer in on_chip else (Home.ROW, end)
            buffer.start += shift
    return Placement(front, front + scratch, aligned(end + spilled, 128))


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
