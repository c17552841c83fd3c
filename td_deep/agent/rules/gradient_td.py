"""Rules that also take the gradient of the successor's value, and so descend a true objective."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from td_deep.agent.rules.base import LinearForm, Rule, Setup, Update
from td_deep.agent.rules.learner import Learner, take
from td_deep.agent.rules.returns import backup
from td_deep.core.records import Batch
from td_deep.core.settings import NonNegative, PerRun
from td_deep.core.trees import Weights, tree_map


@dataclass(frozen=True)
class Residual(Rule):
    """direction = ρ δ (∇v − γ ∇v′), from one sampled successor (Baird 1995)."""

    def coefficients(
        self, learner: Learner, step: Batch, error: Tensor, state: Any
    ) -> tuple[Tensor, Tensor, Any]:
        """What multiplies ∇v, what multiplies −γ ∇v′, and the new state."""
        return error, error, state

    def update(self, learner: Learner, batch: Batch, state: Any) -> Update:
        step = batch.first
        value, gradient = learner.predict(step.observation, step.action)
        next_value, next_gradient = learner.predict(step.successor)
        error = backup(step, next_value) - value
        here, there, state = self.coefficients(learner, step, error, state)
        share = step.weight * step.ratio
        direction = tree_map(torch.sub, gradient(share * here), next_gradient(share * step.discount * there))
        return Update(direction, error, state)

    def linear_form(self) -> LinearForm | None:
        return LinearForm("residual")

    def check(self, setup: Setup) -> None:
        setup.require(
            not setup.target_network,
            "it takes the gradient of the bootstrap, which a target network has not; use target=none",
        )


@dataclass(frozen=True)
class TDC(Residual):
    """direction = ρ (δ ∇v − γ δ̂ ∇v′), where δ̂ is a learned estimate of the expected δ (Sutton et al. 2009).

    δ̂ is linear in the last layer's features, with weights h, as in Ghiassian et al. (2020).
    """

    secondary_ratio: PerRun[NonNegative] = 1.0  # h's step size over the weights'
    regularization: PerRun[NonNegative] = 0.0  # shrinks h; TDRC is this at 1

    def init(self, learner: Learner) -> Any:
        h = {name: torch.zeros_like(learner.weights[name]) for name in learner.head}
        return h, learner.optimizer.init(h)

    def coefficients(
        self, learner: Learner, step: Batch, error: Tensor, state: Any
    ) -> tuple[Tensor, Tensor, Any]:
        def estimate_with(h: Weights) -> Tensor:
            return take(learner.network(learner.weights | h, step.observation), step.action)

        h, moments = state
        estimate, vjp = torch.func.vjp(estimate_with, h)  # type: ignore[misc]
        (direction,) = vjp(step.weight * (step.ratio * error - estimate))
        direction = tree_map(lambda d, w: d - self.regularization * w, direction, h)
        change, moments = learner.optimizer.precondition(direction, moments, learner.count)
        h = tree_map(lambda w, c: w + self.secondary_ratio * learner.step_size * c, h, change)
        return error, estimate, (h, moments)

    def linear_form(self) -> LinearForm | None:
        family = "tdrc" if self.regularization else "tdc"
        return LinearForm(family, secondary_ratio=self.secondary_ratio, regularization=self.regularization)

    def check(self, setup: Setup) -> None:
        super().check(setup)
        setup.require(setup.linear_head, "it needs a network whose last layer is linear")


@dataclass(frozen=True)
class GTD2(TDC):
    """direction = ρ δ̂ (∇v − γ ∇v′) (Sutton et al. 2009)."""

    def coefficients(
        self, learner: Learner, step: Batch, error: Tensor, state: Any
    ) -> tuple[Tensor, Tensor, Any]:
        _, estimate, state = super().coefficients(learner, step, error, state)
        return estimate, estimate, state

    def linear_form(self) -> LinearForm | None:
        return LinearForm("gtd2", secondary_ratio=self.secondary_ratio, regularization=self.regularization)


@dataclass(frozen=True)
class QRC(TDC):
    """direction = δ ∇Q − γ δ̂ ∇ max Q(s′, ·): TDRC for control (Ghiassian et al. 2020)."""

    regularization: PerRun[NonNegative] = 1.0

    control = True

    def linear_form(self) -> LinearForm | None:
        return None
