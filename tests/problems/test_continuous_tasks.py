"""Pendulum and the continuous MountainCar, held against Gymnasium; and the box that their actions lie in."""

import gymnasium
import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from td_deep.core.random import Random, key_from_seed
from td_deep.extend import Box, InputError
from td_deep.problems.mountain_car import ContinuousMountainCar
from td_deep.problems.pendulum import Pendulum

TASKS = {"Pendulum-v1": Pendulum(), "MountainCarContinuous-v0": ContinuousMountainCar()}
every_task = pytest.mark.parametrize("name", TASKS)


def draws(seed):
    return Random(key_from_seed(torch.tensor(seed)), "test", torch.tensor(0), torch.float64)


@every_task
@pytest.mark.parametrize("noise", [0, 1, 10])
def test_a_whole_episode_matches_gymnasium_step_for_step(name, noise):
    task, reference = TASKS[name], gymnasium.make(name).unwrapped
    reference.reset(seed=0)
    random, total = draws(noise), 0
    state = task.reset(random)
    for _ in range(task.time_limit):
        wish = task.actions.to_unit(task.expert(task.observe(state))) + noise * random.normal(1)
        action = task.actions.from_unit(wish)
        reference.state = state.numpy().copy()  # Gymnasium rounds the car's state to float32
        seen, pay, end, _, _ = reference.step(action.numpy())
        state, reward, ended = task.step(state, action, random)
        np.testing.assert_allclose(task.observe(state), seen, atol=1e-6)
        assert (float(reward), bool(ended)) == (pytest.approx(pay, abs=1e-9), end)
        assert abs(reward) <= task.max_reward
        total += reward
        if ended:
            break
    if not noise:
        assert total > {"Pendulum-v1": -400, "MountainCarContinuous-v0": 85}[name]


@every_task
def test_the_limits_are_gymnasiums(name):
    task, reference = TASKS[name], gymnasium.make(name)
    assert task.time_limit == reference.spec.max_episode_steps
    assert task.actions == Box(reference.action_space.low, reference.action_space.high)
    ours = torch.stack([task.observe(task.reset(draws(seed))) for seed in range(300)])
    theirs = np.stack([reference.reset(seed=seed)[0] for seed in range(300)])
    for quantile in (0, 1):
        np.testing.assert_allclose(ours.quantile(quantile, 0), np.quantile(theirs, quantile, 0), atol=0.03)


@given(st.floats(-1e6, 1e6), st.floats(0, 1e6), st.floats())
def test_any_number_becomes_an_action_in_the_box(low, length, unit):
    box = Box([low], [low + length])
    action = box.from_unit(torch.tensor([unit], dtype=torch.float64))
    assert low <= action.item() <= low + length
    if abs(unit) <= 1 and length > 1:
        assert box.to_unit(action).item() == pytest.approx(unit, abs=1e-8)


@pytest.mark.parametrize(("low", "high"), [([0], [np.inf]), ([1], [0]), ([0, 0], [1]), ([], [])])
def test_a_box_needs_finite_ordered_limits(low, high):
    with pytest.raises(InputError, match="problem: "):
        Box(low, high)
