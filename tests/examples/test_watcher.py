"""The loops of examples/watcher/, with real Gymnasium and Stable-Baselines3."""

import contextlib
import importlib
import pickle
import re
from pathlib import Path
from unittest import mock

import pytest
import torch

import td_deep
from tests.watcher.loops import names

PAGE = Path(__file__).parents[2] / "docs" / "watcher.md"


@pytest.fixture
def load(example, monkeypatch):
    monkeypatch.syspath_prepend(example("watcher"))
    return importlib.import_module


def assert_same_weights(first, second):
    assert all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


@pytest.mark.ci
def test_the_single_file_loop_is_unchanged_and_has_no_finding(load):
    train = load("dqn").train
    network, watcher = train(steps=1000, out=None)
    absent = train(steps=1000, make_watcher=lambda *_, **__: contextlib.nullcontext(mock.Mock()))[0]
    assert_same_weights(network, absent)
    assert (watcher.outcome, watcher.findings, watcher.discount) == ("in_range", [], 0.99)


@pytest.mark.ci
def test_each_of_its_bugs_is_named(load):
    for bug in load("dqn").BUGS:
        assert names(load("dqn").train(steps=1000, bug=bug, out=None)[1]) == [bug]


@pytest.mark.parametrize(("algorithm", "steps"), [("dqn", 500), ("sac", 210), ("td3", 210)])
@pytest.mark.ci
def test_stable_baselines_is_unchanged(load, algorithm, steps):
    make, callback = load("with_sb3").make_model, td_deep.sb3.WatchCallback(out="out", quiet=True)
    model = make(algorithm, seed=4).learn(steps, callback=callback)
    assert_same_weights(model.policy, make(algorithm, seed=4).learn(steps).policy)
    results = td_deep.load("out")
    [row], curves = results.runs.to_dict("records"), results.curves.iloc[-1]
    assert (row["outcome"], row["seed"], row["steps"]) == ("in_range", 4, steps)
    assert row["episode_return"] == pytest.approx(
        sum(last := [e["r"] for e in model.ep_info_buffer][-10:]) / len(last)
    )
    assert curves[["td_error", "target_gap", "kernel_eigenvalue", "effective_rank"]].notna().all()
    assert results.setting("bonus")[0] == pytest.approx(100 * 0.693147 * (algorithm == "sac"))
    assert pickle.loads(pickle.dumps(model.replay_buffer)).size() == steps


@pytest.mark.ci
def test_a_sac_that_overflows_and_raises_is_stored_as_out_of_range(load):
    from stable_baselines3 import SAC

    model = SAC("MlpPolicy", "Pendulum-v1", learning_rate=1e12, policy_kwargs={"net_arch": [8, 8]}, seed=0)
    with pytest.raises(ValueError, match="loc"), td_deep.sb3.WatchCallback(out="out") as callback:
        model.learn(200, callback=callback)
    assert td_deep.load("out").runs["outcome"].tolist() == ["out_of_range"]
    assert "sample" not in vars(model.replay_buffer)


@pytest.mark.parametrize("resets", [False, True])
@pytest.mark.ci
def test_a_model_that_learns_in_parts_makes_one_run(load, resets):
    from stable_baselines3 import DQN

    model = DQN("MlpPolicy", "CartPole-v1", learning_starts=8, policy_kwargs={"net_arch": [8]}, seed=0)
    for _ in range(3):
        model.learn(40, td_deep.sb3.WatchCallback(out="out", quiet=True), reset_num_timesteps=resets)
        model.q_net.q_net[-1].bias.data += 1e5
    results = td_deep.load("out")
    assert results.runs[["outcome", "steps"]].to_numpy().tolist() == [["out_of_range", 120]]
    assert results.curves["step"].min() < 40


@pytest.mark.ci
def test_a_loaded_model_and_another_exploration_replace_no_run(load):
    from stable_baselines3 import DQN

    def watched(model):
        return model.learn(40, td_deep.sb3.WatchCallback(out="out", quiet=True))

    small = {"learning_starts": 8, "policy_kwargs": {"net_arch": [8]}, "seed": 0}
    model = watched(DQN("MlpPolicy", "CartPole-v1", **small))
    model.save("model")
    watched(DQN.load("model", env=model.get_env()))
    watched(DQN("MlpPolicy", "CartPole-v1", exploration_final_eps=0.5, **small))
    assert len(td_deep.load("out").runs) == 3


@pytest.mark.ci
def test_another_algorithm_is_refused():
    from stable_baselines3 import PPO

    with pytest.raises(td_deep.InputError, match="watches DQN, SAC and TD3, not PPO"):
        PPO("MlpPolicy", "CartPole-v1").learn(1, callback=td_deep.sb3.WatchCallback(out=None))


@pytest.mark.ci
def test_the_pages_example_prints_what_the_page_says(load, capsys):
    code, printed = re.search(r"```python\n(.*?)```\s+```\n(.*?)```", PAGE.read_text(), re.DOTALL).groups()
    exec(code, {})
    assert capsys.readouterr().out == printed


@pytest.mark.slow
@pytest.mark.parametrize("no_target", [True, False])
def test_dqn_blows_up_without_a_target_network_and_its_twin_does_not(load, no_target):
    callback = td_deep.sb3.WatchCallback(out=None)
    load("with_sb3").make_model("dqn", no_target=no_target).learn(20_000, callback=callback)
    for watcher in (callback.watcher, load("dqn").train(steps=20_000, no_target=no_target, out=None)[1]):
        assert (watcher.outcome != "in_range", watcher.findings) == (no_target, [])
