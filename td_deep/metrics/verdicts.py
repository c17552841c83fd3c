"""The verdict on each of many runs, from what was tracked at its every update, and from nothing else.

Every test compares two of a run's own numbers, so none depends on their units. docs/triad.md explains the
constants, and `experiment=calibration` measures how often they are wrong.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from td_deep.core.model import Array

FEWEST_UPDATES = 16  # for a shape to be seen
UNMOVED = 1e-6  # a relative change of the weights' norm that is no learning
STEADY_DRIFT, STEADY_LAST_MOVE, STEADY_WIDENING = 1.0, 0.3, 1.5  # the first two in units of the noise
CLOSING_PACE = 0.65, 0.4  # the second move over the first, and the third over the second
CLOSING_SCATTER = 0.5  # in the last quarter, over the second move
GEOMETRIC_PACE, GEOMETRIC_TOLERANCE, SMOOTH = 0.7, 1.05, 0.2  # the last is noise over drift
STILL = 0.15  # of the way that the values have come
TREND_PACE, TREND_DRIFT = 0.6, 3.0
SHRINKING_TO, SHRINKING_PACE = 0.75, 0.97
GROWING_BY, GROWING_PACE = 2.0, 0.8
MOST_DOUBT = 3.0
NETWORK_PEAK = (
    1.1  # bounds; in control or on fixed data, a network that has gone further may rest and then leave
)
CONVERGED = 0.1  # of the magnitude: all that a run above the threshold may still move, to be stable
# The time still to go is multiplied by these at the ends of a 90% interval, if the rise has been smooth.
FORECAST_EARLY, FORECAST_LATE = 0.9, 3.0
FORECAST_WIDENING = 15.0  # per unit of roughness


class Trust(NamedTuple):
    """How far a run's settings let a calm stretch be believed. Each field may be [runs]."""

    peak: Any  # in bounds; a run that has gone further is never called stable
    is_sampled: Any


