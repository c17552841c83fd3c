"""Statistics that keep diverged runs in, and intervals that keep their level at three seeds."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from td_deep.core.model import Array

Interval = tuple[float, float]


def wilson(k: ArrayLike, n: ArrayLike, confidence: float = 0.95) -> tuple[Any, Any]:
    """The score interval for k of n (Wilson 1927): (k + z²/2 ± z·√(k(n − k)/n + z²/4)) / (n + z²).

    NaN where n is 0.
    """
    hits, count = np.asarray(k, dtype=np.float64), np.asarray(n, dtype=np.float64)
    z = NormalDist().inv_cdf((1 + confidence) / 2)
    with np.errstate(invalid="ignore", divide="ignore"):
        spread = z * np.sqrt(hits * (count - hits) / count + z**2 / 4)
        share = hits / count
    low, high = ((hits + z**2 / 2 + sign * spread) / (count + z**2) for sign in (-1, 1))
    return np.clip(low, 0, share), np.clip(high, share, 1)  # exact at 0 of n and at n of n


def known_quantiles(values: ArrayLike, levels: ArrayLike) -> Array:
    """Quantiles over the first axis, interpolated linearly. NaN is left out, and infinities are ranked."""
    ranked = np.sort(np.asarray(values, dtype=np.float64), axis=0)
    if not len(ranked):
        return np.full(np.shape(levels) + ranked.shape[1:], np.nan)
    last = np.maximum(np.sum(~np.isnan(ranked), axis=0) - 1, 0)
    position = np.multiply.outer(np.atleast_1d(levels), last)
    below, above = (np.take_along_axis(ranked, to(position).astype(int), 0) for to in (np.floor, np.ceil))
    weight = position % 1
    with np.errstate(invalid="ignore", over="ignore"):
        mixed = np.where(below == above, below, (1 - weight) * below + weight * above)
    return mixed if np.ndim(levels) else mixed[0]


def quantiles(values: ArrayLike, levels: ArrayLike, worst: float = np.inf) -> Array:
    """Quantiles over the first axis, with NaN ranked as `worst`."""
    numbers = np.asarray(values, dtype=np.float64)
    return known_quantiles(np.where(np.isnan(numbers), worst, numbers), levels)


def median(values: ArrayLike, worst: float = np.inf) -> Array:
    return quantiles(values, 0.5, worst)


def kaplan_meier(crossed_at: ArrayLike, horizon: ArrayLike) -> tuple[Array, Array]:
    """The steps at which runs first crossed, and the share that had by then: 1 − ∏(1 − dᵢ/nᵢ).

    A run that never crossed (NaN) is at risk until its horizon (Kaplan and Meier 1958).
    """
    from scipy import stats

    times = np.asarray(crossed_at, dtype=np.float64)
    crossed = ~np.isnan(times)
    if not crossed.any():
        return np.empty(0), np.empty(0)
    sample = stats.CensoredData(times[crossed], right=np.broadcast_to(horizon, times.shape)[~crossed])
    steps = np.unique(times[crossed])
    return steps, stats.ecdf(sample).cdf.evaluate(steps)


def mean_interval(values: ArrayLike, confidence: float = 0.95) -> Interval:
    """Student's interval for a mean. For a paired comparison, pass the differences.

    NaN for under two values, or if one is not finite.
    """
    sample = np.asarray(values, dtype=np.float64)
    if len(sample) < 2 or not np.isfinite(sample).all():
        return np.nan, np.nan
    return _student(sample.mean(), sample.std(ddof=1) / len(sample) ** 0.5, len(sample) - 1, confidence)


def gap_to_published(values: ArrayLike, mean: float, deviation: float, count: int) -> Interval:
    """Welch's 95% interval for our mean less theirs, which came from `count` runs with this deviation."""
    from scipy import stats

    sample = np.asarray(values, dtype=np.float64)
    # Any `count` numbers with their mean and deviation give the same interval.
    pattern = np.arange(count) - (count - 1) / 2
    theirs = mean + deviation * pattern / pattern.std(ddof=1)
    low, high = stats.ttest_ind(sample, theirs, equal_var=False).confidence_interval()
    return float(low), float(high)


def share_gap(first: ArrayLike, second: ArrayLike) -> Interval:
    """95% for the share of `first` that is true less that of `second` (Newcombe 1998, from Wilson's).

    A quarter of a run is added to each side, without which it is too narrow at a few seeds.
    """
    gap = 0.0
    below: list[float] = []
    above: list[float] = []
    for sign, flags in ((1, np.asarray(first, float)), (-1, np.asarray(second, float))):
        hits, count = flags.sum(), len(flags)
        low, high = wilson(max(hits - 0.25, 0), count)[0], wilson(min(hits + 0.25, count), count)[1]
        gap += sign * hits / count
        (below if sign > 0 else above).append(hits / count - low)
        (above if sign > 0 else below).append(high - hits / count)
    return float(gap - math.hypot(*below)), float(gap + math.hypot(*above))


def interquartile_mean(scores: ArrayLike) -> tuple[float, Interval]:
    """Of scores [seeds, tasks], NaN where missing, with a 95% interval from the jackknife over seeds."""
    table = np.asarray(scores, dtype=np.float64)

    def middle(rows: Array) -> float:
        """Scores at the quartiles count in part, so that exactly half of them count."""
        ranked = np.sort(rows[~np.isnan(rows)])
        edges = np.clip(np.linspace(0, 1, len(ranked) + 1), 0.25, 0.75)
        return float(2 * np.diff(edges) @ ranked)

    # With one task, only the middle half of the seeds move the estimate.
    freedom = None if table.shape[1] > 2 else max((len(table) - 1) / 2, 1)
    return jackknife(middle, table, freedom)


def jackknife(
    statistic: Callable[[Array], float], seeds: ArrayLike, freedom: float | None = None
) -> tuple[float, Interval]:
    """A statistic of the rows of `seeds`, with a 95% Student interval from leaving out each in turn."""
    rows = np.asarray(seeds)
    estimate, count = statistic(rows), len(rows)
    if count < 2:
        return estimate, (np.nan, np.nan)
    error = np.sqrt((count - 1) * np.var([statistic(np.delete(rows, seed, 0)) for seed in range(count)]))
    return estimate, _student(estimate, error, freedom or count - 1, 0.95)


def probability_of_improvement(tasks: Sequence[tuple[ArrayLike, ArrayLike]]) -> tuple[float, Interval]:
    """That a run of the first kind beats one of the second on a random task; a tie counts half.

    The 95% interval inverts the Mann-Whitney test, as Wilson's does the binomial one.
    """
    chances, variance, grain = [], 0.0, 0.0
    for ours, theirs in tasks:
        first, second = np.asarray(ours, np.float64)[:, None], np.asarray(theirs, np.float64)
        chances.append(((first > second).mean() + (first >= second).mean()) / 2)
        pairs = len(first) * len(second)
        variance += (len(first) + len(second) + 1) / (12 * pairs * len(tasks) ** 2)
        grain = max(grain, 0.5 / (pairs * len(tasks)))
    chance, worth = float(np.mean(chances)), 0.25 / variance
    low, high = (wilson(np.clip(chance + side * grain, 0, 1) * worth, worth)[side > 0] for side in (-1, 1))
    return chance, (float(low), float(high))


def _student(estimate: float, error: float, freedom: float, confidence: float) -> Interval:
    from scipy.special import stdtrit  # scipy.stats takes a second to import

    margin = stdtrit(freedom, (1 + confidence) / 2) * error
    return float(estimate - margin), float(estimate + margin)
