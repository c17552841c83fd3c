"""The three rates at which a sampled run can be said to grow, side by side."""

from dataclasses import dataclass, replace

import numpy as np

from td_deep.core.model import FiniteModel
from td_deep.exact import fates, moments, samples
from td_deep.exact.lyapunov import Rate
from td_deep.exact.method import Method

MOST_SPREAD = 100.0  # of the weights in a return; past it, a sample of any usual size misses what matters
ROUNDING = 1e-12


@dataclass(frozen=True)
class Rates:
    """Natural logs per update, at the last step size. NaN is not known."""

    expected: float  # of the expected update
    mean: float  # differs from that only by the order of the samples
    mean_square: float  # of its root, so that it compares with the others
    almost_sure: Rate
    estimated: tuple[str, ...] = ()  # which of the two moments are not exact


@np.errstate(all="ignore")
def growth_rates(model: FiniteModel, method: Method) -> Rates:
    found = fates.fate(model, method, fates.THOROUGH)
    expected = fates.fate(model, replace(method, batch=None), fates.THOROUGH).rate.value
    if not method.sampled:
        return Rates(expected, expected, expected, found.rate)
    if method.family == "q_learning":
        return Rates(expected, np.nan, np.nan, found.rate)
    last, slowdown = fates.visible(model, method.after(method.updates))
    mean, square = (moments.moment_rate(model, last, order) for order in (1, 2))
    estimated = []
    if mean is None and not samples.independent(model, method):
        estimated.append("mean")
    if square is None and found.estimate is not None and not is_heavy_tailed(model, method):
        square = found.estimate.mean_square()
        estimated.append("mean_square")
    mean = expected if mean is None else _clean(mean) * slowdown
    square = np.nan if square is None else _clean(square) * slowdown
    return Rates(expected, mean, square, found.rate, tuple(estimated))


@np.errstate(all="ignore")
def is_dependable(model: FiniteModel, method: Method) -> bool:
    """Whether runs stay near their fixed point throughout: they shrink in mean square, so bursts are rare."""
    if fates.only_averages(model, method):
        return True
    if method.power:
        return all(is_dependable(model, method.after(count)) for count in (method.updates, 0))
    if is_heavy_tailed(model, method):
        return False
    found = fates.fate(model, method, fates.CAREFUL)
    if found.word != "stable" or not method.sampled:
        return found.word == "stable"
    if found.estimate is not None:
        square = found.estimate.mean_square()
        if square is not None and method.replayed:
            # A batch does not average away the luck of the buffer, where each sample counts about twice over.
            square += 2 * found.estimate.variance
    else:
        square = moments.moment_rate(model, fates.visible(model, method)[0], 2)
    return square is None or square < ROUNDING


def is_heavy_tailed(model: FiniteModel, method: Method) -> bool:
    return method.sampled and samples.ratio_spread(model, method) > MOST_SPREAD


def _clean(rate: float) -> float:
    return 0.0 if abs(rate) < fates.NEUTRAL else rate
