"""Catch what tracing cannot carry. A traced function's Python runs once, and a run takes many steps."""

import contextlib
import os
import random
import sys
import time
from collections.abc import Iterator
from types import FrameType
from typing import Any

import numpy as np

from td_deep.assembly.reach import Reach
from td_deep.core.errors import InputError
from td_deep.inputs import footprint

ONCE = "your code is traced once, so"
DRAW = f"{ONCE} one draw would serve for every step and seed; use the `random` that td_deep gives"
_CLOCKS = (
    time.time,
    time.time_ns,
    time.perf_counter,
    time.perf_counter_ns,
    time.monotonic,
    time.monotonic_ns,
)


@contextlib.contextmanager
def refusing_side_effects(packages: frozenset[str]) -> Iterator[set[str]]:
    """Watches each call into the user's code meanwhile, and gives the names of the modules that ran."""
    watcher, free = _Watcher(packages), sys.getprofile() is None
    with footprint.recording() as opened:
        if free:  # under a profiler, only the comparison of two rehearsals is left
            sys.setprofile(watcher.see)
        try:
            yield watcher.modules
        finally:
            if free:
                sys.setprofile(None)
    if watcher.complaints:
        raise InputError(watcher.complaints[0])
    if opened.written:
        raise InputError(f"{min(opened.written)}: {ONCE} it cannot write to a file at each step")


class _Watcher:
    def __init__(self, packages: frozenset[str]) -> None:
        self.packages, self.owns = packages, Reach({}, packages).owns
        self.modules: set[str] = set()
        self.complaints: list[str] = []
        self.calls: list[FrameType] = []  # of the user's functions, under way
        self.roots: dict[str, Any] = {}
        self.before: dict[str, Any] = {}

    def see(self, frame: FrameType, event: str, argument: Any) -> None:
        if event == "call" and self.owns(frame.f_globals) and frame.f_code.co_name != "__hash__":
            self.modules.add(frame.f_globals["__name__"])
            if not self.calls:
                self.enter(frame)
            self.calls.append(frame)
        elif not self.calls:
            return
        elif event == "return" and frame is self.calls[-1]:
            if len(self.calls) == 1:
                self.leave()
            self.calls.pop()
        elif event == "c_call" and argument is os.urandom:
            self.complain(f"draws from an unseeded generator; {DRAW}")
        elif event == "c_call" and frame is self.calls[-1] and any(argument is clock for clock in _CLOCKS):
            self.complain(f"reads the clock; {ONCE} its time would stand still")

    def enter(self, frame: FrameType) -> None:
        name = frame.f_code.co_name
        self.roots = {"self": frame.f_locals.get("self"), name: frame.f_globals.get(name)}
        if name in ("__init__", "__post_init__"):
            del self.roots["self"]
        self.before = self.state()

    def leave(self) -> None:
        after = self.state()
        changed = (name for name in after if after[name] != self.before.get(name, after[name]))
        if (name := next(changed, None)) is None:
            return
        if name.endswith("generator"):
            self.complain(f"draws from {name}; {DRAW}")
        else:
            self.complain(
                f"changes {name}; {ONCE} counters, lists and generators of its own would stand still; "
                "keep what changes in the state that it returns, and draw from td_deep's `random`"
            )

    def state(self) -> dict[str, Any]:
        numpy_state: Any = np.random.get_state(legacy=False)
        roots = {"NumPy's generator": numpy_state, "Python's generator": hash(random.getstate())}
        roots |= {
            f"self.{k}": v for k, v in getattr(self.roots.get("self"), "__dict__", {}).items() if k[0] != "_"
        }
        return Reach(roots | self.roots, self.packages).values

    def complain(self, what: str) -> None:
        code = self.calls[-1].f_code
        self.complaints.append(f"{code.co_filename}, line {code.co_firstlineno}: {code.co_name} {what}")
