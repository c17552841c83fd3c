"""The scalar charts of a group of runs."""

from collections.abc import Sequence

import numpy as np

from td_deep.core.model import Array
from td_deep.metrics.catalog import Scale, metric
from td_deep.results.curves import gather, whole_curve
from td_deep.results.grid import Grid
from td_deep.results.packs import BY_EPISODE, BY_STEP, StoredRun
from td_deep.results.scores import UNITLESS
from td_deep.results.statistics import known_quantiles
from td_deep.views.tensorboard.events import Events

MOST_STATES = 20
_MOST_EARLY_POINTS = 100  # of a follow-up's chart, before the follow-up
_SCALE_NOTES = {"log10": ", as log10", "symlog": ", as sign(x) log10(1 + |x|)"}
_LARGEST = float(np.finfo(np.float32).max)  # that an event can hold


def _overflow(grid: Grid) -> float:
    """Where a dense curve draws it: just past the log10 of the largest number."""
    return 309 if "float64" in grid.values.get("dtype", ()) else 39


def _drawn(values: Array, scale: Scale, overflow: float) -> Array:
    """Taken after any statistic: a median of logs is not the log of the median. Zero has no log10."""
    if scale not in _SCALE_NOTES:
        return np.where(np.abs(values) > _LARGEST, np.copysign(np.inf, values), values)
    with np.errstate(divide="ignore"):
        logs = np.minimum(np.log10(np.abs(values) + (scale == "symlog")), overflow)
    return np.sign(values) * logs if scale == "symlog" else np.where(values == 0, np.nan, logs)


def _tag(name: str, part: str | None = None) -> str:
    group, scale = metric(name).group, metric(name).scale
    title = f"{scale}_{name}" if scale in _SCALE_NOTES else name
    if part is None:
        return f"{group}/{title}"
    if part == "max" and name == "max_value":  # a band alone would hide one diverged seed in twenty
        return f"{group}/{title}_worst_seed"
    return f"8_bands/{title}/{part}"


def _describe(name: str, statistic: str, overflow: float) -> str:
    note = _SCALE_NOTES.get(metric(name).scale, "")
    shown = f"drawn at {overflow}" if note and overflow < np.inf else "marked by a triangle"
    return f"{metric(name).meaning}{note}. {statistic} Overflow is {shown}."


def _known_mean(values: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / np.sum(~np.isnan(values), axis=0)


def add_scalars(
    events: Events, runs: Sequence[StoredRun], most_points: int | None, grid: Grid, mixed: bool
) -> None:
    """`mixed` runs are of several problems, and share only the numbers that have no unit."""
    packs = {run.pack for run in runs}
    names = sorted({name for pack in packs for kind in BY_STEP for name in pack.scalars(kind)})
    names = [name for name in names if name in UNITLESS or not mixed]
    if names:
        add_share_blown_up(events, "1_divergence/blew_up_share", runs, most_points)
    for name in names:
        points, values = gather(runs, name, most_points=most_points)
        if name == "diverged":
            events.add_curve(f"{_tag(name)}_share", points, _known_mean(values), metric(name).meaning)
        else:
            # From one snapshot to the next, a line up to 39 would look like slow growth.
            is_sparse = any(name in pack.shapes["snapshots"] for pack in packs)
            _add_band(events, name, points, values, np.inf if is_sparse else _overflow(grid))
    for name in sorted({name for pack in packs for name in pack.scalars("episodes") if not mixed}):
        points, values = gather(runs, name, BY_EPISODE, most_points)
        description = f"{metric(name).meaning}, by episode rather than by step. Mean over seeds."
        events.add_curve(
            f"7_by_episode/{name}", points, _drawn(_known_mean(values), "linear", 0), description
        )


def _add_band(events: Events, name: str, points: Array, values: Array, overflow: float) -> None:
    scale = metric(name).scale
    levels = {"p10": 0.1, "p90": 0.9} | ({"max": 1.0} if scale == "log10" else {})
    if len(values) == 1 or name == "epsilon":
        levels = {}
    middle, *edges = _drawn(known_quantiles(values, [0.5, *levels.values()]), scale, overflow)
    events.add_curve(_tag(name), points, middle, _describe(name, "Median over seeds.", overflow))
    for part, edge in zip(levels, edges, strict=True):
        events.add_curve(_tag(name, part), points, edge, _describe(name, f"Over seeds: {part}.", overflow))


def add_median(events: Events, tag: str, runs: Sequence[StoredRun], name: str, grid: Grid) -> None:
    points, values = gather(runs, name)
    curve = _drawn(known_quantiles(values, 0.5), metric(name).scale, _overflow(grid))
    events.add_curve(tag, points, curve, _describe(name, "Median over seeds.", _overflow(grid)))


def add_share_blown_up(
    events: Events, tag: str, runs: Sequence[StoredRun], most_points: int | None = None
) -> None:
    points, _ = gather(runs, "diverged", most_points=most_points)
    description = "Share of runs that have passed the threshold, within their own steps"
    events.add_curve(tag, points, _crossed(runs, "diverged_at", points), description)


def _crossed(runs: Sequence[StoredRun], column: str, points: Array) -> Array:
    """The share of runs that had crossed by each point. The last point takes in any later crossing."""
    crossings = np.minimum([run.row[column] for run in runs], points[-1])
    return np.searchsorted(np.sort(crossings), points, side="right") / len(runs)


def add_follow_up(events: Events, runs: Sequence[StoredRun], grid: Grid) -> None:
    """In charts of their own, so that the others, and with them HParams, keep to one horizon."""
    if not (followed := [run for run in runs if run.follow_ups]):
        return
    curves = [whole_curve(run, "value_ratio", _MOST_EARLY_POINTS) for run in followed]
    ends = [run.row["followed_to"] for run in followed]
    points = np.unique(np.concatenate([ends, *(steps for steps, _ in curves)]))
    description = "Share of all runs seen to pass the threshold. Only the undecided ones were followed up."
    events.add_curve(
        "1_divergence/blew_up_share_with_follow_up",
        points,
        _crossed(runs, "followed_diverged_at", points),
        description,
    )
    worst = np.full(len(points), np.nan)
    for steps, ratios in curves:
        np.fmax.at(worst, np.searchsorted(points, steps), ratios)
    description = _describe(
        "value_ratio", "The worst of the seeds that were followed so far.", _overflow(grid)
    )
    events.add_curve(
        "1_divergence/log10_value_ratio_with_follow_up",
        points,
        _drawn(worst, "log10", _overflow(grid)),
        description,
    )


def add_state_values(events: Events, runs: Sequence[StoredRun], grid: Grid) -> None:
    """One chart per state, for a problem with few."""
    shapes = [run.pack.shapes["curves"]["values"] for run in runs if "values" in run.pack.shapes["curves"]]
    if shapes and shapes[0][0] <= MOST_STATES:
        points, values = gather(runs, "values")
        overflow = _overflow(grid)
        description = _describe("values", "Median over seeds.", overflow)
        for state, curve in enumerate(_drawn(known_quantiles(values, 0.5), "symlog", overflow).T):
            events.add_curve(f"{_tag('values')}/state_{state:02d}", points, curve, description)
