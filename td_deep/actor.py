"""One run's side of the conversation with its environment: episodes, resets and returns."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from td_deep.core.errors import InputError
from td_deep.core.indexing import get, put
from td_deep.core.random import Random
from td_deep.core.records import Transition
from td_deep.core.shapes import as_state, conform
from td_deep.core.trees import select
from td_deep.problems.base import Environment


class Episode(NamedTuple):
    world: Any  # the environment's state
    observation: Tensor
    action: Tensor  # chosen, and about to be taken
    probability: Tensor
    age: Tensor
    reward_sum: Tensor
    number: Tensor  # of episodes finished before this one
    steps: Tensor  # taken in all episodes
    last_seen: Tensor | None  # in which episode each state was, where first visits are marked


@dataclass(frozen=True)
class Actor:
    environment: Environment
    marked_states: int = 0  # how many states there are, where first visits are marked

    def begin(self, random: Random, zero: Tensor) -> Episode:
        nothing = zero.to(random.dtype)
        world = as_state("problem: the state from reset", self.environment.reset(random), nothing)
        last_seen = zero.new_full((self.marked_states,), -1) if self.marked_states else None
        return Episode(
            world, self.environment.observe(world), zero, nothing, zero, nothing, zero, zero, last_seen
        )

    def choose(self, episode: Episode, probabilities: Tensor, random: Random) -> Episode:
        if probabilities.shape != (self.environment.actions,):
            raise InputError(
                f"rule: its policy gives {list(probabilities.shape)} probabilities for the problem's "
                f"{self.environment.actions} actions; define values() or policy() to give one for each"
            )
        action = random.choice(probabilities.cumsum(0))
        return episode._replace(action=action, probability=get(probabilities, action))

    def advance(self, episode: Episode, random: Random, cap: int = 2**62) -> tuple[Episode, Transition]:
        """Take the chosen action, and begin the next episode if this one is over."""
        world, reward, terminated = self._step(episode, random)
        age = episode.age + 1
        first_visit = torch.ones_like(terminated)
        if episode.last_seen is not None:
            first_visit = get(episode.last_seen, episode.observation) != episode.number
            put(episode.last_seen, episode.observation, episode.number)
        transition = Transition(
            observation=episode.observation,
            action=episode.action,
            reward=reward,
            next_observation=self.environment.observe(world),
            terminated=terminated,
            truncated=self.environment.is_cut(world, age) | (age >= cap),
            probability=episode.probability,
            first_visit=first_visit,
        )
        over = transition.terminated | transition.truncated
        start = conform("problem: the state from reset", self.environment.restart(world, random), world)
        world = select(over, start, world)
        following = episode._replace(
            world=world,
            observation=self.environment.observe(world),
            age=torch.where(over, 0, age),
            reward_sum=torch.where(over, 0, episode.reward_sum + transition.reward),
            number=episode.number + over,
            steps=episode.steps + 1,
        )
        return following, transition

    def _step(self, episode: Episode, random: Random) -> tuple[Any, Tensor, Tensor]:
        outcome = self.environment.step(episode.world, episode.action, random)
        if not isinstance(outcome, tuple) or len(outcome) != 3:
            raise InputError("problem: step must return three things: state, reward and terminated")
        return (
            conform("problem: the state from step", outcome[0], episode.world),
            conform("problem: the reward from step", outcome[1], episode.reward_sum),
            conform("problem: terminated from step", outcome[2], episode.age > 0),
        )

    @staticmethod
    def example(episode: Episode) -> Transition:
        """A transition with the shapes and types that `advance` gives."""
        flag = episode.age > 0
        seen, number = episode.observation, episode.reward_sum
        return Transition(seen, episode.action, number, seen, flag, flag, number, flag)
