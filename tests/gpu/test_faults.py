"""Nothing that goes wrong on a GPU fails a run, or loses a checkpoint."""

import itertools
import random
import signal
import weakref
from dataclasses import dataclass
from types import SimpleNamespace

import pytest
import torch

import td_deep
from td_deep.compiler import program
from td_deep.compiler.gpu import driver
from td_deep.engines.lockstep import CompiledEngine
from td_deep.engines.native import NativeEngine
from td_deep.results.folder import Folder
from td_deep.runner import engines, outcome
from td_deep.runner.loop import Runner
from tests.gpu.test_as_on_the_cpu import DQN, UNDECIDED, places
from tests.stand_in.driver import Quick
from tests.support import assert_same_results, command, run_into, slow

SWEEP = f"{UNDECIDED} follow_up=4 pack_size=2 diagnostics.log_every=50"
CALLS = (
    *("cuInit", "cuDeviceGet", "cuDeviceGetAttribute", "cuDriverGetVersion"),
    *("cuModuleLoadData", "cuModuleGetFunction", "cuFuncSetAttribute", "cuLaunchKernel"),
)


@pytest.fixture(scope="module")
def on_cpu(tmp_path_factory):
    results = run_into(tmp_path_factory.mktemp("cpu"), f"{SWEEP} device=cpu")
    assert (results.runs["followed_to"] > results.runs["steps"]).any()
    return results


def fail_at(monkeypatch, owner, name, number, fail):
    """`fail` comes just before that call, and may raise. The list says whether it came."""
    usual, calls, came = getattr(owner, name), itertools.count(), []

    def failing(*arguments, **options):
        if next(calls) == number:
            came.append(True)
            fail()
        return usual(*arguments, **options)

    monkeypatch.setattr(owner, name, failing)
    return came


def refuse(monkeypatch, gpu, name, number, sticky):
    from cuda.bindings.driver import CUresult

    api, calls = driver._api(), itertools.count()
    usual, came = getattr(api, name), []

    def refusing(*arguments):
        if next(calls) != number:
            return usual(*arguments)
        came.append(True)
        gpu.spoiled.update([gpu.thread.device] * sticky)
        return CUresult.CUDA_ERROR_LAUNCH_FAILED if sticky else CUresult.CUDA_ERROR_INVALID_VALUE, None

    monkeypatch.setattr(api, name, refusing, raising=False)
    return came


def assert_survives(td, on_cpu, device="cuda"):
    status, _, said = td(*SWEEP.split(), f"device={device}", "out=o")
    assert (status, said.count("failed")) == (0, 1), said
    assert_same_results(td_deep.load("o"), on_cpu)
    assert not Folder("o").path.joinpath("checkpoints").exists() or not any(
        Folder("o").path.glob("checkpoints/*")
    )


@pytest.mark.parametrize("sticky", [False, True])
@pytest.mark.parametrize("name", CALLS)
@pytest.mark.ci
def test_an_error_of_each_driver_call(td, stand_in, monkeypatch, on_cpu, name, sticky):
    came = refuse(monkeypatch, stand_in(), name, 0, sticky)
    assert_survives(td, on_cpu)
    assert came


