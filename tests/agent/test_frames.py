"""Stacks that are rebuilt from single frames are the environment's own."""

from dataclasses import dataclass
from typing import NamedTuple

import pytest
import torch
from torch import nn

from td_deep.agent.networks.base import Sizes
from td_deep.agent.networks.nature import Nature
from td_deep.core.records import latest
from td_deep.core.trees import tree_map
from td_deep.extend import Environment
from tests.support import assert_same_state, blueprint, stepped


class Film(NamedTuple):
    stack: torch.Tensor


@dataclass(frozen=True)
class Flicker(Environment):
    """Every frame is new. Episodes last a few steps, and end in both ways."""

    frames: int = 3
    ending: float = 0.15

    actions, max_reward, time_limit = 2, 1, 7

    def reset(self, random):
        return Film(random.uniform(1, 2).expand(3, 2))

    def step(self, state, action, random):
        return (
            Film(torch.cat([state.stack[1:], random.uniform(1, 2)])),
            random.uniform(),
            random.uniform() < self.ending,
        )

    def observe(self, state):
        return state.stack


FLICKER = f"problem=cartpole problem._target_={__name__}.Flicker ~problem.time_limit network.width=4"


def stored_beside_the_truth(config, rounds):
    made = blueprint(f"{FLICKER} {config}")
    agent, truth = made.run.agent, []
    state = tree_map(torch.clone, agent.init(torch.tensor(0), *made.weights(0)))
    for _ in range(rounds):
        state, step = agent.collect(agent.act(state))
        truth += zip(step.observation.reshape(-1, 3, 2), step.next_observation.reshape(-1, 3, 2), strict=True)
        contents = state.memory.contents
        items = torch.arange(contents.oldest, contents.written)
        batch = agent.source.ring.batch(contents, items, agent.gamma, torch.ones(len(items))).first
        yield batch, [torch.stack(each) for each in zip(*truth[contents.oldest :], strict=True)]


@pytest.mark.parametrize(
    "config", ["replay.capacity=11", "replay.capacity=20 envs=3", "replay.capacity=9 network=gru"]
)
def test_at_every_step_across_endings_and_the_wrap(config):
    for batch, (seen, following) in stored_beside_the_truth(config, 60):
        assert batch.weight.all()
        assert torch.equal(latest(batch.observation), seen)
        assert torch.equal(latest(batch.next_observation), following)


def test_a_step_whose_first_frame_has_been_dropped_counts_for_nothing():
    *_, (batch, (seen, _)) = stored_beside_the_truth("replay.capacity=50 +problem.ending=0.7", 70)
    is_right = (batch.observation == seen).flatten(1).all(1)
    assert not is_right.all()
    assert is_right[batch.weight > 0].all()
    assert batch.weight[-8:].all()


@pytest.mark.ci
@pytest.mark.parametrize(
    "config",
    [
        "replay=prioritized replay.capacity=13 rule.n=2",
        "rule=pqn envs=2 replay.length=5 replay.minibatches=2",
    ],
)
def test_a_run_learns_the_same_as_from_whole_stacks(config):
    once, whole = (
        stepped(f"{FLICKER} {config} steps=50 +problem.frames={n}").run_state.agent for n in (3, 1)
    )
    assert (once.memory.contents.steps.observation, whole.memory.contents.frames) == (None, None)
    assert_same_state(once.weights, whole.weights, 0)


def test_the_nature_network_is_three_strided_convolutions():
    ours = Nature(channels=3, width=5).build(Sizes((84, 84, 4), 2, None)).double()
    first, second, third = (layer.weight for layer in ours.filters)
    kernels = (
        first.view(3, 4, 8, 8),
        second.view(6, 2, 2, 2, 2, 3).permute(0, 5, 1, 3, 2, 4).reshape(6, 3, 4, 4),
        third.view(6, 3, 3, 6).movedim(3, 1),
    )
    images = torch.rand(2, 84, 84, 4, generator=torch.Generator().manual_seed(0)).double()
    maps = images.movedim(3, 1)
    for kernel, layer, stride in zip(kernels, ours.filters, (4, 2, 1), strict=True):
        maps = nn.functional.conv2d(maps, kernel, layer.bias, stride).relu()
    torch.testing.assert_close(ours(images), ours.output(ours.hidden(maps.movedim(1, 3).flatten(1)).relu()))
    assert (
        sum(weight.numel() for weight in Nature().build(Sizes((84, 84, 4), 6, None)).parameters())
        == 1_687_206
    )