@dataclass(frozen=True)
class History:
    """Parts of runs, each field [runs, parts, ...], in any order. A part of no updates does not count."""

    updates: Array
    end: Array
    means: Array  # of the highest value, the lowest value and the magnitude
    last_magnitude: Array
    first: Array  # [runs, 3]: those three before any update
    pace: Array  # the schedule's factor on the step size
    last_pace: Array  # [runs], at the latest update

    @classmethod
    def of(cls, track: Any) -> Self:
        """From a `Track` of arrays [runs, ...], in units of the bound."""
        parts, bound = track.parts.copy(), track.bound.astype(float)[:, None]
        parts[np.arange(len(parts)), track.slot] = np.stack(track.part, -1)
        updates, end, *sums, last = np.moveaxis(parts, -1, 0)
        first = track.first_highest, track.first_lowest, np.maximum(track.first_highest, -track.first_lowest)
        with np.errstate(over="ignore"):
            means = np.stack(sums, -1) / np.maximum(updates, 1)[..., None] / bound[..., None]
            sizes = last / bound, np.stack(first, -1) / bound
        return cls(updates, end, means, *sizes, np.ones_like(updates), np.ones(len(updates)))

    def paced_by(self, factor: Callable[[Array], Array]) -> Self:
        """Under a schedule, whose `factor` takes counts of earlier updates, [runs, points]."""
        middles = self.end - (self.updates + 1) / 2
        paces = factor(np.column_stack([middles, self.end.max(1) - 1]).clip(0)).clip(0)
        return replace(self, pace=paces[:, :-1], last_pace=paces[:, -1])

    @cached_property
    def times(self) -> tuple[Array, Array]:
        """When each part starts and ends, by the sum of step sizes: smaller steps alone settle nothing."""
        lengths, order = self.updates * self.pace, self.end.argsort(1)
        ends = np.take_along_axis(np.take_along_axis(lengths, order, 1).cumsum(1), order.argsort(1), 1)
        return ends - lengths, ends

    def shares(self, windows: int) -> Array:
        """[runs, windows, parts]: each part's share in each of so many equal stretches of the run."""
        start, end = self.times
        cuts = np.linspace(0, end.max(1), windows + 1, axis=1)[..., None]
        overlap = np.minimum(end[:, None], cuts[:, 1:]) - np.maximum(start[:, None], cuts[:, :-1])
        return overlap.clip(0) / overlap.clip(0).sum(-1, keepdims=True)

    @cached_property
    def unit(self) -> Array:
        """[runs, 1]. Huge values are scaled down by it, so that their squares do not overflow."""
        return self.means[..., 2].max(1, keepdims=True)

    @cached_property
    def quarters(self) -> Array:
        """[runs, 4, 3]"""
        return self.shares(4) @ (self.means / self.unit[..., None])

    @cached_property
    def scatter(self) -> Array:
        """[runs, 4]: of the parts' means within each quarter."""
        gaps = (self.means / self.unit[..., None])[:, None] - self.quarters[:, :, None]
        return np.sqrt((self.shares(4) * (gaps**2).sum(-1)).sum(-1))

    @cached_property
    def moves(self) -> Array:
        """[runs, 3]: from each quarter to the next."""
        return np.linalg.norm(np.diff(self.quarters, axis=1), axis=-1)

    @property
    def levels(self) -> Array:
        return self.quarters[..., 2]

    @cached_property
    def drift(self) -> Array:
        """From the second quarter to the last."""
        return np.linalg.norm(self.quarters[:, 3] - self.quarters[:, 1], axis=-1)

    @cached_property
    def noise(self) -> Array:
        return np.sqrt((self.scatter[:, 1:] ** 2).mean(1))

    @cached_property
    def doubt(self) -> Array:
        """Values that lie so many times beyond the bound must be so many times stiller."""
        return np.clip(self.levels[:, 3] * self.unit[:, 0], 1, MOST_DOUBT)

    def is_closing_in(self) -> Array:
        """Sharply, or smoothly and by the same factor each quarter, which no lasting drift would allow."""
        paces = self.moves[:, 1:] / self.moves[:, :-1]
        geometric = (paces[:, 1] <= GEOMETRIC_PACE) & (paces.max(1) <= GEOMETRIC_TOLERANCE * paces.min(1))
        sharp = (paces <= CLOSING_PACE).all(1)
        sharp &= self.doubt * self.scatter[:, 3] <= CLOSING_SCATTER * self.moves[:, 1]
        return sharp | (geometric & (self.noise <= SMOOTH * self.drift))

    def has_settled(self, is_sampled: Array) -> Array:
        (_, second, third), drift, noise = self.moves.T, self.drift, self.noise
        way = np.linalg.norm(self.quarters[:, 1] - self.first / self.unit, axis=-1)
        steady = self.doubt * np.maximum(drift / STEADY_DRIFT, third / STEADY_LAST_MOVE) <= noise
        steady &= self.scatter[:, 3] <= STEADY_WIDENING * self.scatter[:, 1:3].max(1)
        one_way = drift > 0.9 * (second + third)
        trend = one_way & (third > TREND_PACE * second) & (drift > TREND_DRIFT * noise)
        still = (self.doubt * np.maximum(drift, noise) <= STILL * way) & ~trend
        shrinking = (np.diff(self.levels) < 0).all(1) & (third <= SHRINKING_PACE * second)
        shrinking &= self.levels[:, 3] <= SHRINKING_TO * self.levels[:, 1]
        at_rest = np.maximum(drift, noise) <= 1e-12  # but for the rounding of these means
        # Much noise takes any of these shapes by chance, and hides a slow departure.
        legible = (np.maximum(drift, noise) <= STILL * np.maximum(way, self.levels[:, 3])) | (
            noise <= SMOOTH * drift
        )
        shaped = (legible | np.logical_not(is_sampled)) & (steady | shrinking | self.is_closing_in())
        return still | shaped | at_rest | (self.unit[:, 0] == 0)

    def has_converged(self) -> Array:
        return np.maximum(self.moves[:, 2], self.scatter[:, 3]) < CONVERGED * self.levels[:, 3]

    def is_rising(self) -> Array:
        rises = np.diff(self.levels)
        keeps_pace = rises[:, 2] >= GROWING_PACE * rises[:, 1]
        return (rises > 0).all(1) & keeps_pace & (self.levels[:, 3] >= GROWING_BY * self.levels[:, 1])

    def roughness(self) -> Array:
        """The RMS distance of ln(magnitude) from a straight line, over the run's second half."""
        shares = self.shares(2)[:, 1]
        logs, times = np.log(np.where(shares > 0, self.means[..., 2], 1)), np.mean(self.times, 0)
        logs, times = (each - (shares * each).sum(1, keepdims=True) for each in (logs, times))
        slope = (shares * times * logs).sum(1, keepdims=True) / (shares * times**2).sum(1, keepdims=True)
        return np.sqrt((shares * (logs - slope * times) ** 2).sum(1))

    def is_falling(self) -> Array:
        eighths = (self.shares(8) @ self.means[..., 2:])[..., 0]
        return np.diff(eighths[:, 4:]).max(1) < 0


