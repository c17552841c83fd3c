"""Whether a condition's rerun confirms its bundled numbers.

Every tolerance comes from the rerun. What a bundle says of itself can turn a difference into a number that is
not confirmed, but never into one that is.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np

from td_deep.core.model import Array
from td_deep.metrics import catalog
from td_deep.results import formats
from td_deep.results.curves import log_magnitude
from td_deep.results.records import FOLLOWED_AS, FORECAST
from td_deep.results.statistics import wilson
from td_deep.tools.citing.bundle import Entry

TOLERANCE = 1e-3
FALSE_ALARMS = 0.01  # over a whole bundle
# These are worked out on the host, by linear algebra whose last digits depend on the processor.
HOST_TOLERANCE = 1e-6
_FROM_THE_HOST = ("value_error", "bound", "peak_ratio", "followed_peak_ratio", "growth_rate", *FORECAST)
THEORY = ("predicted_growth_rate",)  # no measurement of the run
_JUDGED = ("verdict", "growth_rate", *FORECAST)
_FROM_THE_BOUND = ("bound", "peak_ratio", "diverged_at", "followed_to", *FOLLOWED_AS.values())
_SAMPLED = ("peak_ratio", *catalog.IN_EVERY_ROW, "bound")
WEIGHTS = "final weights"

Level = Literal["identical", "tolerance", "unconfirmed", "different"]


class Agreement(NamedTuple):
    level: Level
    lines: list[str]  # what differs, or could not be confirmed


class Terms(NamedTuple):
    is_portable: bool  # whether any machine gives the rerun's bits
    is_chaotic: bool
    format: int  # that the bundle claims for these results
    conditions: int  # how many are being compared in all


class Mismatch(NamedTuple):
    run: int
    name: str
    text: str


def compare(stored: Entry, rerun: Entry, terms: Terms) -> Agreement:
    """The entries list the same seeds."""
    if "failed" in rerun.verdicts:
        return Agreement("different", [])  # the caller has the error
    if stored.deterministic != rerun.deterministic:
        return Agreement("different", [f"deterministic is {rerun.deterministic}, not {stored.deterministic}"])
    is_older = not formats.judges_as_today(terms.format)
    if is_older and not stored.numbers.keys() & FOLLOWED_AS.values():  # a follow-up overwrote these
        followed = {
            name: rerun.numbers.get(later, rerun.numbers[name]) for name, later in FOLLOWED_AS.items()
        }
        rerun = rerun.model_copy(update={"numbers": rerun.numbers | followed})
    if not (found := list(_mismatches(stored, rerun, 0))):
        return Agreement("identical", [])
    may_round = not (formats.sums_as_today(terms.format) and terms.is_portable)
    if may_round and not (found := list(_mismatches(stored, rerun, TOLERANCE))):
        return Agreement("tolerance", [])
    redefined = _redefined(stored, rerun, terms.format)
    wrong = [each for each in found if each.name not in redefined[each.run]]
    if may_round and terms.is_chaotic:  # a run with other weights may have parted by rounding alone
        parted = [each for each in wrong if stored.weights[each.run] != rerun.weights[each.run]]
        wrong = [each for each in wrong if each not in parted or each.name == "steps"]
        if parted and not wrong and (far := list(_unlike_samples(stored, rerun, terms))):
            return Agreement("different", far)
    return Agreement("different" if wrong else "unconfirmed", [each.text for each in wrong or found])


def _redefined(stored: Entry, rerun: Entry, format: int) -> list[tuple[str, ...]]:
    """For each run, the columns that may differ because they had another definition."""
    if formats.judges_as_today(format):
        return [()] * len(stored.seeds)

    def agree(old: Array, new: Array) -> Array:
        return np.isclose(old, new, rtol=TOLERANCE, atol=0, equal_nan=True)

    old, new = ({name: np.array(each.values(name)) for name in _FROM_THE_BOUND} for each in (stored, rerun))
    with np.errstate(all="ignore"):  # the peak itself is the same under any bound
        same_peak = agree(old["peak_ratio"] * old["bound"], new["peak_ratio"] * new["bound"])
    has_moved = same_peak & (old["bound"] != new["bound"])
    has_moved |= ~np.isnan(old["followed_to"]) & (old["followed_to"] != new["followed_to"])
    return [(*_JUDGED, *_FROM_THE_BOUND * moved) for moved in has_moved.tolist()]


def _mismatches(stored: Entry, rerun: Entry, tolerance: float) -> Iterator[Mismatch]:
    for run, seed in enumerate(stored.seeds):
        if (old := stored.verdicts[run]) != (new := rerun.verdicts[run]):
            yield Mismatch(run, "verdict", f"seed {seed}: {new}, but {old} in the bundle")
        if not tolerance and stored.weights[run] != rerun.weights[run]:
            yield Mismatch(run, WEIGHTS, f"seed {seed}: {WEIGHTS} differ")
    # What counts as near zero. A number that has decayed to rounding noise has no relative accuracy.
    bound, steps = np.array(rerun.values("bound")), np.array(rerun.values("steps"))
    units = {"max_value": bound / 10, "value_error": bound / 10, "diverged_at": steps + 1000}
    units["followed_diverged_at"] = np.array(rerun.values("followed_to")) + 1000
    units["growth_rate"] = 10 / np.maximum(steps, 1)
    for name in (name for name in stored.numbers if name not in THEORY):
        said, found = stored.values(name), rerun.values(name)
        allowed = tolerance * (name != "steps") or HOST_TOLERANCE * (name in _FROM_THE_HOST)
        with np.errstate(over="ignore", invalid="ignore"):
            slack = np.nan_to_num(allowed * units.get(name, 0.0), posinf=0)
            close = np.isclose(said, found, rtol=allowed, atol=slack, equal_nan=True)
        for run in np.flatnonzero(~close).tolist():
            text = f"seed {stored.seeds[run]}: {name} is {found[run]!r}, but {said[run]!r} in the bundle"
            yield Mismatch(run, name, text)


def _unlike_samples(stored: Entry, rerun: Entry, terms: Terms) -> Iterator[str]:
    """Where the bundle's seeds are not even a sample of what the rerun's are."""
    confidence, count = 1 - FALSE_ALARMS / (terms.conditions * (len(_SAMPLED) + 1)), len(stored.seeds)
    old, new = (int(np.isfinite(entry.values("diverged_at")).sum()) for entry in (stored, rerun))
    low, high = wilson([old, new], count, confidence)
    if low.max() > high.min() and formats.sums_as_today(terms.format):
        yield f"{new} of {count} runs blew up, but {old} in the bundle"
    for name in _SAMPLED:
        if name not in stored.numbers or (
            name in _FROM_THE_BOUND and not formats.judges_as_today(terms.format)
        ):
            continue
        before, after = np.array(stored.values(name)), np.array(rerun.values(name))
        if not name.endswith("_return"):
            name, before, after = f"log10 {name}", log_magnitude(before), log_magnitude(after)
        before, after = before[np.isfinite(before)], after[np.isfinite(after)]
        if len(before) and len(after):
            unit = np.abs(after).max(initial=1) if name.endswith("_return") else 1
            if abs(gap := after.mean() - before.mean()) > (allowed := _half_width(after, unit, confidence)):
                yield f"mean {name} moved by {gap:.3g}, and the rerun's spread allows {allowed:.3g}"


def _half_width(sample: Array, unit: float, confidence: float) -> float:
    """Of Student's interval between two such means, plus 5% of the unit. One seed gets a whole unit."""
    from scipy.special import stdtrit

    if len(sample) == 1:
        return unit
    error = sample.std(ddof=1) * np.sqrt(2 / len(sample))
    return float(stdtrit(len(sample) - 1, (1 + confidence) / 2) * error + 0.05 * unit)
