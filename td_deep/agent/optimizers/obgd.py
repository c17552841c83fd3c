"""Overshooting-bounded gradient descent."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from td_deep.agent.optimizers.base import Optimizer
from td_deep.core.settings import NonNegative, PerRun
from td_deep.core.trees import Weights, tree_map


@dataclass(frozen=True)
class ObGD(Optimizer):
    """w ← w + α δ z / max(1, α κ max(1, |δ|) ‖z‖₁), as in the paper of Elsayed et al. (2024).

    The direction is δ z. For a batch, |δ| is its mean. The state is the share of α that the last step took.
    """

    lr: PerRun[NonNegative] = 1.0
    kappa: PerRun[NonNegative] = 2.0  # 0 gives SGD

    def init(self, weights: Weights) -> Any:
        return 1.0

    def precondition(self, direction: Weights, state: Any, count: Tensor) -> tuple[Weights, Any]:
        return direction, state

    def step(  # type: ignore[override]
        self,
        weights: Weights,
        direction: Weights,
        state: Any,
        count: Tensor,
        step_size: Tensor,
        td_error: Tensor,
    ) -> tuple[Weights, Any]:
        change, _ = self.change(direction, weights, state, count)
        size = torch.stack([part.abs().sum() for part in change.values()]).sum()
        overshoot = step_size * self.kappa * size / torch.where(td_error > 0, td_error.clamp(max=1), 1)
        share = 1 / overshoot.clamp(min=1)
        return tree_map(lambda w, c: w + (share * step_size) * c, weights, change), share.amin()

    def metrics(self, state: Any) -> Mapping[str, Tensor]:
        return {"step_share": state}