@np.errstate(all="ignore")  # what overflowed, or has too few updates, fails every comparison
def verdicts(
    history: History, ratio: Array, peak_ratio: Array, factor: Array, has_moved: Array, trust: Trust
) -> Array:
    """`ratio` is the final magnitude over the bound, and `factor` the threshold in the same units."""
    seen = history.updates.sum(1) >= FEWEST_UPDATES
    settled, above = seen & has_moved & history.has_settled(trust.is_sampled), ratio > factor
    # Halfway from its peak to the threshold, on a log scale.
    returning = history.is_falling() | (ratio / factor < np.sqrt(peak_ratio / factor / 2))
    believed = (peak_ratio < trust.peak) & (history.last_pace > 0)
    cases: list[tuple[Array, Any]] = [
        (~np.isfinite(ratio), "diverged"),
        (above & settled & history.has_converged(), np.where(believed, "stable", "undecided")),
        (above & seen & (history.is_closing_in() | returning), "undecided"),
        (above, "diverged"),
        (seen & history.is_rising() & (ratio > np.sqrt(factor)), "growing"),
        (settled & believed & (peak_ratio > factor), "recovered"),
        (settled & believed, "stable"),
    ]
    return np.select([holds for holds, _ in cases], [verdict for _, verdict in cases], "undecided")


@np.errstate(all="ignore")
def growth_rates(history: History) -> Array:
    """The slope of ln(magnitude) per update, over the second half of the updates before any overflow."""
    counts = np.column_stack([np.zeros(len(history.end)), history.end])
    logs = np.log(np.column_stack([history.first[:, 2], history.last_magnitude]))
    known = np.isfinite(logs)
    before_last, last = np.sort(np.where(known, counts, -1))[:, -2:].T
    late = known & (counts >= np.minimum(last / 2, before_last)[:, None])
    centered = np.where(late, counts - (late * counts).sum(1, keepdims=True) / late.sum(1, keepdims=True), 0)
    return (centered * np.where(late, logs, 0)).sum(1) / (centered**2).sum(1)


@np.errstate(all="ignore")
def updates_to_threshold(history: History, ratio: Array, factor: Array) -> Array:
    """[3, runs]: how many more a rising run needs at its latest rate, and the ends of the interval."""
    quarter = history.times[1].max(1) / 4
    rate = history.last_pace * np.log(history.levels[:, 3] / history.levels[:, 2]) / quarter
    ahead, wider = np.log(factor / ratio) / rate, 1 + FORECAST_WIDENING * history.roughness()
    return np.stack([ahead, ahead * FORECAST_EARLY / wider, ahead * FORECAST_LATE * wider])
