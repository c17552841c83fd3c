"""Nothing is lost, done twice or mixed."""

import errno
import random
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

import pytest
import torch
from tensorboard.backend.event_processing.event_file_loader import RawEventFileLoader
from tensorboard.compat.proto.event_pb2 import Event

import td_deep
from td_deep.agent.rules.prediction import TD
from td_deep.problems.cartpole import CartPole
from td_deep.results import storage
from td_deep.results.folder import Folder
from td_deep.runner.checkpoints import Checkpoints
from td_deep.runner.loop import Runner
from tests.support import assert_same_results, run_into, slow

DQN = (
    "problem=cartpole network.width=8 replay=prioritized replay.capacity=200 rule.n=2 diagnostics.snapshots=3"
)


def assert_each_step_appears_once(out):
    views = {file.parent for file in (out / "tensorboard").rglob("*tfevents*")}
    assert views
    for view in views:
        events = [
            Event.FromString(record)
            for file in view.glob("*tfevents*")
            for record in RawEventFileLoader(str(file)).Load()
        ]
        points = [(value.tag, event.step) for event in events for value in event.summary.value]
        assert len(points) == len(set(points))


@pytest.mark.parametrize(
    "config", [DQN, slow("problem=gridworld network.width=8 replay=offline replay.size=300")]
)
@pytest.mark.ci
def test_an_interrupted_sweep_goes_on_from_its_checkpoint(tmp_path, monkeypatch, config):
    config += " steps=400 seeds=2 checkpoint_seconds=0"
    unbroken = run_into(tmp_path / "unbroken", config)
    advance, starts = Runner.advance_toward, []

    def advance_until_interrupted(session, *arguments):
        starts.append(session.step)
        if len(starts) in (2, 50):
            raise KeyboardInterrupt
        advance(session, *arguments)

    monkeypatch.setattr(Runner, "advance_toward", advance_until_interrupted)
    monkeypatch.setattr("td_deep.runner.worker.LIVE_VIEW_SECONDS", 0.1)
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run_into(tmp_path / "broken", config)
    more_seeds = run_into(tmp_path / "broken", f"{config} seeds=3")
    assert (starts[1], starts[49]) == (starts[2], starts[50])
    assert len(more_seeds.provenance) == 2
    assert_same_results(unbroken, run_into(tmp_path / "broken", config))
    assert_each_step_appears_once(tmp_path / "broken")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.ci
def test_a_signal_waits_for_the_end_of_a_short_slice_and_leaves_a_checkpoint(tmp_path, monkeypatch, number):
    """The warm-up's steps are far quicker than those after it, so they must not set the slices' length."""
    config = "problem=baird replay=uniform replay.warmup=3000 steps=6000 diagnostics.log_every=6000"
    advance, reached = Runner.advance_toward, []

    def advance_and_signal(session, *arguments):
        if session.step == 2999:
            signal.raise_signal(number)
        advance(session, *arguments)
        reached.append(session.step)

    with monkeypatch.context() as patch:
        patch.setattr(Runner, "advance_toward", advance_and_signal)
        with pytest.raises(KeyboardInterrupt):
            run_into(tmp_path / "stopped", config)
    assert [file.label.step for file in Folder(tmp_path / "stopped").states()] == reached[-1:] == [3000]
    assert_same_results(run_into(tmp_path / "stopped", config), run_into(tmp_path / "whole", config))


@pytest.mark.ci
def test_a_full_disk_stops_the_sweep_and_is_no_verdict(tmp_path, monkeypatch):
    config = "problem=baird steps=300 checkpoint_seconds=0"
    synced = []

    def sync(descriptor):
        synced.append(descriptor)
        if len(synced) > 30:
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(storage.os, "fsync", sync)
        with pytest.raises(td_deep.InputError, match="No space left"):
            run_into(tmp_path / "full", config)
    assert list((tmp_path / "full" / "checkpoints").glob("*.npz"))
    assert_same_results(run_into(tmp_path / "full", config), run_into(tmp_path / "roomy", config))


def test_more_seeds_and_values_add_only_the_new_runs(tmp_path):
    run_into(tmp_path, "problem=baird steps=50 seeds=2")
    [first] = (tmp_path / "packs").iterdir()
    stored = first.read_bytes()
    grown = run_into(tmp_path, "problem=baird steps=50 seeds=3 optimizer.lr=0.01,0.02")
    assert sorted(len(pack.runs) for pack in {run.pack for run in grown.select()}) == [2, 4]
    assert len(run_into(tmp_path, "problem=baird steps=50").runs) == 1
    assert len(td_deep.load(tmp_path).runs) == 6
    assert (len(list((tmp_path / "packs").iterdir())), first.read_bytes()) == (2, stored)


