"""The forward view of prediction: n-step TD, Monte Carlo and the λ-return."""

from dataclasses import dataclass

from torch import Tensor

from td_deep.agent.rules.base import LinearForm, Setup
from td_deep.agent.rules.learner import Learner
from td_deep.agent.rules.returns import following, lambda_return
from td_deep.agent.rules.semi_gradient import Length, NStep, SemiGradient
from td_deep.core.records import Batch
from td_deep.core.settings import Fraction, PerRun


@dataclass(frozen=True)
class TD(NStep):
    """direction = ρ (G − v) ∇v, where G = r + γ ρ′ G′ for n steps, and then v̄ (Sutton 1988)."""

    def bootstrap(self, learner: Learner, step: Batch) -> Tensor:
        return learner.target(step.next_observation)[..., 0]

    def linear_form(self) -> LinearForm | None:
        return LinearForm(n=self.n) if self.huber is None else None


@dataclass(frozen=True)
class MonteCarlo(TD):
    """direction = ρ (G − v) ∇v, where G = r + γ ρ′ G′ is the whole return (Sutton and Barto, §9.3).

    It bootstraps only where there is none: at a truncation, or after n steps.
    """

    n: PerRun[Length] = 1000
    first_visit: bool = False

    def marks_first_visits(self) -> bool:
        return self.first_visit

    def linear_form(self) -> LinearForm | None:
        return None if self.first_visit else super().linear_form()

    def check(self, setup: Setup) -> None:
        if self.first_visit:
            setup.require(setup.finite, "first visits need a finite problem")
            setup.require(not setup.expected, "first visits need episodes, so updates=sampled")


@dataclass(frozen=True)
class LambdaReturn(SemiGradient):
    """G = r + γ (v̄′ + λ ρ′ (G′ − v̄′)), cut at n steps (Sutton and Barto, eq. 12.9; off-policy, §12.9)."""

    n: PerRun[Length] = 128
    lam: PerRun[Fraction] = 0.8

    def target(self, learner: Learner, batch: Batch) -> Tensor:
        values = learner.target(batch.next_observation)[..., 0]
        return lambda_return(batch, self.n, self.lam * following(batch.ratio), values, values)

    def linear_form(self) -> LinearForm | None:
        return LinearForm(n=self.n, lam=self.lam) if self.huber is None else None
