"""The examples of a user's own optimizer, replay, schedule and target, and of average reward."""

import importlib
import math

import numpy as np
import pytest
import torch

import td_deep
from td_deep.core.trees import tensorize
from td_deep.runner.plan import assemble
from td_deep.sweep.app import read_sweep
from td_deep.testing import check_rule


def updates_of(overrides, count):
    """The states and batches of a run's first updates."""
    [(made, _)] = assemble(read_sweep(overrides.split(), "conf").requests).values()
    agent = made.run.agent
    state = agent.init(torch.tensor(0), *made.weights(0))
    yield state, None
    for _ in range(count):
        state, transition = agent.collect(agent.act(state._replace(step=state.step + 1)))
        state, info = agent.learn(state)
        yield state, (transition, info)


@pytest.mark.ci
def test_differential_td_finds_the_average_reward_and_the_differences_of_values(example):
    example("rule")
    overrides = ["problem=random_mdp", "network=tabular", "rule=differential", "updates=expected"]
    results = td_deep.run([*overrides, "optimizer.lr=1", "steps=5000", "quiet=true"], config_dir="conf")
    check_rule(importlib.import_module("differential").DifferentialTD())
    [(made, _)] = assemble(read_sweep(overrides, "conf").requests).values()
    model = made.task.model
    moves = np.einsum("sa,sat->st", model.target_policy, model.transitions)
    rewards = np.einsum("sa,sat,sat->s", model.target_policy, model.transitions, model.rewards)
    average = np.linalg.matrix_power(moves, 1000)[0] @ rewards
    assert results.series("average_reward")[1][0, -1] == pytest.approx(average, abs=1e-4)
    values = results.parameters(results.runs["run_id"][0])["table"][:, 0]
    np.testing.assert_allclose(values, rewards - average + moves @ values, atol=1e-4)
    assert results.runs["verdict"].tolist() == ["stable"]


def test_a_period_ends_trained_and_after_a_rewind_the_same_data_gives_the_same_updates(example):
    example("intervention")
    config = "problem=baird updates=expected optimizer=adam intervention=rewind intervention.period=3 steps=6"
    results = td_deep.run([*config.split(), "diagnostics.log_every=1", "quiet=true"], config_dir="conf")
    first, *path = results.series("weight_norm")[1][0].tolist()
    assert path[:3] == path[3:]
    assert path[0] != path[1] != path[2] != first


def test_a_chain_of_parts_is_rmsprop_with_momentum_until_it_clips(example, monkeypatch):
    monkeypatch.syspath_prepend(example("optimizer"))
    ours = tensorize(importlib.import_module("chained").ClippedAfter(lr=0.1, most=9), torch.float64)
    weights = {"w": torch.tensor([1.0, -2.0], dtype=torch.float64)}
    parameter = weights["w"].clone().requires_grad_()
    state, theirs = ours.init(weights), torch.optim.RMSprop([parameter], 0.1, 0.95, momentum=0.9)
    for count, clips in enumerate([False, True], 1):
        before, parameter.grad = weights["w"], parameter.detach().clone()
        weights, state = ours.step(weights, {"w": -before}, state, torch.tensor(count), ours.lr)
        theirs.step()
        moved = parameter.detach() - before
        torch.testing.assert_close(weights["w"] - before, 0.9 * moved / moved.norm() if clips else moved)


def test_a_users_replay_schedule_and_target_each_do_their_part(example):
    example("training")
    config = (
        "problem=baird replay=combined batch_size=3 schedule=cosine target=overshoot target.period=2 steps=8"
    )
    (before, _), *later = updates_of(f"{config} dtype=float64 data=on_policy", 4)
    for step, (state, (transition, info)) in enumerate(later, 1):
        assert info.batch.first.next_observation[0] == transition.next_observation
        rate = 0.01 * (1 + math.cos(math.pi * step / 8)) / 2
        now, target = state.weights["weight"], before.target_weights["weight"]
        torch.testing.assert_close(now, before.weights["weight"] + rate * info.update.direction["weight"])
        torch.testing.assert_close(
            state.target_weights["weight"], target if step % 2 else 1.1 * now - 0.1 * target
        )
        before = state
    assert any(info.update.direction["weight"].any() for _, (_, info) in later)


def test_a_rule_that_scales_its_rewards_is_read_in_the_problems_units(example):
    folder = example("rule")
    (folder / "once.yaml").write_text("transitions: [[0, 1], [0, 1]]\nrewards: [500, 0]\nterminal: [1]")
    config = (
        "problem=file problem.path=once.yaml network=tabular rule=scaled optimizer.lr=0.5 steps=30 quiet=true"
    )
    results = td_deep.run([*config.split(), "diagnostics.log_every=1"], config_dir="conf")
    assert results.agent(results.runs["run_id"][0]).values(0).item() == pytest.approx(500)
    assert results.series("predicted_value")[1][0, -1] == pytest.approx(500)
    assert results.series("td_error")[1][0, 1:3].tolist() == [500, 250]


@pytest.mark.ci
def test_a_users_normalizer_keeps_its_state_and_logs_its_metric(example):
    example("normalizer")
    config = "problem=cartpole network.width=4 normalize=largest.ByLargest steps=40 quiet=true"
    results = td_deep.run(config.split())
    agent = results.agent(results.runs["run_id"][0])
    largest = np.abs([*agent.replay["observation"][1:], agent.state.episode.observation.numpy()]).max(0)
    assert results.runs["largest_input"].item() == largest.max()
    layers = torch.nn.Sequential(
        *(torch.nn.ReLU() if i % 2 else torch.nn.Linear(4, 4 - i // 4 * 2) for i in range(5))
    )
    layers.load_state_dict(dict(zip(layers.state_dict(), agent.state.weights.values(), strict=True)))
    np.testing.assert_allclose(agent.values(largest), layers(torch.ones(4)).detach(), rtol=1e-5)


@pytest.mark.ci
def test_a_users_metric_changes_no_id_and_is_measured_again_after_an_edit(example, td):
    folder = example("metric")
    config = ["problem=cliff", "steps=50", "quiet=true", "out=o"]
    plain = td_deep.run(config).runs
    results = td_deep.run([*config, "diagnostics.metrics=gaps.action_gap"])
    [table] = results.parameters(plain["run_id"][0]).values()
    assert results.series("action_gap")[1][0, 0] == 0 < results.runs["action_gap"].item()
    (folder / "gaps.py").write_text(
        "def action_gap(learner, steps):\n    return learner.weights['table'].amin()\n"
    )
    importlib.reload(importlib.import_module("gaps"))
    assert (
        td_deep.run([*config, "diagnostics.metrics=[gaps.action_gap]"]).runs["action_gap"].item()
        == table.min()
    )
    assert td("bundle", "o", "b.json")[0] == 0
    status, _, errors = td("verify", "b.json")
    assert (status, "diagnostics.metrics: this config names" in errors) == (2, True)
