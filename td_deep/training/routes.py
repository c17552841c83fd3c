"""Choose the device and the route for a cohort, and start its engine."""

import contextlib
import functools
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Literal

import torch

from td_deep.assembly.assembler import Blueprint
from td_deep.core.errors import InputError
from td_deep.networks.function import ModuleCall
from td_deep.population.batched import CompiledEngine, EagerEngine
from td_deep.population.engine import Engine
from td_deep.population.kernels import fused_apply, why_not_fused
from td_deep.population.native.engine import NativeEngine
from td_deep.population.native.trace import Unsupported
from td_deep.population.phases import BEGIN_TRIAL, PLAY, Run
from td_deep.problems.hosted import Hosted
from td_deep.training.options import Options

RUNS_PER_CORE = 4  # with fewer, the CPU's cores take a network's step sooner than a GPU launches it
NATIVE_WEIGHTS = 2_000_000  # beyond this, the matrices outgrow the cache that generated code relies on
STEPS_WORTH_COMPILING = 5000


def check_device(options: Options) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", options.device):
        raise InputError(f"device: should be auto, cpu, cuda or cuda:N, not {options.device!r}")
    if options.device.startswith("cuda"):
        if options.route == "native":
            raise InputError("route: native code runs on the CPU only")
        if int(options.device.partition(":")[2] or 0) >= torch.cuda.device_count():
            raise InputError(
                f"device: {options.device} was asked for, but PyTorch finds {torch.cuda.device_count()} GPUs"
            )


def choose(blueprint: Blueprint, runs: int, options: Options, number: int = 0) -> tuple[torch.device, str]:
    """Packs take turns on the visible GPUs, by their `number`."""
    hosted, weights = isinstance(blueprint.task.environment, Hosted), weight_count(blueprint)
    name, route = options.device, str(options.route)
    if name == "auto":
        heavy = blueprint.settings.network.deep and (
            runs >= RUNS_PER_CORE * torch.get_num_threads() or weights > 10**5
        )
        on_gpu = (
            torch.cuda.is_available() and not hosted and route != "native" and (heavy or route == "fused")
        )
        name = "cuda" if on_gpu else "cpu"
    device = torch.device(f"cuda:{number % max(torch.cuda.device_count(), 1)}" if name == "cuda" else name)
    if hosted and device.type != "cpu":
        raise InputError("device: a Gymnasium environment steps on the host, so use device=cpu")
    if route == "auto":
        route = (
            "native"
            if device.type == "cpu" and weights <= NATIVE_WEIGHTS
            else _batched_route(blueprint, device)
        )
    if route == "compiled" and device.type == "cpu" and not _has_compiler():
        raise InputError("route: compiling for the CPU needs a C++ compiler; route=native needs none")
    if route == "fused":
        settings = blueprint.settings
        reason = why_not_fused(module_of(blueprint.run), settings.training.batch_size or 1, settings.dtype)
        if reason is None and device.type == "cpu" and os.environ.get("TRITON_INTERPRET") != "1":
            reason = "it needs a GPU"
        if reason is not None:
            raise InputError(f"route: fused does not apply: {reason}")
    return device, route


def module_of(run: Run) -> torch.nn.Module:
    call = run.agent.network.call
    assert isinstance(call, ModuleCall)
    return call.module


def weight_count(blueprint: Blueprint) -> int:
    return sum(weight.numel() for weight in module_of(blueprint.run).parameters())


def _has_compiler() -> bool:
    return shutil.which(os.environ.get("CXX", "g++")) is not None


def _batched_route(blueprint: Blueprint, device: torch.device) -> str:
    can_compile = device.type == "cuda" or _has_compiler()
    return "compiled" if can_compile and blueprint.timetable.steps >= STEPS_WORTH_COMPILING else "eager"


def start_engine(
    members: Sequence[tuple[Blueprint, int]],
    device: torch.device,
    route: str,
    may_fall_back: bool,
    say: Callable[[str], None],
) -> Engine:
    first = members[0][0]
    runs, seeds = [blueprint.run for blueprint, _ in members], [seed for _, seed in members]
    if route == "fused":
        fused = {id(run): _with_kernels(run, first.settings.training.precision) for run in runs}
        runs = [fused[id(run)] for run in runs]
    # Conditions that share a network share each seed's weights, which are slow to draw.
    draw = functools.lru_cache(maxsize=max(1, 2**24 // weight_count(first)))(first.weights)

    def weights(index: int) -> tuple[dict[str, torch.Tensor], dict[str, torch.Tensor]]:
        blueprint, seed = members[index]
        return draw(seed) if blueprint.task is first.task else blueprint.weights(seed)

    kinds: dict[str, Callable[..., Engine]]
    kinds = {"native": NativeEngine, "compiled": CompiledEngine, "eager": EagerEngine}
    kind = kinds.get(route) or (CompiledEngine if device.type == "cuda" else EagerEngine)
    engine = kind(runs, seeds, weights, device)
    try:
        engine.prepare([*first.timetable.phases(), *(BEGIN_TRIAL + PLAY) * (first.run.evaluator is not None)])
    except Unsupported as reason:
        if not may_fall_back:
            raise
        route = _batched_route(first, device)
        say(f"Native code cannot be generated for {reason}, so this pack takes the {route} route.")
        del engine
        return start_engine(members, device, route, False, say)
    engine.route = route
    return engine


def _with_kernels(run: Run, precision: Literal["float32", "tf32"]) -> Run:
    network = replace(run.agent.network, call=fused_apply(module_of(run), precision))
    return replace(run, agent=replace(run.agent, network=network))


@contextlib.contextmanager
def computing_on(device: torch.device, precision: str) -> Iterator[None]:
    if device.type != "cuda":
        yield
        return
    before = torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = precision == "tf32"
    try:
        with torch.cuda.device(device):
            yield
    finally:
        torch.backends.cuda.matmul.allow_tf32, torch.backends.cudnn.allow_tf32 = before
