"""The verdict on a run, from the magnitudes tracked at its every update."""

import numpy as np

from td_deep.core.model import Array

BEYOND = 1.1  # growth counts once it is this far past the level that values could be heading for
ONE_JUMP = 0.75  # a rise that came this much at once is no trend


def rises(history: Array, least_factor: float, least_pace: float) -> bool:
    """Whether the run, its last half or its last quarter rises through its four parts.

    The last part must be `least_factor` times the first, and each rise `least_pace` times the one before.
    """
    for length in (len(history), len(history) // 2, len(history) // 4):
        if length >= 4:
            stretch = history[-length:] / history[-length:].max()  # so that sums cannot overflow
            means = np.array([part.mean() for part in np.array_split(stretch, 4)])
            first, second, third = np.diff(means)
            keeps_pace = min(first, second) >= 0 and third >= max(least_pace * second, least_pace**2 * first)
            gradual = np.diff(stretch).max() < ONE_JUMP * np.ptp(stretch)
            if keeps_pace and gradual and means[-1] >= least_factor * means[0]:
                return True
    return False


def is_growing(history: Array, bound: float, level: float) -> bool:
    """Past the bound, any rise that is not leveling off. Within it, only one that doubles and speeds up."""
    if not len(history) or history[-1] <= BEYOND * level:
        return False
    return rises(history, 1.05, 0.7) if history[-1] > BEYOND * bound else rises(history, 2, 1)


def verdict(*, final_ratio: float, peak_ratio: float, factor: float, growing: bool) -> str:
    if not final_ratio <= factor:
        return "diverged"
    if growing:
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
