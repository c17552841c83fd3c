"""Q(λ) on rollouts."""

from dataclasses import dataclass

from torch import Tensor

from td_deep.agent.rules.base import Setup, Update
from td_deep.agent.rules.learner import Learner
from td_deep.agent.rules.penalized import Penalized
from td_deep.agent.rules.returns import every_lambda_return
from td_deep.core.records import Batch
from td_deep.core.settings import Fraction, PerRun, Positive


@dataclass(frozen=True)
class PQN(Penalized):
    """direction = (G − Q) ∇Q, where G = r + γ ((1 − λ) max Q(s′, ·) + λ G′) (Gallici et al. 2025).

    G is computed once for a rollout, with the weights that acted. The network learns `reward_scale` times
    the values, as if the rewards were scaled; values and errors are reported in the problem's units.
    """

    lam: PerRun[Fraction] = 0.95
    reward_scale: PerRun[Positive] = 1.0

    control = True

    def values(self, outputs: Tensor) -> Tensor:
        return outputs / self.reward_scale

    def prepare_rollout(self, learner: Learner, rollout: Batch) -> Tensor:
        best = self.values(learner.target(rollout.next_observation)).amax(-1)
        return every_lambda_return(rollout, self.lam, best)

    def unpenalized(self, learner: Learner, batch: Batch) -> Update:
        step = batch.first
        scaled, gradient = learner.predict(step.observation, step.action)
        error = self.reward_scale * step.prepared - scaled
        return Update(gradient(step.weight * error), error / self.reward_scale)

    def check(self, setup: Setup) -> None:
        setup.require(setup.rollouts, "it learns from rollouts, so replay=rollout")
