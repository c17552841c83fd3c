"""Noisy networks: built in, and as people write them."""

import pytest
import torch
from torch import nn
from torch.nn import functional

from td_deep.agent.networks.call import Mode, split_weights
from td_deep.agent.networks.initial import seeded
from td_deep.agent.networks.inspection import examine
from td_deep.core.random import Random
from tests.agent.reference import LR, REPLAYED, Beside
from tests.support import assert_same_state, stepped

INPUTS = torch.randn(5, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
NOISY = f"problem=cartpole {REPLAYED} network.noisy=true exploration.start=0 exploration.end=0"


def noisy_values(weights, inputs, random):
    """Fortunato et al.'s equations, with the whole matrix of noise."""
    for index in range(3):
        own = {
            name.rpartition(".")[2]: w for name, w in weights.items() if name.startswith(f"layers.{index}.")
        }
        before, after = (
            (draw := random.normal(size)).sign() * draw.abs().sqrt() for size in own["weight"].shape[::-1]
        )
        matrix = own["weight"] + own["weight_sigma"] * torch.outer(after, before)
        inputs = functional.linear(
            inputs.relu() if index else inputs, matrix, own["bias"] + own["bias_sigma"] * after
        )
    return inputs


def test_noisy_dqn_is_a_plain_loop_with_a_draw_for_each_pass():
    ours = Beside(NOISY)
    weights = {name: weight.clone().requires_grad_() for name, weight in ours.state.weights.items()}
    adam, target = torch.optim.Adam(weights.values(), LR), ours.state.target_weights
    for _ in range(3):
        random = ours.agent.streams(ours.state)("layers")
        step = ours.learn()[0].first
        values = noisy_values(weights, step.observation, random).gather(1, step.action[:, None])[:, 0]
        goal = step.reward + step.discount * noisy_values(target, step.next_observation, random).amax(-1)
        adam.zero_grad()
        ((goal - values) ** 2 / 2).mean().backward()
        adam.step()
    assert_same_state(ours.state.weights, {name: weight.detach() for name, weight in weights.items()})


def test_it_explores_by_noise_and_is_judged_without():
    ours = Beside(NOISY, steps=0)
    agent, state, seen = ours.agent, ours.state, ours.state.episode.observation
    streams = (agent.random(state, "", torch.tensor(step)) for step in range(40))
    assert {int(agent.policy(state, seen, random).argmax()) for random in streams} == {0, 1}
    calm = state._replace(weights={name: w * ("sigma" not in name) for name, w in state.weights.items()})
    assert torch.equal(agent.values(state, seen), agent.values(calm, seen))


class Own(nn.Module):
    def __init__(self, inputs=4, outputs=2, style="buffer"):
        super().__init__()
        self.style, self.layer, self.dropout = style, nn.Linear(inputs, outputs), nn.Dropout()
        self.register_buffer("epsilon", torch.zeros(outputs))

    def forward(self, x):
        match self.style:
            case "always":
                return self.layer(x) + torch.randn_like(self.layer.bias)
            case "in training":
                return self.layer(self.dropout(x)) + (torch.randn(2) if self.training else 0)
            case "new tensor":
                return self.layer(x) + torch.empty(2).normal_()
            case "buffer":
                self.epsilon.data.normal_()
        return self.layer(x) + self.epsilon


class Refilled(Own):
    def reset_noise(self):
        match self.style:
            case "by out":
                torch.randn(2, out=self.epsilon)
            case "by init":
                nn.init.normal_(self.epsilon)
            case _:
                self.epsilon.copy_(torch.randn(2))


@pytest.mark.parametrize(
    "build",
    [
        *(
            lambda style=style: Own(style=style)
            for style in ("always", "in training", "new tensor", "buffer")
        ),
        lambda: nn.Sequential(Refilled(style="by its method")),
        lambda: Refilled(style="by out"),
        lambda: Refilled(style="by init"),
    ],
)
def test_a_modules_own_noise_comes_from_the_runs_stream(build):
    def stream():
        return Random(torch.tensor(0), "", torch.tensor(0), torch.float64)

    module = seeded(build, 0, torch.float64)
    learned, fixed = split_weights(module)
    call, mean = examine(module, INPUTS, 2), functional.linear(INPUTS, *learned.values())
    torch.testing.assert_close(call(learned | fixed, INPUTS).head.outputs, mean)
    noisy = call(learned | fixed, INPUTS, Mode(stream()))
    torch.testing.assert_close(noisy.head.outputs, mean + stream().normal(2))
    assert not noisy.buffers


@pytest.mark.ci
@pytest.mark.parametrize(
    "network",
    [
        "network.noisy=true rule=maxmin",
        f"network=module network.module={__name__}.Own",
        f"network=module network.module={__name__}.Refilled +network.arguments.style=method",
    ],
)
def test_generated_code_agrees_with_eager(network):
    config = f"problem=cartpole dtype=float64 batch_size=4 steps=8 seeds=2 {network}"
    assert_same_state(*(stepped(config, route).run_state.agent for route in ("native", "eager")), 1e-7)
