"""The GPU's kernel: under the emulator, through NVIDIA's assembler, and on a GPU where there is one."""

import importlib.metadata
import re
import shutil
import subprocess
from dataclasses import dataclass

import pytest
import torch

from td_deep.compiler.gpu import block
from td_deep.compiler.gpu.machine import Gpu
from td_deep.core.locations import CONF
from td_deep.engines.comparison import difference
from td_deep.runner.engines import TF32_ROUNDING, machine_for, started
from tests.compiler.emulator import ADA, AMPERE, HOPPER, TURING, VOLTA, Emulated
from tests.compiler.harness import CPU, MACHINES, run_natively
from tests.compiler.test_routes import CONFIGS, SMALL
from tests.support import members

BENCHMARK = "problem=cartpole"
DEEP = "network.layers=[16,12] batch_size=8 replay.capacity=40 replay.warmup=0"
ON_ITS_PROBLEM = {
    "problem=random_walk": "true_online",
    "problem=cartpole network.width=12 target=none": "qrc",
    "problem=baird optimizer.lr=0.001": "td td_lambda emphatic gtd2 tdc tdrc residual",
    "problem=w_2w": "mc lambda_return",
    "problem=cliff": "sarsa expected_sarsa sarsa_lambda q_lambda actor_critic",
    f"problem=cartpole {DEEP}": "q_learning double_q inverse_double_q retrace c51 hl_gauss cql maxmin "
    "munchausen cross_q_learning",
    f"problem=pendulum {DEEP}": "td3 sac crossq",
    "problem=cartpole": "stream_q",
    "problem=baird network=mlp replay=uniform": "cross_td",
    "problem=cartpole network.layers=[16,12] envs=4 replay.length=4 replay.minibatches=2": "pqn",
}
RULES = {
    rule: f"{problem} rule={rule}" for problem, rules in ON_ITS_PROBLEM.items() for rule in rules.split()
}
FAMILIES = [
    *CONFIGS,
    "problem=cartpole replay=offline replay.size=60 network.width=16",
    "problem=baird rule=tdc dtype=float64",
    "problem=cartpole network.layer_norm=true dtype=float64",
    "problem=acrobot rule=double_q rule.n=3 network.layers=[120,84] replay=prioritized",
    "problem=cartpole network.width=256 batch_size=64",
    "problem=random_walk_1000",
    "problem=t_maze network.width=8 batch_size=4 replay.burn_in=1 replay.unroll=2",
    f"problem=cartpole {DEEP} network.noisy=true normalize.observations=true normalize.rewards=true",
    *(
        f"problem=cartpole {DEEP} intervention={name} intervention.period=5"
        for name in ("reset", "shrink_and_perturb", "redo", "projection")
    ),
]
GPU = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


def engine_on(machine, config, device=CPU, steps=32):
    runs = members(f"{config} steps={steps} seeds=2")
    return started(runs, lambda index: runs[index][0].weights(runs[index][1]), device, machine)


def differences(config, machine, tolerance=0):
    """From the CPU, with the threads in either order."""
    engine, timetable = engine_on(machine, config), members(f"{config} steps=32 seeds=2")[0][0].timetable
    reference, found = engine_on("native", config), []
    for Emulated.backward in (True, False):
        reference.begin()
        for leaf in reference.state.values():
            leaf[1] = leaf[0]
        found.append(difference(engine, reference, timetable, tolerance))
        assert found[-1] or reference.run_state.agent.updates[0] > 1
    return found


def test_no_rule_is_left_out():
    assert set(RULES) == {file.stem for file in (CONF / "rule").glob("*.yaml")}


@pytest.mark.parametrize(
    ("config", "chip"),
    [
        (BENCHMARK, HOPPER),
        (RULES["emphatic"], VOLTA),
        pytest.param(BENCHMARK, TURING, marks=pytest.mark.slow),  # where some of the state is off chip
        *(pytest.param(config, HOPPER, marks=pytest.mark.slow) for config in (*RULES.values(), *FAMILIES)),
    ],
)
def test_the_kernel_gives_the_cpus_bits_in_the_whole_state(config, chip):
    assert differences(config, Emulated(chip)) == [None, None]


@pytest.mark.slow
def test_tensor_cores_are_close_but_not_exact():
    machine = Emulated(tf32=True, crowded=True)
    assert differences(BENCHMARK, machine, TF32_ROUNDING) == [None, None]
    assert None not in differences(BENCHMARK, machine)


def test_the_emulator_notices_a_missing_barrier(monkeypatch, tmp_path):
    monkeypatch.setenv("TD_DEEP_CACHE", str(tmp_path))
    monkeypatch.setattr(block.Block, "synchronize", lambda *_: None)
    assert any(differences(RULES["emphatic"], Emulated()))


@dataclass(frozen=True)
class Unloaded(Gpu):
    def load(self, code, plan):
        return lambda *_: None


