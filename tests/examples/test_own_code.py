"""A rule, a network and an environment from the user's own folder."""

import importlib
import sys
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
import torch

import td_deep
from td_deep.extend import Environment, InputError
from td_deep.runner.plan import assemble
from td_deep.sweep.app import read_sweep
from td_deep.testing import check_rule
from tests.support import command, stepped


def ids(overrides):
    return list(assemble(read_sweep(overrides.split(), "conf").requests))


@pytest.mark.ci
def test_a_rule_with_state_is_swept_as_one_batch_by_the_command(example):
    folder = example("rule")
    done = command(
        "-cd", "conf", "problem=w_2w", "rule=centered", "rule.rate=0,0.5", "verbose=true", cwd=folder
    )
    assert done.returncode == 0, done.stderr
    assert "1 cohort" in done.stderr
    runs = pd.read_csv(folder / "outputs/w_2w/runs.csv")
    assert runs["verdict"].tolist() == ["diverged", "stable"]
    weight, mean = np.ones(2), np.zeros(2)
    for _ in range(200):
        centered = 0.8 * weight - mean
        weight, mean = weight + 0.1 * centered, mean + np.array([0, 0.5]) * centered
    assert runs["max_value"].tolist() == pytest.approx(2 * weight, rel=1e-4)


def test_the_example_rule_meets_the_contract(example, monkeypatch):
    monkeypatch.syspath_prepend(example("rule"))
    check_rule(importlib.import_module("centered").CenteredTD())


def test_an_edit_changes_the_ids_if_and_only_if_it_changes_the_arithmetic(example):
    folder = example("rule")
    rule, helper = folder / "centered.py", folder / "conf/scales.py"
    helper.write_text("SCALE = 1\n")
    rule.write_text(rule.read_text().replace("[:, 0]", "[:, 0] * scales.SCALE") + "\nimport scales\n")
    [first] = ids("rule=centered")
    for file, line, is_same in ((rule, "UNUSED = 2  # a comment", True), (helper, "SCALE = 2", False)):
        file.write_text(f"{file.read_text()}\n{line}\n")
        with pytest.raises(InputError, match=f"{file.name}: has changed since Python imported it"):
            ids("rule=centered")
        importlib.reload(sys.modules[file.stem])
        assert (ids("rule=centered") == [first]) == is_same


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("rule", "[:, 0]", "", r"successor's value is a tensor of shape \[1, 1\]"),
        ("rule", "centered.sum()", "centered", r"state is a tensor of shape \[1\]"),
        ("rule", "step = batch.first", "step = batch.first if self.rate else 0", "centered.py, line 16: "),
        ("rule", "@dataclass(frozen=True)", "", "needs @dataclass"),
        ("rule", "def update", "def updaet", "does not define update"),
        ("rule", "return 0.0", "return 0.0 +", "cannot import centered.CenteredTD: SyntaxError"),
        ("rule", "PerRun[Fraction]", "PerRun[int]", "rule.rate: should be a valid integer"),
        ("environment", "position[0] >= 1", "position >= 1", r"reward from step is a tensor of shape \[1\]"),
        ("environment", "arrived, arrived", "arrived", "three things"),
        ("environment", "random.uniform(1) / 2", "random.integers(1, 1)", "float32 where torch.int64 is due"),
        ("environment", "random.uniform(1) / 2", "(random.uniform(1), 0)", "must define observe"),
        ("environment", "position[0] >= 1", "bool(position[0] >= 1)", r"corridor.py, line 21: .*torch.where"),
        ("environment", "max_reward = 1", "", "must define `max_reward`"),
    ],
)
def test_a_slip_gets_one_line_before_anything_is_written(example, name, old, new, message):
    folder = example(name)
    file = folder / ("centered.py" if name == "rule" else "corridor.py")
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    with pytest.raises(InputError, match=message) as refusal:
        td_deep.run(["rule=centered" if name == "rule" else "problem=corridor"], "conf")
    assert "\n" not in str(refusal.value)
    assert not (folder / "outputs").exists()


@pytest.mark.ci
def test_an_environment_of_two_functions_is_learned(example, train):
    example("environment")
    results = train("problem=corridor problem.wind=0,0.05 network.width=16", config_dir="conf")
    assert [pack["route"] for pack in results.provenance] == ["native"]
    assert results.runs["episode_return"].tolist() == [1, 1]
    assert results.runs["max_value"].tolist() == pytest.approx([1, 1], abs=0.15)


