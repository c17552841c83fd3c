"""Trains trials as ordinary runs, and keeps account of what they cost."""

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from td_deep.assembly import identity
from td_deep.assembly.assembler import Blueprint
from td_deep.results.digits import plural
from td_deep.results.packs import StoredRun
from td_deep.runner import estimates, routes
from td_deep.runner.building import Builder
from td_deep.runner.execute import execute
from td_deep.runner.local import speaker, train_here
from td_deep.runner.options import Options, Request
from td_deep.runner.plan import Pack
from td_deep.tools.explain.pacing import Config
from td_deep.views.publishing import PublishedFolder

# Costs are estimated, and for a fixed machine, so that a command makes the same trials everywhere.
CORES = 2
HOSTED_STEP_SECONDS = 3e-5
CHEAP_SECONDS, CHEAP_SHARE = 1.0, 0.02  # what a closer look may cost: this, or this share of a budget


class Job(NamedTuple):
    name: str
    blueprint: Blueprint
    seeds: Sequence[int]


@dataclass(frozen=True)
class Cost:
    runs: int
    estimated_seconds: float  # on two cores, if none of the runs is stored yet
    seconds: float
    budget: float | None


def run_seconds(blueprint: Blueprint) -> float:
    """One run's share of the time that many take."""
    hosted = HOSTED_STEP_SECONDS * blueprint.timetable.steps * blueprint.task.environment.on_host
    return estimates.on_one_core(routes.work_of(blueprint, 1)) / CORES + hosted


def setup_seconds(blueprint: Blueprint) -> float:
    """Of one condition: tracing, compiling and storing it."""
    return 1.5 if blueprint.settings.network.deep else 0.5


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{math.ceil(seconds)} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:,.0f} hours"


class Lab:
    def __init__(self, path: Path, builder: Builder, options: Options, budget: float | None) -> None:
        self.path, self.builder, self.options, self.budget = path, builder, options, budget
        self.say, self.began = speaker(options).print, time.perf_counter()
        self.spent = 0.0
        self.runs: dict[str, StoredRun] = {}
        self._asked: set[tuple[str, str]] = set()  # a trial that is also a cure is trained in both folders
        self.left_out: list[str] = []  # for lack of budget

    def build(self, config: Config, name: str, episodes: int = 0) -> Blueprint:
        """Logged sparsely, and evaluated only at its end, for so many episodes."""
        logging = {"log_every": None, "snapshots": int(episodes > 0), "evaluation_episodes": episodes}
        diagnostics = config["diagnostics"] | logging | {"metrics": []}
        return self.builder.build(config | {"variant": name, "diagnostics": diagnostics})

    def seconds(self, jobs: Sequence[Job]) -> float:
        """Of those runs that this explanation has not yet asked for."""
        new = ((job.blueprint, self._count_new(job)) for job in jobs)
        return sum(setup_seconds(each) + count * run_seconds(each) for each, count in new if count)

    def _count_new(self, job: Job) -> int:
        return sum((job.name, run_id) not in self._asked for run_id in _ids(job))

    @property
    def cheap_seconds(self) -> float:
        return max(CHEAP_SECONDS, CHEAP_SHARE * (self.budget or 0))

    def affords(self, jobs: Sequence[Job], share: float = 1.0) -> bool:
        """Whether all that is spent then stays within this share of the budget."""
        return self.budget is None or self.spent + self.seconds(jobs) <= share * self.budget

    def within_budget(self, jobs: Sequence[Job], share: float = 1.0) -> list[Job]:
        """Earlier jobs come first."""
        kept: list[Job] = []
        for job in jobs:
            if self.affords([*kept, job], share):
                kept.append(job)
            else:
                self.left_out.append(job.name)
        return kept

    def train(
        self, doing: str, folder: str, jobs: Sequence[Job], route: Any = "auto"
    ) -> list[list[StoredRun]]:
        """The runs of each job."""
        if seconds := self.seconds(jobs):
            count = sum(map(self._count_new, jobs))
            self.say(f"{doing}: {plural(count, 'run')}, about {duration(seconds)}.")
            requests = [Request(job.blueprint.condition.config, job.seeds) for job in jobs]
            options = replace(self.options, out=str(self.path / folder), quiet=True, route=route)
            results = execute(requests, options, ["variant"], launch=self._launch)
            assert results is not None
            self.runs |= results.stored
            self._asked |= {(job.name, run_id) for job in jobs for run_id in _ids(job)}
            self.spent += seconds
        return [[self.runs[run_id] for run_id in _ids(job)] for job in jobs]

    def _launch(self, packs: Sequence[Pack], folder: PublishedFolder, options: Options) -> None:
        """A terminal gets the progress bar. A log has enough in the line for each stage."""
        is_shown = not self.options.quiet and speaker(self.options).is_terminal
        train_here(packs, folder, replace(options, quiet=not is_shown))

    def cost(self) -> Cost:
        return Cost(len(self._asked), self.spent, time.perf_counter() - self.began, self.budget)


def _ids(job: Job) -> list[str]:
    return [identity.run_id(job.blueprint.condition.id, seed) for seed in job.seeds]
