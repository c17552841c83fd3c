"""A sweep at a glance, finished or not: how each condition stands, and the grid laid out as a map."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

import numpy as np

from td_deep.results.digits import step_number
from td_deep.results.grid import Grid, show
from td_deep.results.packs import Run, replicates

# From the most to the least troubling. These warm and gray colors are for verdicts alone, in every view.
VERDICT_COLORS = {
    "diverged": "#B2182B",
    "growing": "#F08A3C",
    "failed": "#3A3A3A",
    "undecided": "#F5DE6B",
    "recovered": "#B39B86",
    "running": "#F4F4F4",
    "stable": "#D3D8DC",
}
MEANINGS = {
    "diverged": "it overflowed, or ended above the threshold with no sign of settling or returning",
    "growing": "still below the threshold, but rising toward it and not slowing",
    "failed": "training stopped with an error; left out of every statistic",
    "undecided": "it had neither settled nor clearly left; follow_up trains such runs on",
    "recovered": "it passed the threshold, came back and settled",
    "running": "still training, and below the threshold",
    "stable": "the values settled, or are closing in on a level",
}


class Status(NamedTuple):
    verdict: str  # a run under way is `running`, or `diverged` while it is above the threshold
    crossed_at: float


def status(run: Run) -> Status:
    if run.pack.finished:
        return Status(run.row["verdict"], run.row["diverged_at"])
    above = run.pack.array("curves", "diverged")[run.position] == 1
    crossed_at = float(run.pack.array("points", "curves")[above.argmax()]) if above.any() else np.nan
    return Status("diverged" if above[-1] else "running", crossed_at)


class Standing(NamedTuple):
    condition: str
    runs: list[Run]  # those that count, and those that failed
    counts: dict[str, int]  # by verdict, the most troubling first
    diverged_at: float  # the median first crossing of the runs that diverged

    @property
    def worst(self) -> str:
        return next(iter(self.counts))

    @property
    def total(self) -> int:
        """What the worst verdict's count is out of."""
        return len(self.runs) - self.counts.get("failed", 0) * (self.worst != "failed")

    @property
    def is_finished(self) -> bool:
        return all(run.pack.finished for run in self.runs)

    def words(self) -> str:
        when = "" if math.isnan(self.diverged_at) else f" at step {step_number(self.diverged_at)}"
        so_far = "" if self.is_finished or self.worst == "running" else ", so far"
        growing = self.counts.get("growing") if self.worst == "diverged" else 0
        more = f", {growing} growing" if growing else ""
        return f"{self.counts[self.worst]} of {self.total} {self.worst}{when}{more}{so_far}"


def standings(runs: Sequence[Run]) -> list[Standing]:
    """The most troubling first: by the worst verdict, then by its share, then by how soon."""
    of_condition = defaultdict(list)
    for run in [*replicates(runs), *(run for run in runs if run.failed)]:
        of_condition[run.row["condition"]].append(run)
    found = []
    for condition, own in of_condition.items():
        statuses = [status(run) for run in own]
        counts = Counter(verdict for verdict, _ in statuses)
        times = [at for verdict, at in statuses if verdict == "diverged"]
        ordered = {verdict: counts[verdict] for verdict in VERDICT_COLORS if counts[verdict]}
        found.append(Standing(condition, own, ordered, median_low(times) if times else np.nan))
    order = list(VERDICT_COLORS)
    return sorted(
        found,
        key=lambda one: (
            order.index(one.worst),
            -one.counts[one.worst] / one.total,
            np.nan_to_num(one.diverged_at),
        ),
    )


def headline(found: Sequence[Standing], conditions: int) -> str:
    diverged = sum(standing.worst == "diverged" for standing in found)
    under_way = len(found) < conditions or not all(standing.is_finished for standing in found)
    noun = "condition has" if conditions == 1 else "conditions have"
    return f"{diverged:,} of {conditions:,} {noun} diverged runs{', so far' * under_way}"


def totals(found: Sequence[Standing]) -> dict[str, int]:
    counts = {verdict: sum(one.counts.get(verdict, 0) for one in found) for verdict in VERDICT_COLORS}
    return {verdict: count for verdict, count in counts.items() if count}


class Layout(NamedTuple):
    """One cell for each condition, so that nothing is pooled."""

    row_keys: list[str]
    column_keys: list[str]
    rows: list[tuple[str, ...]]  # those keys' values, as they are typed
    columns: list[tuple[str, ...]]
    cells: dict[str, tuple[int, int]]


def layout(grid: Grid, conditions: Sequence[str]) -> Layout:
    """As near to square as the keys allow, with the longer side down the page."""
    rank = {key: {value: place for place, value in enumerate(grid.values[key])} for key in grid.telling}

    def places(keys: Sequence[str]) -> list[tuple[int, ...]]:
        return [tuple(rank[key].get(grid.settings[name].get(key), -1) for key in keys) for name in conditions]

    def length(keys: Sequence[str]) -> int:
        return len(set(places(keys)))

    sides: list[list[str]] = [[], []]
    for key in sorted(grid.telling, key=lambda key: -len(grid.values[key])):
        min(sides, key=length).append(key)
    sides = [[key for key in grid.telling if key in side] for side in sorted(sides, key=length, reverse=True)]
    labels, indices = [], []
    for keys in sides:
        own = places(keys)
        index = {place: number for number, place in enumerate(sorted(set(own)))}
        indices.append([index[place] for place in own])
        labels.append(
            [
                tuple(
                    "" if at < 0 else show(grid.values[key][at]) for key, at in zip(keys, place, strict=True)
                )
                for place in index
            ]
        )
    cells = dict(zip(conditions, zip(*indices, strict=True), strict=True))
    if not grid.telling or len(set(cells.values())) < len(cells):  # equal settings, with other code or data
        rows: list[tuple[str, ...]] = [(grid.labels[name],) for name in conditions]
        return Layout(["condition"], [], rows, [()], {name: (row, 0) for row, name in enumerate(conditions)})
    return Layout(sides[0], sides[1], labels[0], labels[1], cells)
