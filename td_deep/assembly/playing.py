"""Play a problem by a fixed policy, apart from any run, to see what it pays without learning."""

import contextlib
import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from td_deep.agent.actor import Actor
from td_deep.agent.policies.behavior import Behavior, FixedPolicy, UniformActions
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.core.actions import Box
from td_deep.core.model import Array, FiniteModel
from td_deep.core.random import Random, key_from_seed
from td_deep.core.trees import flatten, tensorize, unflatten
from td_deep.exact.chain import chain, geometric_sum
from td_deep.problems.hosted import Hosted
from td_deep.problems.worlds import borrowing_generators

EPISODES = 256
HOST_STEPS = 2000  # after these, an outside environment begins no further episode

Leaves = dict[str, Tensor]


class Steps(NamedTuple):
    """One step of each episode that is under way."""

    rewards: Array
    terminated: Array
    episodes: int  # begun so far


class RandomPlay(NamedTuple):
    mean_return: float
    lowest_reward: float
    highest_reward: float


def random_return(settings: Settings, task: Task) -> float:
    """The mean return of uniformly random actions, in episodes as long as an evaluation's.

    NaN where nothing chooses an action, or no episode can be played.
    """
    if not settings.rule.control or not task.environment.steppable or task.environment.actions == 1:
        return math.nan
    return random_play(task, longest_episode(settings, task)).mean_return


def longest_episode(settings: Settings, task: Task) -> int:
    cap = settings.diagnostics.evaluation_cap
    return min(cap, int(task.environment.time_limit or cap))


@functools.lru_cache(maxsize=256)
def random_play(task: Task, length: int) -> RandomPlay:
    if task.model is not None:
        return _expected(task.model, length)
    try:
        steps = list(play(task, None, EPISODES, length))
    except Exception:  # it comes again in training, and is then the runs' verdict
        return RandomPlay(math.nan, math.nan, math.nan)
    rewards = np.concatenate([step.rewards for step in steps]).astype(float)
    # Further digits are sampling noise, and would depend on the processor.
    mean = float(f"{rewards.sum() / steps[-1].episodes:.3g}")
    return RandomPlay(mean, float(rewards.min()), float(rewards.max()))


def play(task: Task, behavior: Behavior | None, episodes: int, length: int) -> Iterator[Steps]:
    """Always with the same draws. Without a behavior, and in an outside environment, actions are uniform."""
    if isinstance(task.environment, Hosted):
        yield from _on_the_host(task.environment, episodes, length)
    else:
        yield from _side_by_side(task, behavior or _uniform(task), episodes, length)


def _uniform(task: Task) -> Behavior:
    space = task.environment.actions
    if isinstance(space, Box):
        return UniformActions((space.size,))
    return FixedPolicy(torch.full((space,), 1 / space, dtype=task.dtype))


def _side_by_side(task: Task, behavior: Behavior, episodes: int, length: int) -> Iterator[Steps]:
    environment, behavior = tensorize((task.environment, behavior), task.dtype)
    actor, zero, keys = Actor(environment), torch.tensor(0), key_from_seed(torch.arange(episodes))
    shape = actor.begin(Random(zero, "start", zero, task.dtype), zero)

    def begin(key: Tensor) -> Leaves:
        return flatten(actor.begin(Random(key, "start", zero, task.dtype), zero))

    def step(key: Tensor, leaves: Leaves) -> tuple[Leaves, Tensor, Tensor]:
        episode = unflatten(shape, leaves)
        random = Random(key, "step", episode.steps, task.dtype)
        episode = actor.choose(episode, behavior.policy(episode.observation, environment, random), random)
        episode, transition = actor.advance(episode, random)
        return flatten(episode), transition.reward, transition.terminated

    leaves = torch.func.vmap(begin)(keys)
    for _ in range(length):
        if not (going := leaves["/number"] == 0).any():
            return
        leaves, rewards, terminated = torch.func.vmap(step)(keys, leaves)
        yield Steps(rewards[going].numpy(), terminated[going].numpy(), episodes)


def _on_the_host(environment: Hosted, episodes: int, length: int) -> list[Steps]:
    steps: list[Steps] = []
    generator = np.random.default_rng(0)
    with borrowing_generators():
        world = environment.problem.make(0)
        with contextlib.closing(world):
            for episode in range(episodes):
                world.reset(None if episode else 0)
                for _ in range(length):
                    _, reward, terminated, truncated = world.step(world.sample_action(generator))
                    steps.append(Steps(np.array([reward]), np.array([terminated]), episode + 1))
                    if terminated or truncated:
                        break
                if len(steps) >= HOST_STEPS:
                    break
    return steps


def _expected(model: FiniteModel, length: int) -> RandomPlay:
    moves, rewards = chain(model, np.full((model.states, model.actions), 1 / model.actions))
    total = model.start @ geometric_sum(moves, length, rewards)
    possible = model.rewards[~model.terminal][model.transitions[~model.terminal] > 0]
    return RandomPlay(float(f"{total:.6g}"), float(possible.min()), float(possible.max()))
