"""Follow up undecided runs: train on, and judge them again at each doubling of their horizon."""

import contextlib
import functools
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import replace

import numpy as np

from td_deep.compiler.transfers import Arrays
from td_deep.core.model import Array
from td_deep.results.packs import StoredRun
from td_deep.results.records import FOLLOWED, FOLLOWED_AS, PackRecord, Series
from td_deep.results.states import StateFile
from td_deep.runner import branching, interrupts, outcome
from td_deep.runner.building import Asked, Builder
from td_deep.runner.checkpoints import Checkpoints
from td_deep.runner.loop import Runner, Say
from td_deep.runner.memory import LOCKSTEP
from td_deep.runner.options import Options
from td_deep.runner.outcome import NO_SERIES
from td_deep.runner.plan import Pack, make_packs
from td_deep.runner.starts import Starts
from td_deep.views.publishing import PublishedFolder

POINTS = 64  # logged up to a horizon, so half as many in each doubling
UNLOGGED = ("target_gap",)  # it takes a measurement of its own, which a follow-up does not make


def times_reached(run: StoredRun) -> int:
    return int(run.row["followed_to"] // run.row["steps"])


def horizons(reached: int, limit: int) -> list[int]:
    """The multiples of `steps` at which a run that has come so far is judged."""
    doublings = (2**power for power in range(reached.bit_length(), limit.bit_length()))
    return sorted({*doublings, limit}) if reached < limit else []


def plan_follow_ups(
    undecided: Mapping[str, StoredRun],
    asked: Asked,
    builder: Builder,
    folder: PublishedFolder,
    options: Options,
    elsewhere: bool,
) -> list[Pack]:
    starts, members, limits = Starts(folder.states(), options, logged=False), {}, {}
    together: dict[str, Hashable] = {}
    for run_id, run in undecided.items():
        (blueprint, seed), ahead = asked.runs[run_id], horizons(times_reached(run), asked.follow_ups[run_id])
        # A run that ends with its episodes cannot be stopped on the way, so each horizon starts over.
        limits[run_id] = ahead[0 if blueprint.timetable.logs_episodes else -1]
        members[run_id] = builder.longer(blueprint.condition, limits[run_id]), seed
        start = starts.key(members[run_id], ahead[0] * run.row["steps"])
        together[run_id] = ahead[0], limits[run_id], start
    packs, after = make_packs(members, options, together, elsewhere)[0], folder.latest_number()
    folder.expect_follow_ups((run, asked.follow_ups[run.id] * run.row["steps"]) for run in undecided.values())
    return [replace(pack, after=after, follow_up=limits[pack.run_ids[0]]) for pack in packs]


def waiting(pack: Pack, stored: Mapping[str, StoredRun]) -> dict[int, StoredRun]:
    """The pack's runs that are still to be followed, by their place in it."""
    runs = {row: stored[run_id] for row, run_id in enumerate(pack.run_ids)}
    return {row: run for row, run in runs.items() if run.is_undecided and times_reached(run) < pack.follow_up}


def follow(
    checkpoints: Checkpoints, runs: Mapping[int, StoredRun], states: list[StateFile], say: Say
) -> Iterator[PackRecord]:
    """The revised rows at each horizon with the curves up to it, each to be stored before the runs go on."""
    pack, runner = checkpoints.runner.pack, checkpoints.runner
    steps, stopped = pack.first.condition.config["steps"], runner.views.stats.stopped
    ahead, rows = horizons(min(map(times_reached, runs.values())), pack.follow_up), list(runs)
    branching.take_up(checkpoints, states, ahead[0] * steps, say)
    latest = {row: stored_row(run) for row, run in runs.items()}
    seen_to = min(map(last_logged, runs.values()))
    for times in ahead:
        stopped[:], stopped[rows], checkpoints.rows = True, False, rows
        log: dict[int, dict[str, Array]] = {}
        try:
            advance_logging(runner, rows, seen_to, times * steps, log)
        except KeyboardInterrupt:
            with contextlib.suppress(Exception), interrupts.finishing():  # the device may have failed
                runner.catch_up()
            if log:  # a checkpoint holds no curves
                yield record(pack, rows, [latest[row] for row in rows], as_series(log))
            raise
        found, errors, seen_to = outcome.judged(pack, runner.as_arrays()), runner.errors, times * steps
        for row in rows:
            judged = {name: column[row] for name, column in found.items()}
            judged |= {"followed_to": seen_to, "error": ""}
            latest[row] = with_error(latest[row], errors[row]) if row in errors else judged
        yield record(pack, rows, [latest[row] for row in rows], as_series(log))
        rows = [row for row in rows if found["verdict"][row] == "undecided" and row not in errors]
        # In lockstep a stopped run costs as much as any, so the rest are better packed anew.
        if not rows or (runner.engine.route in LOCKSTEP and 2 * len(rows) <= len(pack.members)):
            break
    checkpoints.rows = rows


def advance_logging(
    runner: Runner, rows: list[int], after: int, horizon: int, log: dict[int, dict[str, Array]]
) -> None:
    """Measures at points that depend on the horizon alone, so that stopping and going on changes no curve."""
    every = -(-horizon // POINTS)
    state, stats = runner.views.agent, runner.views.stats
    scalars = {name: each for name, each in stats.metrics.items() if each.ndim == 1 and name not in UNLOGGED}

    def enter(point: int, heard: Arrays) -> None:
        # Runs that overflowed, or finished their episodes, have no more curve.
        if heard.pop("/step")[rows].max() + runner.timetable.envs > point - every:
            log[point] = {name: each[rows] for name, each in heard.items()}

    for point in [*range(every, horizon, every), horizon]:
        if point == horizon or (point > after and point >= runner.step):
            runner.advance_to(point)
            with interrupts.held():
                runner.measure()
                runner.ask(scalars | {"/step": state.step}, functools.partial(enter, point))
    runner.catch_up()


def as_series(log: Mapping[int, Mapping[str, Array]]) -> Series:
    names = next(iter(log.values()), {})
    values = {name: np.stack([each[name] for each in log.values()], 1) for name in names}
    return Series(np.array([*log], np.int64), values)


def last_logged(run: StoredRun) -> int:
    return max(int(part.pack.array("points", "curves").max(initial=0)) for part in (run, *run.follow_ups))


def stored_row(run: StoredRun) -> dict[str, object]:
    return {name: run.row.get(FOLLOWED_AS.get(name, name), np.nan) for name in FOLLOWED}


def with_error(row: dict[str, object], error: str) -> dict[str, object]:
    return row | {"error": f"in its follow-up: {error}"}


def record(pack: Pack, rows: list[int], revised: list[dict[str, object]], curves: Series) -> PackRecord:
    columns = {name: column[rows] for name, column in outcome.identities(pack).items()}
    columns |= {name: np.array([row[name] for row in revised]) for name in FOLLOWED}
    return PackRecord(pack.id, columns, curves, NO_SERIES, NO_SERIES, {}, {}, follows_up=True)


def failure(pack: Pack, runs: Mapping[int, StoredRun], error: str) -> PackRecord:
    return record(pack, list(runs), [with_error(stored_row(run), error) for run in runs.values()], NO_SERIES)
