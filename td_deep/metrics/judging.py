"""A verdict and the columns that go with it, from what was tracked of runs of any origin."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from td_deep.core.model import Array
from td_deep.metrics import verdicts
from td_deep.metrics.catalog import FORECAST


class Standing(NamedTuple):
    """Runs that have just been measured. Every leaf is an array [runs, ...]."""

    track: Any
    metrics: Mapping[str, Array]
    step: Array
    updates: Array  # that the track has observed
    first_norm: Array  # of the weights
    grad_norm: Array  # of the latest update


def judge(
    runs: Standing, factor: Array, trust: verdicts.Trust, schedule: Callable[[Array, Array], Array]
) -> dict[str, Array]:
    """`schedule` gives the factor on the step size, from counts of earlier updates and their steps."""
    track, metrics = runs.track, runs.metrics
    steps_per_update = (runs.step - track.began_at + 1) / np.maximum(runs.updates, 1)

    def paces(updates: Array) -> Array:
        steps_ago = (runs.updates[:, None] - 1 - updates) * steps_per_update[:, None]
        return schedule(updates, runs.step[:, None] - steps_ago)

    history = verdicts.History.of(track).paced_by(paces)
    ratio, peak_ratio = (metrics[name].astype(float) for name in ("value_ratio", "peak_ratio"))
    has_moved = ~np.isclose(metrics["weight_norm"], runs.first_norm, rtol=verdicts.UNMOVED, atol=0)
    at_fixed_point = (runs.grad_norm == 0) & (track.peak > 0)
    verdict = verdicts.verdicts(history, ratio, peak_ratio, factor, has_moved | at_fixed_point, trust)
    crossed_at = np.where(track.crossed_at >= 0, track.crossed_at, runs.step)
    is_forecast = (verdict == "growing") & (peak_ratio <= factor) & (history.last_pace > 0)
    ahead = np.where(is_forecast, verdicts.updates_to_threshold(history, ratio, factor), np.nan)
    return {
        "verdict": verdict,
        "diverged_at": np.where(peak_ratio > factor, crossed_at, np.nan),
        "growth_rate": verdicts.growth_rates(history),
        "peak_ratio": peak_ratio,
        "bound": np.where(track.bound > np.finfo(track.bound.dtype).tiny, track.bound, 0),
        **dict(zip(FORECAST, np.ceil(runs.step + ahead * steps_per_update), strict=True)),
    }
