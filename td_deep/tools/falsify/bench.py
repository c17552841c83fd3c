"""Train one rule on many small problems at once, and measure how far their values go."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch

from td_deep.assembly.assembler import Assembler, Blueprint
from td_deep.assembly.networks import build_networks, once_in
from td_deep.assembly.sampling import choose_sampling
from td_deep.assembly.task import Task
from td_deep.assembly.wiring import agent_for
from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.core.trees import skeleton, tensorize
from td_deep.engines.base import Engine
from td_deep.engines.lockstep import EagerEngine
from td_deep.problems.simulator import Simulator
from td_deep.runner import memory, routes
from td_deep.runner.loop import Runner
from td_deep.runner.options import Options
from td_deep.runner.plan import CPU_PACK_GB, Pack
from td_deep.tools.falsify.problems import Family, Placeholder, Small

CPU = torch.device("cpu")


class Attempt(NamedTuple):
    problem: Small
    slowdown: int  # what the step size is divided by
    seed: int


class Bench:
    """Batches of one size, in one frame. Code is generated once; each batch only brings new numbers."""

    def __init__(
        self,
        config: Mapping[str, Any],
        family: Family,
        frame: tuple[int, int, int],
        terminal: bool,
        options: Options,
    ) -> None:
        self.family, self.frame, self.terminal, self.options = (
            family,
            frame,
            terminal,
            options,
        )
        sizes = dict(zip(("states", "actions", "features"), frame, strict=True))
        target = f"{Placeholder.__module__}.{Placeholder.__name__}"
        problem = {"_target_": target, **sizes, "sampling": family.sampling, "terminal": terminal}
        self.template = Assembler().build({**config, "problem": problem})
        self.modules: dict[str, Any] = {}  # what the networks of all problems share
        self.seeded = build_networks(self.template.settings, self.template.task, once_in(self.modules))[
            0
        ].seeded
        self.engine: Engine | None = None
        self.shape: Any = None

    def check_memory(self, runs: int) -> None:
        """Twice over, since a new batch is begun beside the old one."""
        needed = (
            2 * memory.need(self.template, *routes.choose(self.template, runs, self.options)).of(runs) / 1e9
        )
        if needed > (limit := self.options.memory_gb or CPU_PACK_GB):
            raise InputError(
                f"memory_gb: a batch of {runs} problems needs about {needed:.3g} GB, and the limit is "
                f"{limit:g}; raise it, or shrink the replay or the network"
            )

    def ratios(self, attempts: Sequence[Attempt], points: Sequence[int]) -> Iterator[Array]:
        """At each of these steps, every run's largest |value| over its level; infinite after an overflow."""
        runner, gamma = self._load(attempts), self.template.settings.training.gamma
        levels = [attempt.problem.level(gamma, self.family.least_ending) for attempt in attempts]
        level = np.maximum(levels, _magnitudes(runner))
        for point in points:
            runner.advance_to(point)
            if runner.errors:
                raise InputError(f"rule: it fails in training: {min(runner.errors.values())}")
            with np.errstate(over="ignore"):
                yield _magnitudes(runner) / level

    def _load(self, attempts: Sequence[Attempt]) -> Runner:
        made: dict[Any, Blueprint] = {}
        for problem, slowdown, _ in attempts:
            if (problem, slowdown) not in made:
                made[problem, slowdown] = self._blueprint(problem, slowdown)
        members = [(made[problem, slowdown], seed) for problem, slowdown, seed in attempts]
        shape = len(members), skeleton(members[0][0].run)
        if self.engine is None or shape != self.shape or not _refill(self.engine, members):
            device, route = routes.choose(members[0][0], len(members), self.options)
            self.engine = routes.start_engine(members, device, route, True, lambda _: None)
            self.shape = shape
        return Runner(Pack(members, self.engine.device, self.engine.route), self.engine)

    def _blueprint(self, problem: Small, slowdown: int) -> Blueprint:
        """The template's monitor serves for all: only its measure of the values is read."""
        settings, model = self.template.settings, problem.padded(self.frame, self.terminal)
        task = Task(Simulator.of(model, settings.dtype), model, None, settings.dtype)
        lr = self.family.step_size(problem, settings.optimizer.lr) / slowdown
        slowed = replace(settings, optimizer=replace(settings.optimizer, lr=lr))
        networks, weights = build_networks(slowed, task, once_in(dict(self.modules)))
        agent = agent_for(slowed, task, choose_sampling(settings, task), networks)
        run = replace(self.template.run, agent=tensorize(agent, settings.dtype))
        return replace(self.template, task=task, run=run, weights=weights)


def _magnitudes(runner: Runner) -> Array:
    runner.measure()
    return runner.views.stats.metrics["max_value"].double().numpy().copy()


def _refill(engine: Engine, members: Sequence[tuple[Blueprint, int]]) -> bool:
    """Whether the engine could take these runs: a table that its own all shared is held only once."""
    runs, seeds = [blueprint.run for blueprint, _ in members], [seed for _, seed in members]
    fresh = EagerEngine(runs, seeds, lambda index: members[index][0].weights(seeds[index]), CPU)
    fresh.prepare(())
    shared = [path for path, leaf in engine.settings.items() if leaf.stride(0) == 0]
    if not all(torch.equal(engine.settings[path], fresh.settings[path]) for path in shared):
        return False
    leaves = engine.settings | engine.state
    for path, leaf in (fresh.settings | fresh.state).items():
        if path not in shared:
            leaves[path].copy_(leaf)
    return True
