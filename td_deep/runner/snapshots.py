"""The diagnostics that cost too much to take at every logged point. None of them changes a run."""

import functools
import os
from collections import deque
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple

import numpy as np
import torch

from td_deep.assembly.task import Task
from td_deep.compiler.transfers import Arrays, upload
from td_deep.core import python_lock
from td_deep.core.model import Array
from td_deep.core.trees import tree_map
from td_deep.engines.base import Engine, Leaves
from td_deep.engines.native import Copy, NativeEngine
from td_deep.engines.phases import BEGIN_EVALUATION, EVALUATION_STEP, SAMPLE, Run, RunState
from td_deep.metrics import offline, representation
from td_deep.results.packs import TAKEN
from td_deep.runner import interrupts, memory
from td_deep.runner.logbook import Logbook
from td_deep.runner.loop import Runner

PLAY_STEPS = 100  # between looks at whether an evaluation is over
BLIND_PLAY_STEPS = 4096  # where a look would wait for a GPU
RUNS_PER_THREAD = 32
MOST_PENDING = 2**15  # snapshots of single runs that the host may fall behind


class Due(NamedTuple):
    step: int
    taken: Array  # for each run, whether it gets this snapshot
    is_last: bool
    copy: Copy | None  # of the runs at that step, if training has gone on since

    @property
    def runs(self) -> Array:
        return np.flatnonzero(self.taken)


def near_a_crossing(peak_ratios: list[Array], factors: Array) -> Array:
    """The runs that have passed the threshold, or its square root, in the last two intervals of logging."""
    earlier, now = peak_ratios[-3:][0], peak_ratios[-1]
    return np.any([(earlier <= level) & (level < now) for level in (factors**0.5, factors)], axis=0)


