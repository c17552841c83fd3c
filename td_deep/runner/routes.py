"""Choose the device and the route for a cohort, and start an engine there that has passed its check."""

import functools
import os
import re
import shutil
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import torch

from td_deep.assembly.assembler import Blueprint
from td_deep.compiler.graph import Unsupported
from td_deep.core.errors import InputError, one_line
from td_deep.engines.base import Engine
from td_deep.runner import engines, estimates, gpus
from td_deep.runner.options import Options

if TYPE_CHECKING:
    from td_deep.runner.plan import Pack

NATIVE_WEIGHTS = 20_000_000  # on a CPU; more than any built-in default has
STEPS_WORTH_COMPILING = 5000


def check_device(options: Options) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", options.device):
        raise InputError(f"device: should be auto, cpu, cuda or cuda:N, not {options.device!r}")
    found = torch.cuda.device_count() if options.device.startswith("cuda") else 1
    if int(options.device.partition(":")[2] or 0) >= found:
        raise InputError(f"device: {options.device} was asked for, but PyTorch finds {found} GPUs")


def choose(blueprint: Blueprint, runs: int, options: Options, number: int = 0) -> tuple[torch.device, str]:
    """Packs take turns on the GPUs that work, by their `number`."""
    work = work_of(blueprint, runs)
    device, route = engines.CPU, str(options.route)
    # Merely asking for a GPU's properties starts its driver, which a small job is spared.
    if options.device != "auto" or estimates.on_cpu(work) > estimates.GPU_START:
        candidates = gpus.usable(options.device)
        if candidates and (options.device != "auto" or _gpu_is_quicker(work, candidates)):
            device = candidates[number % len(candidates)]
    if route == "auto":
        route = "native" if _suits_native(work, device) else batched_route(blueprint, device)
    if route == "compiled" and device.type == "cpu" and not _has_compiler():
        raise InputError("route: compiling for the CPU needs a C++ compiler; route=native needs none")
    return device, route


def why_no_gpu(packs: Sequence["Pack"], options: Options) -> str | None:
    """If this machine has a GPU, and `auto` gave it none of these packs."""
    if options.device != "auto" or gpus.lost or any(pack.device.type == "cuda" for pack in packs):
        return None
    if not gpus.named("auto"):
        has_driver = shutil.which("nvidia-smi") and os.environ.get("CUDA_VISIBLE_DEVICES") is None
        return f"No GPU is used, since PyTorch {torch.__version__} finds none." if has_driver else None
    longest = max((work_of(pack.first, len(pack.members)) for pack in packs), key=estimates.on_cpu)
    on_cpu = estimates.on_cpu(longest)
    on_gpu = _on_gpus(longest, gpus.named("auto")) if on_cpu > estimates.GPU_START else estimates.GPU_START
    return (
        f"The GPU stays idle: the longest pack should take about {max(on_cpu, 0.1):,.1f} s on the CPU, and "
        f"{on_gpu:,.1f} s or more there, with its start. device=cuda uses it anyway."
    )


def fewest_packs(device: torch.device, runs: int, options: Options) -> int:
    """Every GPU that a cohort can keep busy gets a pack."""
    if device.type != "cuda":
        return 1
    return min(len(gpus.usable(options.device)), -(-runs // gpus.card(device).multiprocessors))


def work_of(blueprint: Blueprint, runs: int) -> estimates.Work:
    agent, timetable = blueprint.run.agent, blueprint.timetable
    rounds = timetable.steps // timetable.envs * blueprint.task.environment.on_host
    products = sum(each.network.call.products for each in agent.trainables.values())
    return estimates.Work(
        runs, timetable.updates, agent.weight_count, agent.source.batch_shape()[0], products, rounds
    )


def _on_gpus(work: estimates.Work, devices: Sequence[torch.device]) -> float:
    card, share = gpus.card(devices[0]), work._replace(runs=-(-work.runs // len(devices)))
    return min(estimates.on_gpu(share, card), estimates.in_lockstep(share, card))


def _gpu_is_quicker(work: estimates.Work, devices: Sequence[torch.device]) -> bool:
    return _on_gpus(work, devices) < estimates.on_cpu(work)


def _suits_native(work: estimates.Work, device: torch.device) -> bool:
    """Only generated code gives the same bits everywhere, so another route must be clearly quicker."""
    if device.type == "cpu":
        return work.weights <= NATIVE_WEIGHTS
    native, lockstep = (time(work, gpus.card(device)) for time in (estimates.on_gpu, estimates.in_lockstep))
    return work.weights <= estimates.ON_CHIP_WEIGHTS or native < estimates.CAUTION * lockstep


def _has_compiler() -> bool:
    return shutil.which(os.environ.get("CXX", "g++")) is not None


def batched_route(blueprint: Blueprint, device: torch.device) -> str:
    can_compile = device.type == "cuda" or _has_compiler()
    return "compiled" if can_compile and blueprint.timetable.steps >= STEPS_WORTH_COMPILING else "eager"


def start_engine(
    members: Sequence[tuple[Blueprint, int]],
    device: torch.device,
    route: str,
    may_fall_back: bool,
    say: Callable[[str], None],
) -> Engine:
    """A route that fails its check is left even if the user named it, since its results would be wrong."""
    first = members[0][0]
    # Conditions that share a network share each seed's weights, which are slow to draw.
    draw = functools.lru_cache(maxsize=max(1, 2**24 // first.run.agent.weight_count))(first.weights)

    def weights(index: int) -> tuple[dict[str, torch.Tensor], dict[str, torch.Tensor]]:
        blueprint, seed = members[index]
        return draw(seed) if blueprint.task is first.task else blueprint.weights(seed)

    try:
        return engines.checked(members, weights, device, route)
    except Unsupported as reason:
        if not may_fall_back:
            raise
        why, route = f"Native code cannot be generated for {reason}", batched_route(first, device)
    except engines.Differs as reason:
        if reason.reference == "native":  # the CPU's code is right, and gives the same bits
            raise
        why, route = str(reason), "eager"
    except Exception as error:
        if route != "compiled" or isinstance(error, InputError) or not gpus.responds(device):
            raise
        why, route = f"The compiled route does not work here ({one_line(error)[:200]})", "eager"
    say(f"{why}, so this pack takes the {route} route on {device}.")
    return start_engine(members, device, route, True, say)
