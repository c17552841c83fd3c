"""Action-value rules. They differ in how they value a successor."""

from dataclasses import dataclass, field

import torch
from torch import Tensor

from td_deep.agent.policies.exploration import epsilon_greedy
from td_deep.agent.rules.base import Setup
from td_deep.agent.rules.learner import Learner, take
from td_deep.agent.rules.returns import following, lambda_return
from td_deep.agent.rules.semi_gradient import Length, NStep, SemiGradient
from td_deep.core.records import Batch
from td_deep.core.settings import Fraction, PerRun


def expectation(learner: Learner, action_values: Tensor) -> Tensor:
    return (epsilon_greedy(action_values, learner.epsilon) * action_values).sum(-1)


def next_action_value(learner: Learner, step: Batch) -> Tensor:
    """Q(s′, a′). At a truncation no a′ was taken, so its expectation stands in."""
    action_values = learner.target(step.next_observation)
    return torch.where(
        step.continues, take(action_values, step.next_action), expectation(learner, action_values)
    )


@dataclass(frozen=True)
class QLearning(NStep):
    """G = n rewards + γⁿ Q(s′, argmax Q(s′, ·)) (Watkins 1989).

    One network picks the action and one values it (van Hasselt et al. 2018).
    As there, n-step returns carry no off-policy correction; Retrace has one.
    """

    pick_online: PerRun[bool] = False
    value_online: PerRun[bool] = False
    target_only: bool = field(init=False)  # spares a forward pass

    control = True

    def __post_init__(self) -> None:
        object.__setattr__(self, "target_only", not (self.pick_online or self.value_online))

    def bootstrap(self, learner: Learner, step: Batch) -> Tensor:
        target = learner.target(step.next_observation)
        if self.target_only:
            return target.amax(-1)
        online = learner.online(step.next_observation)
        best = torch.where(self.pick_online, online, target).argmax(-1)
        return take(torch.where(self.value_online, online, target), best)


@dataclass(frozen=True)
class ExpectedSarsa(NStep):
    """G = n rewards + γⁿ Σ π(a | s′) Q̄(s′, a), where π is ε-greedy (van Seijen et al. 2009)."""

    control = True

    def bootstrap(self, learner: Learner, step: Batch) -> Tensor:
        return expectation(learner, learner.target(step.next_observation))

    def limit_epsilon(self, epsilon: float) -> float:
        return epsilon


@dataclass(frozen=True)
class Sarsa(ExpectedSarsa):
    """G = n rewards + γⁿ Q̄(s′, a′) (Rummery and Niranjan 1994)."""

    def span(self) -> int:
        return self.n + 1  # to see the next action

    def bootstrap(self, learner: Learner, step: Batch) -> Tensor:
        return next_action_value(learner, step)

    def check(self, setup: Setup) -> None:
        setup.require(
            not setup.off_policy, "it learns the values of the policy that acts, so that must be its own"
        )


@dataclass(frozen=True)
class Retrace(SemiGradient):
    """G = r + γ (E_π Q̄′ + λ min(1, π′/b′) (G′ − Q̄(s′, a′))), where π is ε-greedy (Munos et al. 2016)."""

    n: PerRun[Length] = 8
    lam: PerRun[Fraction] = 1.0
    target_epsilon: PerRun[Fraction] = 0.0

    control = True

    def target(self, learner: Learner, batch: Batch) -> Tensor:
        action_values = learner.target(batch.next_observation)
        policy = epsilon_greedy(action_values, self.target_epsilon)
        trace = self.lam * (take(policy, batch.next_action) / following(batch.probability)).clamp(max=1)
        expected = (policy * action_values).sum(-1)
        return lambda_return(batch, self.n, trace, expected, take(action_values, batch.next_action))

    def limit_epsilon(self, epsilon: float) -> float:
        return self.target_epsilon

    def check(self, setup: Setup) -> None:
        setup.require(setup.action_probabilities, "it needs the dataset to give each action's probability")
