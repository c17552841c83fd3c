"""Statistics that keep diverged runs in."""

from collections.abc import Callable
from statistics import NormalDist
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from td_deep.core.model import Array

RESAMPLES = 2000
_DRAWS_AT_ONCE = 1_000_000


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
    times = np.asarray(crossed_at, dtype=np.float64)
    steps, crossings = np.unique(times[~np.isnan(times)], return_counts=True)
    exits = np.sort(np.where(np.isnan(times), horizon, times))
    at_risk = len(exits) - np.searchsorted(exits, steps)
    return steps, 1 - np.cumprod(1 - crossings / at_risk)


def mean(values: ArrayLike) -> Array:
    return np.mean(np.asarray(values, dtype=np.float64), axis=0)


def bootstrap(
    values: ArrayLike, statistic: Callable[[Array], Array] = mean, confidence: float = 0.95, seed: int = 0
) -> tuple[float, float]:
    """The percentile interval (Efron 1979) of a statistic over the first axis. NaN for under two values.

    For a paired comparison, pass the differences.
    """
    sample = np.asarray(values, dtype=np.float64)
    if len(sample) < 2:
        return np.nan, np.nan
    generator = np.random.default_rng(seed)
    batch = max(1, _DRAWS_AT_ONCE // len(sample))
    sizes = [min(batch, RESAMPLES - done) for done in range(0, RESAMPLES, batch)]
    estimates = [statistic(generator.choice(sample, (len(sample), size))) for size in sizes]
    low, high = quantiles(np.concatenate(estimates), [(1 - confidence) / 2, (1 + confidence) / 2])
    return float(low), float(high)
