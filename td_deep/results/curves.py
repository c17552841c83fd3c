"""A metric's values over many runs, gathered for a chart, with one rule for those that are missing."""

from collections.abc import Sequence

import numpy as np

from td_deep.core.model import Array
from td_deep.metrics.catalog import METRICS, metric
from td_deep.results.packs import BY_STEP, TAKEN, StoredRun, logged_points, values_at
from td_deep.results.records import IDENTITY, OUTCOME, OUTCOMES, VERDICTS

FLOOR, CAP = -8, 12  # verify compares magnitudes between these powers of ten

# Names that a component's own metric cannot have.
RESERVED = {*METRICS, *IDENTITY, *OUTCOME, *VERDICTS, "step", TAKEN, "weight_histogram", "value_surface"}
RESERVED |= {"label", "runs", "replicates", "share_diverged", "share_low", "share_high"}
RESERVED |= {*OUTCOMES, "blew_up", "share_blew_up", "blew_up_low", "blew_up_high"}
RESERVED |= {"followed", "followed_blew_up", "no_better_than_random"}
_OF_UPDATES = ("td_error", "gradient_norm", "target_gap")  # zero at step 0, which would only stretch a chart


def gather(
    runs: Sequence[StoredRun], name: str, kinds: Sequence[str] = BY_STEP, most_points: int | None = None
) -> tuple[Array, Array]:
    """Points [K] and values [runs, K, ...], with overflow as the worst value, so that NaN means unknown."""
    points = logged_points(runs, name, kinds)
    if most_points and len(points) > most_points:
        points = points[np.linspace(0, len(points) - 1, most_points).round().astype(int)]
    values = values_at(runs, name, points, kinds)
    if kinds == BY_STEP and np.isnan(values).any():
        values = worst_if_lost(name, values, runs, values_at(runs, "value_ratio", points))
    if name in _OF_UPDATES:
        values[:, points == 0] = np.nan
    if name == "target_gap":  # with no target network it is zero, until it overflows
        values[~((values > 0) & (values < np.inf)).any(1)] = np.nan
    return points, values


def worst_if_lost(name: str, values: Array, runs: Sequence[StoredRun], sizes: Array) -> Array:
    """The one rule for a missing number: where a run's overflow left it without one, it is infinitely bad.

    `values` are [runs, ...], and `sizes` their ratios to the bound at the same points.
    """
    about = metric(name)
    if about.scale == "linear" and not about.worse:
        return values
    is_measured = np.array(
        [name == "growth_rate" or bool(run.pack.kind_of(name, BY_STEP)) for run in runs], bool
    )
    if name == "episode_return":  # a fixed policy earns what it earns, whatever becomes of the values
        is_measured &= np.array([run.acts_on_values for run in runs], bool)
    lost = (np.isnan(values).T & np.isinf(sizes).T & is_measured).T
    return np.where(lost, -np.inf if about.worse < 0 else np.inf, values)


def whole_curve(run: StoredRun, name: str, most_points: int | None = None) -> tuple[Array, Array]:
    """One run's points and values, through its follow-ups. `most_points` thins only what came before them."""
    points, values = [np.empty(0, np.int64)], [np.empty(0)]
    for part in (run, *run.follow_ups):
        steps, [own] = gather([part], name, most_points=most_points if part is run else None)
        is_new = steps > max(each.max(initial=-1) for each in points)
        points.append(steps[is_new])
        values.append(own[is_new])
    return np.concatenate(points), np.concatenate(values)


def log_magnitude(values: Array) -> Array:
    return np.log10(np.clip(np.abs(values), 10.0**FLOOR, 10.0**CAP))