def assembled(config, machine, folder):
    """The PTX, the assembler's report, and the plan."""
    program = engine_on(machine, config, steps=20_000).program
    ptx = machine.bounded(program.code, program.plan).decode()
    (folder / "kernel.ptx").write_text(ptx)
    ptxas = shutil.which("ptxas") if machine.chip.architecture >= 75 else None
    try:
        ptxas = ptxas or next(
            f.locate() for f in importlib.metadata.files("nvidia-cuda-nvcc-cu12") if f.name == "ptxas"
        )
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("needs NVIDIA's assembler")
    command = [ptxas, f"-arch=sm_{machine.chip.architecture}", "-v", "kernel.ptx"]
    return (
        ptx,
        subprocess.run(command, cwd=folder, capture_output=True, text=True, check=True).stderr,
        program.plan,
    )


@pytest.mark.parametrize(
    "machine",
    [
        Unloaded(HOPPER),
        *(
            pytest.param(machine, marks=pytest.mark.slow)
            for machine in (
                *map(Unloaded, (VOLTA, TURING, AMPERE, ADA)),
                *(
                    Unloaded(chip, True, crowded)
                    for chip in (AMPERE, ADA, HOPPER)
                    for crowded in (False, True)
                ),
            )
        ),
    ],
)
def test_the_benchmarks_kernel_assembles_and_does_not_spill(machine, tmp_path):
    ptx, report, plan = assembled(BENCHMARK, machine, tmp_path)
    assert "0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads" in report
    assert ("mma.sync" in ptx) == machine.tf32
    if machine.chip == HOPPER or (machine.chip == AMPERE and machine.crowded):
        assert machine.chip.blocks(plan.scratch_bytes) == 2


@pytest.mark.slow
@pytest.mark.parametrize("chip", [AMPERE, ADA, HOPPER])
@pytest.mark.parametrize(
    "config", ["problem=cartpole rule=pqn", "problem=pendulum rule=sac", "problem=breakout"]
)
def test_nor_do_the_largest_kernels(config, chip, tmp_path, request):
    if (config, chip) == ("problem=breakout", ADA):
        request.applymarker(pytest.mark.xfail(reason="it spills 28 bytes"))
    assert " 0 bytes spill stores" in assembled(config, Unloaded(chip, crowded=True), tmp_path)[1]


def test_division_and_root_without_branches_round_as_the_cpu_does():
    generator = torch.Generator().manual_seed(0)
    any_bits = torch.randint(-(2**31), 2**31, (2, 4096), generator=generator).int().view(torch.float32)
    edges = torch.tensor([0, -0.0, 1, -3, 2**-126, 2**-61, 2**-60, 2**60, 3e38, torch.inf, torch.nan, 1e-30])
    a, b = torch.cat([any_bits, torch.cartesian_prod(edges, edges).T, any_bits.abs() ** 0.3], 1)
    leaves = {"a": a, "b": b, "quotient": a, "root": a}

    def function(leaves):
        return {"quotient": leaves["a"] / leaves["b"], "root": leaves["a"].sqrt()}

    (on_cpu, _), (on_gpu, _) = (run_natively(function, leaves, machine) for machine in MACHINES)
    for name in ("quotient", "root"):
        known = ~on_cpu[name].isnan()
        assert on_gpu[name][~known].isnan().all()
        assert torch.equal(on_gpu[name][known].view(torch.int32), on_cpu[name][known].view(torch.int32))


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [
        RULES["sac"],
        RULES["c51"],
        "problem=baird dtype=float64 schedule=decaying",
        f"problem=breakout {SMALL}",
    ],
)
def test_every_instruction_in_the_ptx_has_a_fixed_rounding(config, tmp_path):
    """The assembler may fuse an addition that names none; and a call would be to some library."""
    ptx, _, _ = assembled(config, Unloaded(TURING), tmp_path)
    arithmetic = set(
        re.findall(r"\b(?:add|sub|mul|mad|fma|div|rcp|sqrt|rsqrt|ex2|lg2)\.[\w.]*f(?:32|64)\b", ptx)
    )
    assert arithmetic
    first_guesses = {"rcp.approx.ftz.f32", "rsqrt.approx.ftz.f32"}  # which division.py corrects
    assert {name for name in arithmetic if ".rn." not in name} <= first_guesses
    assert not re.search(r"\bcall\b", ptx)


@GPU
@pytest.mark.parametrize("config", [BENCHMARK, *RULES.values(), *FAMILIES])
def test_a_real_gpu_gives_the_cpus_bits(config):
    device = torch.device("cuda:0")
    engine, timetable = (
        engine_on(machine_for(device, "float32", 2), config, device),
        members(f"{config} steps=32")[0][0].timetable,
    )
    assert difference(engine, engine_on("native", config), timetable) is None
