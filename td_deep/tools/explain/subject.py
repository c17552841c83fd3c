"""The run that is being explained."""

import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from td_deep.assembly.assembler import Blueprint
from td_deep.assembly.sampling import Sampling, choose_sampling
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.core.errors import InputError
from td_deep.results.packs import StoredRun
from td_deep.results.records import Condition
from td_deep.results.results import Results
from td_deep.runner.building import Builder
from td_deep.tools.citing.trust import refuse_foreign_code
from td_deep.tools.explain.pacing import followed
from td_deep.tools.repeating import require_same_sources


@dataclass(frozen=True)
class Subject:
    results: Results
    run: StoredRun
    blueprint: Blueprint
    builder: Builder

    @classmethod
    def of(cls, results: Results, run: StoredRun) -> "Subject":
        builder, stored = Builder(), results.conditions[run.row["condition"]]
        blueprint = builder.build(stored.config)
        require_same_sources(blueprint, stored.sources, check=True)
        return cls(results, run, blueprint, builder)

    @property
    def stored(self) -> Condition:
        return self.results.conditions[self.run.row["condition"]]

    @property
    def condition(self) -> Condition:
        """With the settings that came after it was stored."""
        return replace(self.blueprint.condition, asked_as=self.stored.asked_as)

    @property
    def settings(self) -> Settings:
        return self.blueprint.settings

    @property
    def task(self) -> Task:
        return self.blueprint.task

    @cached_property
    def sampling(self) -> Sampling:
        return choose_sampling(self.settings, self.task)

    @property
    def seed(self) -> int:
        return int(self.run.row["seed"])

    @property
    def first_step(self) -> int:
        """Of its own: what a branch did before is its parent's."""
        return int((self.stored.config.get("parent") or {}).get("step", 0))

    @property
    def crossed_at(self) -> int:
        return int(self.run.row["followed_diverged_at"])

    @property
    def was_followed(self) -> bool:
        """Whether it blew up only in a follow-up."""
        return bool(np.isnan(self.run.row["diverged_at"]))

    @cached_property
    def config(self) -> dict[str, Any]:
        """From the first step, and for as long as it took to show the blow-up."""
        config = copy.deepcopy({k: v for k, v in self.condition.config.items() if k != "parent"})
        times = -(-self.run.row["followed_to"] // self.run.row["steps"]) if self.was_followed else 1
        return followed(config, int(times))

    @property
    def names_code(self) -> bool:
        try:
            refuse_foreign_code([self.stored])
        except InputError:
            return True
        return False

    def other_seeds(self, start: int, stop: int) -> list[int]:
        """Its own seed was chosen because it blew up, and would flatter any change."""
        return [(self.seed + 1 + offset) % 2**62 for offset in range(start, stop)]
