"""`next_action=data`: any control rule, made to bootstrap from the action that the data took next.

The rule itself is not changed. Each successor comes to it with that action attached, and the network then
gives that action's value for every action, so a maximum, an expectation or an actor has nothing to choose.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import torch
from torch import Tensor

from td_deep.agent.networks.call import JUDGING, Mode, Output
from td_deep.agent.networks.function import Preprocessing, ValueFunction
from td_deep.agent.rules.base import Extra, Rule, Scope, Setup, Update
from td_deep.agent.rules.learner import Learner
from td_deep.core.records import Batch
from td_deep.core.trees import Weights, tensorize


class Pinned(NamedTuple):
    """An observation, and the only action that may be valued there if `is_pinned`."""

    observation: Any
    action: Tensor
    is_pinned: Tensor


def for_every_action(outputs: Tensor, action: Tensor, copies: int, actions: int) -> Tensor:
    """Outputs [..., copies × actions × any], with those of one action in the place of each action's."""
    split = outputs.unflatten(-1, (copies, actions, -1))
    return split.gather(-2, action[..., None, None, None].expand(split.shape)).flatten(-3)


@dataclass(frozen=True)
class PinnedFunction(ValueFunction):
    actions: int = 0  # where the outputs are those of so many discrete actions

    def __call__(
        self,
        weights: Weights,
        observations: Any,
        actions: Tensor | None,
        preprocessing: Preprocessing,
        mode: Mode = JUDGING,
    ) -> Output:
        if not isinstance(observations, Pinned):
            return super().__call__(weights, observations, actions, preprocessing, mode)
        seen, taken, is_pinned = observations
        if self.reads_action and actions is not None:
            actions = torch.where(is_pinned[..., None], taken, actions)
        output = super().__call__(weights, seen, actions, preprocessing, mode)
        if not self.actions:
            return output
        own = output.head.outputs
        pinned = for_every_action(own, taken, self.call.copies, self.actions)
        return output._replace(
            head=output.head._replace(outputs=torch.where(is_pinned[..., None], pinned, own))
        )


@dataclass(frozen=True)
class DataActions(Rule):
    """Where the recording stops, no action was taken next, and the rule's own choice stands."""

    rule: Rule
    actions: int

    control = True

    def _pinned(self, learner: Learner, batch: Batch) -> Batch:
        for name, each in learner.networks.items():
            parts = {field.name: getattr(each.function, field.name) for field in fields(ValueFunction)}
            each.function = PinnedFunction(**parts, actions=0 if name or self.continuous else self.actions)
        return batch._replace(
            observation=Pinned(batch.observation, batch.action, torch.zeros_like(batch.continues)),
            next_observation=Pinned(batch.next_observation, batch.next_action, batch.continues),
        )

    def _values_each_action(self) -> bool:
        """Whether the outputs lie as `for_every_action` takes them to, found by trying it."""
        rule, count = tensorize(self.rule, torch.float32), self.actions
        copies, size = rule.network_copies(), rule.outputs(count)
        if size % (copies * count):
            return False
        outputs = torch.arange(1.0, size + 1).sin().expand(count, size)
        values = rule.values(outputs)
        pinned = rule.values(for_every_action(outputs, torch.arange(count), copies, count))
        return values.shape == (count, count) and torch.allclose(pinned, values.T, atol=1e-5)

    def update(self, learner: Learner, batch: Batch, state: Any) -> Update:
        return self.rule.update(learner, self._pinned(learner, batch), state)

    def prepare_rollout(self, learner: Learner, rollout: Batch) -> Any:
        return self.rule.prepare_rollout(learner, self._pinned(learner, rollout))

    def span(self) -> int:
        return self.rule.span() + 1  # to see the next action

    def check_all(self, setup: Setup) -> None:
        setup.require(self.continuous or self._values_each_action(), "it has no output for each action")
        self.rule.check_all(setup)

    # All else is the rule's own.

    def init(self, learner: Learner) -> Any:
        return self.rule.init(learner)

    def marks_first_visits(self) -> bool:
        return self.rule.marks_first_visits()

    def average_reward_horizon(self) -> float | None:
        return self.rule.average_reward_horizon()

    def largest_bonus(self, scope: Scope) -> float:
        return self.rule.largest_bonus(scope)

    def value_scale(self, learner: Learner, state: Any) -> Tensor | float | None:
        return self.rule.value_scale(learner, state)

    def value_range(self) -> tuple[float, float] | None:
        return self.rule.value_range()

    def network_copies(self) -> int:
        return self.rule.network_copies()

    def outputs(self, actions: int) -> int:
        return self.rule.outputs(actions)

    def values(self, outputs: Tensor) -> Tensor:
        return self.rule.values(outputs)

    def policy(self, outputs: Tensor, epsilon: Tensor | float) -> Tensor:
        return self.rule.policy(outputs, epsilon)

    def choose_action(self, learner: Learner, observation: Tensor, explore: bool) -> Tensor:
        return self.rule.choose_action(learner, observation, explore)

    def extra_networks(self, actions: int) -> Mapping[str, Extra]:
        return self.rule.extra_networks(actions)

    def update_extras(self, learner: Learner, batch: Batch, state: Any) -> Mapping[str, Weights]:
        return self.rule.update_extras(learner, batch, state)

    def extras_period(self) -> int:
        return self.rule.extras_period()

    def limit_epsilon(self, epsilon: float) -> float:
        return self.rule.limit_epsilon(epsilon)


@dataclass(frozen=True)
class ContinuousDataActions(DataActions):
    continuous = True
