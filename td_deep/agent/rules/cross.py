"""Learning without a target network, by one pass over states and their successors together."""

from dataclasses import dataclass

import torch
from torch import Tensor

from td_deep.agent.rules.base import Setup, Update
from td_deep.agent.rules.learner import Forward, Gradient, Learner, take
from td_deep.agent.rules.penalized import Penalized
from td_deep.agent.rules.returns import last_step, n_step_return
from td_deep.agent.rules.semi_gradient import Length
from td_deep.core.records import Batch
from td_deep.core.settings import PerRun
from td_deep.core.trees import tree_map


def joint_pass(
    learner: Learner, step: Batch, successor: Tensor, next_action: Tensor
) -> tuple[Tensor, Gradient, Tensor]:
    """The step's outputs, their gradient, and the successor's outputs. BatchNorm sees one batch of both."""

    def both(network: Forward) -> tuple[Tensor, Tensor]:
        pairs = (step.observation, step.action), (successor, next_action)
        outputs = network(*tree_map(lambda *each: torch.cat(each), *pairs)).outputs
        return outputs[: len(next_action)], outputs[len(next_action) :]

    return learner.linearize(both)


def require_no_target(setup: Setup) -> None:
    setup.require(not setup.target_network, "it bootstraps from the pass that it learns from, so target=none")


@dataclass(frozen=True)
class CrossTD(Penalized):
    """direction = ρ (r + γ v′ − v) ∇v, with v and v′ from one joint pass (Bhatt et al. 2019).

    This is CrossQ's critic for prediction. Without BatchNorm it is TD.
    """

    n: PerRun[Length] = 1

    def span(self) -> int:
        return self.n

    def unpenalized(self, learner: Learner, batch: Batch) -> Update:
        step = batch.first
        values, gradient, following = joint_pass(
            learner, step, last_step(batch, self.n).successor, step.action
        )
        error = n_step_return(batch, self.n, lambda _: following.amax(-1)) - take(values, step.action)
        column = step.action[:, None] if self.control else 0
        taken = torch.arange(values.shape[-1], device=values.device) == column
        return Update(gradient(torch.where(taken, (step.weight * step.ratio * error)[:, None], 0)), error)

    def check(self, setup: Setup) -> None:
        require_no_target(setup)


@dataclass(frozen=True)
class CrossQLearning(CrossTD):
    """direction = (r + γ max Q(s′, ·) − Q) ∇Q, from one joint pass (Bhatt et al. 2019)."""

    control = True
