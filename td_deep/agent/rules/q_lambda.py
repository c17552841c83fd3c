"""Watkins's Q(λ)."""

from dataclasses import dataclass
from typing import Any

import torch

from td_deep.agent.rules.base import LinearForm, Update
from td_deep.agent.rules.learner import Learner, take
from td_deep.agent.rules.returns import backup
from td_deep.agent.rules.traces import Traces
from td_deep.core.records import Batch
from td_deep.core.trees import tree_map


@dataclass(frozen=True)
class QLambda(Traces):
    """z = γλ z + ∇Q, direction = (r + γ max Q(s′, ·) − Q) z (Watkins 1989; Sutton and Barto, §12.10).

    An action that is not greedy cuts the trace of the steps before it.
    """

    control = True

    def update(self, learner: Learner, batch: Batch, state: Any) -> Update:
        step = batch.first
        values, gradient = learner.differentiate(step.observation, lambda outputs: outputs)
        value = take(values, step.action)
        error = backup(step, learner.target(step.next_observation).amax(-1)) - value
        taken = torch.arange(values.shape[-1], device=values.device) == step.action[:, None]
        is_greedy = value[0] == values[0].amax()
        trace = tree_map(lambda z, g: torch.where(is_greedy, z, 0) + g, state, gradient(taken))
        return Update(tree_map(lambda z: error[0] * z, trace), error, self.decay(trace, step))

    def linear_form(self) -> LinearForm | None:
        return None
