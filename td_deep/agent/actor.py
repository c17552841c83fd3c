"""One run's side of the conversation with its environment: episodes, resets and returns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from td_deep.core.actions import Box
from td_deep.core.errors import InputError
from td_deep.core.indexing import get, put
from td_deep.core.random import Random
from td_deep.core.records import History, Recall, Transition
from td_deep.core.shapes import as_state, conform
from td_deep.core.trees import for_each, select, tree_map
from td_deep.problems.base import Environment


class Episode(NamedTuple):
    env_state: Any
    observation: Tensor
    action: Tensor  # chosen, and about to be taken; a continuous one is in the problem's units
    probability: Tensor
    age: Tensor
    reward_sum: Tensor
    number: Tensor  # of episodes finished before this one
    steps: Tensor  # taken in all episodes
    last_seen: Tensor | None  # in which episode each state was, where first visits are marked
    hidden: Tensor | None = None  # of recurrent networks, before they have seen the observation
    next_hidden: Tensor | None = None  # and after, once the action is chosen

    @property
    def seen(self) -> Any:
        """What the networks act on."""
        if self.hidden is None:
            return self.observation
        steps = (field.unsqueeze(self.age.ndim) for field in (self.observation, self.action))
        return History(next(steps), next(steps), torch.zeros_like(self.age), self.hidden)


@dataclass(frozen=True)
class Actor:
    environment: Environment
    marked_states: int = 0  # how many states there are, where first visits are marked
    envs: int = 1
    hidden_size: int = 0

    def begin(self, random: Random, zero: Tensor, after: Any = None) -> Episode:
        """The very first episode, or one that follows the environment's state `after`."""
        nothing = zero.to(random.dtype)
        start = self.environment.reset(random) if after is None else self.environment.restart(after, random)
        env_state = as_state("problem: the state from reset", start, nothing)
        last_seen = zero.new_full((self.marked_states,), -1) if self.marked_states else None
        space = self.environment.actions
        action = space.from_unit(nothing.new_zeros(space.size)) if isinstance(space, Box) else zero
        seen = self.environment.observe(env_state)
        hidden = nothing.new_zeros(self.hidden_size) if self.hidden_size else None
        return Episode(env_state, seen, action, nothing, zero, nothing, zero, zero, last_seen, hidden, hidden)

    def choose(self, episode: Episode, policy: Tensor, random: Random) -> Episode:
        """By probabilities, or a continuous action on [-1, 1]. The problem gets only its own."""
        space = self.environment.actions
        if isinstance(space, Box):
            action = space.from_unit(conform("rule: the chosen action", policy, episode.action))
            return episode._replace(action=action, probability=torch.ones_like(episode.probability))
        if policy.shape != (space,):
            raise InputError(
                f"rule: its policy gives {list(policy.shape)} probabilities for the problem's "
                f"{space} actions; define values() or policy() to give one for each"
            )
        action = random.choice(policy.cumsum(0))
        return episode._replace(action=action, probability=get(policy, action))

    def advance(
        self, episode: Episode, random: Random, cap: int = 2**62, after: Any = None
    ) -> tuple[Episode, Transition]:
        """Take the chosen action. If the episode is over, begin one that follows it, or follows `after`."""
        env_state, reward, terminated = self._step(episode, random)
        age, space = episode.age + 1, self.environment.actions
        first_visit = torch.ones_like(terminated)
        if episode.last_seen is not None:
            first_visit = get(episode.last_seen, episode.observation) != episode.number
            put(episode.last_seen, episode.observation, episode.number)
        transition = Transition(
            observation=episode.observation,
            action=space.to_unit(episode.action) if isinstance(space, Box) else episode.action,
            reward=reward,
            next_observation=self.environment.observe(env_state),
            terminated=terminated,
            truncated=self.environment.is_cut(env_state, age) | (age >= cap),
            probability=episode.probability,
            first_visit=first_visit,
            recall=self._recall(episode),
        )
        if learned := self.environment.for_learning(env_state, reward, terminated):
            transition = transition._replace(
                reward=learned[0], terminated=learned[1], unclipped=transition.score
            )
        over = transition.score.is_over
        start = self.environment.restart(env_state if after is None else after, random)
        env_state = select(over, conform("problem: the state from reset", start, env_state), env_state)
        following = episode._replace(
            env_state=env_state,
            observation=self.environment.observe(env_state),
            age=torch.where(over, 0, age),
            reward_sum=torch.where(over, 0, episode.reward_sum + reward),
            number=episode.number + over,
            steps=episode.steps + 1,
            hidden=tree_map(lambda hidden: torch.where(over, 0, hidden), episode.next_hidden),
        )
        return following, transition

    def _step(self, episode: Episode, random: Random) -> tuple[Any, Tensor, Tensor]:
        outcome = self.environment.step(episode.env_state, episode.action, random)
        if not isinstance(outcome, tuple) or len(outcome) != 3:
            raise InputError("problem: step must return three things: state, reward and terminated")
        return (
            conform("problem: the state from step", outcome[0], episode.env_state),
            conform("problem: the reward from step", outcome[1], episode.reward_sum),
            conform("problem: terminated from step", outcome[2], episode.age > 0),
        )

    def example(self, episode: Episode) -> Transition:
        """One environment's transition, with the shapes and types that `advance` gives."""
        flag = episode.age > 0
        seen, number = episode.observation, episode.reward_sum
        return Transition(seen, episode.action, number, seen, flag, flag, number, flag, self._recall(episode))

    def _recall(self, episode: Episode) -> Recall | None:
        if self.environment.frames > 1:
            return Recall(episode.hidden, episode.age, episode.number)
        return None if episode.hidden is None else Recall(episode.hidden, episode.age)

    def remember_returns(self, latest: Tensor, before: Episode, transition: Transition) -> Tensor:
        """A ring of the latest episodes' returns, with those that this transition has ended."""
        slot = torch.arange(len(latest), device=latest.device) == before.number % len(latest)
        reward, over = transition.score
        return torch.where(slot & over, before.reward_sum + reward, latest)


