"""The Divergence tab's charts, as data for chart.js."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from td_deep.core.model import Array
from td_deep.metrics.catalog import METRICS, RETURNS, metric
from td_deep.results.curves import gather, whole_curve
from td_deep.results.digits import number
from td_deep.results.grid import Grid
from td_deep.results.packs import BY_STEP, StoredRun
from td_deep.results.statistics import known_quantiles
from td_deep.views.families import Family

MOST_POINTS = 500
_NOT_CHARTED = ("diverged", "peak_ratio")

Chart = dict[str, Any]


def logged(run: StoredRun) -> list[str]:
    names = {name for kind in BY_STEP for name in run.pack.scalars(kind)} - set(_NOT_CHARTED)
    names = {name for name in names if not np.isnan(gather([run], name)[1]).all()}
    return [name for name in dict.fromkeys(["value_ratio", *METRICS, *sorted(names)]) if name in names]


def of_seeds(runs: Sequence[StoredRun], drawn: int, name: str, grid: Grid) -> Chart | None:
    """The first few in their outcomes' colors, and the median of all in its band, up to their own horizon."""
    chart = _chart(name, runs, grid, [_line(run, name, run.row["outcome"]) for run in runs[:drawn]])
    if chart and len(runs) > 1:
        points, values = gather(runs, name, most_points=MOST_POINTS)
        low, middle, high = map(_plain, known_quantiles(values, [0.1, 0.5, 0.9]))
        chart["band"] = {"steps": points.tolist(), "low": low, "values": middle, "high": high}
    return chart


def of_named(runs: Iterable[tuple[str, StoredRun]], name: str, grid: Grid) -> Chart | None:
    """Each in a color of its own, with its numbers to be read off."""
    named = [(label, run) for label, run in runs if not run.failed]
    lines = [_line(run, name, f"series-{place}", label) for place, (label, run) in enumerate(named)]
    return _chart(name, [run for _, run in named], grid, lines)


def of_conditions(named: Sequence[tuple[str, Sequence[StoredRun]]], name: str, grid: Grid) -> Chart | None:
    """Each one's median, up to its own horizon."""
    lines = []
    for place, (label, runs) in enumerate(named, 1):
        points, values = gather(runs, name, most_points=MOST_POINTS)
        lines.append(_drawn(points, known_quantiles(values, 0.5), f"series-{place}", label))
    chart = _chart(name, [runs[0] for _, runs in named], grid, lines)
    return chart and chart | {"moments": [], "statistic": "median "}


def of_family(family: Family, name: str) -> Chart | None:
    members = family.members
    chart = of_named([(member.name, member.run) for member in members], name, members[0].home.grid)
    if chart:
        chart["moments"].append(["branched", family.step])
    return chart


def _line(run: StoredRun, name: str, color: str, label: str | None = None) -> dict[str, Any]:
    return _drawn(*whole_curve(run, name, MOST_POINTS), color, label)


def _drawn(points: Array, values: Array, color: str, label: str | None) -> dict[str, Any]:
    readable = {} if label is None else {"label": label, "texts": [*map(number, values)]}
    return {"color": color, "steps": points.tolist(), "values": _plain(values), **readable}


def _chart(name: str, runs: Sequence[StoredRun], grid: Grid, lines: list[dict[str, Any]]) -> Chart | None:
    if all(value is None for line in lines for value in line["values"]):
        return None
    first, guides = runs[0].row, []
    if name in ("value_ratio", "peak_ratio"):
        guides = [["bound", 1], ["threshold", grid.settings[first["condition"]].get("divergence_factor", 10)]]
    if name in RETURNS and not np.isnan(first.get("random_return", np.nan)):
        guides = [["random play", first["random_return"]]]
    followed = {int(run.pack.array("points", "curves")[-1]) for run in runs if run.follow_ups}
    return {
        "name": name,
        "meaning": metric(name).meaning,
        "log": metric(name).scale == "log10",
        "guides": guides,
        "moments": [["follow-up", min(followed)]] if followed else [],
        "lines": lines,
    }


def _plain(values: Array) -> list[Any]:
    """JSON has neither NaN nor infinity."""
    return [
        value if np.isfinite(value) else None if np.isnan(value) else str(value) for value in values.tolist()
    ]