@pytest.mark.parametrize("seed", [*range(4), *map(slow, range(4, 40))])
@pytest.mark.ci
def test_a_fault_at_any_launch_or_between_two(td, stand_in, monkeypatch, on_cpu, seed):
    """A kernel's fault shows at whatever the host does next."""
    gpu, draw = stand_in(gpus=1 + seed // 3 % 2), random.Random(seed)
    run_into("counted", f"{SWEEP} device=cuda")
    if seed % 3:
        came = refuse(
            monkeypatch, gpu, "cuLaunchKernel", draw.randrange(len(gpu.launches) // 2), seed % 3 == 1
        )
    else:
        number = draw.randrange(gpu.counts["calls"] * 3 // 4)
        came = fail_at(monkeypatch, gpu, "use", number, lambda: gpu.spoiled.add(gpu.thread.device))
    assert_survives(td, on_cpu)
    assert came


def test_the_other_gpu_takes_over(td, stand_in, on_cpu):
    stand_in(gpus=2).spoiled.add(0)
    assert_survives(td, on_cpu)
    assert places(td_deep.load("o")) == {(True, "native")}


@pytest.mark.usefixtures("gpu")
@pytest.mark.ci
def test_the_cpu_goes_on_from_the_gpus_checkpoint(train, tmp_path, monkeypatch):
    config = f"{DQN} steps=400 seeds=2 diagnostics.snapshots=4"
    due, advance, steps = train(f"{config} device=cpu"), Runner.advance_toward, {"cpu": [], "cuda": []}

    def advance_until_it_fails(session, *arguments):
        steps[session.engine.device.type].append(session.step)
        if session.step >= 200 and session.engine.device.type == "cuda":
            raise ZeroDivisionError
        advance(session, *arguments)

    monkeypatch.setattr(Runner, "advance_toward", advance_until_it_fails)
    assert_same_results(run_into(tmp_path / "o", f"{config} device=cuda checkpoint_seconds=0"), due)
    assert steps["cpu"][0] == steps["cuda"][-1]


@pytest.mark.usefixtures("gpu")
@pytest.mark.ci
def test_a_run_that_fails_on_the_cpu_too_keeps_its_checkpoint(tmp_path, monkeypatch):
    config = "problem=baird steps=300 device=cuda checkpoint_seconds=0"
    with monkeypatch.context() as patch:
        patch.setattr(outcome, "judged", None)
        assert run_into(tmp_path, config).runs["verdict"].tolist() == ["failed"]
    assert [file.label.step > 290 for file in Folder(tmp_path).states()] == [True]
    assert not any(tmp_path.glob("progress/*"))
    assert run_into(tmp_path, config).runs["verdict"].tolist() != ["failed"]


def test_a_fault_does_not_swallow_ctrl_c(tmp_path, stand_in, monkeypatch):
    gpu = stand_in()
    fail_at(monkeypatch, Runner, "advance_toward", 9, lambda: (signal.raise_signal(2), gpu.spoiled.add(0)))
    with pytest.raises(KeyboardInterrupt):
        run_into(tmp_path, "problem=baird steps=300 device=cuda")


@pytest.mark.usefixtures("gpu")
@pytest.mark.parametrize(("room", "where"), [(70, True), (10, False)])
@pytest.mark.ci
def test_a_gpu_that_others_have_nearly_filled_takes_what_fits(train, tmp_path, monkeypatch, room, where):
    config, rows = "problem=baird steps=50 seeds=200", program.Program.rows

    def rows_if_room(self, count, device):
        if device.type == "cuda" and count > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        return rows(self, count, device)

    monkeypatch.setattr(program.Program, "rows", rows_if_room)
    results = run_into(tmp_path / "o", f"{config} device=cuda")
    assert places(results) == {(where, "native")}
    assert_same_results(results, train(f"{config} device=cpu"))


@pytest.mark.usefixtures("gpu")
def test_the_attempt_that_ran_out_of_memory_gives_its_own_back(tmp_path, monkeypatch):
    engines_made, prepare = [], NativeEngine.prepare

    def prepare_if_room(engine, phases):
        prepare(engine, phases)
        engines_made.append(weakref.ref(engine))
        if sum(each().count for each in engines_made if each() and each().device.type == "cuda") > 100:
            raise driver.DriverError("cuModuleLoadData gave CUDA_ERROR_OUT_OF_MEMORY")

    monkeypatch.setattr(NativeEngine, "prepare", prepare_if_room)
    results = run_into(tmp_path, "problem=baird steps=50 seeds=200 device=cuda")
    assert (places(results), len(results.provenance)) == ({(True, "native")}, 2)


@dataclass(frozen=True, repr=False)
class Miscalculating(Quick):
    def __repr__(self):
        return "wrong"

    def generate(self, job):
        text, plan = super().generate(job)
        return text.replace("fsub float", "fadd float"), plan


@pytest.mark.ci
def test_a_kernel_that_differs_is_never_used(td, stand_in, monkeypatch, on_cpu):
    stand_in()
    monkeypatch.setattr(engines, "Gpu", Miscalculating)
    assert_survives(td, on_cpu)
    assert places(td_deep.load("o")) == {(False, "native")}


@pytest.mark.usefixtures("gpu")
@pytest.mark.ci
def test_packs_generate_and_check_a_kernel_once(train, monkeypatch, tmp_path):
    monkeypatch.setenv("TD_DEEP_CACHE", str(tmp_path / "cache"))
    generated, checked, generate, difference = [], [], program._generate, engines.difference
    monkeypatch.setattr(program, "_generate", lambda *a: generated.append(repr(a[2])) or generate(*a))
    monkeypatch.setattr(engines, "difference", lambda *a: checked.append(1) or difference(*a))
    assert len(train("problem=baird steps=40 seeds=6 pack_size=2 device=cuda").provenance) == 3
    train("problem=baird steps=40 device=cuda")
    assert (len(generated), len(checked)) == (len(set(generated)), 1)


@pytest.mark.usefixtures("gpu")
def test_where_nothing_can_be_compiled_the_route_is_eager(td, monkeypatch):
    monkeypatch.setattr(CompiledEngine, "make", lambda *_: __import__("triton_that_is_not_there"))
    status, _, said = td("problem=baird", "steps=20", "device=cuda", "route=compiled", "out=o")
    assert (status, places(td_deep.load("o")), "triton" in said) == (0, {(True, "eager")}, True)


@pytest.mark.parametrize("emulated", [False, slow(True)])
@pytest.mark.parametrize("optimizer", ["adam", "sgd"])
@pytest.mark.parametrize("times", [1, 0, -1, 5])
@pytest.mark.ci
def test_the_check_of_tf32_notices_a_wrong_step_size(
    train, stand_in, monkeypatch, times, optimizer, emulated
):
    stand_in(emulated=emulated)
    monkeypatch.setattr(
        engines, "cache", SimpleNamespace(key=lambda *parts: parts, read={}.get, write={}.get)
    )
    prepare = NativeEngine.prepare

    def prepare_wrongly(engine, phases):
        prepare(engine, phases)
        engine.settings["run/agent/optimizer/lr"] *= times if engine.device.type == "cuda" else 1

    monkeypatch.setattr(NativeEngine, "prepare", prepare_wrongly)
    network = "problem=cartpole" if emulated else DQN
    config = f"{network} optimizer={optimizer} optimizer.lr=0.001 precision=tf32 steps=120 device=cuda"
    if times == 1:
        assert places(train(f"{config} diagnostics.evaluation_cap=9")) == {(True, "native")}
    else:
        with pytest.raises(engines.Differs, match="weights"):
            train(config)


SPOILS_THE_GPU = """
import torch
from td_deep.cli import main
from td_deep.runner.loop import Runner

advance = Runner.advance_toward

def advance_or_spoil(session, *arguments):
    if session.step == 100 and session.engine.device.type == "cuda":
        torch.zeros(1, device="cuda")[torch.full((1,), 9, device="cuda")]
    advance(session, *arguments)

Runner.advance_toward = advance_or_spoil
main()
"""


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_real_gpu_that_a_failed_assertion_has_spoiled(tmp_path, on_cpu):
    (tmp_path / "spoiling.py").write_text(SPOILS_THE_GPU)
    done = command(*SWEEP.split(), "device=cuda", "out=o", cwd=tmp_path, module="spoiling")
    assert (done.returncode, done.stderr.count("has failed"), "Traceback" in done.stderr) == (0, 1, False)
    assert_same_results(td_deep.load(tmp_path / "o"), on_cpu)
