"""Follow one run's values with td_deep's own track, and judge them by its own verdicts."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from td_deep.core.model import Array
from td_deep.core.trees import tree_map
from td_deep.metrics.judging import Standing, judge
from td_deep.metrics.tracking import Track
from td_deep.metrics.verdicts import NETWORK_PEAK, Trust
from td_deep.tools.watcher.settings import Discounting

STOPPED = 0.01  # of the largest step size: a loop's last update may come just before a decay reaches zero


def _number(value: float) -> Tensor:
    return torch.scalar_tensor(value, dtype=torch.float64, device="cpu")


def _count(value: int) -> Tensor:
    return torch.scalar_tensor(value, dtype=torch.int64, device="cpu")


def trust_in(is_online: bool, optimizer: Any, weights: list[Tensor]) -> Trust:
    """Only where `assembly.monitoring.trust_in` would, whatever else is true of the loop.

    That takes knowing that the data is the loop's own, and that its step size has not fallen to zero.
    """
    is_linear = sum(weight.ndim > 1 for weight in weights) < 2
    is_known = is_online and optimizer is not None and (type(optimizer) is torch.optim.SGD or not is_linear)
    return Trust(NETWORK_PEAK if is_known else 0.0, is_sampled=True)


class Tracker:
    """The track is kept on the host, in float64."""

    def __init__(self, initial: Array, discounting: Discounting, first_norm: float) -> None:
        self.discounting, self.first_norm = discounting, first_norm
        self.factor, self.largest_reward = _number(discounting.divergence_factor), 0.0
        finite = torch.from_numpy(np.where(np.isfinite(initial), initial, 0))
        self.track = Track.begin(finite, _number(discounting.allowed(0)), _count(0))
        self.step_sizes: dict[int, float] = {}  # at each look, by the count of updates
        self.updates = self.looks = 0  # as of the latest look

    def meet(self, reward: float) -> None:
        if reward > self.largest_reward:
            self.largest_reward = reward
            self.track = self.track.widen(_number(self.discounting.allowed(reward)))

    def observe(self, step: int, updates: int, values: Array, step_size: float) -> None:
        extremes, span = (_number(values.max()), _number(values.min())), updates - self.updates
        self.track = self.track.observe(*extremes, self.factor, _count(step), _count(updates), span)
        self.step_sizes[updates] = step_size
        self.updates, self.looks = updates, self.looks + 1

    @property
    def peak_ratio(self) -> float:
        return self.track.peak.item() / self.track.bound.item()

    def sizes(self, values: Array | None = None) -> dict[str, float]:
        """At the latest look, and among any values that were read since."""
        magnitude = self.track.magnitude
        if values is not None:
            magnitude = magnitude.maximum(_number(abs(values).max()))
        return {name: size.item() for name, size in self.track.sizes(magnitude, self.factor).items()}

    def judged(self, step: int, updates: int, metrics: dict[str, float], trust: Trust) -> dict[str, Any]:
        """The verdict and the columns that go with it."""
        sizes = np.array(list(self.step_sizes.values()))
        paces = sizes / sizes.max() if sizes.any() else np.ones_like(sizes)
        # The verdicts were calibrated on values read at every update. Fewer can hide a peak or a drift.
        if self.looks < updates or sizes[-1] <= STOPPED * sizes.max():
            trust = trust._replace(peak=0.0)

        def schedule(earlier: Array, _: Array) -> Array:
            return np.interp(earlier + 1, list(self.step_sizes), paces)

        run = Standing(
            tree_map(lambda leaf: leaf.numpy()[None], self.track),
            {name: np.array([value]) for name, value in metrics.items()},
            np.array([step]),
            np.array([updates]),
            np.array([self.first_norm]),
            np.array([np.nan]),  # a gradient of zero may only have been cleared, and shows no fixed point
        )
        columns = judge(run, self.factor.numpy()[None], trust, schedule)
        return {name: column[0].item() for name, column in columns.items()}
