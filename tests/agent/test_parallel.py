"""Several environments per run, through replay and through rollouts."""

import itertools
from collections import Counter
from dataclasses import dataclass

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from td_deep.agent.replay.rollouts import shuffled
from td_deep.core.random import Random
from td_deep.engines.phases import Timetable
from td_deep.extend import Environment
from tests.support import blueprint, stepped


@dataclass(frozen=True)
class Tagged(Environment):
    """Observes a random tag of the episode, and its age. An episode ends by chance, or is cut at 6 steps."""

    time_limit: int = 6

    actions = 2
    max_reward = 1

    def reset(self, random):
        return torch.stack([random.uniform(), 0 * random.uniform()])

    def step(self, state, action, random):
        return torch.stack([state[0], state[1] + 1]), state[0], random.uniform() < 0.15


TAGGED = f"problem=cartpole problem._target_={__name__}.Tagged problem.time_limit=6 network=linear envs=5"


def batches(overrides):
    """Every batch of a run, and its transitions by round."""
    made = blueprint(f"{TAGGED} {overrides}")
    agent, found, rounds = made.run.agent, [], []
    state = agent.init(torch.tensor(0), *made.weights(0))
    for step in made.timetable.between(0, made.timetable.steps):
        state, transition = agent.collect(agent.act(state._replace(step=state.step + 5)))
        rounds.append(transition)
        for phase in step[3:]:
            if phase == "prepare":
                state = agent.prepare(state)
            elif agent.source.is_ready(state.memory, state.step):
                state, info = agent.learn(state)
                found.append(info.batch)
    return found, rounds


def names(observations):
    return [tuple(row) for row in observations.tolist()]


@pytest.mark.parametrize(
    "replay",
    [
        "replay=uniform replay.capacity=33 train_every=5",
        "replay=prioritized replay.capacity=43 train_every=5",
        "replay=none train_every=5",
        "replay=rollout replay.length=4 replay.epochs=1 replay.minibatches=2",
    ],
)
def test_a_window_follows_one_episode_of_one_environment(replay):
    found, rounds = batches(f"{replay} rule.n=3 steps=120")
    assert sum(batch.continues[:, :2].all(1).any() for batch in found) >= 8
    assert len({tag for tag, _ in names(rounds[0].observation)}) == 5
    for batch in found:
        reached = batch.continues.cumprod(1).bool()[:, :2]
        assert torch.equal(batch.observation[:, 1:3][reached], batch.next_observation[:, :2][reached])
        if "rollout" not in replay:  # a return is whole, unless its episode ends
            assert (reached.all(1) | (batch.ends[:, :3].any(1))).all()


def test_without_replay_each_step_is_learned_from_once_in_order():
    found, rounds = batches("replay=none steps=40")
    learned = [name for batch in found for name in names(batch.first.observation)]
    assert learned == [name for transition in rounds for name in names(transition.observation)]


def test_each_epoch_has_each_step_of_the_latest_rollout_once_in_a_new_order():
    found, rounds = batches("replay=rollout replay.length=6 replay.epochs=2 replay.minibatches=3 steps=70")
    epochs = [
        [name for batch in found[start : start + 3] for name in names(batch.first.observation)]
        for start in range(0, len(found), 3)
    ]
    assert len({tuple(epoch) for epoch in epochs}) == len(epochs) == 4
    for number, epoch in enumerate(epochs):
        rollout = rounds[number // 2 * 6 :][:6]
        assert Counter(epoch) == Counter(name for each in rollout for name in names(each.observation))


def tables(rows, columns, count):
    def table(key):
        return torch.stack(
            [shuffled(torch.tensor(row), rows, columns, Random(key, "", key)) for row in range(rows)]
        )

    return torch.func.vmap(table)(torch.arange(count))


@given(st.integers(1, 7), st.integers(1, 9))
def test_a_shuffle_is_a_permutation(rows, columns):
    assert (tables(rows, columns, 3).flatten(1).sort().values == torch.arange(rows * columns)).all()


def test_any_two_steps_share_a_minibatch_as_often_as_in_a_uniform_shuffle():
    minibatch = tables(4, 8, 4000).flatten(1).argsort() // 8
    together = (minibatch[:, :, None] == minibatch[:, None]).float().mean(0)
    assert (together[~torch.eye(32, dtype=torch.bool)] - 7 / 31).abs().max() < 0.03  # 4.5 deviations


@given(st.integers(1, 9), st.integers(1, 20), st.integers(1, 3), st.lists(st.integers(0, 100)))
def test_updates_keep_their_ratio_to_steps_however_a_run_is_sliced(envs, train_every, updates, cuts):
    timetable = Timetable(100, True, train_every, updates, 0, False, 10, 0, envs)
    stops = [0, *sorted(cuts), 100]
    steps = [step for span in itertools.pairwise(stops) for step in timetable.between(*span)]
    assert steps == timetable.between(0, 100)
    assert len(steps) == 100 // envs
    assert sum(step.count("learn") for step in steps) == timetable.updates
    assert timetable.updates == len(steps) * envs // train_every * updates


def test_the_logged_returns_are_those_of_the_last_ten_episodes_of_any_environment():
    whole = stepped(f"{TAGGED} envs=40 steps=240 train_every=40").run_state
    steps = whole.agent.memory.contents.steps
    over = (steps.terminated | steps.truncated)[0, :240]
    assert over[-40:].sum() > 10
    returns = (steps.next_observation[0, :240].prod(-1))[over][-10:]
    assert whole.stats.returns[0].sort().values.tolist() == pytest.approx(returns.sort().values.tolist())
    assert (whole.agent.step, whole.agent.updates) == (240, 6)
