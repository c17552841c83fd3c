"""The verdict on a run, from the magnitudes tracked at its every update."""

import numpy as np

from td_deep.core.model import Array

BEYOND = 1.1  # growth counts once it is this far past the level that values could be heading for
LEAST_RISE = 1.05  # over the stretch that is looked at
KEEPS_PACE = 0.7  # a rise that is at least this share of the one before is not leveling off


def is_growing(history: Array, level: float) -> bool:
    """Whether the run, its last half or its last quarter rises throughout, without leveling off."""
    if not len(history) or history[-1] <= BEYOND * level:
        return False
    for length in (len(history), len(history) // 2, len(history) // 4):
        if length >= 4:
            means = np.array([part.mean() for part in np.array_split(history[-length:], 4)])
            rises = np.diff(means)
            steady = (
                rises.min() >= 0
                and rises[2] >= KEEPS_PACE * rises[1]
                and rises[2] >= KEEPS_PACE**2 * rises[0]
            )
            if steady and means[-1] >= LEAST_RISE * means[0]:
                return True
    return False


def verdict(
    *,
    final_ratio: float,
    peak_ratio: float,
    factor: float,
    history: Array,
    level: float,
    theory_stable: bool | None,
) -> str:
    if not final_ratio <= factor:
        return "diverged"
    if theory_stable is False or is_growing(history, level):
        return "growing"
    return "recovered" if peak_ratio > factor else "stable"


def growth_rate(history: Array, updates: Array, initial: float) -> float:
    """The slope of ln(magnitude) per update, over the second half of the updates before any overflow."""
    counts, magnitudes = np.append(0, updates), np.append(initial, history)
    counts, logs = counts[magnitudes > 0], np.log(magnitudes[magnitudes > 0])
    if len(counts) < 2:
        return np.nan
    late = counts >= min(counts[-1] / 2, counts[-2])
    centered = counts[late] - counts[late].mean()
    return float(centered @ logs[late] / (centered @ centered))
