"""A pack in its engine: advance it, look at it, save its state and put a saved one back."""

import contextlib
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import torch

from td_deep.core.model import Array
from td_deep.core.trees import tree_map
from td_deep.population.engine import Engine
from td_deep.population.phases import MEASURE, MEASURE_GAP, Step
from td_deep.results.states import Start
from td_deep.training import routes
from td_deep.training.hosting import Hosting
from td_deep.training.options import Options
from td_deep.training.plan import Pack

SLICE_SECONDS = 0.25  # about the longest wait for Ctrl-C and the progress bar
MOST_SLICE_STEPS = 2**17
SLICE_GROWTH = 4
UNSAVED = ("/trial/", "/watch/stopped")
# What a state may lack: format 1 watched runs in another way, and a branch's rule may log other metrics.
OPTIONAL = "/watch/"
MEMORY = "/state/memory/"

Say = Callable[[str], None]


class Unrepeatable(Exception):
    """An outside environment could not be brought to where a stored state left it."""


class Session:
    def __init__(self, pack: Pack, engine: Engine) -> None:
        self.pack, self.engine, self.views = pack, engine, engine.whole
        self.run, self.timetable = pack.first.run, pack.first.timetable
        self.step, self.slice_steps = -self.timetable.offline_steps, 8
        # Steps after which each one costs far more, so that the pace so far says nothing.
        blueprints = dict.fromkeys(blueprint for blueprint, _ in pack.members)
        self.onsets = {0, *(getattr(each.settings.replay, "warmup", 0) - 1 for each in blueprints)} - {-1}
        self.hosting = Hosting.of(engine, pack.members)
        self.take: Callable[[Sequence[Step]], None] = (self.hosting or engine).advance

    @property
    def errors(self) -> dict[int, str]:
        return self.engine.errors | (self.hosting.errors if self.hosting else {})

    def close(self) -> None:
        if self.hosting is not None:
            self.hosting.close()

    def advance_toward(self, point: int, is_logged: bool = False) -> None:
        """Takes one slice of the way. Once every run is frozen, that is all of it."""
        onsets = (onset for onset in self.onsets if onset > self.step)
        stop, began = min(point, self.step + self.slice_steps, *onsets), time.monotonic()
        steps = self.timetable.between(self.step, stop)
        if stop == point and is_logged:
            steps.insert(-1, MEASURE_GAP)
        self.take(steps)
        has_work = self.has_work()  # waits for a GPU, so that the time below is true
        fitting = SLICE_SECONDS * (stop - self.step) / max(time.monotonic() - began, 1e-6)
        longest = min(SLICE_GROWTH * self.slice_steps, MOST_SLICE_STEPS)
        self.slice_steps = 1 if stop in self.onsets else int(min(max(fitting, 1), longest))
        if not has_work and stop < point and is_logged:
            self.take([MEASURE_GAP])
        self.step = stop if has_work else point

    def has_work(self) -> bool:
        return bool(self.run.monitor.is_active(self.views.watch).any())

    def measure(self) -> None:
        self.take([MEASURE])

    def as_arrays(self) -> Any:
        """On the CPU these are views, which follow the state."""
        memory_left_out = self.views._replace(state=self.views.state._replace(memory=()))
        return tree_map(lambda leaf: leaf.numpy(force=True), memory_left_out)

    def state_bytes(self) -> int:
        return sum(leaf.nbytes for leaf in self.engine.state.values())

    def saved(self, rows: Iterable[int] | None = None) -> Iterator[tuple[str, Array]]:
        """One array at a time, so that no second copy of the whole state is made."""
        chosen = slice(None) if rows is None else list(rows)
        for path, leaf in self.engine.state.items():
            if not path.startswith(UNSAVED):
                yield f"state{path}", leaf[chosen].numpy(force=True)
        for name, array in (self.hosting.history() if self.hosting else {}).items():
            yield f"host/{name}", array[chosen]
        errors = self.errors
        yield "errors", np.array([errors.get(run, "") for run in range(self.engine.count)])[chosen]

    def fits(self, start: Start) -> bool:
        """Replay that was cut to a shorter or longer run's length fits, since its end is still empty."""
        needed = {path: leaf for path, leaf in self.engine.state.items() if not path.startswith(UNSAVED)}
        for shapes in (file.shapes() for file in start.files):
            for path, leaf in needed.items():
                same_from = 1 + path.startswith(MEMORY)
                if (shape := shapes.get(f"state{path}")) is None:
                    if not path.startswith(OPTIONAL):
                        return False
                elif shape[same_from:] != leaf.shape[same_from:]:
                    return False
        return True

    def restore(self, start: Start) -> None:
        stored = set.intersection(*(set(file.shapes()) for file in start.files))
        if any(file.format == 1 for file in start.files):  # its bound was at least 1
            stored.remove("state/watch/track/bound")
        bound = self.views.watch.track.bound
        own_bound = bound.clone()
        for path, leaf in self.engine.state.items():
            if f"state{path}" in stored and not path.startswith(UNSAVED):
                saved = torch.from_numpy(start.gather(f"state{path}"))
                common = tuple(map(slice, map(min, saved.shape, leaf.shape)))
                leaf[common] = saved[common].to(leaf.device)
        bound.copy_(bound.maximum(own_bound))  # a branch's rewards may allow more
        self.engine.errors = {run: str(error) for run, error in enumerate(start.gather("errors")) if error}
        self.step = start.step
        if self.hosting is not None:
            names = (name for name in stored if name.startswith("host/"))
            self.hosting.restore({name.removeprefix("host/"): start.gather(name) for name in names})
            if unrepeated := self.hosting.errors.keys() - self.engine.errors.keys():
                raise Unrepeatable(self.hosting.errors[min(unrepeated)])


@contextlib.contextmanager
def open_session(pack: Pack, options: Options, say: Say) -> Iterator[Session]:
    with routes.computing_on(pack.device):
        engine = routes.start_engine(pack.members, pack.device, pack.route, options.route == "auto", say)
        with contextlib.closing(Session(pack, engine)) as session:
            yield session
