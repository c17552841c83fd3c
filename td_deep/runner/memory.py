"""How much memory a pack takes, estimated before anything is allocated."""

import functools
import math
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import psutil
import torch
from torch import Tensor

from td_deep.agent.networks.call import ModuleCall, split_weights
from td_deep.agent.networks.function import ValueFunction
from td_deep.agent.replay.frames import USUAL_EPISODE
from td_deep.assembly.assembler import Blueprint
from td_deep.core.actions import size_of
from td_deep.core.trees import flatten
from td_deep.metrics.tracking import INTERVALS, Interval

LOCKSTEP = ("eager", "compiled")  # routes on which every run of a pack takes every step at once
PASSES = 3  # copies of a batch's activations in an update: forward, backward, and the bootstrap's


class Need(NamedTuple):
    """Bytes."""

    held: int  # by each run: replay, weights, optimizer state and logs
    working: int  # during an update
    at_once: float  # how many runs may be in an update together

    def of(self, runs: int) -> int:
        return runs * self.held + int(min(runs, self.at_once)) * self.working

    def most_runs(self, limit: float) -> int:
        together = limit // (self.held + self.working)
        if together >= self.at_once:
            return int((limit - self.at_once * self.working) // self.held)
        return int(together)


@functools.cache
def machine_bytes() -> float:
    """Of memory, or less where a container has a limit."""
    limit = Path("/sys/fs/cgroup/memory.max")
    allowed = limit.read_text().strip() if limit.exists() else "max"
    return min(psutil.virtual_memory().total, math.inf if allowed == "max" else int(allowed))


def _step_bytes(blueprint: Blueprint, observations: float) -> float:
    settings, task, hidden = blueprint.settings, blueprint.task, blueprint.run.agent.actor.hidden_size
    numbers = 3 + size_of(task.environment.actions) * settings.rule.continuous + hidden
    return observations * task.observation.nbytes + settings.dtype.itemsize * numbers + 19 + 8 * bool(hidden)


def replay_bytes(blueprint: Blueprint) -> int:
    frames = blueprint.task.environment.frames
    observations = 2 if frames == 1 else (1 + 1 / USUAL_EPISODE) / frames
    return int(blueprint.run.agent.source.stored_steps() * _step_bytes(blueprint, observations))


def need(blueprint: Blueprint, device: torch.device, route: str) -> Need:
    settings, source, timetable = blueprint.settings, blueprint.run.agent.source, blueprint.timetable
    number, transition = settings.dtype.itemsize, int(_step_bytes(blueprint, 2))
    hidden = blueprint.run.agent.actor.hidden_size
    history = 1 + (settings.replay.burn_in + settings.replay.unroll) * bool(hidden)
    weights = blueprint.run.agent.weight_count * number
    logs = 2 * 8 * (16 + (64 if blueprint.task.model else 0)) * (timetable.steps // timetable.log_every + 2)
    logs += 8 * INTERVALS * len(Interval._fields) + 16 * (settings.training.episodes or 0)
    rows, width = source.batch_shape()
    activations = history * (activation_bytes(blueprint) + 8 * number * hidden)
    # An n-step return looks at the values of one step of each window; the others may look at all.
    looked_at = width if hasattr(settings.rule, "lam") else 1
    working = 6 * weights + rows * (4 * width * history * transition + (PASSES + looked_at) * activations)
    # Acting looks at every environment, and a rollout is prepared all at once.
    working = max(working, (timetable.train_every if timetable.prepares else timetable.envs) * activations)
    at_once = torch.get_num_threads() if route not in LOCKSTEP and device.type == "cpu" else float("inf")
    return Need(replay_bytes(blueprint) + 8 * weights + logs, working, at_once)


def activation_bytes(blueprint: Blueprint) -> int:
    """Of a pass through the run's networks, for one observation."""
    agent, settings = blueprint.run.agent, blueprint.settings
    inputs = math.prod(blueprint.task.input_shape) * (not settings.network.reads_state_index)
    networks = [agent.network, *(extra.network for extra in agent.extras.values())]
    return settings.dtype.itemsize * (inputs + sum(_activations(each, settings.dtype) for each in networks))


def _activations(network: ValueFunction, dtype: torch.dtype) -> int:
    call = network.call
    if call.input_shape is None:
        return call.copies * max(weight.shape[-1] for weight in call.module.parameters())
    return call.copies * _outputs_of_layers(call, dtype)


@functools.lru_cache(maxsize=256)
def _outputs_of_layers(call: ModuleCall, dtype: torch.dtype) -> int:
    """How many numbers the layers give for one input."""
    counts: list[int] = []

    def count(_: object, __: object, output: Tensor) -> None:
        counts.extend(leaf.numel() for leaf in flatten(output).values())

    hooks = [layer.register_forward_hook(count) for layer in call.module.modules()]
    try:
        with torch.no_grad():
            replace(call, copies=1)(
                split_weights(call.module)[1], torch.zeros(1, *call.input_shape or (), dtype=dtype)
            )
    finally:
        for hook in hooks:
            hook.remove()
    return sum(counts)
