"""The scalar charts of a group of runs."""

from collections.abc import Sequence
from itertools import groupby

import numpy as np
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.types_pb2 import DT_STRING
from tensorboard.plugins.custom_scalar import layout_pb2, metadata

from td_deep.core.model import Array
from td_deep.results.metrics import Scale, gather, metric
from td_deep.results.packs import BY_EPISODE, BY_STEP, Run
from td_deep.results.scores import UNITLESS
from td_deep.results.statistics import known_quantiles
from td_deep.results.tensorboard.events import Events

MOST_STATES = 20
_SCALE_NOTES = {
    "log10": ", as log10. Overflow is drawn at 39, or in float64 at 309",
    "symlog": ", as sign(x) log10(1 + |x|). Overflow is drawn at 39, or in float64 at 309",
}
_LARGEST = float(np.finfo(np.float32).max)  # that an event can hold


def _drawn(values: Array, scale: Scale, overflow: int) -> Array:
    """Taken after any statistic: a median of logs is not the log of the median. Zero has no log10."""
    if scale not in _SCALE_NOTES:
        return np.where(np.abs(values) <= _LARGEST, values, np.nan)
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


def _describe(name: str, statistic: str) -> str:
    return f"{metric(name).meaning}{_SCALE_NOTES.get(metric(name).scale, '')}. {statistic}"


def _known_mean(values: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return np.nansum(values, axis=0) / np.sum(~np.isnan(values), axis=0)


def add_scalars(
    events: Events, runs: Sequence[Run], most_points: int | None, overflow: int, mixed: bool
) -> None:
    """`mixed` runs are of several problems, and share only the numbers that have no unit."""
    packs = {run.pack for run in runs}
    names = sorted({name for pack in packs for kind in BY_STEP for name in pack.scalars(kind)})
    names = [name for name in names if name in UNITLESS or not mixed]
    if len(runs) > 1:
        _add_layout(events, names)
    for name in names:
        points, values = gather(runs, name, most_points=most_points)
        if name == "diverged":
            events.add_curve(f"{_tag(name)}_share", points, _known_mean(values), _describe(name, ""))
        else:
            _add_band(events, name, points, values, overflow)
    for name in sorted({name for pack in packs for name in pack.scalars("episodes") if not mixed}):
        points, values = gather(runs, name, BY_EPISODE, most_points)
        description = f"{metric(name).meaning}, by episode rather than by step. Mean over seeds."
        events.add_curve(
            f"7_by_episode/{name}", points, _drawn(_known_mean(values), "linear", 0), description
        )


def _add_band(events: Events, name: str, points: Array, values: Array, overflow: int) -> None:
    scale = metric(name).scale
    levels = {"p10": 0.1, "p90": 0.9} | ({"max": 1.0} if scale == "log10" else {})
    if len(values) == 1 or name == "epsilon":
        levels = {}
    middle, *edges = _drawn(known_quantiles(values, [0.5, *levels.values()]), scale, overflow)
    events.add_curve(_tag(name), points, middle, _describe(name, "Median over seeds."))
    for part, edge in zip(levels, edges, strict=True):
        events.add_curve(_tag(name, part), points, edge, _describe(name, f"Over seeds: {part}."))


def add_state_values(events: Events, runs: Sequence[Run], overflow: int) -> None:
    """One chart per state, for a problem with few."""
    shapes = [run.pack.shapes["curves"]["values"] for run in runs if "values" in run.pack.shapes["curves"]]
    if shapes and shapes[0][0] <= MOST_STATES:
        points, values = gather(runs, "values")
        description = _describe("values", "Median over seeds.")
        for state, curve in enumerate(_drawn(known_quantiles(values, 0.5), "symlog", overflow).T):
            events.add_curve(f"{_tag('values')}/state_{state:02d}", points, curve, description)


def _add_layout(events: Events, names: Sequence[str]) -> None:
    """The Custom Scalars tab: each median inside its 10% to 90% band."""
    layout = layout_pb2.Layout()
    banded = sorted((name for name in names if name not in ("diverged", "epsilon")), key=_tag)
    for group, members in groupby(banded, key=lambda name: metric(name).group):
        category = layout.category.add(title=group)
        for name in members:
            chart = category.chart.add(title=_tag(name).partition("/")[2])
            chart.margin.series.add(value=_tag(name), lower=_tag(name, "p10"), upper=_tag(name, "p90"))
    tensor = TensorProto(dtype=DT_STRING, string_val=[layout.SerializeToString()])
    about = metadata.create_summary_metadata()
    events.add(0, Summary.Value(tag=metadata.CONFIG_SUMMARY_TAG, metadata=about, tensor=tensor))