@dataclass(frozen=True)
class VectorActor(Actor):
    """Several environments that step together. Episodes and transitions get a first axis over them."""

    def begin(self, random: Random, zero: Tensor, after: Any = None) -> Episode:
        return self._each(Actor.begin, random, (), (zero.expand(self.envs),))

    def choose(self, episode: Episode, policy: Tensor, random: Random) -> Episode:
        policy = policy.expand(self.envs, -1) if policy.ndim == 1 else policy
        chosen = self._each(Actor.choose, random, (episode, policy))
        return episode._replace(action=chosen.action, probability=chosen.probability)

    def advance(
        self, episode: Episode, random: Random, cap: int = 2**62, after: Any = None
    ) -> tuple[Episode, Transition]:
        return self._each(Actor.advance, random, (episode,))

    def example(self, episode: Episode) -> Transition:
        return tree_map(lambda field: field[0], super().example(episode))

    def remember_returns(self, latest: Tensor, before: Episode, transition: Transition) -> Tensor:
        reward, over = transition.score
        rank, slots = over.cumsum(0) - 1, torch.arange(len(latest), device=latest.device)[:, None]
        kept = over & (rank >= over.sum() - len(latest))
        here = kept & (slots == (before.number.sum() + rank) % len(latest))
        returns = torch.where(here, before.reward_sum + reward, 0).sum(-1)
        return torch.where(here.any(-1), returns, latest)

    def _each(self, method: Callable[..., Any], random: Random, first: Any, last: Any = ()) -> Any:
        """`method(*first, stream, *last)` for each environment, with a random stream of its own."""

        def one(key: Tensor, before: Any, after: Any) -> Any:
            stream = Random(key, "environment", torch.zeros_like(key), random.dtype)
            return method(self, *before, stream, *after)

        return for_each(one, random.integers(2**62, self.envs), first, last)
