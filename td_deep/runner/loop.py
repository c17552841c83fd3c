"""The one loop. Training, follow-ups, branches, past agents and `falsify` all advance their runs here."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import torch

from td_deep.compiler.transfers import Mark, read
from td_deep.core.model import Array
from td_deep.core.trees import flatten, unflatten
from td_deep.engines.base import Engine, Leaves
from td_deep.engines.native import FAULT
from td_deep.engines.phases import MEASURE, MEASURE_GAP, Step
from td_deep.results.records import Basis
from td_deep.runner import gpus, interrupts, routes
from td_deep.runner.backlog import Backlog, Listener
from td_deep.runner.hosting import Hosting
from td_deep.runner.options import Options
from td_deep.runner.plan import Pack

SLICE_SECONDS = 0.25  # about the longest wait for Ctrl-C and the progress bar
MOST_SLICE_STEPS = 2**17
SLICE_GROWTH = 8
HELD_SHARE, MOST_HELD_BYTES = 0.03, 10**9  # of a GPU's memory, for the copies made during a slice
PATIENCE = 20  # a periodic task waits at least this many times as long as it took

Say = Callable[[str], None]
Report = Callable[[float], None]  # takes the share of the work that is done


class Periodic:
    """Something done every so often, but never so often that it slows training much."""

    def __init__(self, seconds: float, do: Callable[[], None]) -> None:
        self.seconds, self.do = seconds, do
        self.due = time.monotonic() + seconds

    def do_if_due(self) -> None:
        if (began := time.monotonic()) >= self.due:
            self.do()
            now = time.monotonic()
            self.due = now + (self.seconds and max(self.seconds, PATIENCE * (now - began)))


class Runner:
    """A pack in its engine. It advances in slices of time, between which it can be stopped and saved."""

    def __init__(self, pack: Pack, engine: Engine, report: Report = lambda _: None) -> None:
        self.pack, self.engine, self.views = pack, engine, engine.run_state
        self.run, self.timetable = pack.first.run, pack.first.timetable
        self.step, self.slice_steps = -self.timetable.offline_steps, 8
        # Steps after which each one costs far more, so that the pace so far says nothing.
        blueprints = dict.fromkeys(blueprint for blueprint, _ in pack.members)
        self.onsets = {0, *(getattr(each.settings.replay, "warmup", 0) - 1 for each in blueprints)} - {-1}
        self.hosting = Hosting.of(engine, pack.members)
        self.take: Callable[[Sequence[Step]], None] = (self.hosting or engine).advance
        room = min(HELD_SHARE * gpus.card(engine.device).bytes, MOST_HELD_BYTES) if engine.runs_ahead else 0
        self.backlog = Backlog(int(engine.runs_ahead), room)
        self.slice: tuple[int, Mark] | None = None  # where the one under way began
        self.has_work = True  # as last heard
        self.report, self.periodic = report, list[Periodic]()

    @functools.cached_property
    def bases(self) -> list[Basis]:
        return replace(self.pack, route=self.engine.route).bases

    @property
    def errors(self) -> dict[int, str]:
        return self.engine.errors | (self.hosting.errors if self.hosting else {})

    def close(self) -> None:
        if self.hosting is not None:
            self.hosting.close()

    def advance_to(self, point: int, is_logged: bool = False) -> None:
        offline = self.timetable.offline_steps
        while self.step < point:
            for task in self.periodic:
                task.do_if_due()
            with interrupts.held():
                self.advance_toward(point, is_logged)
            self.report((offline + self.step) / (offline + self.timetable.steps))

    def advance_toward(self, point: int, is_logged: bool = False) -> None:
        """Up to the end of a slice. Once every run is frozen, all the way."""
        if not self.has_work:
            self.take([MEASURE_GAP] * is_logged)
            self.step = point
            return
        start, _ = self.slice = self.slice or (self.step, Mark(self.engine.device))
        end = min([start + self.slice_steps, *(onset for onset in self.onsets if onset > self.step)])
        stop = min(point, end)
        steps = self.timetable.between(self.step, stop)
        if stop == point and is_logged:
            steps.insert(-1, MEASURE_GAP)
        self.take(steps)
        self.step = stop
        if stop == end or self.backlog.is_full:
            self._send()

    def ask(self, leaves: Leaves, listener: Listener, held_bytes: int = 0) -> None:
        """The listener gets the leaves as they are now: at once, or from a GPU up to two slices later."""
        self.backlog.ask(leaves, listener, held_bytes)
        if self.backlog.is_full:
            self._send()

    def catch_up(self) -> None:
        """Wait for the device, and hear all that has been asked."""
        with interrupts.held():
            self._send()
            self.backlog.hear()

    def _send(self) -> None:
        if self.slice is None:
            self.backlog.send()
            return
        (start, began), self.slice = self.slice, None
        if self.step in self.onsets:
            self.slice_steps = 1
        self.backlog.ask(
            {"active": self.active()}, lambda heard: setattr(self, "has_work", heard["active"].any())
        )
        self.backlog.send(functools.partial(self._set_pace, start, self.step, began))

    def _set_pace(self, start: int, stop: int, began: Mark, ended: Mark) -> None:
        if not any(stop <= onset <= self.step for onset in self.onsets):
            fitting = SLICE_SECONDS * (stop - start) / max(began.seconds_until(ended), 1e-6)
            self.slice_steps = int(min(max(fitting, 1), SLICE_GROWTH * self.slice_steps, MOST_SLICE_STEPS))

    def active(self) -> torch.Tensor:
        return self.run.monitor.is_active(self.views.stats)

    def blame(self, runs: Array) -> None:
        """For a fault that a copy of each has met."""
        if len(runs):
            self.engine.errors = self.engine.errors | dict.fromkeys(runs.tolist(), FAULT)

    def measure(self) -> None:
        self.take([MEASURE])

    def as_arrays(self) -> Any:
        """What results are made of: no memory, optimizer or target. On the CPU these are views."""
        state = self.views.agent
        unread: dict[str, Any] = {"target_weights": {}, "optimizer": ()}
        extras = {name: extra._replace(**unread) for name, extra in state.extras.items()}
        state = state._replace(**unread, schedule=(), rule=(), memory=(), extras=extras)
        run_state = self.views._replace(agent=state, evaluation=None, sample=None)
        return unflatten(run_state, read(flatten(run_state)))


@contextlib.contextmanager
def open_runner(pack: Pack, options: Options, say: Say, report: Report = lambda _: None) -> Iterator[Runner]:
    with gpus.computing_on(pack.device):
        engine = routes.start_engine(pack.members, pack.device, pack.route, options.route == "auto", say)
        with contextlib.closing(Runner(pack, engine, report)) as runner:
            yield runner
