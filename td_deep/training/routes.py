"""Choose the device and the route for a cohort, and start an engine there that has passed its check."""

import contextlib
import functools
import os
import re
import shutil
from collections.abc import Callable, Iterator, Sequence

import torch

from td_deep.assembly.assembler import Blueprint
from td_deep.core.errors import InputError, one_line
from td_deep.population.engine import Engine
from td_deep.population.native.gpu.driver import DriverError
from td_deep.population.native.graph import Unsupported
from td_deep.training import engines, estimates
from td_deep.training.options import Options

NATIVE_WEIGHTS = 2_000_000  # beyond this, the matrices outgrow the cache that generated code relies on
STEPS_WORTH_COMPILING = 5000
TYPICAL_MULTIPROCESSORS = 100  # for a plan made where there is no GPU


def check_device(options: Options) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", options.device):
        raise InputError(f"device: should be auto, cpu, cuda or cuda:N, not {options.device!r}")
    found = torch.cuda.device_count() if options.device.startswith("cuda") else 1
    if int(options.device.partition(":")[2] or 0) >= found:
        raise InputError(f"device: {options.device} was asked for, but PyTorch finds {found} GPUs")


def choose(blueprint: Blueprint, runs: int, options: Options, number: int = 0) -> tuple[torch.device, str]:
    """Packs take turns on the visible GPUs, by their `number`."""
    hosted, work = blueprint.task.environment.on_host, _work(blueprint, runs)
    name, route = options.device, str(options.route)
    if name == "auto":
        on_cpu = estimates.on_cpu(work) / estimates.CAUTION
        worth_a_look = not hosted and on_cpu > estimates.GPU_START and torch.cuda.is_available()
        name = "cuda" if worth_a_look and on_cpu > min(_gpu_times(work)) else "cpu"
    device = torch.device(f"cuda:{number % max(torch.cuda.device_count(), 1)}" if name == "cuda" else name)
    if hosted and device.type != "cpu":
        raise InputError("device: a Gymnasium environment steps on the host, so use device=cpu")
    if route == "auto":
        route = "native" if _suits_native(work, device) else batched_route(blueprint, device)
    if route == "compiled" and device.type == "cpu" and not _has_compiler():
        raise InputError("route: compiling for the CPU needs a C++ compiler; route=native needs none")
    return device, route


def fewest_packs(device: torch.device, runs: int, options: Options) -> int:
    """Every GPU that a cohort can keep busy gets a pack; or two: one trains while one is logged."""
    if device.type != "cuda":
        return 1
    gpus = 1 if ":" in options.device else max(torch.cuda.device_count(), 1)
    fills = -(-runs // _multiprocessors())
    return 2 * gpus if fills > 4 * gpus else min(gpus, fills)


def _work(blueprint: Blueprint, runs: int) -> estimates.Work:
    agent = blueprint.run.agent
    return estimates.Work(
        runs, blueprint.timetable.updates, agent.weight_count, agent.source.batch_shape()[0]
    )


def _multiprocessors() -> int:
    if not torch.cuda.is_available():
        return TYPICAL_MULTIPROCESSORS
    return torch.cuda.get_device_properties(0).multi_processor_count


def _gpu_times(work: estimates.Work) -> tuple[float, float]:
    return estimates.on_gpu(work, _multiprocessors()), estimates.in_lockstep(work, _multiprocessors())


def _suits_native(work: estimates.Work, device: torch.device) -> bool:
    """Only generated code gives the same bits everywhere, so another route must be clearly quicker."""
    if device.type == "cpu":
        return work.weights <= NATIVE_WEIGHTS
    native, lockstep = _gpu_times(work)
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
    first, cpu = members[0][0], torch.device("cpu")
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
        why, route = (
            str(reason),
            batched_route(first, device) if route == "native" and device != cpu else "eager",
        )
    except (DriverError, torch.AcceleratorError) as reason:
        why = f"The {route} route does not work on {device} ({one_line(reason)})"
        # A fault in a kernel spoils the device for the whole process.
        device, route = (
            (device, batched_route(first, device)) if _responds(device, route) else (cpu, "native")
        )
    say(f"{why}, so this pack takes the {route} route on {device}.")
    return start_engine(members, device, route, True, say)


def _responds(device: torch.device, failed_route: str) -> bool:
    with contextlib.suppress(RuntimeError):
        return failed_route == "native" and bool(torch.ones(1, device=device).item())
    return False


@contextlib.contextmanager
def computing_on(device: torch.device) -> Iterator[None]:
    """A stream of the pack's own lets small packs share a GPU."""
    if device.type != "cuda":
        yield
        return
    with torch.cuda.device(device), torch.cuda.stream(torch.cuda.Stream(device)):
        yield
