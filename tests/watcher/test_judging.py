"""Outcomes, outlooks, bounds and diagnostics, against runs whose course is known."""

import math

import numpy as np
import pytest
import torch
from torch import nn

import td_deep
from td_deep import InputError
from tests.watcher.loops import GAMMA, batch, mlp, scripted

STEPS = np.arange(1, 65)
SETTLES = 8 * (1 - 0.8**STEPS)
KNOWN = {"online": True, "every": 1}


@pytest.mark.parametrize(
    ("levels", "outcome", "verdict", "loss"),
    [
        (SETTLES, "in_range", "stable", "climbing"),
        (np.full(64, 8.0), "in_range", "stable", "not_rising"),
        (STEPS / 8, "in_range", "undecided", "climbing"),
        (STEPS / 3, "in_range", "undecided", "overshooting"),
        (1.065**STEPS, "in_range", "growing", "runaway"),
        (1.2**STEPS, "out_of_range", "diverged", "runaway"),
        (np.where(STEPS == 9, -500, SETTLES), "came_back", "undecided", "runaway"),
        (np.where(STEPS == 9, math.nan, SETTLES), "out_of_range", "diverged", "runaway"),
    ],
)
def test_each_course_gets_its_words(levels, outcome, verdict, loss):
    watcher = scripted(levels, **KNOWN)
    assert (watcher.outcome, watcher.verdict, watcher.loss.name) == (outcome, verdict, loss)


@pytest.mark.parametrize(
    "doubt",
    [
        {"online": False},
        {"optimizer": None},
        {"every": 2},
        {"kind": torch.optim.Adam},
        {"rates": np.minimum(1, 64 - STEPS)},
        {"reward": 0.7},  # it settles at 1.14 bounds
    ],
    ids=lambda doubt: next(iter(doubt)),
)
def test_stable_is_not_claimed_beyond_the_calibration(doubt):
    assert scripted(SETTLES, **KNOWN | doubt).verdict == "undecided"


def test_rates_and_forecasts_are_per_update_though_few_are_looked_at():
    row = scripted(np.exp(0.002 * np.arange(1, 2001))).row
    assert row["growth_rate"] == pytest.approx(0.002, rel=1e-4)
    assert row["forecast_low"] < math.log(100) / 0.002 < row["forecast_high"]


@pytest.mark.ci
def test_it_agrees_with_td_deeps_own_run_of_the_same_updates(train):
    [own] = train("problem=w_2w network=linear data=off_policy updates=expected steps=200").select()
    points, sizes = own.pack.array("points", "curves"), own.pack.array("curves", "max_value")[0]
    levels = np.exp(np.interp(np.arange(1, 201), points, np.log(sizes)))  # it grows by one factor
    row = scripted(levels, reward=0.0, value_bound=own.row["bound"], **KNOWN).row
    assert (row["outcome"], row["verdict"]) == (own.row["outcome"], own.row["verdict"])
    for name in ("diverged_at", "growth_rate", "peak_ratio"):
        assert row[name] == pytest.approx(own.row[name], rel=1e-4, nan_ok=True)


@pytest.mark.parametrize(
    ("options", "bound"),
    [
        ({}, 20),
        ({"max_reward": 5, "bonus": 3}, 53),
        ({"value_bound": 4}, 4),
        ({"gamma": 1, "horizon": 50}, 100),
        ({"n_steps": 2}, 2 / (1 - GAMMA**2)),
    ],
)
def test_the_bound(options, bound):
    assert scripted([1.0], reward=-2.0, **options).row["bound"] == pytest.approx(bound)


@pytest.mark.parametrize("is_reused", [False, True])
def test_a_rare_reward_between_looks_raises_the_bound(is_reused):
    watcher, (observation, action, reward, *rest) = td_deep.Watcher(mlp(), GAMMA, out=None), batch()
    for step in range(40):
        reward = (reward if is_reused else reward.clone()).fill_(100 if step == 34 else 1)
        watcher.update(step, observation, action, reward, *rest)
    assert watcher.row["bound"] == pytest.approx(1000)


def test_a_first_update_that_throws_the_values_does_not_set_the_bound():
    assert scripted([1e6, 1e6]).row["diverged_at"] == 1


