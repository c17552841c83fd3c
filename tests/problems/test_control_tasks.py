"""CartPole, MountainCar and Acrobot, held against Gymnasium."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from td_deep.core.random import Random, key_from_seed
from td_deep.problems.acrobot import Acrobot
from td_deep.problems.cartpole import CartPole
from td_deep.problems.mountain_car import MountainCar

TASKS = {"CartPole-v1": CartPole(), "MountainCar-v0": MountainCar(), "Acrobot-v1": Acrobot()}
STATE_RANGES = {
    "CartPole-v1": [(-2.5, 2.5), (-3, 3), (-0.25, 0.25), (-3, 3)],
    "MountainCar-v0": [(-1.2, 0.6), (-0.07, 0.07)],
    "Acrobot-v1": [(-3.14, 3.14), (-3.14, 3.14), (-12.5, 12.5), (-28.2, 28.2)],
}
START_RANGES = {
    "CartPole-v1": [(-0.05, 0.05)] * 4,
    "MountainCar-v0": [(-0.6, -0.4), (0, 0)],
    "Acrobot-v1": [(-0.1, 0.1)] * 4,
}
every_task = pytest.mark.parametrize("name", TASKS)


def draws(seed, dtype=torch.float64):
    return Random(key_from_seed(torch.as_tensor(seed)), "test", torch.tensor(0), dtype)


def gymnasium_at(name, state):
    reference = pytest.importorskip("gymnasium").make(name).unwrapped
    reference.reset(seed=0)
    reference.state = state.numpy().copy()
    return reference


def step_both(name, reference, state, action):
    task = TASKS[name]
    state, reward, ended = task.step(state, torch.tensor(action), draws(0))
    observation, expected_reward, expected_end, _, _ = reference.step(action)
    np.testing.assert_allclose(state, reference.state, rtol=1e-8, atol=1e-8)
    np.testing.assert_allclose(task.observe(state), observation, rtol=1e-6, atol=1e-7)
    assert (float(reward), bool(ended)) == (expected_reward, expected_end)
    return state, bool(ended)


def test_cartpole_pushed_right_from_rest():
    state, reward, ended = CartPole().step(torch.zeros(4), torch.tensor(1), draws(0))
    assert state.tolist() == pytest.approx([0, 0.19512194, 0, -0.29268292])
    assert (reward, bool(ended)) == (1, False)


@every_task
def test_a_whole_episode_matches_gymnasium(name):
    task = TASKS[name]
    state, ended = task.reset(draws(0)), False
    reference = gymnasium_at(name, state)
    for _ in range(task.time_limit):
        # Pushing along the driven part's velocity pumps in energy, which ends an episode of each task.
        velocity = state[3 if name == "Acrobot-v1" else 1]
        state, ended = step_both(name, reference, state, task.actions - 1 if velocity > 0 else 0)
        if ended:
            break
    assert ended


@every_task
@settings(derandomize=True, deadline=None, max_examples=100)
@given(data=st.data())
def test_a_step_from_anywhere_matches_gymnasium(name, data):
    coordinates = [data.draw(st.floats(low, high)) for low, high in STATE_RANGES[name]]
    state = torch.tensor(coordinates, dtype=torch.float64)
    step_both(name, gymnasium_at(name, state), state, data.draw(st.integers(0, TASKS[name].actions - 1)))


def test_the_left_wall_stops_the_car():
    state, _, _ = MountainCar().step(torch.tensor([-1.19, -0.05]), torch.tensor(0), draws(0))
    assert state.tolist() == pytest.approx([-1.2, 0])


@every_task
def test_limits_match_gymnasium(name):
    reference = pytest.importorskip("gymnasium").make(name)
    assert TASKS[name].time_limit == reference.spec.max_episode_steps
    assert TASKS[name].actions == reference.action_space.n


@every_task
def test_starts_fill_their_range(name):
    starts = torch.func.vmap(lambda seed: TASKS[name].reset(draws(seed)))(torch.arange(2000))
    extremes = torch.stack([starts.amin(0), starts.amax(0)], dim=1)
    np.testing.assert_allclose(extremes, START_RANGES[name], atol=1e-3)


@every_task
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_batch_equals_its_copies_and_keeps_its_dtype(name, dtype):
    task = TASKS[name]

    def play(seed):
        random = draws(seed, dtype)
        state, _, ended = task.step(task.reset(random), random.integers(task.actions), random)
        return task.observe(state), ended

    observations, ended = torch.func.vmap(play)(torch.arange(6))
    assert (observations.dtype, ended.dtype) == (dtype, torch.bool)
    torch.testing.assert_close(observations, torch.stack([play(seed)[0] for seed in range(6)]))


@pytest.mark.parametrize(
    ("name", "good"), [("CartPole-v1", 475), ("MountainCar-v0", -150), ("Acrobot-v1", -150)]
)
def test_the_expert_plays_well_in_gymnasium(name, good):
    reference = pytest.importorskip("gymnasium").make(name)
    total = 0
    for seed in range(5):
        (observation, _), over = reference.reset(seed=seed), False
        while not over:
            action = TASKS[name].expert(torch.from_numpy(observation)).item()
            observation, reward, terminated, truncated, _ = reference.step(action)
            total, over = total + reward, terminated or truncated
    assert total / 5 > good


def test_acrobot_angles_wrap():
    state, _, _ = Acrobot().step(torch.tensor([3.1, -3.1, 5.0, -5.0]), torch.tensor(1), draws(0))
    assert -math.pi < state[0] < 0 < state[1] < math.pi


def test_the_value_surface_spans_the_encoded_square():
    task = MountainCar()
    surface = task.surface()
    inputs = task.encode(surface.flatten(0, 1), torch.float64).reshape(surface.shape)
    assert inputs.dtype == torch.float64
    corners = [inputs[0, 0], inputs[0, -1], inputs[-1, 0], inputs[-1, -1]]
    np.testing.assert_allclose(corners, [[-1, 1], [1, 1], [-1, -1], [1, -1]], atol=1e-6)
