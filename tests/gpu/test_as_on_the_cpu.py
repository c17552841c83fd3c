"""Whatever a user does gives the same results on a GPU. `debug=true` keeps a fault from being survived."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import td_deep
from td_deep.results.folder import Folder
from td_deep.runner.loop import Runner
from tests.agent.test_members import OWN
from tests.compiler.test_gpu_kernel import FAMILIES, RULES
from tests.metrics.test_evaluation import CALENDAR
from tests.support import assert_same_results, command, run_into, slow

ROOT = Path(__file__).parents[2]
DQN = "problem=cartpole network.width=8 batch_size=4 replay.capacity=200"
BLOWS_UP = f"{DQN} target=none optimizer.lr=0.001,0.02,0.3 gamma=0.9 divergence_factor=1.5 steps=3000 seeds=3"
UNDECIDED = "problem=baird gamma=0.8,0.9,0.99 optimizer.lr=0.003 steps=300 seeds=2"


class Scaled(nn.Module):
    """Its constant is on the CPU, wherever its weights are."""

    def __init__(self, inputs, outputs):
        super().__init__()
        self.hidden, self.head = nn.Linear(inputs, 8), nn.Linear(8, outputs)

    def forward(self, x):
        return self.head(self.hidden(x * torch.tensor([0.4, 0.3, 5.0, 0.3])).relu())


def places(results):
    return {(pack["device"] != "cpu", pack["route"]) for pack in results.provenance}


def assert_as_on_the_cpu(on_gpu, on_cpu):
    assert places(on_gpu) == {(True, "native")}
    assert_same_results(on_gpu, on_cpu)


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(
    "config",
    [
        f"{UNDECIDED} follow_up=8",
        "problem=random_walk rule=mc episodes=5 steps=2000 seeds=3",
        "problem=cliff rule=sarsa episodes=3 steps=9000 seeds=3",
        f"{DQN} steps=60 diagnostics.snapshots=60 seeds=2",
        f"{DQN} steps=50 diagnostics.evaluation_episodes=20",
        f"problem=cartpole network=module network.module={__name__}.Scaled steps=100",
        slow(CALENDAR),
        slow(f"{OWN} diagnostics.evaluation_cap=5"),
        slow("problem=cartpole target=none,hard seeds=16 steps=20000"),
        *(slow(f"{config} steps=96 seeds=2") for config in (*RULES.values(), *FAMILIES)),
    ],
)
def test_a_sweep(train, config):
    assert_as_on_the_cpu(train(f"{config} device=cuda"), train(f"{config} device=cpu"))


@pytest.mark.usefixtures("gpu")
@pytest.mark.ci
def test_snapshots_near_a_crossing_are_of_the_step_that_training_has_left_behind(train):
    on_gpu, on_cpu = train(f"{BLOWS_UP} device=cuda"), train(f"{BLOWS_UP} device=cpu")
    assert_as_on_the_cpu(on_gpu, on_cpu)
    for name in ("greedy_return", "kernel_eigenvalue", "effective_rank", "weight_histogram"):
        np.testing.assert_equal(on_gpu.series(name), on_cpu.series(name))
    assert len(on_cpu.series("kernel_eigenvalue")[0]) > 4


@pytest.mark.usefixtures("gpu")
@pytest.mark.ci
def test_a_dataset_with_held_out_episodes(train, tmp_path):
    rows = [f"{row % 5},{row % 2},{row % 3},{(row + 1) % 5},{int(row % 5 == 4)}" for row in range(100)]
    (tmp_path / "log.csv").write_text("\n".join(["state,action,reward,next_state,terminated", *rows]))
    config = f"replay.path={tmp_path}/log.csv replay.held_out=0.3 rule=q_learning network=mlp network.width=8"
    on_gpu, on_cpu = (train(f"{config} steps=200 seeds=2 device={device}") for device in ("cuda", "cpu"))
    assert on_gpu.runs[["held_out_td_error", "fitted_q_value"]].notna().all(axis=None)
    assert_as_on_the_cpu(on_gpu, on_cpu)


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(
    ("folder", "config"),
    [
        ("rule", "problem=w_2w rule=centered"),
        ("network", "problem=cartpole network=module network.module=dueling.Dueling"),
        ("environment", "problem=corridor"),
        ("optimizer", "problem=cartpole optimizer=chained"),
        ("intervention", "problem=cartpole intervention=rewind intervention.period=70"),
        ("normalizer", "problem=cartpole normalize=largest"),
        ("metric", "problem=cartpole diagnostics.metrics=gaps.action_gap"),
        ("training", "problem=cartpole replay=combined schedule=cosine target=overshoot"),
    ],
)
def test_a_users_own_components(tmp_path, folder, config):
    here = ROOT / "examples" / folder
    words = [*["-cd", "conf"] * (here / "conf").exists(), *config.split(), "steps=200", "debug=true"]
    for device in ("cuda", "cpu"):
        done = command(*words, f"device={device}", f"out={tmp_path / device}", cwd=here)
        assert done.returncode == 0, done.stderr
    assert_as_on_the_cpu(td_deep.load(tmp_path / "cuda"), td_deep.load(tmp_path / "cpu"))


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(("first", "then"), [("cuda", "cuda"), ("cuda", "cpu"), ("cpu", "cuda")])
@pytest.mark.ci
def test_a_stopped_sweep_goes_on_on_either_device(train, tmp_path, monkeypatch, first, then):
    advance, starts = Runner.advance_toward, []

    def advance_and_signal(session, *arguments):
        starts.append(session.step)
        if session.step == 1500 and starts.count(1500) == 1:
            signal.raise_signal(signal.SIGINT)
        advance(session, *arguments)

    monkeypatch.setattr(Runner, "advance_toward", advance_and_signal)
    with pytest.raises(KeyboardInterrupt):
        run_into(tmp_path / "o", f"{BLOWS_UP} device={first} debug=true")
    resumed, stopped_at = len(starts), Folder(tmp_path / "o").states()[0].label.step
    results = run_into(tmp_path / "o", f"{BLOWS_UP} device={then} debug=true")
    assert starts[resumed] == stopped_at > 1500
    assert_same_results(results, train(f"{BLOWS_UP} device=cpu"))


@pytest.mark.usefixtures("gpu")
@pytest.mark.ci
def test_a_longer_run_a_branch_an_agent_and_a_bundle(td, train):
    for device in ("cuda", "cpu"):
        for steps in (200, 300):
            results = run_into(device, f"{DQN} steps={steps} device={device} debug=true")
        [run_id] = results.runs["run_id"]
        options = f"device={device}", "debug=true", f"out={device}-branch"
        assert td("branch", device, run_id, "--at", 120, "target=none", *options)[0] == 0
    for folder in ("{}", "{}-branch"):
        assert_as_on_the_cpu(*(td_deep.load(folder.format(device)) for device in ("cuda", "cpu")))
    np.testing.assert_equal(td_deep.load("cuda").agent(run_id).weights, results.parameters(run_id))
    assert td("bundle", "cpu", "paper.json")[0] == 0
    status, said, _ = td("verify", "paper.json", "--device", "cuda", "--out", "again")
    assert (status, "identical" in said, places(td_deep.load("again"))) == (0, True, {(True, "native")})


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize("route", ["eager", slow("compiled")])
@pytest.mark.ci
def test_the_lockstep_routes(train, route):
    config = f"{DQN} steps=30 seeds=2 optimizer=sgd optimizer.lr=0.001 diagnostics.evaluation_cap=20"
    on_gpu, on_cpu = train(f"{config} device=cuda route={route}"), train(f"{config} device=cpu")
    assert places(on_gpu) == {(True, route)}
    pd.testing.assert_frame_equal(on_gpu.curves, on_cpu.curves, rtol=1e-3, atol=1e-4)


@pytest.mark.ci
def test_two_gpus_share_a_cohort_and_its_kernel(stand_in, train):
    gpus = stand_in(gpus=2, multiprocessors=2)
    config = f"{UNDECIDED} follow_up=2"
    assert_as_on_the_cpu(train(f"{config} device=cuda"), train(f"{config} device=cpu"))
    assert {index for index, *_ in gpus.launches} == {0, 1}
    gpus.launches.clear()
    train(f"{config} device=cuda:1")
    assert {index for index, *_ in gpus.launches} == {1}


@pytest.mark.parametrize(
    "config",
    [
        "problem=baird steps=20 seeds=2",
        slow("problem=cartpole target=none,hard seeds=2 steps=60 diagnostics.evaluation_cap=20"),
        slow("experiment=deadly_triad study=null seeds=1 steps=40 follow_up=1"),
    ],
)
def test_with_the_gpus_own_code_under_the_emulator(stand_in, train, config):
    stand_in(emulated=True)
    assert_as_on_the_cpu(train(f"{config} device=cuda"), train(f"{config} device=cpu"))


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(
    "config",
    [
        "experiment=deadly_triad",
        "problem=cartpole target=none,hard seeds=16",
        f"{UNDECIDED} follow_up=4 pack_size=3 hydra/launcher=joblib",
        f"{UNDECIDED} follow_up=4 pack_size=3 hydra/launcher=submitit_local",
    ],
)
def test_the_command_writes_the_cpus_table(tmp_path, config):
    for device in ("cuda", "cpu"):
        done = command(*config.split(), f"device={device}", f"out={device}", "debug=true", cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    assert places(td_deep.load(tmp_path / "cuda")) == {(True, "native")}
    assert (tmp_path / "cuda/runs.csv").read_text() == (tmp_path / "cpu/runs.csv").read_text()


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
def test_ctrl_c_stops_every_pack_with_a_checkpoint(tmp_path):
    words = f"{DQN} steps=1e9 seeds=4 pack_size=2 device=cuda debug=true out=o".split()
    sweep = subprocess.Popen([sys.executable, "-m", "td_deep", *words], cwd=tmp_path, stderr=subprocess.PIPE)
    while len(list(tmp_path.glob("o/progress/*"))) < 2 and sweep.poll() is None:
        time.sleep(0.1)
    sweep.send_signal(signal.SIGINT)
    said = sweep.communicate()[1].decode()
    assert (sweep.returncode, "Traceback" in said) == (130, False)
    assert [file.label.step > 0 for file in Folder(tmp_path / "o").states()] == [True, True]


@pytest.mark.slow
@pytest.mark.usefixtures("gpu")
def test_the_benchmarks_script_checks_and_times():
    script = ROOT / "experiments/benchmarks/gpu.py"
    done = subprocess.run(
        [sys.executable, script, "--quick"], capture_output=True, text=True, env=os.environ, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    assert "| yes |" in done.stdout
    assert "| td_deep native |" in done.stdout
