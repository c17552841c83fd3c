"""Train one pack: advance it, log it, and keep a checkpoint and a live view of it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from td_deep.core.trees import tree_map
from td_deep.diagnostics import representation
from td_deep.population.engine import Engine, Leaves
from td_deep.population.phases import BEGIN_TRIAL, MEASURE, MEASURE_GAP, PLAY, Run, Step, Whole
from td_deep.problems.hosted import Host, Hosted
from td_deep.results.folder import Folder
from td_deep.results.records import PackRecord
from td_deep.training import outcome, routes
from td_deep.training.logbook import Logbook
from td_deep.training.options import Options
from td_deep.training.plan import Pack

SLICE_SECONDS = 0.5  # the longest wait for Ctrl-C and the progress bar
MOST_SLICE_STEPS = 2**17
PLAY_STEPS = 100  # between looks at whether an evaluation is over
LIVE_VIEW_SECONDS = 5.0
PATIENCE = 20  # a chore waits at least this many times as long as it took


class Chore:
    """Something done every so often, but never so often that it slows training much."""

    def __init__(self, seconds: float, do: Callable[[], None]) -> None:
        self.seconds, self.do = seconds, do
        self.due = time.monotonic() + seconds

    def do_if_due(self) -> None:
        if (began := time.monotonic()) >= self.due:
            self.do()
            now = time.monotonic()
            self.due = now + (self.seconds and max(self.seconds, PATIENCE * (now - began)))


class Trainer:
    def __init__(self, pack: Pack, engine: Engine, folder: Folder, options: Options) -> None:
        self.pack, self.engine, self.folder = pack, engine, folder
        self.run, self.timetable = pack.first.run, pack.first.timetable
        self.curves, self.snapshots = Logbook(), Logbook()
        self.step, self.slice_steps = -self.timetable.offline_steps, 8
        self.views = engine.whole
        self.chores = [Chore(LIVE_VIEW_SECONDS, self.show_progress)]
        self.host: Host | None = None
        environment = pack.first.task.environment
        if (
            isinstance(environment, Hosted)
            and pack.first.task.dataset is None
            and not pack.first.settings.expected
        ):
            self.host = Host(environment, [seed for _, seed in pack.members])
            self.views.state.episode.observation.copy_(torch.as_tensor(self.host.first))
            self.arrays = self.as_arrays()
        else:  # an outside environment's state cannot be saved, so its runs start over
            self.chores.append(Chore(options.checkpoint_seconds, self.save_checkpoint))
            self.resume()

    def train(self, report: Callable[[float], None]) -> PackRecord:
        timetable, snapshot_points = self.timetable, self.timetable.snapshot_points()
        total = timetable.offline_steps + timetable.steps
        for point in timetable.log_points()[len(self.curves.points) :]:
            while self.step < point and self.has_work():
                for chore in self.chores:
                    chore.do_if_due()
                self.advance_toward(point)
                report((timetable.offline_steps + self.step) / total)
            over = timetable.logs_episodes and not self.has_work()
            self.step = point
            self.engine.advance([MEASURE])
            self.curves.add(point, self.views.watch.metrics)
            if point in snapshot_points or (over and snapshot_points):
                self.take_snapshot()
            if over:
                break
        if self.host is not None:
            self.host.close()
        whole = self.as_arrays()
        rows = outcome.outcomes(
            self.pack, whole, self.engine.errors | (self.host.errors if self.host else {})
        )
        weights = {
            name: np.array(values) for name, values in (whole.state.weights | whole.state.buffers).items()
        }
        return PackRecord(
            self.pack.id,
            rows,
            self.curves.series(),
            self.snapshots.series(),
            outcome.episodes(self.pack, whole),
            weights,
            {},
        )

    def has_work(self) -> bool:
        return bool(self.run.monitor.is_active(self.views.watch).any())

    def advance_toward(self, point: int) -> None:
        stop, began = min(point, self.step + self.slice_steps), time.monotonic()
        steps = self.timetable.between(self.step, stop)
        if stop == point:
            steps.insert(-1, MEASURE_GAP)
        if self.host is None:
            self.engine.advance(steps)
        else:
            self.advance_with_host(self.host, steps)
        self.has_work()  # waits for a GPU, so that the time below is true
        pace = SLICE_SECONDS / max(time.monotonic() - began, 1e-6)
        self.slice_steps = int(min(max(pace * len(steps), 1), 8 * self.slice_steps, MOST_SLICE_STEPS))
        self.step = stop

    def advance_with_host(self, host: Host, steps: Sequence[Step]) -> None:
        """The host takes its turn just before each `collect`."""
        episode = self.arrays.state.episode
        rest: Step = ()
        for step in steps:
            turn = step.index("collect") if "collect" in step else len(step)
            self.engine.advance([rest + step[:turn]])
            rest = step[turn:]
            if rest:
                host.step(episode.action, episode.steps, episode.world)
        if rest:
            self.engine.advance([rest])

    def take_snapshot(self) -> None:
        engine, evaluator = self.engine, self.run.evaluator
        metrics: Leaves = {}
        if evaluator is not None and self.views.trial is not None:
            engine.advance([BEGIN_TRIAL])
            for _ in range(0, evaluator.episodes * evaluator.cap, PLAY_STEPS):
                if evaluator.is_running(self.views.trial).any():
                    engine.advance([PLAY] * PLAY_STEPS)
            metrics |= evaluator.metrics(self.views.trial)
        if self.run.agent.network.deep:
            jacobians = (
                3
                * representation.KERNEL_SAMPLES
                * routes.weight_count(self.pack.first)
                * self.run.agent.gamma.itemsize
            )
            found = engine.inspect(self.look_inside, jacobians)
            metrics |= representation.summarize(found)
        if metrics:
            self.snapshots.add(self.step, metrics)

    def look_inside(self, run: Run, whole: Whole) -> Leaves:
        """Through the plain module: the fused kernels have no gradient per sample."""
        network = replace(run.agent.network, call=self.run.agent.network.call)
        return representation.look_inside(replace(run.agent, network=network), whole.state)

    def as_arrays(self) -> Any:
        """On the CPU these are views, which follow the state."""
        memory_left_out = self.views._replace(state=self.views.state._replace(memory=()))
        return tree_map(lambda leaf: leaf.numpy(force=True), memory_left_out)

    def show_progress(self) -> None:
        if self.curves.points:
            series = self.curves.series(), self.snapshots.series(), outcome.NO_SERIES
            self.folder.save_progress(
                PackRecord(self.pack.id, outcome.identities(self.pack), *series, {}, {})
            )
            self.folder.publish()

    def save_checkpoint(self) -> None:
        arrays = {f"state{path}": leaf.numpy(force=True) for path, leaf in self.engine.state.items()}
        arrays |= self.curves.to_arrays("curves") | self.snapshots.to_arrays("snapshots")
        errors = [self.engine.errors.get(run, "") for run in range(self.engine.count)]
        arrays |= {"step": np.array([self.step]), "errors": np.array(errors)}
        self.folder.save_checkpoint(self.pack.id, self.pack.run_ids, arrays)

    def resume(self) -> None:
        if (arrays := self.folder.load_checkpoint(self.pack.id)) is not None:
            for path, leaf in self.engine.state.items():
                leaf.copy_(torch.from_numpy(arrays[f"state{path}"]))
            self.curves.restore(arrays, "curves")
            self.snapshots.restore(arrays, "snapshots")
            self.step = int(arrays["step"][0])
            self.engine.errors = {run: str(error) for run, error in enumerate(arrays["errors"]) if error}
