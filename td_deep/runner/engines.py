"""Start a route's engine, and compare it with one that is trusted, wherever no test has done so."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from td_deep.assembly.assembler import Blueprint
from td_deep.compiler import cache
from td_deep.compiler.cpu.machine import Processor
from td_deep.compiler.gpu import driver
from td_deep.compiler.gpu.machine import Gpu
from td_deep.compiler.machine import Machine
from td_deep.core import python_lock
from td_deep.core.trees import Weights, with_children
from td_deep.engines.base import Engine
from td_deep.engines.comparison import difference
from td_deep.engines.lockstep import CompiledEngine, EagerEngine
from td_deep.engines.native import NativeEngine
from td_deep.runner import memory

NEWEST_TESTED_TORCH = (2, 14)
ROUNDING = {torch.float32: 1e-4, torch.float64: 1e-9}
TF32_ROUNDING = 0.2  # a unit that is barely on may be off, which changes its whole gradient
MOST_COMPARED_BYTES = 5 * 10**8
CPU = torch.device("cpu")

Members = Sequence[tuple[Blueprint, int]]
Draw = Callable[[int], tuple[Weights, Weights]]


class Differs(Exception):
    def __init__(self, route: str, device: torch.device, reference: str, where: str) -> None:
        super().__init__(f"The {route} route on {device} differs from the CPU's {reference} route in {where}")
        self.reference = reference


def machine_for(device: torch.device, precision: str, runs: int) -> Machine:
    if device.type != "cuda":
        return Processor.here()
    chip, multiprocessors = driver.describe(device)
    tf32 = precision == "tf32" and chip.architecture >= 80
    return Gpu(chip, tf32, crowded=runs > multiprocessors)


def started(members: Members, weights: Draw, device: torch.device, route: str | Machine) -> Engine:
    first = members[0][0]
    arguments = [blueprint.run for blueprint, _ in members], [seed for _, seed in members], weights, device
    if route == "native":
        route = machine_for(device, first.settings.training.precision, len(members))
    engine: Engine
    if isinstance(route, Machine):
        engine, route = NativeEngine(*arguments, machine=route), "native"
    else:
        engine = (CompiledEngine if route == "compiled" else EagerEngine)(*arguments)
        engine.tf32 = first.settings.training.precision == "tf32"
    engine.prepare(
        [*first.timetable.phases(), *first.run.snapshot_phases() * bool(first.timetable.snapshots)]
    )
    engine.route = route
    return engine


def _with_little_replay(blueprint: Blueprint) -> Blueprint:
    agent = blueprint.run.agent
    source = agent.source.miniature(2**62)
    if isinstance(warmup := getattr(source, "warmup", None), torch.Tensor):
        source = with_children(source, {"warmup": 0 * warmup})
    return replace(blueprint, run=replace(blueprint.run, agent=replace(agent, source=source)))


def checked(members: Members, weights: Draw, device: torch.device, route: str) -> Engine:
    """A comparison holds and copies several runs' states, so a very large replay is left out of it."""
    first, seed = members[0]
    is_compared = route == "compiled" or (
        route == "native" and (first.has_own_parts or device.type == "cuda" or _torch_is_newer())
    )
    if is_compared and memory.replay_bytes(first) > MOST_COMPARED_BYTES:
        _checked([(_with_little_replay(first), seed)], weights, device, route)
        return started(members, weights, device, route)
    return _checked(members, weights, device, route)


def _torch_is_newer() -> bool:
    return tuple(map(int, torch.__version__.split(".")[:2])) > NEWEST_TESTED_TORCH


def _checked(members: Members, weights: Draw, device: torch.device, route: str) -> Engine:
    engine, first = started(members, weights, device, route), members[0][0]
    tf32 = device.type == "cuda" and first.settings.training.precision == "tf32"
    rounding = TF32_ROUNDING if tf32 else ROUNDING[first.settings.dtype]

    def compare(reference_route: str, tolerance: float, *remembered_as: object) -> None:
        name = cache.key("passed", reference_route, *remembered_as)
        with python_lock.one_at_a_time(name):
            if remembered_as and cache.read(name) is not None:
                return
            reference = started([members[0]] * 2, lambda _: weights(0), CPU, reference_route)
            if where := difference(engine, reference, first.timetable, tolerance):
                raise Differs(route, device, reference_route, where)
            if remembered_as:
                cache.write(name, b"")

    if route == "compiled" or (route == "native" and first.has_own_parts):
        compare("eager", rounding)
    if isinstance(engine, NativeEngine):
        if _torch_is_newer():
            compare("eager", rounding, engine.program.key, torch.__version__)
        if isinstance(engine.machine, Gpu):
            compare(
                "native",
                0 if engine.machine.exact else rounding,
                engine.program.key,
                engine.representation_program and engine.representation_program.program.key,
                *driver.identity(device),
            )
    return engine
