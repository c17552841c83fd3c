"""What becomes of a run as it is configured: sampled or not, and with its schedule of step sizes."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Literal, NamedTuple

import numpy as np

from td_deep.core.model import Array, FiniteModel
from td_deep.exact import lyapunov, moments, q_learning, samples
from td_deep.exact.lyapunov import Rate
from td_deep.exact.method import Method
from td_deep.exact.stability import predict, value_space

Word = Literal["stable", "diverges", "unknown"]

SMALLEST_STEP = 1e-7  # below this a step hardly shows beside 1, and every rate is in proportion to it
NEUTRAL = 1e-14
SCHEDULE_POINTS = 9
OVERFLOW = 88.0  # the natural log of the largest float32
UNKNOWN = Rate.exactly(np.nan)


class Effort(NamedTuple):
    """For an estimate. Each count of samples is tried only if those before it leave the sign open."""

    counts: tuple[int, ...]
    most_cells: float
    most_numbers: int  # in the state that an update acts on


QUICK = Effort((4096, 16_384), 1.5e6, 40)
CAREFUL = Effort((16_384, 131_072), 2e7, 128)
THOROUGH = Effort((262_144,), 6e7, 128)


@dataclass(frozen=True)
class Fate:
    word: Word
    rate: Rate  # almost surely; under a schedule, at the last step size
    estimate: lyapunov.Estimate | None = None  # at the `visible` step size


@lru_cache(64)
def fate(model: FiniteModel, method: Method, effort: Effort = QUICK) -> Fate:
    """Under a schedule, the last step size and the run as a whole must agree."""
    last = _at_one_step_size(model, method.after(method.updates), effort)
    if not method.power or last.word in ("unknown", _at_one_step_size(model, method.after(0), QUICK).word):
        return last
    grown = growth_so_far(model, method)
    agrees = grown[-1] > 0 if last.word == "diverges" else grown[-1] <= 0 and grown.max() < OVERFLOW
    return last if agrees else replace(last, word="unknown")


def growth_so_far(model: FiniteModel, method: Method) -> Array:
    """The natural log of the factor by which values have grown, at some points up to the run's end."""
    counts = method.scale * (np.geomspace(1, 1 + method.updates / method.scale, SCHEDULE_POINTS) - 1)
    rates = [_at_one_step_size(model, method.after(count), QUICK).rate.value for count in counts]
    return np.cumsum(np.diff(counts) * np.convolve(rates, [0.5, 0.5], "valid"))


def only_averages(model: FiniteModel, method: Method) -> bool:
    """Whether each update moves entries of a table part of the way to a return, which cannot run away."""
    forward = method.one_step or method.view in ("n_step", "lambda_return")
    gentle = method.lr * (1 + method.ridge) <= 1 and not samples.uses_ratios(model, method)
    return method.tabular and method.family in ("td", "q_learning") and forward and gentle


def visible(model: FiniteModel, method: Method) -> tuple[Method, float]:
    """With a step large enough to compute with, and the factor that takes its rates back."""
    largest = max((value_space(model, method.tabular).features ** 2).sum(1).max(), method.ridge)
    step = method.lr * method.period / method.tau * largest
    slowdown = step / SMALLEST_STEP if 0 < step < SMALLEST_STEP else 1.0
    return replace(method, lr=method.lr / slowdown), slowdown


@np.errstate(all="ignore")
def _at_one_step_size(model: FiniteModel, method: Method, effort: Effort) -> Fate:
    larger, slowdown = visible(model, method)
    found = (_of_q_learning if method.family == "q_learning" else _of_prediction)(model, larger, effort)
    return replace(found, rate=Rate(*(float(rate * slowdown) for rate in found.rate)))


def _of_prediction(model: FiniteModel, method: Method, effort: Effort) -> Fate:
    expected = predict(model, method)
    in_expectation = Fate("stable" if expected.stable else "diverges", Rate.exactly(expected.growth_rate))
    if not (method.sampled and method.lr and samples.state_size(model, method)):
        return in_expectation
    if effort is QUICK and only_averages(model, method):
        return in_expectation
    sampled = _sampled(model, method, expected.growth_rate, effort, None)
    if sampled.rate.low == sampled.rate.high == 0:  # some direction stands still, or drifts
        known = expected.stable or expected.growth_rate == 0
        return replace(sampled, word=in_expectation.word if known else "unknown")
    return replace(sampled, word="stable") if only_averages(model, method) else sampled


def _sampled(
    model: FiniteModel, method: Method, expected: float, effort: Effort, greedy: Array | None
) -> Fate:
    if (exact := moments.one_weight_rate(model, method, greedy)) is not None:
        return _judged(Rate.exactly(exact))
    found = Fate("unknown", UNKNOWN)
    for count in effort.counts if samples.state_size(model, method) <= effort.most_numbers else ():
        estimate = lyapunov.estimate(model, method, expected, count, effort.most_cells, greedy)
        if estimate is None:
            break
        neutral = abs(estimate.almost_sure.value) < NEUTRAL
        found = replace(_judged(Rate.exactly(0.0) if neutral else estimate.almost_sure), estimate=estimate)
        exhausted = len(estimate.blocks) * estimate.length * (method.batch or 1) < count
        if neutral or exhausted or found.word != "unknown":
            break
    return found


def _judged(rate: Rate) -> Fate:
    return Fate("diverges" if rate.low > 0 else "stable" if rate.high < 0 else "unknown", rate)


def _of_q_learning(model: FiniteModel, method: Method, effort: Effort) -> Fate:
    """Noise changes the greedy actions too, which is not followed: a sampled run's word is not a proof."""
    if only_averages(model, method):
        return Fate("stable", UNKNOWN)
    if not 0 < samples.state_size(model, method) <= 2 * effort.most_numbers:
        return Fate("unknown", UNKNOWN)
    course = q_learning.course(model, method)
    if course.end == "unknown":
        return Fate("unknown", UNKNOWN)
    word: Word = "diverges" if course.end == "escapes" else "stable"
    if not method.sampled:
        return Fate(word, Rate.exactly(course.rate))
    sampled = _sampled(model, method, course.rate, effort, course.greedy)
    if word == "diverges":
        return sampled if sampled.word == "diverges" else replace(sampled, word="unknown")
    if sampled.word == "stable" and not q_learning.has_certificate(model, method):
        return replace(sampled, word="unknown") if q_learning.escape(model, method) else sampled
    return sampled
