"""Prediction problems whose states lie along a line. S&B is Sutton and Barto, second edition."""

from dataclasses import dataclass

import numpy as np

from td_deep.core.errors import InputError
from td_deep.core.model import FiniteModel
from td_deep.core.settings import Count, Fraction
from td_deep.inputs.limits import check_size
from td_deep.problems.base import FiniteProblem
from td_deep.problems.random_mdp import Seed


@dataclass(frozen=True)
class RandomWalk(FiniteProblem):
    """S&B Examples 6.2, 7.1 and 9.1. States 1 to `states` lie between the exits 0 and `states` + 1."""

    states: Count = 5
    left_reward: float = 0.0  # the right exit pays 1
    initial_value: float = 0.5
    jump: Count = 1  # a step goes up to this far, either way
    groups: Count | None = None  # neighbors share one of this many features; None gives each state its own

    def __post_init__(self) -> None:
        check_size("problem.states", self.states + 2, 1)
        for name, count in (("jump", self.jump), ("groups", self.groups or 1)):
            if count > self.states:
                raise InputError(f"problem.{name}: {count} is more than problem.states ({self.states})")

    def model(self) -> FiniteModel:
        size, groups = self.states + 2, self.groups or self.states
        here = np.arange(size)
        transitions = np.zeros((size, size))
        for distance in range(1, self.jump + 1):
            for there in (here - distance, here + distance):
                transitions[here, there.clip(0, size - 1)] += 0.5 / self.jump
        rewards = np.zeros((size, size))
        rewards[:, 0], rewards[:, -1] = self.left_reward, 1
        return FiniteModel.build(
            transitions,
            rewards,
            terminal=[0, size - 1],
            start=here == (self.states + 1) // 2,
            features=((here - 1) * groups // self.states)[:, None] == np.arange(groups),
            initial_weights=np.full(groups, self.initial_value),
            initial_values=self.initial_value,
        )


@dataclass(frozen=True)
class Boyan(FiniteProblem):
    """Boyan's chain, from state 12 down to 0. The features peak at states 12, 8, 4 and 0."""

    initial_slope: float = 0.0  # state s starts at this times s; at γ = 1 the true slope is −2

    def model(self) -> FiniteModel:
        here, peaks = np.arange(13), np.array([12, 8, 4, 0])
        transitions = (np.eye(13, k=-1) + np.eye(13, k=-2)) / 2
        transitions[1, 0] = 1
        return FiniteModel.build(
            transitions,
            np.where(here == 1, -2, -3),
            terminal=[0],
            start=here == 12,
            features=(1 - np.abs(here[:, None] - peaks) / 4).clip(min=0),
            initial_weights=self.initial_slope * peaks,
            initial_values=self.initial_slope * here,
        )


@dataclass(frozen=True)
class Collision(FiniteProblem):
    """Ghiassian and Sutton (2021). Action 0 goes forward along states 0 to 7, action 1 retreats; 8 ends."""

    seed: Seed = 0  # of the features: six, with three on in each state

    def model(self) -> FiniteModel:
        random = np.random.RandomState(self.seed)
        transitions = np.zeros((9, 2, 9))
        transitions[:, 0] = np.eye(9, k=1)
        transitions[:, 1, 8] = 1
        rewards = np.zeros((9, 2))
        rewards[7, 0] = 1
        early = np.arange(9) < 4
        return FiniteModel.build(
            transitions,
            rewards,
            terminal=[8],
            start=early / 4,
            features=[*(random.permutation(6) < 3 for _ in range(8)), np.zeros(6)],
            target_policy=np.tile([1, 0], (9, 1)),
            behavior_policy=np.where(early[:, None], [1, 0], [0.5, 0.5]),
        )


@dataclass(frozen=True)
class Conditioning(FiniteProblem):
    """A cue, then a reward of 1.

    State 0 waits. The cue is the step into state 1, and states 1 to `delay` follow in turn. The trial
    ends in state `delay` + 1 with the reward, or in state `delay` + 2 without it.
    """

    delay: Count = 5
    omission: Fraction = 0.1  # the chance that the reward is withheld
    cue_probability: Fraction = 0.1  # at each step of waiting

    def __post_init__(self) -> None:
        check_size("problem.delay", self.delay + 3, 1)

    def model(self) -> FiniteModel:
        size, rewarded, withheld = self.delay + 3, self.delay + 1, self.delay + 2
        transitions = np.eye(size, k=1)
        transitions[0, :2] = 1 - self.cue_probability, self.cue_probability
        transitions[self.delay, rewarded:] = 1 - self.omission, self.omission
        rewards = np.zeros((size, size))
        rewards[self.delay, rewarded] = 1
        start = np.arange(size) == 0
        return FiniteModel.build(transitions, rewards, terminal=[rewarded, withheld], start=start)
