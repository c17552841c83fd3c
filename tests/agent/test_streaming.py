"""Stream Q(λ) and the running normalizer, beside a plain PyTorch loop."""

import numpy as np
import pytest
import torch
from torch import nn

from td_deep.extend import InputError
from tests.support import blueprint, stepped

STREAM = "problem=cartpole rule=stream_q dtype=float64 network.width=6"


def test_stream_q_is_the_papers_loop():
    made = blueprint(f"{STREAM} network.sparsity=0.5 exploration.start=0.5 problem.time_limit=12")
    agent = made.run.agent
    state = agent.init(torch.tensor(0), *made.weights(0))
    hidden = [nn.LayerNorm(6, elementwise_affine=False), nn.LeakyReLU()]
    q = nn.Sequential(nn.Linear(4, 6), *hidden, nn.Linear(6, 6), *hidden, nn.Linear(6, 2)).double()
    q.load_state_dict(dict(zip(q.state_dict(), state.weights.values(), strict=True)))
    traces, seen, returns, running, met = [0 * w for w in q.parameters()], [], [], 0, set()
    for _ in range(60):
        state, step = agent.collect(agent.act(state))
        state, _ = agent.learn(state)

        seen.append(state.episode.observation.numpy())
        returns.append(running := 0.99 * running + step.reward.item())
        spread = np.std(seen, 0, ddof=1) if len(seen) > 1 else 1
        here, there = (
            q(torch.tensor((each.numpy() - np.mean(seen, 0)) / spread).clamp(-10, 10))
            for each in (step.observation, step.next_observation)
        )
        reward = step.reward / (np.std(returns, ddof=1) if len(returns) > 1 else 1)
        error = (reward + 0.99 * ~step.terminated * there.max() - here[step.action]).item()
        is_greedy = bool(here[step.action] == here.max())
        gradients = torch.autograd.grad(here[step.action], q.parameters())
        traces = [0.99 * 0.8 * is_greedy * z + g for z, g in zip(traces, gradients, strict=True)]
        overshoot = 2 * max(abs(error), 1) * sum(z.abs().sum().item() for z in traces)
        for weight, z in zip(q.parameters(), traces, strict=True):
            weight.data += error * z.detach() / max(overshoot, 1)
        if step.terminated or step.truncated:
            traces, running = [0 * z for z in traces], 0
        met |= {("greedy", is_greedy), ("ended", bool(step.terminated)), ("cut", bool(step.truncated))}
    assert len(met) == 6
    for ours, theirs in zip(state.weights.values(), q.parameters(), strict=True):
        torch.testing.assert_close(ours, theirs, rtol=0, atol=1e-6)  # the plain loop's γ is in float32
    assert agent.metrics(state)["step_share"] == pytest.approx(1 / overshoot)


def test_each_unit_starts_with_the_same_number_of_zeros_in_other_places():
    weights, _ = blueprint("problem=cartpole network.sparsity=0.9 network.width=30").weights(0)
    zeros = weights["layers.1.weight"] == 0
    assert zeros.sum(1).tolist() == [27] * 30
    assert len(zeros.unique(dim=0)) > 25
    assert not weights["layers.1.bias"].any()


def test_the_statistics_are_of_all_environments():
    config = "problem=cartpole network.width=4 envs=3 normalize.observations=true dtype=float64"
    made = blueprint(config)
    agent, seen = made.run.agent, []
    state = agent.init(torch.tensor(0), *made.weights(0))
    for _ in range(20):
        state, _ = agent.collect(agent.act(state))
        seen.append(state.episode.observation)
    scaled = agent.normalizer.normalized(state.normalizer, torch.cat(seen))
    torch.testing.assert_close(torch.std_mean(scaled, 0), (torch.ones(4).double(), torch.zeros(4).double()))


def test_scaled_rewards_give_the_same_run_in_any_units_and_values_in_the_problems(train, tmp_path):
    def trained(unit):
        file = tmp_path / f"{unit}.yaml"
        rewards = [unit, -3 * unit, 0]
        file.write_text(
            f"transitions: [[0.5, 0.5, 0], [0, 0.5, 0.5], [0, 0, 1]]\nrewards: {rewards}\nterminal: [2]"
        )
        config = "network=tabular normalize.rewards=true optimizer.lr=0.01 gamma=0.9 dtype=float64 steps=5000"
        return train(f"problem=file problem.path={file} {config}").runs.iloc[0]

    small, large = trained(0.001), trained(1000)
    assert small["peak_ratio"] == pytest.approx(large["peak_ratio"])
    assert large["value_error"] == pytest.approx(1e6 * small["value_error"])
    assert large["value_error"] < 0.1 * large["max_value"]
    assert (large["outcome"], large["predicted"]) == ("in_range", "unknown")


def test_a_reward_that_never_varies_is_not_blown_up():
    state = stepped("problem=cartpole problem.time_limit=1 network.width=4 normalize.rewards=true steps=50")
    assert state.run.agent.normalizer.reward_scale(state.run_state.agent.normalizer) == pytest.approx(0.01)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("problem=cliff normalize.observations=true", "a table reads the number"),
        ("problem=baird updates=expected normalize.rewards=true", "it takes none"),
        ("problem=cartpole rule=c51 normalize.rewards=true", "rule.low"),
        ("problem=cartpole rule=stream_q replay=uniform", "in order"),
    ],
)
def test_refusals(config, message):
    with pytest.raises(InputError, match=message):
        blueprint(config)


@pytest.mark.ci
def test_it_balances_the_pole(train):
    results = train("problem=cartpole rule=stream_q seeds=5")
    assert results.runs["greedy_return"].median() > 400
    assert set(results.runs["outcome"]) == {"in_range"}
