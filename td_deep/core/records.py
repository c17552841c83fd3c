"""Experience, as it is stored and as rules receive it."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from td_deep.core.trees import tree_map


class Recall(NamedTuple):
    """What links a step to those before it, for a recurrent network or a stack of frames."""

    hidden: Tensor | None  # of all the networks, before they saw the step's observation
    age: Tensor  # of the episode
    episode: Tensor | None = None  # its number, where frames are stacked


class Score(NamedTuple):
    reward: Tensor
    is_over: Tensor  # the episode, for whatever reason


class History(NamedTuple):
    """What a recurrent network is given in place of an observation: that one, and the steps before it."""

    observations: Tensor  # [..., length, *observation], the latest last
    actions: Tensor  # [..., length, *action], taken at those; the latest one's is not read
    depth: Tensor  # how many of the earlier steps count
    hidden: Tensor  # before the first that does


def latest(observation: Tensor | History) -> Tensor:
    if isinstance(observation, History):
        return observation.observations.select(observation.depth.ndim, -1)
    return observation


class Transition(NamedTuple):
    observation: Tensor
    action: Tensor  # a number, or a vector on [-1, 1]
    reward: Tensor
    next_observation: Tensor  # the true successor, never the next episode's start
    terminated: Tensor  # a true ending: nothing follows
    truncated: Tensor  # the recording stops, but the future still counts
    probability: Tensor  # of the action, under the policy that acted
    first_visit: Tensor  # to this state in its episode; true throughout unless the rule asks
    recall: Recall | None = None
    unclipped: Score | None = None  # where the problem scores otherwise than it teaches

    @property
    def score(self) -> Score:
        return self.unclipped or Score(self.reward, self.terminated | self.truncated)


class Batch(NamedTuple):
    """Windows of consecutive steps, each field [batch, window, ...]; or one step of each, [batch, ...].

    Whatever lies past a false `continues` belongs to another episode and must not be used.
    With a recurrent network, each observation is a `History`.
    """

    observation: Any
    action: Tensor
    reward: Tensor
    next_observation: Any
    next_action: Tensor  # known only where `continues`
    discount: Tensor  # gamma, or 0 at a true ending
    ends: Tensor  # terminated or truncated
    continues: Tensor  # the window's next column holds the step that follows this one
    probability: Tensor
    ratio: Tensor  # target over behavior probability; 1 for control rules
    weight: Tensor  # this window's share of the update
    prepared: Any = ()  # on a rollout, each step's part of what the rule has prepared

    @property
    def first(self) -> "Batch":
        """The step whose value is to be updated."""
        return tree_map(lambda field: field[:, 0], self)

    @property
    def successor(self) -> Any:
        """The next observation where it counts, and this one after a true ending.

        What is observed after an ending may be anything, and zero times its gradient may be NaN.
        """
        ended = self.discount == 0

        def either(this: Tensor, following: Tensor) -> Tensor:
            return torch.where(ended.reshape(*ended.shape, *[1] * (this.ndim - ended.ndim)), this, following)

        return tree_map(either, self.observation, self.next_observation)

    def at(self, column: Tensor) -> "Batch":
        """One chosen step of each window."""

        def pick(field: Tensor) -> Tensor:
            index = column.reshape(-1, *[1] * (field.ndim - 1)).expand(-1, 1, *field.shape[2:])
            return field.gather(1, index)[:, 0]

        return self.first if self.reward.shape[1] == 1 else tree_map(pick, self)
