"""Running means and variances, as in streaming deep RL (Elsayed et al. 2024)."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from td_deep.agent.normalizers.base import Experience, Normalizer
from td_deep.core.settings import PerRun, Positive

LEAST_SCALE = 0.01  # of the returns' mean, or one that hardly varies would be blown up by its rounding


class Moments(NamedTuple):
    samples: Tensor
    mean: Tensor
    squares: Tensor  # the sum of squared distances from the mean

    @classmethod
    def of_none(cls, rows: Tensor) -> Self:
        return cls(
            rows.new_zeros((), dtype=torch.int64), torch.zeros_like(rows[0]), torch.zeros_like(rows[0])
        )

    def adding(self, rows: Tensor) -> "Moments":
        """Welford's update, for several rows at once."""
        samples = self.samples + len(rows)
        mean = self.mean + (rows - self.mean).sum(0) / samples
        return Moments(samples, mean, self.squares + ((rows - self.mean) * (rows - mean)).sum(0))

    def deviation(self) -> Tensor:
        return (self.squares.clamp(min=0) / (self.samples - 1).clamp(min=1)).sqrt()


@dataclass(frozen=True)
class RunningStatistics(Normalizer):
    """x ← (x − mean) / σ, and r ← r / σ(u), where u ← γ u + r starts at 0 in each episode.

    Nothing is added to σ, so the result is the same in any units.
    """

    clip: PerRun[Positive] = 10.0

    def init(self, example: Experience) -> dict[str, Any]:
        state: dict[str, Any] = {"inputs": Moments.of_none(example.inputs)} if self.observations else {}
        if self.rewards:
            state |= {"returns": Moments.of_none(example.reward), "running": torch.zeros_like(example.reward)}
        return state

    def update(self, state: dict[str, Any], step: Experience) -> dict[str, Any]:
        if self.observations:
            state = state | {"inputs": state["inputs"].adding(step.inputs)}
        if self.rewards:
            running = step.gamma * state["running"] + step.reward
            state = state | {"returns": state["returns"].adding(running), "running": running * ~step.ends}
        return state

    def normalized(self, state: dict[str, Any], inputs: Tensor) -> Tensor:
        """An input that has not yet varied is only centered."""
        deviation = state["inputs"].deviation()
        scaled = (inputs - state["inputs"].mean) / torch.where(deviation > 0, deviation, 1)
        return scaled.clamp(-self.clip, self.clip)

    def reward_scale(self, state: dict[str, Any]) -> Tensor:
        returns = state["returns"]
        least = torch.where(returns.samples > 1, LEAST_SCALE, 1) * returns.mean.abs()
        return returns.deviation().maximum(least)

    def metrics(self, state: dict[str, Any]) -> Mapping[str, Tensor]:
        return {"reward_scale": self.reward_scale(state)} if self.rewards else {}
