"""What the seeds of one trial did."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from td_deep.core.model import Array
from td_deep.results.curves import whole_curve
from td_deep.results.packs import StoredRun
from td_deep.results.records import BLEW_UP

RISE = 1.3  # from the second quarter of a run to the last
KEPT_PACE = 0.7  # the last rise over the one before; values that close in on a level slow down more
OVERSHOOT = 1.5  # in bounds; below this, rising values may only be on their way to the true ones


@dataclass(frozen=True)
class Tally:
    seeds: int
    blew_up: int
    still_rising: int  # in range, but so that the blow-up may only have been put off
    still_high: int  # and those that a shortened trial left at least halfway to the threshold
    failed: int
    steps: int
    run_ids: list[str]

    @property
    def lost(self) -> int:
        return self.blew_up + self.still_rising + self.still_high + self.failed

    @property
    def holds(self) -> bool:
        return self.lost == 0


def quarters(points: Array, ratios: Array) -> Array:
    """The mean of the values over the bound, in each quarter of a run."""
    return np.interp(np.linspace(0, points[-1], 100), points, ratios).reshape(4, -1).mean(1)


def is_rising(levels: Array, above: float) -> bool:
    """Whether they rise through the last three quarters, and do not slow down."""
    _, second, third, last = levels
    keeps_pace = third > second and last - third >= KEPT_PACE * (third - second)
    return bool(keeps_pace and last >= RISE * second and last > above)


def blown_within(runs: Sequence[StoredRun], steps: int) -> Tally:
    """Of runs that went on for longer."""
    blew_up, failed = sum(run.row["diverged_at"] <= steps for run in runs), sum(run.failed for run in runs)
    return Tally(len(runs), int(blew_up), 0, 0, failed, steps, [run.id for run in runs])


def tally(runs: Sequence[StoredRun], above: float = OVERSHOOT, ceiling: float = np.inf) -> Tally:
    outcomes = [run.row["outcome"] for run in runs]
    levels = [quarters(*whole_curve(run, "value_ratio")) for run in runs if run.row["outcome"] == "in_range"]
    level_off = [each for each in levels if not is_rising(each, above)]
    return Tally(
        seeds=len(runs),
        blew_up=sum(outcome in BLEW_UP for outcome in outcomes),
        still_rising=len(levels) - len(level_off),
        still_high=sum(bool(each[-1] > ceiling) for each in level_off),
        failed=outcomes.count("failed"),
        steps=int(runs[0].row["steps"]),
        run_ids=[run.id for run in runs],
    )
