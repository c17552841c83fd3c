"""Log a pack as it trains: its curves, its snapshots, and at the end its rows."""

import functools

import numpy as np

from td_deep.agent.state import parameters
from td_deep.compiler.transfers import Arrays
from td_deep.engines.native import Copy
from td_deep.results.records import PackRecord
from td_deep.runner import interrupts, outcome
from td_deep.runner.logbook import Logbook
from td_deep.runner.loop import Runner
from td_deep.runner.snapshots import Due, Snapshots, near_a_crossing

CROSSED_AT, ACTIVE = "/crossed_at", "/active"  # read with the metrics, under names that none can have


class Recorder:
    def __init__(self, runner: Runner) -> None:
        self.runner, self.pack, self.timetable = runner, runner.pack, runner.timetable
        self.curves, self.snapshots = Logbook(), Snapshots(runner)
        self.books = {"curves": self.curves, "snapshots": self.snapshots.book}
        self.follows_crossings = self.pack.first.settings.diagnostics.snapshots is None
        self.crossed_at = np.full(len(self.pack.members), np.nan)  # as last logged
        self.ended_at: int | None = None  # the point by which every run had learned from all its episodes
        self.factors = outcome.factors(self.pack)

    def train(self, until: int) -> None:
        runner = self.runner
        for point in self.timetable.log_points():
            if self.ended_at is not None:
                break
            if point > until:
                runner.advance_to(until)
                break
            if point >= runner.step:
                runner.advance_to(point, is_logged=True)
                with interrupts.held():
                    self.ask_for_log(point)
                self.snapshots.begin_due()
        self.catch_up()

    def ask_for_log(self, point: int) -> None:
        runner, stats = self.runner, self.runner.views.stats
        is_new = point not in self.curves.points[-1:]  # else it was logged just before a checkpoint
        if is_new:
            runner.measure()
        planned = self.snapshots.points
        may_be_due = planned and (point in planned or self.follows_crossings or self.timetable.logs_episodes)
        copy = self.snapshots.copy() if may_be_due else None
        leaves = {CROSSED_AT: stats.track.crossed_at} | (stats.metrics if is_new else {})
        leaves |= {ACTIVE: runner.active()} if self.timetable.logs_episodes else {}
        runner.ask(leaves, functools.partial(self.log, point, copy), 0 if copy is None else copy.words.nbytes)

    def log(self, point: int, copy: Copy | None, metrics: Arrays) -> None:
        if self.ended_at is not None:
            return
        crossed_at, active = metrics.pop(CROSSED_AT), metrics.pop(ACTIVE, None)
        self.crossed_at = np.where(crossed_at >= 0, crossed_at, np.nan)
        if metrics:
            self.curves.add(point, metrics)
        if is_over := active is not None and not active.any():
            self.ended_at = point
        taken = np.full(len(self.factors), is_over or point in self.snapshots.points)
        if self.follows_crossings:
            taken |= near_a_crossing(self.curves.values["peak_ratio"], self.factors)
        if self.snapshots.points and taken.any():
            self.snapshots.due.append(Due(point, taken, is_over or point == self.timetable.steps, copy))

    def catch_up(self) -> None:
        self.runner.catch_up()
        self.snapshots.begin_due()
        self.runner.catch_up()
        self.snapshots.collect()

    def record(self) -> PackRecord:
        run_state, taken = self.runner.as_arrays(), self.snapshots.book.series()
        return PackRecord(
            self.pack.id,
            outcome.outcomes(self.pack, run_state, taken, self.runner.errors),
            self.curves.series(),
            taken,
            outcome.episodes(self.pack, run_state),
            {name: np.array(values) for name, values in parameters(run_state.agent).items()},
            {},
        )

    def record_so_far(self) -> PackRecord:
        rows = outcome.identities(self.pack) | {"diverged_at": self.crossed_at}
        series = self.curves.series(), self.snapshots.book.series(), outcome.NO_SERIES
        return PackRecord(self.pack.id, rows, *series, {}, {}, bases=self.runner.bases)
