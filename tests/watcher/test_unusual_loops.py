"""Loops and scripts unlike the examples, which must get no false finding and lose no run."""

import math
import random
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from torch import nn

import td_deep
from td_deep.tools.watcher.storing import Place
from tests.watcher.loops import GAMMA, batch, mlp, names, scripted


def watch(network, next_value, scale=1.0):
    with td_deep.Watcher(network, GAMMA, out=None, quiet=True, target_network=network) as watcher:
        for step in range(12):
            observation, action, reward, following, ended = batch(64)
            with torch.no_grad():
                target = reward + GAMMA * (1 - ended) * next_value(network(scale * following))
            watcher.update(step, scale * observation, action, reward, scale * following, ended, target=target)
    return watcher


def test_expected_sarsa_over_many_actions_has_no_wrong_discount():
    torch.manual_seed(0)
    assert names(watch(mlp(outputs=18), lambda q: 0.8 * q.amax(1) + 0.2 * q.mean(1))) == []


def test_nor_has_batch_norm_whose_running_statistics_lag():
    torch.manual_seed(0)
    network = mlp(nn.BatchNorm1d(8, momentum=0.001), outputs=18)
    assert names(watch(network, lambda q: q.amax(1), scale=100)) == []


class Masked(nn.Linear):
    def __init__(self, mask):
        super().__init__(3, 3)
        self.mask = mask

    def forward(self, observation):
        return super().forward(observation).masked_fill(torch.arange(3) == 2, self.mask)


@pytest.mark.parametrize("mask", [-math.inf, -1e8])
def test_the_mask_of_an_illegal_action_is_no_value(mask):
    torch.manual_seed(0)
    watcher = watch(Masked(mask), lambda q: q.amax(1))
    assert (watcher.outcome, watcher.discount) == ("in_range", GAMMA)
    assert watcher.row["bound"] <= 10.001


def test_one_action_that_runs_away_downward_is_no_mask():
    network = mlp()
    with td_deep.Watcher(network, GAMMA, out=None, quiet=True) as watcher:
        watcher.update(1, *batch(64))
        network[2].bias.data[0] = -1e9
    assert watcher.outcome == "out_of_range"


@pytest.mark.ci
def test_a_failed_run_does_not_replace_a_stored_one(tmp_path, capsys):
    scripted([1.0, 2.0], out=tmp_path, seed=0)
    with pytest.raises(TypeError):
        scripted([1.0, "typo"], out=tmp_path, seed=0)
    assert "the stored one of seed 0 is kept" in capsys.readouterr().err
    assert td_deep.load(tmp_path).runs[["outcome", "steps"]].to_numpy().tolist() == [["in_range", 2]]


@pytest.mark.ci
def test_an_exception_at_exit_spares_the_seeds_that_came_before(tmp_path, monkeypatch):
    watchers = []
    for seed in range(2):
        watchers.append(td_deep.Watcher(mlp(), GAMMA, out=tmp_path, seed=seed, quiet=True))
        watchers[-1].update(1, *batch())
    monkeypatch.setattr(sys, "last_value", ValueError("bad"), raising=False)
    for watcher in watchers:
        watcher._at_exit()
    assert td_deep.load(tmp_path).runs["outcome"].tolist() == ["in_range", "failed"]


@pytest.mark.slow
def test_a_forked_worker_need_not_close(tmp_path):
    code = (
        "import multiprocessing, sys, td_deep; from tests.watcher.loops import *\n"
        "def work(seed):\n"
        "    td_deep.Watcher(mlp(), 0.9, out=sys.argv[1], seed=seed, quiet=True).update(1, *batch())\n"
        "    assert seed == 0\n"
        "fork = multiprocessing.get_context('fork')\n"
        "for seed in range(2): fork.Process(target=work, args=[seed]).start()"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], cwd=Path(__file__).parents[2], check=True)
    assert td_deep.load(tmp_path).runs["outcome"].tolist() == ["in_range", "failed"]


@pytest.mark.ci
def test_printing_the_table_leaves_pythons_random_stream_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(Place, "print_table", lambda _: random.random())  # as the first import of rich does
    before = random.getstate()
    scripted([1.0], out=tmp_path, quiet=False)
    assert random.getstate() == before
