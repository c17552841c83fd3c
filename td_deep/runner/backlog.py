"""What a pack has asked of its device and not yet heard back. A GPU is kept a slice of work ahead."""

from collections import deque
from collections.abc import Callable, Mapping

from torch import Tensor

from td_deep.compiler.transfers import Arrays, Mark, Parcel, Reading

Listener = Callable[[Arrays], None]


class Backlog:
    def __init__(self, depth: int, most_bytes: float) -> None:
        """`depth` readings may be under way. The questions for one may hold `most_bytes` on the device."""
        self.depth, self.most_bytes = depth, most_bytes
        self.asked: list[tuple[Parcel, Listener]] = []
        self.held_bytes = 0
        self.under_way: deque[tuple[Reading, list[Listener], Callable[[Mark], None]]] = deque()

    def ask(self, leaves: Mapping[str, Tensor], listener: Listener, held_bytes: int = 0) -> None:
        """The listener gets the leaves as they are now, in the order of asking."""
        self.asked.append((parcel := Parcel(leaves), listener))
        self.held_bytes += held_bytes + len(parcel.bytes)

    @property
    def is_full(self) -> bool:
        return not self.depth or self.held_bytes >= self.most_bytes

    def send(self, passed: Callable[[Mark], None] = lambda _: None) -> None:
        """Start a reading of what has been asked, and hear the earlier ones. `passed` gets its mark."""
        if self.asked:
            parcels, listeners = zip(*self.asked, strict=True)
            self.under_way.append((Reading(parcels), list(listeners), passed))
            self.asked, self.held_bytes = [], 0
        self.hear(self.depth)

    def hear(self, leaving: int = 0) -> None:
        while len(self.under_way) > leaving:
            reading, listeners, passed = self.under_way.popleft()
            for listener, arrays in zip(listeners, reading.result(), strict=True):
                listener(arrays)
            passed(reading.ready)
