"""Outside environments step on the host while a GPU learns, and give the CPU's results."""

import signal

import pytest

from td_deep.runner import hosting
from td_deep.runner.loop import Runner
from tests.gpu.test_as_on_the_cpu import assert_as_on_the_cpu
from tests.problems.test_atari_and_mujoco import INVADERS
from tests.support import run_into

CARTPOLE = "problem=gymnasium problem.id=CartPole-v1 network.width=8 batch_size=4 steps=60 seeds=2"
HOPPER = "problem=mujoco problem.id=Hopper-v5 network.width=4 batch_size=2 replay.warmup=0 steps=60 envs=2"

pytestmark = pytest.mark.usefixtures("gpu")


@pytest.mark.parametrize(
    "config",
    [
        CARTPOLE,
        *(pytest.param(each, marks=pytest.mark.ci) for each in (HOPPER, f"{INVADERS} steps=60 seeds=2")),
    ],
)
def test_a_run_that_is_stopped_and_goes_on(train, tmp_path, monkeypatch, config):
    due, advance, starts = train(f"{config} device=cpu"), Runner.advance_toward, []

    def advance_and_signal(runner, *arguments):
        starts.append(runner.step)
        advance(runner, *arguments)
        if starts[-1] < 8 <= runner.step and starts.count(0) == 1:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Runner, "advance_toward", advance_and_signal)
    with pytest.raises(KeyboardInterrupt):
        run_into(tmp_path / "o", f"{config} device=cuda debug=true")
    assert_as_on_the_cpu(run_into(tmp_path / "o", f"{config} device=cuda debug=true"), due)
    assert starts.count(0) == 1


@pytest.mark.ci
def test_a_round_of_steps_takes_one_transfer_each_way(train, monkeypatch):
    calls = []
    for name in ("read", "write"):
        real = getattr(hosting, name)
        monkeypatch.setattr(
            hosting, name, lambda what, name=name, real=real: (calls.append(name), real(what))[1]
        )
    train(f"{CARTPOLE} envs=3 device=cuda diagnostics.snapshots=0")
    assert calls == ["read", "write"] * (1 + 20)
