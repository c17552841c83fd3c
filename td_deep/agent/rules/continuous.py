"""Actors and critics for continuous actions, which lie on [-1, 1]."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any

from annotated_types import Ge, Le
from torch import Tensor

from td_deep.agent.networks.mlp import Width
from td_deep.agent.networks.scalar import Scalar
from td_deep.agent.optimizers.methods import Adam
from td_deep.agent.rules.base import Extra, Rule, Scope, Setup, Update
from td_deep.agent.rules.cross import joint_pass, require_no_target
from td_deep.agent.rules.ensembles import Ensemble
from td_deep.agent.rules.learner import Forward, Gradient, Learner
from td_deep.agent.rules.returns import last_step, n_step_return
from td_deep.core.errors import InputError
from td_deep.core.random import Random
from td_deep.core.records import Batch
from td_deep.core.settings import NonNegative, PerRun, Positive
from td_deep.core.trees import Weights

Delay = Annotated[int, Ge(1), Le(10**6)]

LOG_STD = -20, 2  # the limits of a Gaussian policy's log standard deviation
# The most entropy for each number of an action: of any policy on [-1, 1], and of a squashed Gaussian.
UNIFORM_ENTROPY, MOST_ENTROPY = math.log(2), 0.683


@dataclass(frozen=True)
class Critics(Ensemble):
    """direction = Σₖ (G − Qₖ) ∇Qₖ, where G = r + γ (minₖ Q̄ₖ(s′, a′) + bonus)."""

    delay: Delay = 1  # the critics' updates for each of the actor's
    actor_width: Width | None = None  # None: the critics'

    continuous = True

    @abstractmethod
    def next_action(self, learner: Learner, successor: Tensor) -> tuple[Tensor, Tensor | float]:
        """a′, and the bonus."""

    def extras_period(self) -> int:
        return self.delay

    def look(
        self, learner: Learner, step: Batch, successor: Tensor, next_action: Tensor
    ) -> tuple[Tensor, Gradient, Tensor]:
        """Each critic's Q(s, a), the gradient, and each one's Q̄(s′, a′)."""
        values, gradient = learner.differentiate(step.observation, lambda outputs: outputs, step.action)
        return values, gradient, learner.target(successor, next_action)

    def unpenalized(self, learner: Learner, batch: Batch) -> Update:
        step, successor = batch.first, last_step(batch, self.n).successor
        next_action, bonus = self.next_action(learner, successor)
        values, gradient, following = self.look(learner, step, successor, next_action)
        bootstrap = self.lowest(following, learner)[:, 0] + bonus
        errors = n_step_return(batch, self.n, lambda _: bootstrap)[:, None] - values
        return Update(gradient(step.weight[:, None] * errors), errors.mean(-1))


@dataclass(frozen=True)
class TD3(Critics):
    """G = r + γ minₖ Q̄ₖ(s′, π̄(s′) + clipped noise), and the actor ascends Q₁(s, π(s)) (Fujimoto et al. 2018).

    With `cloning` = α it ascends α Q₁ / mean |Q₁| − mean (π(s) − a)² instead (Fujimoto and Gu 2021).
    """

    delay: Delay = 2
    noise: PerRun[NonNegative] = 0.1  # the standard deviation of exploration
    target_noise: PerRun[NonNegative] = 0.2
    target_noise_clip: PerRun[NonNegative] = 0.5
    cloning: PerRun[Positive] | None = None

    def extra_networks(self, actions: int) -> Mapping[str, Extra]:
        return {"actor": Extra(actions, width=self.actor_width)}

    def choose_action(self, learner: Learner, observation: Tensor, explore: bool) -> Tensor:
        action = learner.extras["actor"].online(observation).tanh()
        return action + self.noise * learner.random.normal(*action.shape) if explore else action

    def next_action(self, learner: Learner, successor: Tensor) -> tuple[Tensor, Tensor | float]:
        action = learner.extras["actor"].target(successor).tanh()
        noise = self.target_noise * learner.random.normal(*action.shape)
        return (action + noise.clamp(-self.target_noise_clip, self.target_noise_clip)).clamp(-1, 1), 0.0

    def update_extras(self, learner: Learner, batch: Batch, state: Any) -> Mapping[str, Weights]:
        step = batch.first

        def loss(actor: Forward) -> tuple[Tensor, None]:
            action = actor(step.observation).outputs.tanh()
            gain = learner.member(0).online(step.observation, action)[:, 0]
            if self.cloning is not None:
                size = (step.weight * gain.detach().abs()).sum() / step.weight.sum()
                gain = self.cloning * gain / size.clamp(min=1e-30) - ((action - step.action) ** 2).mean(-1)
            return -(step.weight * gain).sum(), None

        return {"actor": learner.extras["actor"].descend(loss)[0]}


def squashed_gaussian(outputs: Tensor, random: Random) -> tuple[Tensor, Tensor]:
    """a = tanh(μ + σ ε) and log π(a), from outputs that hold μ and then log σ."""
    size = outputs.shape[-1] // 2
    mean, log_std = outputs[..., :size], outputs[..., size:].clamp(*LOG_STD)
    noise = random.normal(*mean.shape)
    raw = mean + log_std.exp() * noise
    log_slope = 2 * (math.log(2) - raw.abs() - (1 + (-2 * raw.abs()).exp()).log())  # of tanh
    return raw.tanh(), (-0.5 * (noise * noise + math.log(2 * math.pi)) - log_std - log_slope).sum(-1)


@dataclass(frozen=True)
class SAC(Critics):
    """G = r + γ (minₖ Q̄ₖ(s′, a′) − α log π(a′ | s′)), and the actor ascends Q − α log π.

    log α moves along log π + `entropy`, by Adam (Haarnoja et al. 2018, "Algorithms and Applications").
    """

    temperature: PerRun[Positive] = 1.0  # α at the start
    temperature_lr: PerRun[NonNegative] = 0.001  # 0 keeps it there
    entropy: PerRun[float | None] = None  # the policy's aim; None: minus the size of an action

    def for_problem(self, scope: Scope) -> Rule:
        if self.entropy is None:
            return replace(self, entropy=-float(scope.actions))
        if self.entropy > (most := MOST_ENTROPY * scope.actions):
            raise InputError(
                f"rule.entropy: must be at most {most:g} here, or the temperature rises without end. Uniform "
                f"actions have {UNIFORM_ENTROPY:.3f} for each dimension, and this policy a little less"
            )
        return self

    def largest_bonus(self, scope: Scope) -> float:
        """At the first temperature: a learned one rises with values that blow up, and would hide them."""
        return scope.horizon * self.temperature * UNIFORM_ENTROPY * scope.actions

    def extra_networks(self, actions: int) -> Mapping[str, Extra]:
        return {
            "actor": Extra(2 * actions, width=self.actor_width),
            "temperature": Extra(1, Scalar(), Adam(lr=self.temperature_lr)),
        }

    def alpha(self, learner: Learner) -> Tensor:
        return self.temperature * learner.extras["temperature"].weights["value"][0].exp()

    def choose_action(self, learner: Learner, observation: Tensor, explore: bool) -> Tensor:
        outputs = learner.extras["actor"].online(observation)
        mean = outputs[..., : outputs.shape[-1] // 2]
        return squashed_gaussian(outputs, learner.random)[0] if explore else mean.tanh()

    def next_action(self, learner: Learner, successor: Tensor) -> tuple[Tensor, Tensor | float]:
        action, log_prob = squashed_gaussian(learner.extras["actor"].online(successor), learner.random)
        return action, -self.alpha(learner) * log_prob

    def unpenalized(self, learner: Learner, batch: Batch) -> Update:
        return super().unpenalized(learner, batch)._replace(metrics={"temperature": self.alpha(learner)})

    def update_extras(self, learner: Learner, batch: Batch, state: Any) -> Mapping[str, Weights]:
        step = batch.first

        def loss(actor: Forward) -> tuple[Tensor, Tensor]:
            action, log_prob = squashed_gaussian(actor(step.observation).outputs, learner.random)
            value = self.values(learner.online(step.observation, action))[:, 0]
            return (step.weight * (self.alpha(learner) * log_prob - value)).sum(), log_prob

        direction, log_prob = learner.extras["actor"].descend(loss)
        shortfall = (step.weight * (log_prob + self.entropy)).sum()
        return {"actor": direction, "temperature": {"value": shortfall[None]}}


@dataclass(frozen=True)
class CrossQ(SAC):
    """SAC, where G = r + γ (minₖ Qₖ(s′, a′) − α log π(a′ | s′)) has no target network (Bhatt et al. 2024).

    Q(s, a) and Q(s′, a′) come from one pass, so that BatchNorm sees both distributions together.
    """

    delay: Delay = 3

    def look(
        self, learner: Learner, step: Batch, successor: Tensor, next_action: Tensor
    ) -> tuple[Tensor, Gradient, Tensor]:
        return joint_pass(learner, step, successor, next_action)

    def check(self, setup: Setup) -> None:
        require_no_target(setup)