def test_each_seed_keeps_its_own_buffers_in_the_online_and_the_target_network(example):
    example("network")
    config = "problem=w_2w network=module network.module=fourier.Fourier +network.arguments.features=4"
    config += " target=hard target.period=5 dtype=float64 steps=4 seeds=2"
    state = stepped(config).run_state.agent
    features = np.sin(state.buffers["frequencies"].numpy() * [[1], [2]])  # [seed, state, feature]
    assert not np.allclose(*features)

    def values(weights):
        return np.einsum("rsf,rf->rs", features, weights["head.weight"][:, 0]) + weights["head.bias"].numpy()

    start = values(state.target_weights)
    goal, shrink = 0.9 * start[:, 1], 1 - 0.1 * ((features[:, 0] ** 2).sum(1) + 1)
    assert values(state.weights)[:, 0] == pytest.approx(goal + (start[:, 0] - goal) * shrink**4)


MODULES = """
from torch import nn

def batch_norm(inputs, outputs): return nn.Sequential(nn.BatchNorm1d(inputs), nn.Linear(inputs, outputs))
def no_statistics(inputs, outputs):
    return nn.Sequential(nn.BatchNorm1d(inputs, track_running_stats=False), nn.Linear(inputs, outputs))
def flat(inputs): return nn.Sequential(nn.Linear(inputs, 1), nn.Flatten(0))
def narrow(outputs): return nn.Linear(3, outputs)
def frozen(inputs, outputs): return batch_norm(inputs, outputs).eval()
def convolution(outputs):
    return nn.Sequential(nn.Unflatten(1, (4, 1)), nn.ConvTranspose1d(4, outputs, 1), nn.Flatten())
"""


@pytest.mark.parametrize(
    ("module", "message"),
    [
        ("no_statistics", "mixes a batch's rows"),
        ("flat", r"returns \[5\] where \[batch, outputs\] = \[5, 2\]"),
        ("narrow", r"fails on inputs of shape \[5, 4\]"),
        ("absent", "cannot build nets.absent"),
    ],
)
def test_a_module_that_gives_no_single_value_is_refused(example, module, message):
    (example("network") / "nets.py").write_text(MODULES)
    with pytest.raises(InputError, match=message):
        td_deep.run(["problem=cartpole", "network=module", f"network.module=nets.{module}"])


@pytest.mark.parametrize(("module", "route"), [("convolution", "eager"), ("frozen", "native")])
@pytest.mark.ci
def test_a_layer_with_no_native_code_takes_another_route_and_says_so(example, capsys, module, route):
    (example("network") / "nets.py").write_text(MODULES)
    config = f"problem=cartpole network=module network.module=nets.{module} steps=5 debug=true"
    results = td_deep.run([*config.split(), "diagnostics.evaluation_episodes=0", "device=cpu"])
    assert results.provenance[0]["route"] == route
    assert ("a transposed convolution" in capsys.readouterr().err) == (route == "eager")
    assert results.curves["weight_norm"].nunique() == 6


def test_as_many_runs_as_windows_and_actions_learn_what_each_does_alone():
    config = "problem=cartpole network.width=2 batch_size=2 rule=double_q rule.n=2 steps=8 dtype=float64"
    together, alone = (
        stepped(f"{config} {seeds}", "eager").run_state.agent for seeds in ("seeds=2", "seed=1")
    )
    for name, weight in alone.weights.items():
        assert together.weights[name][1].numpy() == pytest.approx(weight[0].numpy())


class Clock(NamedTuple):
    ticks: torch.Tensor
    drift: torch.Tensor


@dataclass(frozen=True)
class Plain(Environment):
    """Python numbers wherever they can stand, float32 under float64, and an observation of one number."""

    actions = max_reward = 1
    time_limit = 3

    def reset(self, random):
        return Clock(0, torch.ones(()))

    def step(self, state, action, random):
        return Clock(state.ticks + 1, state.drift), 1, False

    def observe(self, state):
        return state.drift


def test_an_environment_may_use_plain_numbers():
    config = f"problem=baird problem._target_={__name__}.Plain data=on_policy gamma=0.5 dtype=float64"
    state = stepped(f"{config} optimizer.lr=0.5 steps=101").run_state.agent
    assert state.weights["weight"].item() == pytest.approx(2)
    assert state.episode.env_state.ticks.item() == 101 % 3