@dataclass(frozen=True)
class Fragile(TD):
    fragile: bool = False


@dataclass(frozen=True)
class Unlucky(CartPole):
    """Looks out of range after two pushes the same way."""

    def step(self, state, action, random):
        following, _, ended = super().step(state, action, random)
        return following, torch.ones(1)[(state[1].abs() > 0.3).long()], ended


def test_a_run_that_raises_fails_alone_and_a_repeat_retries_only_it(tmp_path, monkeypatch):
    config = f"rule._target_={__name__}.Fragile +rule.fragile=true,false steps=50"
    update = TD.update

    def update_or_raise(rule, *arguments):
        if rule.fragile:
            raise RuntimeError("out of luck")
        return update(rule, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(TD, "update", update_or_raise)
        runs = run_into(tmp_path, config).runs
    assert runs["verdict"].tolist() == ["failed", "undecided"]
    assert runs["error"][0] == "RuntimeError: out of luck"
    assert run_into(tmp_path, config).runs["verdict"].tolist() == ["undecided", "undecided"]
    assert len(list((tmp_path / "packs").iterdir())) == 3


@pytest.mark.ci
def test_a_bad_index_fails_only_its_own_runs_on_every_route(tmp_path):
    config = f"problem=cartpole problem._target_={__name__}.Unlucky network=linear steps=3 seeds=6"
    config += " diagnostics.snapshots=0"
    native, eager = (
        run_into(tmp_path / route, f"{config} route={route}").runs["verdict"] for route in ("native", "eager")
    )
    assert native.tolist() == eager.tolist()
    assert set(native) == {"failed", "undecided"}


def test_a_checkpoint_remembers_which_runs_have_failed(tmp_path, monkeypatch):
    config = f"problem=cartpole problem._target_={__name__}.Unlucky network=linear steps=5 seeds=6"
    config += " diagnostics.snapshots=0 checkpoint_seconds=0"
    save, failed = Checkpoints.save, []

    def save_and_stop(trainer):
        save(trainer)
        failed.extend(trainer.runner.errors)
        if failed:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoints, "save", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            run_into(tmp_path, config)
    assert set(run_into(tmp_path, config).runs["verdict"][failed]) == {"failed"}


def start(out, config):
    return subprocess.Popen(
        [sys.executable, "-m", "td_deep", f"out={out}", *config.split()],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.ci
def test_two_processes_share_a_folder(tmp_path):
    config = "problem=baird steps=2000 network=linear,tabular checkpoint_seconds=0"
    processes = [start(tmp_path / "shared", f"{config} seeds={seeds}") for seeds in (2, 3)]
    alone = run_into(tmp_path / "alone", f"{config} seeds=3")
    for process in processes:
        _, errors = process.communicate()
        assert process.returncode == 0, errors
    assert_same_results(alone, td_deep.load(tmp_path / "shared"))
    assert_each_step_appears_once(tmp_path / "shared")


@pytest.mark.slow
def test_a_sweep_killed_at_twenty_random_moments_gives_the_same_bits(tmp_path):
    config = f"{DQN} steps=1000000 seeds=8 rule=q_learning,double_q target=none,hard checkpoint_seconds=0.2"
    moments = random.Random(0)
    for _ in range(20):
        process = start(tmp_path / "killed", config)
        process.stderr.readline()  # the plan: start-up is over
        time.sleep(moments.uniform(0, 2))
        process.send_signal(moments.choice([signal.SIGKILL, signal.SIGKILL, signal.SIGINT]))
        process.communicate()
        assert process.returncode != 0, "the sweep was over before it could be killed"
    assert_same_results(run_into(tmp_path / "killed", config), run_into(tmp_path / "unbroken", config))
    assert_each_step_appears_once(tmp_path / "killed")


@pytest.mark.slow
def test_a_follow_up_killed_at_random_moments_gives_the_same_bits(tmp_path):
    config = (
        "problem=random_mdp problem.seed=range(0,16) rule=q_learning gamma=0.99 seeds=8 optimizer.lr=0.001"
    )
    config += " follow_up=2048 checkpoint_seconds=0.2"
    moments = random.Random(0)
    for _ in range(6):
        process = start(tmp_path / "killed", config)
        assert any("Following up" in line for line in process.stderr), "the follow-up was over too soon"
        time.sleep(moments.uniform(0, 2))
        process.kill()
        process.communicate()
    assert td_deep.load(tmp_path / "killed").runs["followed_to"].max() > 5000
    assert_same_results(run_into(tmp_path / "killed", config), run_into(tmp_path / "unbroken", config))