def test_diagnostics_of_linear_values_are_those_of_the_textbook(tmp_path):
    torch.manual_seed(0)
    network, (here, _, reward, there, ended) = nn.Linear(3, 1, bias=False), batch()
    network(here).sum().backward()
    with td_deep.Watcher(network, GAMMA, out=tmp_path, quiet=True) as watcher:
        watcher.update(1, here, None, reward, there, ended)
    [row] = td_deep.load(tmp_path).curves.to_dict("records")
    kernel = (GAMMA * (1 - ended[:, None]) * there - here) @ here.T / 16
    errors = reward + GAMMA * (1 - ended) * network(there)[:, 0] - network(here)[:, 0]
    expected = {
        "kernel_eigenvalue": torch.linalg.eigvals(kernel.double()).real.max(),
        "coadaptation": (here * there).sum(1).mean(),
        "effective_rank": torch.tensor(3),
        "td_error": errors.abs().mean(),
        "gradient_norm": here.sum(0).norm(),
        "weight_norm": network.weight.norm(),
    }
    assert {name: row[name] for name in expected} == pytest.approx(
        {name: value.item() for name, value in expected.items()}, rel=1e-4, abs=1e-6
    )


class Keyed(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = mlp()

    def forward(self, observation):
        return self.inner(observation["x"])


@pytest.mark.parametrize(
    ("network", "steps"),
    [
        (mlp, (np.ones(3), 1, 2.0, np.zeros(3), False)),
        (lambda: nn.Embedding(5, 2), (3, 1, 2, 4, True)),
        (
            lambda: nn.LazyLinear(2),
            (torch.ones(1, 3), torch.ones(1, 1), torch.full((1, 1), 2), [[0.0] * 3], [0]),
        ),
        (Keyed, ({"x": np.ones((2, 3))}, [0, 1], [2, 1], {"x": np.ones((2, 3))}, [0, 1])),
    ],
)
def test_forms_of_a_batch(network, steps, capsys):
    with td_deep.Watcher(network(), GAMMA, out=None, quiet=True) as watcher:
        for step in range(3):
            watcher.update(step, *steps)
    assert (watcher.outcome, watcher.row["bound"]) == ("in_range", pytest.approx(20))
    assert capsys.readouterr().err == ""


@pytest.mark.parametrize(
    "bad",
    [
        *({"network": len}, {"network": nn.ReLU()}, {"gamma": 1.5}, {"gamma": 1}, {"gamma": "high"}),
        *({"seed": -1}, {"name": 3}, {"every": 100}, {"out": 3}, {"policy": len}, {"values": 1}),
        *({"settings": {"gamma": 1}}, {"settings": {"lr": object()}}, {"optimizer": "adam"}, {"n_steps": 0}),
    ],
    ids=lambda bad: next(iter(bad)),
)
def test_a_bad_argument_is_named(bad):
    with pytest.raises(InputError, match=f"^{next(iter(bad))}: [^\n]*$"):
        td_deep.Watcher(**{"network": mlp(), "gamma": GAMMA, "out": None, **bad})


@pytest.mark.parametrize(
    ("key", "value", "named"),
    [
        ("step", 0.5, "step"),
        ("observation", torch.zeros(5, 3), "observation"),
        ("observation", torch.zeros(16, 9), "network"),
        ("next_observation", "text", "next_observation"),
        ("action", torch.full((16,), 2), "action"),
        ("reward", torch.zeros(4, 4), "reward"),
        ("terminated", torch.full((16,), 0.9), "terminated"),
        ("target", torch.zeros(5), "target"),
    ],
)
def test_a_bad_first_batch_is_named_and_a_good_one_may_follow(key, value, named):
    good = dict(
        zip(("observation", "action", "reward", "next_observation", "terminated"), batch(), strict=True)
    )
    watcher = td_deep.Watcher(mlp(), GAMMA, out=None)
    with pytest.raises(InputError, match=f"^{named}: [^\n]*$"):
        watcher.update(**{"step": 0, **good, key: value})
    watcher.update(0, **good)
    assert watcher.outcome == "in_range"
