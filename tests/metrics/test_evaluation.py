"""Evaluation meets the task as training has left it, and leaves it so."""

import threading
from dataclasses import dataclass
from typing import NamedTuple

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers

from td_deep.extend import Environment
from td_deep.problems.hosted import Gymnasium
from tests.support import blueprint, slow

SMALL = "network=linear optimizer=sgd target=none replay=none gamma=0"


class Season(NamedTuple):
    sign: torch.Tensor
    day: torch.Tensor


@dataclass(frozen=True)
class Calendar(Environment):
    """Each episode is one step, which pays the number of steps before it."""

    actions = 2
    max_reward = 100

    def reset(self, random):
        return Season(random.uniform(1), torch.zeros(()))

    def restart(self, last, random):
        return Season(random.uniform(1), last.day)

    def observe(self, state):
        return state.sign

    def step(self, state, action, random):
        return state._replace(day=state.day + 1), state.day, True


CALENDAR = f"problem=cartpole problem._target_={__name__}.Calendar ~problem.time_limit {SMALL} steps=60"
CALENDAR += " diagnostics.snapshots=3 diagnostics.evaluation_episodes=5"


@pytest.mark.parametrize("envs", [1, slow(2)])
def test_every_episode_begins_at_the_environments_clock(train, envs):
    steps, [returns] = train(f"{CALENDAR} envs={envs}").series("greedy_return")
    assert (returns * envs).tolist() == steps.tolist() == [20, 40, 60]


class Days(gymnasium.Env):
    """As `Calendar`, plus noise."""

    observation_space, action_space = spaces.Box(0, 1, (1,)), spaces.Discrete(2)

    def __init__(self, noise=0.0):
        self.day, self.noise = 0, noise

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.luck = np.random.default_rng(seed)
        return np.ones(1, "f"), {}

    def step(self, action):
        self.day += 1
        noise = self.luck.random() + self.np_random.random() + np.random.rand()
        return np.ones(1, "f"), self.day - 1 + self.noise * noise, True, False, {}


class Locked(Days):
    def __init__(self, noise=0.0):
        super().__init__(noise)
        self.lock = threading.Lock()


class Rebuilt(Days, gymnasium.utils.EzPickle):
    """Pickled as MuJoCo's tasks are: by its arguments alone."""

    def __init__(self):
        Days.__init__(self)
        gymnasium.utils.EzPickle.__init__(self)


class Tireless(Days):
    def step(self, action):
        return np.ones(1, "f"), self.noise * self.luck.random() + np.random.rand(), True, False, {}


class TirelessLocked(Tireless, Locked):
    pass


def counted_in_a_closure():
    days = []
    return wrappers.TransformReward(Days(), lambda _: days.append(0) or len(days) - 1)


class Dial(gymnasium.Env):
    """Reads 50 or 51, and pays for the action that is its last digit."""

    observation_space, action_space = spaces.Box(50, 51, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.digit = self.np_random.integers(2)
        return np.float32([50 + self.digit]), {}

    def step(self, action):
        return np.float32([50 + self.digit]), float(action == self.digit), True, False, {}


def hosted(name, make, **arguments):
    gymnasium.register(f"{name}-v0", make, disable_env_checker=True, kwargs=arguments)
    return f"problem=gymnasium problem.id={name}-v0 {SMALL}"


@pytest.mark.parametrize(
    ("make", "clones"),
    [(Days, True), slow(counted_in_a_closure, True), (Locked, False), slow(Rebuilt, False)],
)
@pytest.mark.ci
def test_a_gymnasium_environment_is_met_at_its_clock_which_evaluation_does_not_move(train, make, clones):
    config = (
        f"{hosted(make.__name__, make)} steps=60 diagnostics.snapshots=3 diagnostics.evaluation_episodes=5"
    )
    results = train(config)
    steps, [returns] = results.series("greedy_return")
    # Where it cannot be cloned, the five episodes follow each other.
    assert returns.tolist() == (steps + (0 if clones else 2)).tolist()
    assert results.runs["episode_return"][0] == np.mean(range(50, 60))
    assert any("cannot be pickled" in note for note in blueprint(config).notes) != clones


@pytest.mark.slow
def test_cloned_episodes_draw_as_episodes_in_a_row_do(train):
    more = "steps=60 diagnostics.snapshots=3 diagnostics.evaluation_episodes=5"
    cloned, in_a_row = (
        train(f"{hosted(make.__name__, make, noise=1.0)} {more}").series("greedy_return")[1][0].tolist()
        for make in (Tireless, TirelessLocked)
    )
    assert cloned == in_a_row
    assert len(set(cloned)) == 3


@pytest.mark.ci
def test_a_wrappers_statistics_are_trainings_and_stand_still(train):
    config = hosted("Dial", lambda: wrappers.NormalizeObservation(Dial()))
    watched, plain = (
        train(f"{config} steps=300 seeds=4 exploration.end=0.5 diagnostics.snapshots={count}").runs
        for count in (3, 0)
    )
    assert watched["greedy_return"].tolist() == [1] * 4
    assert watched["max_value"].tolist() == plain["max_value"].tolist()


@pytest.mark.parametrize("name", ["CartPole-v1", "Blackjack-v1", "Pendulum-v1"])
def test_gymnasiums_own_environments_are_cloned(name):
    assert Gymnasium(name).describe(torch.float32, True, False).environment.clones
