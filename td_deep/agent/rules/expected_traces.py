"""The expected update of a rule with traces, by that rule's own code."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from td_deep.agent.replay.expected import Expected, Paths
from td_deep.agent.rules.base import Rule, Update, checked_update
from td_deep.agent.rules.learner import Learner
from td_deep.core.errors import InputError
from td_deep.core.records import Batch
from td_deep.core.trees import tree_map

RARELY = 1e-15  # a state that is never updated still passes traces on
MOST_ARRIVALS = 2_000_000


@dataclass(frozen=True)
class ExpectedTraces(Rule):
    """Keeps, for each state, the mean of the rule's state on arriving there, and updates from every step.

    That is exact for a rule that is affine in its state. As in a sampled run, the traces start empty.
    """

    rule: Rule
    arrivals: Tensor  # [S, steps]: each step's share in the visits to the state that it leads to

    @classmethod
    def around(cls, rule: Rule, paths: Paths, dtype: torch.dtype) -> tuple[Expected, Rule]:
        paths = paths._replace(weights=np.maximum(paths.weights, RARELY))
        source = Expected.every_path(paths, 1, dtype, most_steps=0)
        assert source is not None
        steps = source.batch.first
        if len(steps.weight) * paths.model.states > MOST_ARRIVALS:
            raise InputError(
                "updates: this problem has too many states and steps to keep a trace for each; "
                "use rule=lambda_return, or updates=sampled"
            )
        leads_to = torch.arange(paths.model.states)[:, None] == steps.next_observation
        arrivals = leads_to * steps.weight / torch.tensor(paths.weights, dtype=dtype)[:, None]
        return source, cls(rule, arrivals)

    def init(self, learner: Learner) -> Any:
        return tree_map(lambda part: part.expand(len(self.arrivals), *part.shape), self.rule.init(learner))

    def update(self, learner: Learner, batch: Batch, state: Any) -> Update:
        def from_one_step(window: Batch, before: Any) -> tuple[Any, Tensor, Any, dict[str, Tensor]]:
            alone = tree_map(lambda field: field[None], window)
            update = checked_update(self.rule, replace(learner, seen=[]), alone, before)
            return (
                update.direction,
                update.td_error[0],
                update.state,
                {name: value.mean() for name, value in update.metrics.items()},
            )

        def gathered(after: Tensor, fresh: Tensor) -> Tensor:
            # The visits that no step accounts for begin an episode.
            return fresh + torch.tensordot(self.arrivals, after - fresh, 1)

        step = batch.first
        before = tree_map(lambda part: part[step.observation], state)
        directions, errors, after, logged = torch.func.vmap(from_one_step)(batch, before)
        direction, metrics = tree_map(
            lambda each: torch.tensordot(step.weight, each, 1), (directions, logged)
        )
        return Update(direction, errors, tree_map(gathered, after, self.rule.init(learner)), metrics)
