"""The backward view: eligibility traces (Sutton and Barto, chapter 12)."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from td_deep.agent.rules.base import LinearForm, Rule, Setup, Update, trusted_form
from td_deep.agent.rules.control import next_action_value
from td_deep.agent.rules.learner import Learner
from td_deep.agent.rules.returns import backup
from td_deep.core.records import Batch
from td_deep.core.settings import Fraction, PerRun
from td_deep.core.trees import Weights, dot, select, tree_map, zeros_like


@dataclass(frozen=True)
class Traces(Rule):
    """The state holds the trace already decayed for the coming step."""

    lam: PerRun[Fraction] = 0.8

    def init(self, learner: Learner) -> Any:
        return zeros_like(learner.weights)

    def bootstrap(self, learner: Learner, step: Batch) -> Tensor:
        return learner.target(step.next_observation)[..., 0]

    def look(self, learner: Learner, step: Batch) -> tuple[Tensor, Weights]:
        """The TD error and the value's gradient."""
        value, gradient = learner.predict(step.observation, step.action)
        return backup(step, self.bootstrap(learner, step)) - value, gradient(torch.ones_like(value))

    def decay(self, trace: Weights, step: Batch) -> Weights:
        return select(
            step.ends[0], zeros_like(trace), tree_map(lambda z: step.discount[0] * self.lam * z, trace)
        )

    def linear_form(self) -> LinearForm | None:
        return LinearForm(n=None, lam=self.lam)

    def check(self, setup: Setup) -> None:
        setup.require(
            self.lam == 0 or not setup.target_network,
            "with a target network, the traced TD errors do not add up to a λ-return; use target=none",
        )
        if setup.expected:
            setup.require(
                trusted_form(self) is not None, "these traces have no expected update; use updates=sampled"
            )
            return
        setup.require(not setup.replayed, "backward traces need steps in order, and replay shuffles them")
        setup.require(
            setup.one_at_a_time, "backward traces need an update at every step, so train_every=1 and envs=1"
        )
        setup.require(
            not setup.drawn_states,
            "backward traces need a trajectory, and here states are drawn by weights; use updates=expected",
        )


@dataclass(frozen=True)
class TDLambda(Traces):
    """z = ρ (γλ z + ∇v), direction = δ z (Sutton 1988; off-policy, Sutton and Barto, §12.9).

    A replacing trace is reset to 1 by a visit, not raised by it.
    """

    replacing: bool = False

    def update(self, learner: Learner, batch: Batch, state: Any) -> Update:
        step = batch.first
        error, gradient = self.look(learner, step)
        visit = torch.maximum if self.replacing else torch.add
        trace = tree_map(lambda z, g: step.ratio[0] * visit(z, g), state, gradient)
        return Update(tree_map(lambda z: error[0] * z, trace), error, self.decay(trace, step))

    def linear_form(self) -> LinearForm | None:
        return None if self.replacing else super().linear_form()

    def check(self, setup: Setup) -> None:
        super().check(setup)
        if self.replacing:
            setup.require(setup.binary_features, "replacing traces need a table or linear binary features")
            setup.require(not setup.off_policy, "replacing traces are defined on-policy only")


@dataclass(frozen=True)
class SarsaLambda(TDLambda):
    """z = γλ z + ∇Q, direction = (r + γ Q(s′, a′) − Q) z (Sutton and Barto, §12.7)."""

    control = True

    def span(self) -> int:
        return 2  # to see the next action

    def bootstrap(self, learner: Learner, step: Batch) -> Tensor:
        return next_action_value(learner, step)

    def linear_form(self) -> LinearForm | None:
        return None

    def limit_epsilon(self, epsilon: float) -> float:
        return epsilon

    def check(self, setup: Setup) -> None:
        super().check(setup)
        setup.require(
            not setup.off_policy, "it learns the values of the policy that acts, so that must be its own"
        )


@dataclass(frozen=True)
class TrueOnline(Traces):
    """direction = (δ + v − v_old) z − (v − v_old) x (van Seijen et al. 2016).

    The dutch trace is z = γλ z + (1 − αγλ zᵀx) x.
    """

    def init(self, learner: Learner) -> Any:
        return zeros_like(learner.weights), torch.zeros_like(learner.epsilon)

    def update(self, learner: Learner, batch: Batch, state: Any) -> Update:
        step, (decayed, old_value) = batch.first, state
        error, features = self.look(learner, step)
        drift = dot(learner.weights, features) - old_value
        gain = 1 - learner.step_size * dot(decayed, features)
        trace = tree_map(lambda z, x: z + gain * x, decayed, features)
        direction = tree_map(lambda z, x: (error[0] + drift) * z - drift * x, trace, features)
        next_value = torch.where(step.ends, 0, self.bootstrap(learner, step))[0]
        return Update(direction, error, (self.decay(trace, step), next_value))

    def check(self, setup: Setup) -> None:
        super().check(setup)
        setup.require(setup.linear, "it is derived for a table or linear features only")
        setup.require(setup.plain_sgd, "it is derived for plain SGD with a constant step size")
        setup.require(not setup.target_network, "it is derived without a target network, so target=none")
        setup.require(not setup.off_policy, "it is derived on-policy only")


@dataclass(frozen=True)
class Emphatic(Traces):
    """direction = δ z, with z = ρ (γλ z + (λ + (1 − λ) F) ∇v) and F′ = 1 + γ ρ F.

    This is emphatic TD(λ) with interest 1 (Sutton, Mahmood and White 2016).
    """

    lam: PerRun[Fraction] = 0.0

    def init(self, learner: Learner) -> Any:
        return zeros_like(learner.weights), torch.ones_like(learner.epsilon)

    def update(self, learner: Learner, batch: Batch, state: Any) -> Update:
        step, (decayed, follow_on) = batch.first, state
        error, gradient = self.look(learner, step)
        emphasis = self.lam + (1 - self.lam) * follow_on
        trace = tree_map(lambda z, g: step.ratio[0] * (z + emphasis * g), decayed, gradient)
        follow_on = 1 + torch.where(step.ends, 0, step.discount * step.ratio * follow_on)[0]
        return Update(tree_map(lambda z: error[0] * z, trace), error, (self.decay(trace, step), follow_on))

    def linear_form(self) -> LinearForm | None:
        return LinearForm("emphatic", n=None, lam=self.lam)
