"""A pack's rows of runs.csv, and its episodes."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from td_deep.agent.optimizers.schedules import Constant, Schedule
from td_deep.assembly.playing import random_return
from td_deep.assembly.theory import predicted_columns
from td_deep.core.model import Array
from td_deep.metrics import verdicts
from td_deep.metrics.catalog import EVALUATED, IN_EVERY_ROW, LOGGED
from td_deep.metrics.judging import Standing, judge
from td_deep.results.records import FORECAST, Series
from td_deep.runner.plan import Pack

NO_SERIES = Series(np.empty(0, np.int64), {})
NO_UPDATE = "no update was made: the run was over before its first return was complete"
JUDGED = ("diverged_at", "growth_rate", "peak_ratio", "bound", *FORECAST)


def identities(pack: Pack) -> dict[str, Array]:
    return {
        "run_id": np.array(pack.run_ids),
        "condition": np.array([blueprint.condition.id for blueprint, _ in pack.members]),
        "seed": np.array([seed for _, seed in pack.members]),
    }


def factors(pack: Pack) -> Array:
    return np.array([blueprint.settings.training.divergence_factor for blueprint, _ in pack.members])


def outcomes(pack: Pack, run_state: Any, snapshots: Series, errors: Mapping[int, str]) -> dict[str, Array]:
    """`whole` is the final state as arrays [runs, ...]; None if every run has an error."""
    count, blueprints = len(pack.members), [blueprint for blueprint, _ in pack.members]
    error = np.array(
        [errors.get(run) or NO_UPDATE * int(run_state.agent.updates[run] == 0) for run in range(count)]
    )
    numbers = dict.fromkeys((*JUDGED, *IN_EVERY_ROW), np.full(count, np.nan))
    verdict = np.full(count, "failed")
    if run_state is not None:
        metrics, final = run_state.stats.metrics, (*LOGGED, *pack.first.own_metrics)
        numbers |= judged(pack, run_state) | {name: metrics[name] for name in final if name in metrics}
        numbers |= {name: snapshots.values[name][:, -1] for name in EVALUATED if name in snapshots.values}
        verdict = np.where(error == "", numbers.pop("verdict"), "failed")
    predict = functools.cache(lambda blueprint: predicted_columns(blueprint.settings, blueprint.task))
    steps = np.full(count, pack.first.timetable.steps)
    return {
        **identities(pack),
        **{name: np.where(error == "", column.astype(float), np.nan) for name, column in numbers.items()},
        **{name: np.array([predict(each)[name] for each in blueprints]) for name in predict(pack.first)},
        "random_return": np.array([random_return(each.settings, each.task) for each in blueprints]),
        "verdict": verdict,
        "verdict_at_steps": verdict,
        "steps": steps,
        "followed_to": steps,
        "deterministic": np.array([blueprint.deterministic for blueprint in blueprints]),
        "error": error,
    }


def judged(pack: Pack, run_state: Any) -> dict[str, Array]:
    """The verdict and the `JUDGED` columns, of runs that have just been measured."""
    state, stats = run_state.agent, run_state.stats
    runs = Standing(stats.track, stats.metrics, state.step, state.updates, stats.first_norm, stats.grad_norm)
    trust = verdicts.Trust(*np.transpose([blueprint.trust for blueprint, _ in pack.members]))
    return judge(runs, factors(pack), trust, functools.partial(_paces, pack))


def _paces(pack: Pack, updates: Array, steps: Array) -> Array:
    """The factor that each run's schedule gives at these points, [runs, points]."""

    def of(schedule: Schedule, *points: Array) -> Array:
        if type(schedule) is Constant:
            return np.ones(updates.shape[1])
        factor = torch.func.vmap(lambda *point: torch.as_tensor(schedule.factor(*point)))
        return factor(*(torch.tensor(each).round().long() for each in points)).numpy()

    schedules = (blueprint.run.agent.schedule for blueprint, _ in pack.members)
    return np.array(list(map(of, schedules, updates, steps)), float)


def episodes(pack: Pack, run_state: Any) -> Series:
    monitor, stats = pack.first.run.monitor, run_state.stats
    if monitor.episodes is None:
        return NO_SERIES
    numbers = np.arange(1, monitor.episodes + 1)
    logs = {"episode_return": stats.episode_returns} if monitor.has_returns else {}
    logs |= {} if monitor.truth is None else {"value_error": stats.episode_errors}
    reached = numbers <= stats.episodes_logged[:, None]
    return Series(numbers, {name: np.where(reached, log[:, :-1], np.nan) for name, log in logs.items()})