class Snapshots:
    """Each is begun on the device, finished by threads of the host, and then put in the book."""

    def __init__(self, runner: Runner) -> None:
        self.runner, self.book, first = runner, Logbook(), runner.pack.first
        self.is_deep = runner.run.agent.network.deep
        self.fits_q = not first.task.environment.steppable and first.settings.rule.control
        has_any = self.is_deep or self.fits_q or runner.run.evaluator or first.task.held_out is not None
        self.points = runner.timetable.snapshot_points() if has_any else set()
        self.due: list[Due] = []
        self.pending: deque[tuple[Sequence[Due], list[Future[Arrays]]]] = deque()

    def copy(self) -> Copy | None:
        """What a snapshot of this step would need, if the runs will have gone on by then."""
        engine = self.runner.engine
        if not (isinstance(engine, NativeEngine) and engine.runs_ahead):
            return None
        self._sample()
        return engine.copy(is_inspected=self.fits_q or self.runner.pack.first.task.held_out is not None)

    def begin_due(self) -> None:
        """A snapshot of all runs is taken alone, and those of a few together."""
        while self.due:
            count = next((place for place, due in enumerate(self.due) if due.taken.all()), len(self.due)) or 1
            if self.due[0].copy is None:  # if it is interrupted, it is taken again from the checkpoint
                due = self.due.pop()
                self._sample()
                self._begin([due], self.runner.engine, due.runs)
                continue
            with interrupts.held():
                dues, self.due = self.due[:count], self.due[count:]
                self._begin_on_copies(dues)
        self.collect(max(2, MOST_PENDING // self.runner.engine.count))

    def collect(self, leaving: int = 0) -> None:
        """Those that are done, and more until only so many are left."""
        while self.pending and (
            len(self.pending) > leaving or all(part.done() for part in self.pending[0][1])
        ):
            with python_lock.waiting():
                parts = [part.result() for part in self.pending[0][1]]
            with interrupts.held():
                self._enter(self.pending.popleft()[0], parts)

    def _sample(self) -> None:
        if self.is_deep:
            with interrupts.held():
                self.runner.take([SAMPLE])

    def _begin_on_copies(self, dues: list[Due]) -> None:
        engine = self.runner.engine
        assert isinstance(engine, NativeEngine)
        copies = engine.of_copies([(due.copy, due.runs) for due in dues if due.copy is not None])
        self._begin([due._replace(copy=None) for due in dues], copies, np.arange(copies.count))

    def _begin(self, dues: list[Due], engine: Engine, rows: Array) -> None:
        """The engine holds the runs that are due in these rows."""
        runs = np.concatenate([due.runs for due in dues])
        found = self._evaluate(engine, rows) | self._on_held_out_data(engine, rows)
        if self.fits_q and dues[-1].is_last:
            found |= self._fitted_q(engine)
        if self.is_deep:
            found |= engine.look(rows.tolist())
        if not found:
            return
        found = {name: upload(values, engine.device) for name, values in found.items()}
        if engine is not self.runner.engine and isinstance(engine, NativeEngine):
            self.runner.ask(
                {"faults": engine.faults}, lambda heard: self.runner.blame(runs[heard["faults"] > 0])
            )
        with interrupts.held():
            self.runner.ask(found, functools.partial(self._finish, dues))

    def _finish(self, dues: Sequence[Due], found: Arrays) -> None:
        threads, count = torch.get_num_threads(), sum(len(due.runs) for due in dues)
        size = max(RUNS_PER_THREAD, -(-count // threads))
        parts = (
            {name: values[start : start + size] for name, values in found.items()}
            for start in range(0, count, size)
        )
        pool = _threads(os.getpid(), threads)
        self.pending.append((dues, [pool.submit(representation.summarize, part) for part in parts]))

    def _enter(self, dues: Sequence[Due], parts: list[Arrays]) -> None:
        """The runs that were not due get NaN."""
        found, start = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, 0
        for due in dues:
            own = {name: values[start : start + len(due.runs)] for name, values in found.items()}
            start += len(due.runs)
            for name, values in own.items() if not due.taken.all() else ():
                own[name] = np.full((len(due.taken), *values.shape[1:]), np.nan, np.result_type(values, "f4"))
                own[name][due.runs] = values
            self.book.add(due.step, own | {TAKEN: due.taken})

    def _evaluate(self, engine: Engine, rows: Array) -> Leaves:
        evaluator, evaluation = self.runner.run.evaluator, engine.run_state.evaluation
        if evaluator is None or evaluation is None:
            return {}
        take = self.runner.take if engine is self.runner.engine else engine.advance
        take([BEGIN_EVALUATION])
        if spared := np.setdiff1d(np.arange(engine.count), rows).tolist():
            evaluation.episode.number[spared] = evaluator.episodes  # as if they had played them all
        longest, burst = (
            evaluator.episodes * evaluator.cap,
            BLIND_PLAY_STEPS if engine.runs_ahead else PLAY_STEPS,
        )
        for done in range(0, longest, burst):
            if done and not evaluator.is_running(evaluation).any():
                break
            with interrupts.held():
                take([EVALUATION_STEP] * min(burst, longest - done))
        return {
            name: values[rows.tolist()] if spared else values
            for name, values in evaluator.metrics(evaluation).items()
        }

    def _on_held_out_data(self, engine: Engine, rows: Array) -> Leaves:
        first = self.runner.pack.first
        if (data := first.task.held_out) is None:
            return {}
        steps = tree_map(
            lambda field: field.to(engine.eager_device),
            offline.Rows.of(data, first.task.observation, first.task.dtype),
        )

        def error(run: Run, run_state: RunState) -> Leaves:
            return {"held_out_td_error": offline.mean_td_error(run.agent, run_state.agent, steps)}

        return engine.inspect(error, len(steps.reward) * memory.activation_bytes(first), rows.tolist())

    def _fitted_q(self, engine: Engine) -> Leaves:
        """Of all the runs."""
        pack = self.runner.pack
        fitted = _fitted_q_of(pack.first.task)
        asked = fitted.asked.to(engine.eager_device)

        def greedy(run: Run, run_state: RunState) -> Leaves:
            return {"actions": run.agent.greedy(run_state.agent, asked)}

        actions = engine.inspect(greedy, len(asked) * memory.activation_bytes(pack.first))["actions"]
        has_policy = (engine.run_state.stats.track.magnitude < torch.inf).tolist()
        longest = pack.first.task.environment.time_limit or 1
        values = [
            fitted.value(chosen, blueprint.settings.training.gamma, longest) if finite else np.nan
            for chosen, finite, (blueprint, _) in zip(
                actions.numpy(force=True), has_policy, pack.members, strict=True
            )
        ]
        return {"fitted_q_value": torch.tensor(values)}


@functools.lru_cache(maxsize=1)
def _fitted_q_of(task: Task) -> offline.FittedQ:
    assert task.dataset is not None
    numbered = getattr(task.environment, "states", None) is not None
    return offline.FittedQ.of(task.dataset, task.observation, task.dtype, numbered)


@functools.cache
def _threads(process: int, count: int) -> ThreadPoolExecutor:
    """All packs share them. A forked process has none of its parent's threads."""
    return ThreadPoolExecutor(count)
