"""See one pack through to the results folder, whatever goes wrong in it."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from td_deep.core.errors import InputError
from td_deep.results.records import PackRecord
from td_deep.results.states import StateFile
from td_deep.runner import branching, follow_ups, outcome
from td_deep.runner.checkpoints import Checkpoints
from td_deep.runner.fallback import wherever_it_works
from td_deep.runner.loop import Periodic, Report, Say, open_runner
from td_deep.runner.options import Options
from td_deep.runner.outcome import NO_SERIES
from td_deep.runner.plan import Pack, halves
from td_deep.runner.recorder import Recorder
from td_deep.runner.restoring import Unrepeatable
from td_deep.views.publishing import PublishedFolder
from td_deep.views.text import plural

LIVE_VIEW_SECONDS = 5.0


def train_pack(pack: Pack, folder: PublishedFolder, options: Options, say: Say, report: Report) -> bool:
    """Whether it went well. If not, its checkpoint stays, for the next try."""

    def attempt(part: Pack) -> bool:
        with folder.lock(part.id):
            went_well = True
            try:
                try:
                    _run(part, folder, options, say, report, folder.states())
                except Unrepeatable as reason:
                    say(f"Starting over, since {reason}.")
                    _run(part, folder, options, say, report, [])
            except InputError:
                raise
            except Exception as error:
                if options.debug or part.device.type == "cuda":
                    raise
                if len(part.members) == 1 or not _may_be_one_runs_fault(error):
                    _store_failure(part, folder, options, f"{type(error).__name__}: {error}")
                    went_well = False
                else:
                    went_well = all([attempt(half) for half in halves(part)])  # noqa: C419 (each is tried)
            folder.clear(part.id, checkpoint_too=went_well)
            return went_well

    went_well = all(wherever_it_works(pack, options, say, attempt))
    folder.clear(pack.id, checkpoint_too=went_well)
    return went_well


def _run(
    pack: Pack, folder: PublishedFolder, options: Options, say: Say, report: Report, states: list[StateFile]
) -> None:
    """Another process may have done it, or some of it, while this one waited for the lock."""
    began, is_follow_up = time.perf_counter(), pack.follow_up > 1
    waiting = follow_ups.waiting(pack, folder.runs()) if is_follow_up else {}
    if not waiting if is_follow_up else folder.finished(pack.after).issuperset(pack.run_ids):
        return
    with open_runner(pack, options, say, report) as runner:
        recorder = None if is_follow_up else Recorder(runner)
        checkpoints, setup_seconds = (
            Checkpoints(runner, folder, options, recorder),
            time.perf_counter() - began,
        )
        if recorder is None:
            records = follow_ups.follow(checkpoints, waiting, states, say)
        else:
            if step := branching.take_up(checkpoints, states, pack.first.timetable.steps, say):
                say(f"Going on from step {max(step, 0):,}: {plural(len(pack.members), 'run')}.")
            records = _train(recorder, checkpoints, folder)
        with checkpoints.saving():
            for record in records:
                seconds = time.perf_counter() - began, setup_seconds + runner.engine.compile_seconds
                record = replace(record, provenance=_provenance(checkpoints, *seconds))
                if is_follow_up:
                    folder.save(record)
                else:
                    folder.save(replace(record, bases=runner.bases), pack.after)
                    folder.note_diagnostics(blueprint.condition for blueprint in dict(pack.members))
                began, setup_seconds = time.perf_counter(), 0


def _train(recorder: Recorder, checkpoints: Checkpoints, folder: PublishedFolder) -> Iterator[PackRecord]:
    def show_progress() -> None:
        checkpoints.save_progress()
        folder.publish()

    recorder.runner.periodic.append(Periodic(LIVE_VIEW_SECONDS, show_progress))
    recorder.train(recorder.timetable.steps)
    yield recorder.record()


def _provenance(checkpoints: Checkpoints, seconds: float, setup_seconds: float) -> dict[str, Any]:
    engine = checkpoints.runner.engine
    found = {"device": "cpu", "route": engine.route, "reuse": checkpoints.options.reuse}
    found |= {"code": "+".join(checkpoints.codes)}
    times = {"seconds": seconds, "setup_seconds": setup_seconds}
    if engine.device.type != "cuda":
        return found | times
    used = torch.cuda.max_memory_allocated(engine.device)
    return found | times | {"device": torch.cuda.get_device_name(engine.device), "device_bytes": used}


def _store_failure(pack: Pack, folder: PublishedFolder, options: Options, error: str) -> None:
    made = {
        "device": "cpu",
        "route": pack.route,
        "reuse": options.reuse,
        "seconds": 0.0,
        "setup_seconds": 0.0,
    }
    if pack.follow_up == 1:
        rows = outcome.outcomes(pack, None, NO_SERIES, dict.fromkeys(range(len(pack.members)), error))
        folder.save(
            PackRecord(pack.id, rows, NO_SERIES, NO_SERIES, NO_SERIES, {}, made, bases=pack.bases), pack.after
        )
    elif runs := follow_ups.waiting(pack, folder.runs()):
        folder.save(replace(follow_ups.failure(pack, runs, error), provenance=made))


def _may_be_one_runs_fault(error: Exception) -> bool:
    """In lockstep, one run's bad index stops them all."""
    return isinstance(error, IndexError) or "out of bounds" in str(error)
