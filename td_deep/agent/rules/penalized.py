"""Rules that can take the DR3 penalty."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from td_deep.agent.rules.base import Rule, Setup, Update
from td_deep.agent.rules.learner import Forward, Learner
from td_deep.core.records import Batch
from td_deep.core.settings import NonNegative, PerRun
from td_deep.core.trees import tree_map


@dataclass(frozen=True)
class Penalized(Rule):
    """Adds dr3 · φ(s, a)ᵀφ(s′, a′) to the loss, with the gradient through both (Kumar et al. 2022).

    φ is the last hidden layer, and a′ the greedy action, where the network reads actions at all.
    """

    dr3: PerRun[NonNegative | None] = field(default=None, kw_only=True)

    @abstractmethod
    def unpenalized(self, learner: Learner, batch: Batch) -> Update: ...

    def check_all(self, setup: Setup) -> None:
        setup.require(self.dr3 is None or setup.features, "dr3 needs a network with hidden features")
        super().check_all(setup)

    def update(self, learner: Learner, batch: Batch, state: Any) -> Update:
        update, step = self.unpenalized(learner, batch), batch.first
        if (
            isinstance(update.state, tuple) and not update.state
        ):  # a subclass may have one, and leave it alone
            update = update._replace(state=state)
        if self.dr3 is None:
            return update
        successor = step.successor
        next_action = self.choose_action(learner, successor, explore=False) if self.continuous else None

        def penalty(network: Forward) -> tuple[Tensor, None]:
            here = network(step.observation, step.action, training=False).features
            there = network(successor, next_action, training=False).features
            assert here is not None
            assert there is not None
            products = torch.where(step.discount == 0, 0, (here * there).sum(-1))
            return self.dr3 * (step.weight * products).sum(), None

        return update._replace(direction=tree_map(torch.add, update.direction, learner.descend(penalty)[0]))
