"""A pack's rows of runs.csv, and its episodes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from td_deep.assembly.assembler import Blueprint
from td_deep.assembly.theory import only_averages
from td_deep.core.model import Array
from td_deep.diagnostics import verdicts
from td_deep.results.records import Series
from td_deep.training.plan import Pack

NO_SERIES = Series(np.empty(0, np.int64), {})
NO_UPDATE = "no update was made: the run was over before its first return was complete"
FINAL = ("peak_ratio", "max_value", "value_error", "episode_return")


def identities(pack: Pack) -> dict[str, Array]:
    return {
        "run_id": np.array(pack.run_ids),
        "condition": np.array([blueprint.condition.id for blueprint, _ in pack.members]),
        "seed": np.array([seed for _, seed in pack.members]),
    }


def outcomes(pack: Pack, whole: Any, errors: Mapping[int, str]) -> dict[str, Array]:
    """`whole` is the final state as arrays [runs, ...]; None if every run has an error."""
    rows = []
    for index, (blueprint, _) in enumerate(pack.members):
        error = errors.get(index) or (NO_UPDATE if whole.state.updates[index] == 0 else "")
        row = {"verdict": "failed", **dict.fromkeys(("diverged_at", "growth_rate", "bound", *FINAL), np.nan)}
        prediction = blueprint.prediction
        rows.append(
            row
            | ({} if error else _measured(blueprint, whole, index))
            | {
                "predicted_growth_rate": np.nan if prediction is None else prediction.growth_rate,
                "steps": blueprint.timetable.steps,
                "deterministic": blueprint.deterministic,
                "error": error,
            }
        )
    return identities(pack) | {name: np.array([row[name] for row in rows]) for name in rows[0]}


def _measured(blueprint: Blueprint, whole: Any, index: int) -> dict[str, Any]:
    track, metrics, prediction = whole.watch.track, whole.watch.metrics, blueprint.prediction
    final = {name: float(metrics[name][index]) for name in FINAL if name in metrics}
    filled = track.history[index] >= 0
    history, initial = track.history[index][filled].astype(float), float(track.initial[index])
    bound, factor = float(track.bound[index]), blueprint.settings.training.divergence_factor
    # Values that are heading for the truth, or for a fixed point however poor, are not growing.
    level = bound if blueprint.task.model is None else max(initial, float(blueprint.run.monitor.allowed))
    if prediction is not None and prediction.stable:
        level = max(level, bound, prediction.limit_magnitude or 0)
    rising = verdicts.is_growing(history, bound, level)
    unstable = prediction is not None and not prediction.stable
    crossed_at = track.crossed_at[index] if track.crossed_at[index] >= 0 else whole.state.step[index]
    return final | {
        "verdict": verdicts.verdict(
            final_ratio=float(metrics["value_ratio"][index]),
            peak_ratio=final["peak_ratio"],
            factor=factor,
            growing=unstable or (rising and not only_averages(blueprint.settings)),
        ),
        "diverged_at": float(crossed_at) if final["peak_ratio"] > factor else np.nan,
        "growth_rate": verdicts.growth_rate(history, track.history_updates[index][filled], initial),
        "bound": bound,
    }


def episodes(pack: Pack, whole: Any) -> Series:
    monitor, watch = pack.first.run.monitor, whole.watch
    if monitor.episodes is None:
        return NO_SERIES
    numbers = np.arange(1, monitor.episodes + 1)
    logs = {"episode_return": watch.episode_returns} if monitor.has_returns else {}
    logs |= {} if monitor.truth is None else {"value_error": watch.episode_errors}
    reached = numbers <= watch.episodes_logged[:, None]
    return Series(numbers, {name: np.where(reached, log[:, :-1], np.nan) for name, log in logs.items()})
