"""What is done to a phase's loops for every machine: order, skip and fuse them, and give them memory."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Sequence

from td_deep.compiler import windows
from td_deep.compiler.arrays import Access, Array, Buffer, Home, Layout, buffer_of
from td_deep.compiler.loops import Loop, Map, Phase, Product

MOST_FUSED = 24  # assignments in a loop; more would not fit in the registers


def improved(phase: Phase, reads_windows: bool = False) -> Phase:
    if reads_windows:
        windows.read_in_place(phase.body)
    body = _schedule(_needed(phase.body), fuse=False)  # so that conditions come before what they might spare
    _spread_conditions(body)
    return Phase(fused(phase.opening), phase.guard, fused(body))


def fused(loops: Sequence[Loop]) -> list[Loop]:
    return _schedule(loops, fuse=True)


def unfused(loop: Loop) -> list[Loop]:
    if type(loop) is not Map:
        return [loop]
    return [
        Map(loop.shape, set(source.reads), set(target.reads), [(target, source)], condition=loop.condition)
        for target, source in loop.assignments
    ]


def _needed(loops: Sequence[Loop]) -> list[Loop]:
    """A result may have been traced only for its shape, as for `ones_like`."""
    read: set[Buffer] = set()
    kept = []
    for loop in reversed(loops):
        if any(buffer in read or not buffer.temporary for buffer in loop.written_buffers):
            read |= loop.read_buffers
            kept.append(loop)
    return kept[::-1]


def followers_of(loops: Sequence[Loop]) -> list[set[int]]:
    """For each loop, those that must come after it."""
    followers: list[set[int]] = [set() for _ in loops]
    writer: dict[Buffer, int] = {}
    readers: dict[Buffer, list[int]] = defaultdict(list)
    for place, loop in enumerate(loops):
        reads, writes = loop.read_buffers, loop.written_buffers
        earlier = [writer[buffer] for buffer in reads | writes if buffer in writer]
        for other in (*earlier, *(reader for buffer in writes for reader in readers.pop(buffer, ()))):
            followers[other].add(place)
        for buffer in reads - writes:
            readers[buffer].append(place)
        writer |= dict.fromkeys(writes, place)
    return followers


def _schedule(loops: Sequence[Loop], fuse: bool) -> list[Loop]:
    """Whichever ready loop is smallest goes next, which keeps few large results alive at once."""
    followers, waits = followers_of(loops), [0] * len(loops)
    for later in followers:
        for place in later:
            waits[place] += 1

    def rank(place: int) -> tuple[int, bool, int]:
        return loops[place].size, not loops[place].in_registers, place

    ready = sorted(rank(place) for place, count in enumerate(waits) if not count)
    order: list[Loop] = []
    while ready:
        fitting = (entry for entry in sorted(ready) if _can_fuse(order[-1], loops[entry[-1]]))
        if fuse and order and (entry := next(fitting, None)):
            ready.remove(entry)
            heapq.heapify(ready)
            _fuse(order[-1], loops[entry[-1]])
        else:
            entry = heapq.heappop(ready)
            order.append(loops[entry[-1]])
        for place in followers[entry[-1]]:
            waits[place] -= 1
            if not waits[place]:
                heapq.heappush(ready, rank(place))
    return order


def _flag(condition: Array | None) -> tuple[Buffer, int] | None:
    return (
        None
        if condition is None or condition.layout is None
        else (condition.layout.buffer, condition.layout.offset)
    )


def _can_fuse(first: Loop, second: Loop) -> bool:
    """Whether each position of the second needs, and disturbs, only the same position of the first."""
    if not (isinstance(first, Map) and type(second) is Map and first.shape == second.shape):
        return False
    if _flag(first.condition) != _flag(second.condition) or first.in_registers != second.in_registers:
        return False
    if first.shape and len(first.assignments) >= MOST_FUSED:
        return False
    if isinstance(first, Product) and (first.writes.isdisjoint(second.reads) or not first.shape):
        return False
    if first.condition and not first.condition.buffers.isdisjoint(first.written_buffers):
        return False

    def clash(written: Iterable[Access], touched: set[Access]) -> bool:
        buffers = set(map(buffer_of, touched))
        return any(
            buffer_of(other) is buffer_of(write)
            and other != write
            and (bool(first.shape) or not isinstance(other, Layout))
            for write in written
            if buffer_of(write) in buffers
            for other in touched
        )

    return not (clash(second.writes, first.reads | first.writes) or clash(first.writes, second.reads))


def _fuse(first: Loop, second: Loop) -> None:
    assert isinstance(first, Map)
    assert isinstance(second, Map)
    first.assignments += second.assignments
    first.reads |= second.reads
    first.writes |= second.writes


def _spread_conditions(loops: Sequence[Loop]) -> None:
    """A loop whose results are used only under one condition is skipped without it, too."""
    made_at = {buffer: place for place, loop in enumerate(loops) for buffer in loop.written_buffers}
    users: dict[Buffer, list[Loop]] = defaultdict(list)
    for place, loop in reversed(list(enumerate(loops))):
        later = [user for buffer in loop.written_buffers for user in users[buffer]]
        flags = {_flag(user.condition) for user in later}
        flag = flags.pop() if len(flags) == 1 else None
        if (
            flag
            and all(b.temporary for b in (flag[0], *loop.written_buffers))
            and made_at.get(flag[0], -1) < place
        ):
            loop.condition = later[0].condition
        for buffer in loop.read_buffers:
            users[buffer].append(loop)


def lifetimes(phase: Phase, times: Sequence[int] | None = None) -> dict[Buffer, tuple[int, int]]:
    """When each temporary that needs memory is first and last used. Those that need none are marked.

    Loops that run side by side are given the same time.
    """
    spans: dict[Buffer, tuple[int, int]] = {}
    loops = phase.loops
    for place, loop in enumerate(loops):
        for buffer in loop.written_buffers | loop.read_buffers:
            if buffer.home is Home.SCRATCH:
                spans[buffer] = spans.get(buffer, (place,))[0], place
    for buffer, (first, last) in list(spans.items()):
        if first == last and isinstance(loops[first], Map):
            buffer.home = Home.NOWHERE
            del spans[buffer]
        elif times is not None:
            spans[buffer] = times[first], times[last]
    return spans


def share_memory(spans: dict[Buffer, tuple[int, int]], alignment: int) -> int:
    """Largest first, each at the lowest place that is free while it lives. Returns the bytes used."""
    placed: list[Buffer] = []
    for buffer in sorted(spans, key=lambda buffer: (-buffer.bytes, buffer.number)):
        (first, last), buffer.start = spans[buffer], 0
        neighbors = (other for other in placed if spans[other][0] <= last and first <= spans[other][1])
        for other in sorted(neighbors, key=lambda other: other.start):
            if other.start < buffer.start + buffer.bytes:
                buffer.start = max(buffer.start, aligned(other.start + other.bytes, alignment))
        placed.append(buffer)
    return aligned(max((buffer.start + buffer.bytes for buffer in placed), default=0), alignment)


def aligned(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment
