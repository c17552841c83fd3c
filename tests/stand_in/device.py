"""Work is done at once, but counts as under way until the host has waited for it."""

import contextlib
import itertools
import threading
import time
from collections import Counter
from dataclasses import dataclass, field

import torch

CALL_SECONDS = 2e-5  # that the host is charged for handing an operation to the device


@contextlib.contextmanager
def meanwhile(owner, name, value):
    before = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, before)


class ThisThread(threading.local):
    def __init__(self):
        self.device, self.context, self.streams, self.graph = 0, None, {}, None
        self.is_inside = False  # an operation, where tensors are the host's


class Stream:
    handles = itertools.count(0x1000, 16)

    def __init__(self, stand_in, index):
        self.stand_in, self.index, self.cuda_stream = stand_in, index, next(self.handles)
        self.given = self.known_done = 0  # pieces of work
        self.follows = {}  # how much of other streams' work comes before its own
        self.free_at = 0.0

    def query(self):
        self.stand_in.use(self.index)
        return self.known_done == self.given

    def synchronize(self):
        self.wait_for(self.given, self.free_at)

    def wait_for(self, work, until):
        self.stand_in.use(self.index)
        if work > self.known_done:
            self.stand_in.counts["waits"] += 1
            self.known_done = work
            if self.stand_in.sleeps:
                time.sleep(max(until - self.stand_in.now(), 0))

    def wait_stream(self, other):
        self.follows[other] = other.given

    def sees(self, other, work):
        return other is self or work <= max(other.known_done, self.follows.get(other, 0))


@dataclass
class StandIn:
    gpus: int = 1
    chip: str = "HOPPER"
    multiprocessors: int = 132
    gb: float = 80
    emulated: bool = False  # whether launches run the GPU's own code, which is slow
    step_seconds: float | None = (
        None  # if set, training computes nothing, and a step of all runs takes so long
    )
    sleeps: bool = False  # whether the host really waits for that time to pass

    counts: Counter = field(default_factory=Counter)
    spoiled: set = field(default_factory=set)  # the GPUs that give an error for everything from now on
    launches: list = field(default_factory=list)  # the GPU, and when the launch was made and ended

    def __post_init__(self):
        self.thread = ThisThread()
        self.random_state = torch.zeros(16, dtype=torch.uint8)  # only kept: draws come from the host's stream
        self.default_streams = [Stream(self, index) for index in range(self.gpus)]

    def stream(self, index=None):
        index = self.thread.device if index is None else index
        return self.thread.streams.get(index) or self.default_streams[index]

    def use(self, index):
        """What any call of CUDA's runtime does."""
        self.counts["calls"] += 1
        if index >= self.gpus:
            raise torch.AcceleratorError("CUDA error: invalid device ordinal")
        if index in self.spoiled:
            raise torch.AcceleratorError("CUDA error: an illegal memory access was encountered")
        self.thread.context = index

    def now(self):
        """By a clock that stands still while the host does what a real device would."""
        return (
            time.perf_counter() - self.counts["own_seconds"]
            if self.sleeps or self.step_seconds is None
            else 0
        )

    @contextlib.contextmanager
    def working(self):
        began, before = time.perf_counter(), self.counts["own_seconds"]
        yield
        if self.sleeps:
            self.counts["own_seconds"] = before + time.perf_counter() - began - CALL_SECONDS
