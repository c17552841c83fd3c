"""The almost-sure rate of growth, or top Lyapunov exponent, from a long product of sampled updates."""

from typing import NamedTuple

import numpy as np

from td_deep.core.model import Array, FiniteModel
from td_deep.exact import samples
from td_deep.exact.method import Method
from td_deep.exact.moments import log_radius, mean_kronecker, normalized, period_rate

GROUPS = 16  # stretches of the sample, which the jackknife leaves out in turn
STUDENT = 2.947  # for 99% at 15 degrees of freedom
BLOCK = 32  # updates: enough that one block says little about the next
CELLS_AT_ONCE = 2_000_000
MOST_SQUARED = 24  # numbers in the state, for an estimate of the mean square


class Rate(NamedTuple):
    """Natural logs per update, with a 99% interval that is one point where the rate is exact."""

    value: float
    low: float
    high: float

    @classmethod
    def exactly(cls, value: float) -> "Rate":
        return cls(value, value, value)


class Estimate(NamedTuple):
    almost_sure: Rate
    blocks: Array  # [blocks, N, N], each a product of `length` updates, divided by the exp of its log
    logs: Array
    length: int
    correction: float
    variance: float  # that one sample adds to the log of the growth, to first order in the step size

    def mean_square(self) -> float | None:
        """Rare samples can rule a mean square, so this may be too low."""
        if self.blocks.shape[-1] > MOST_SQUARED:
            return None
        top = self.logs.max()
        square = mean_kronecker(np.exp(2 * (self.logs - top)) / len(self.logs), self.blocks)
        rate = (top + float(log_radius(square)) / 2) / self.length + self.correction
        return max(rate, self.almost_sure.value)


def estimate(
    model: FiniteModel, method: Method, expected: float, count: int, most_cells: float, greedy: Array | None
) -> Estimate | None:
    """From about `count` samples; None if too few would fit in `most_cells` numbers.

    The rate is that of the product's spectral radius, which unlike its norm needs no time to turn toward
    the fastest direction. The rate of the sample's own mean update, whose true value is `expected`, takes
    out most of the noise at small step sizes.
    """
    assert method.batch is not None
    size = samples.state_size(model, method)
    cells = size * (size + 4 * method.batch)
    length = method.period * -(-max(BLOCK // method.batch, 1) // method.period)
    affordable = int(most_cells // (cells * GROUPS * length))
    per_group = min(-(-count // (GROUPS * length * method.batch)), affordable)
    if GROUPS * length * per_group * method.batch < min(count, 1024):
        return None
    left, right = samples.sampled_terms(model, method, GROUPS * per_group * length * method.batch, greedy)
    if samples.independent(model, method):
        order = np.random.default_rng(0).permuted(np.arange(len(left)).reshape(GROUPS, -1), axis=1).ravel()
        left, right = left[order], right[order]
    left = (method.lr / method.batch * left).reshape(GROUPS * per_group, length, -1, size)
    right = right.reshape(left.shape)
    shrinkage, move = samples.shrinkage(model, method), samples.target_move(model, method)

    parts, at_once = [], max(CELLS_AT_ONCE // (length * size**2), 1)
    for first in range(0, len(left), at_once):
        updates = left[first : first + at_once].mT @ right[first : first + at_once] + shrinkage
        if method.has_target:
            last = np.s_[:, method.period - 1 :: method.period]
            updates[last] = move @ updates[last]
        parts.append(_product(updates, np.zeros(updates.shape[:2])))
    blocks, logs = (np.concatenate(part) for part in zip(*parts, strict=True))

    # Row 0 has every group, and row k all but the kth.
    kept = np.vstack([np.ones(GROUPS, bool), ~np.eye(GROUPS, dtype=bool)])
    lengths = kept.sum(1) * per_group * length
    groups, group_logs = _product(blocks.reshape(GROUPS, -1, size, size), logs.reshape(GROUPS, -1))
    products, scales = _product(np.where(kept[..., None, None], groups, np.eye(size)), kept * group_logs)
    rates = (scales + log_radius(products)) / lengths
    sums = left.reshape(GROUPS, -1, size).mT @ right.reshape(GROUPS, -1, size)
    means = shrinkage + np.tensordot(kept / lengths[:, None], sums, 1)
    luck = period_rate(means, move, method.period) - expected

    variance = _error(luck) ** 2 * lengths[0] * method.batch
    representative = abs(luck[0]) <= 4 * _error(luck) and samples.ratio_spread(model, method) <= count**0.5
    correction = 0.0
    if representative and _error(rates - luck) < _error(rates):
        rates, correction = rates - luck, -float(luck[0])
    value, margin = float(rates[0]), STUDENT * _error(rates)
    return Estimate(Rate(value, value - margin, value + margin), blocks, logs, length, correction, variance)


def _error(estimates: Array) -> float:
    return float(np.sqrt((GROUPS - 1) * estimates[1:].var()))


def _product(matrices: Array, logs: Array) -> tuple[Array, Array]:
    """Along the second axis, the later on the left."""
    total = logs.sum(1)
    while (count := matrices.shape[1]) > 1:
        paired, scales = normalized(matrices[:, 1::2] @ matrices[:, : count - 1 : 2])
        matrices = np.concatenate([paired, matrices[:, -1:]], 1) if count % 2 else paired
        total = total + scales.sum(1)
    return matrices[:, 0], total
