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

STOPPED = 0.01  # of the largest step size. The last look may come a few updates before a decay reaches zero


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
    """Each look is one update to the track. It is kept on the host, in float64."""

    def __init__(self, initial: Array, discounting: Discounting, first_norm: float) -> None:
        self.discounting, self.first_norm = discounting, first_norm
        self.factor, self.largest_reward = _number(discounting.divergence_factor), 0.0
        finite = torch.from_numpy(np.where(np.isfinite(initial), initial, 0))
        self.track = Track.begin(finite, _number(discounting.allowed(0)), _count(0))
        self.step_sizes: list[float] = []  # at each look

    @property
    def looks(self) -> int:
        return len(self.step_sizes)

    def meet(self, reward: float) -> None:
        if reward > self.largest_reward:
            self.largest_reward = reward
            self.track = self.track.widen(_number(self.discounting.allowed(reward)))

    def observe(self, step: int, values: Array, step_size: float) -> None:
        self.step_sizes.append(step_size)
        highest, lowest = _number(values.max()), _number(values.min())
        self.track = self.track.observe(highest, lowest, self.factor, _count(step), _count(self.looks))

    @property
    def peak_ratio(self) -> float:
        return self.track.peak.item() / self.track.bound.item()

    def sizes(self, values: Array | None = None) -> dict[str, float]:
        """At the latest look, and among any values that were read since."""
        magnitude = self.track.magnitude
        if values is not None:
            magnitude = magnitude.maximum(_number(abs(values).max()))
        return {name: size.item() for name, size in self.track.sizes(magnitude, self.factor).items()}

    def judged(self, step: int, metrics: dict[str, float], trust: Trust, every: int) -> dict[str, Any]:
        """The verdict and the columns that go with it. `every` is the updates between looks."""
        paces = np.array(self.step_sizes) / (max(self.step_sizes) or 1)
        trust = trust._replace(peak=0.0) if paces[-1] < STOPPED else trust

        def schedule(looks: Array, _: Array) -> Array:
            return np.interp(looks, np.arange(self.looks), paces)

        run = Standing(
            tree_map(lambda leaf: leaf.numpy()[None], self.track),
            {name: np.array([value]) for name, value in metrics.items()},
            np.array([step]),
            np.array([self.looks]),
            np.array([self.first_norm]),
            np.array([np.nan]),  # a gradient of zero may only have been cleared, and shows no fixed point
        )
        columns = judge(run, self.factor.numpy()[None], trust, schedule)
        row = {name: column[0].item() for name, column in columns.items()}
        return row | {"growth_rate": row["growth_rate"] / every}
