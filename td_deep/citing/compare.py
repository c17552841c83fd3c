"""Whether a condition's rerun agrees with its bundled numbers."""

from collections.abc import Iterator, Mapping
from typing import Any, Final, Literal, NamedTuple

import numpy as np

from td_deep.citing.bundle import MEASURED, Entry
from td_deep.core.model import Array
from td_deep.results.metrics import log_magnitude
from td_deep.results.packs import Run
from td_deep.results.statistics import wilson

TOLERANCE = 1e-3
FALSE_ALARMS = 0.01  # over a whole bundle
_FIXED_AT_START = ("steps", "predicted_growth_rate")  # so chaos cannot excuse them
_SAMPLED = ("peak_ratio", "max_value", "value_error", "episode_return", "bound")
_SHARES: Final = ("diverged", "growing")

Level = Literal["identical", "tolerance", "intervals", "different"]


class Agreement(NamedTuple):
    level: Level
    differences: list[str]


def compare(
    stored: Entry, rerun: Entry, same_environment: list[bool], chaotic: bool, conditions: int
) -> Agreement:
    """The entries list the same seeds. `conditions` is how many are being compared in all."""
    if "failed" in rerun.verdicts:
        return Agreement("different", [])  # the caller has the error
    if stored.deterministic != rerun.deterministic:
        return Agreement("different", [f"deterministic is {rerun.deterministic}, not {stored.deterministic}"])
    unequal = list(_run_by_run(stored, rerun, MEASURED, tolerance=0))
    hashes = enumerate(zip(stored.weights, rerun.weights, strict=True))
    unequal += [(run, f"seed {stored.seeds[run]}: final weights differ") for run, (a, b) in hashes if a != b]
    if not unequal:
        return Agreement("identical", [])
    if unexcused := [text for run, text in unequal if same_environment[run]]:
        return Agreement("different", unexcused)
    far = [text for _, text in _run_by_run(stored, rerun, MEASURED, TOLERANCE)]
    if not far:
        return Agreement("tolerance", [])
    if not chaotic:
        return Agreement("different", far)
    confidence = 1 - FALSE_ALARMS / (conditions * (len(_SAMPLED) + len(_SHARES)))
    far = [text for _, text in _numbers(stored, rerun, _FIXED_AT_START, TOLERANCE)]
    far += _outside_intervals(stored, rerun, confidence)
    return Agreement("different" if far else "intervals", far)


def is_chaotic(run: Run, settings: Mapping[str, Any]) -> bool:
    """Whether rounding can grow: through a nonlinear network, or by changing which data comes next."""
    is_linear = settings.get("network") in ("tabular", "linear")
    steers = run.acts_on_values or settings.get("replay") == "prioritized"
    return not run.row["deterministic"] and (steers or not is_linear)


def _run_by_run(stored: Entry, rerun: Entry, names: list[str], tolerance: float) -> Iterator[tuple[int, str]]:
    for run, (old, new) in enumerate(zip(stored.verdicts, rerun.verdicts, strict=True)):
        if old != new:
            yield run, f"seed {stored.seeds[run]}: {new}, but {old} in the bundle"
    yield from _numbers(stored, rerun, tuple(names), tolerance)


def _numbers(
    stored: Entry, rerun: Entry, names: tuple[str, ...], tolerance: float
) -> Iterator[tuple[int, str]]:
    # What counts as near zero. A number that has decayed to rounding noise has no relative accuracy.
    bound, steps = np.array(rerun.values("bound")), np.array(rerun.values("steps"))
    units = {"max_value": bound / 10, "value_error": bound / 10, "diverged_at": steps + 1000}
    units |= dict.fromkeys(("growth_rate", "predicted_growth_rate"), 10 / np.maximum(steps, 1))
    for name in names:
        old, new = stored.values(name), rerun.values(name)
        slack = np.nan_to_num(tolerance * units.get(name, 0.0))
        with np.errstate(over="ignore"):
            close = np.isclose(old, new, rtol=tolerance, atol=slack, equal_nan=True)
        for run in np.flatnonzero(~close).tolist():
            yield run, f"seed {stored.seeds[run]}: {name} is {new[run]!r}, but {old[run]!r} in the bundle"


def _outside_intervals(stored: Entry, rerun: Entry, confidence: float) -> Iterator[str]:
    count = len(stored.seeds)
    for verdict in _SHARES:
        old, new = stored.verdicts.count(verdict), rerun.verdicts.count(verdict)
        low, high = wilson([old, new], count, confidence)
        if low.max() > high.min():
            yield f"{new} of {count} runs are {verdict}, but {old} in the bundle"
    for name in _SAMPLED:
        before, after = np.array(stored.values(name)), np.array(rerun.values(name))
        if name == "episode_return":
            known = np.isfinite(before) & np.isfinite(after)
            gaps, unit, title = after[known] - before[known], np.abs(after[known]).max(initial=1), name
        else:
            gaps, unit, title = log_magnitude(after) - log_magnitude(before), 1, f"log10 {name}"
        gaps = gaps[~np.isnan(gaps)]
        if len(gaps) and abs(gaps.mean()) > (allowed := _half_width(gaps, unit, confidence)):
            yield f"mean {title} moved by {gaps.mean():.3g}, and its interval allows {allowed:.3g}"


def _half_width(gaps: Array, unit: float, confidence: float) -> float:
    """Of Student's interval for the mean, plus 5% of the unit. One seed has no spread, and gets a unit."""
    from scipy.special import stdtrit

    if len(gaps) == 1:
        return unit
    error = gaps.std(ddof=1) / np.sqrt(len(gaps))
    return float(stdtrit(len(gaps) - 1, (1 + confidence) / 2) * error + 0.05 * unit)
