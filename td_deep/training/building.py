"""From requests to checked runs: plain ones, longer ones for a follow-up, and branches."""

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from td_deep.assembly import identity, watching
from td_deep.assembly.assembler import Assembler, Blueprint
from td_deep.assembly.loading import validated
from td_deep.core.trees import skeleton
from td_deep.results.records import Condition
from td_deep.training.options import Options, Request

Member = tuple[Blueprint, int]  # a condition and a seed


@dataclass(frozen=True)
class Asked:
    """Every distinct run, by id."""

    runs: dict[str, Member]
    follow_ups: dict[str, int]


class Builder:
    def __init__(self) -> None:
        self.assembler = Assembler()
        self._rule_metrics: dict[Hashable, tuple[str, ...]] = {}
        self._longer: dict[tuple[str, int], Blueprint] = {}

    def build(self, config: Mapping[str, Any]) -> Blueprint:
        blueprint = self.assembler.build(config)
        run, kind = blueprint.run, skeleton(blueprint.run.agent.rule)
        if kind not in self._rule_metrics:
            self._rule_metrics[kind] = watching.rule_metrics(run, *blueprint.weights(0))
        if names := self._rule_metrics[kind]:
            blueprint = replace(blueprint, run=watching.logging_also(run, names))
        return blueprint

    def longer(self, condition: Condition, times: int) -> Blueprint:
        """Still that condition, but with room to go on for so many times its horizon, unlogged."""
        if (condition.id, times) not in self._longer:
            config = condition.config
            horizon = {key: config[key] and config[key] * times for key in ("steps", "episodes")}
            blueprint = self.build(config | horizon | {"diagnostics": {"snapshots": 0}})
            self._longer[condition.id, times] = replace(blueprint, condition=condition)
        return self._longer[condition.id, times]

    def read(self, requests: Iterable[Request], follow_up: int = 1) -> Asked:
        """All bad input is found here, before anything is written."""
        blueprints: dict[str, Blueprint] = {}
        asked = Asked({}, {})
        for request in requests:
            blueprint = self.build(request.config)
            blueprint = blueprints.setdefault(blueprint.condition.id, blueprint)
            times = follow_up
            if request.follow_up not in (None, follow_up):
                times = validated(Options, {"follow_up": request.follow_up}).follow_up
            for seed in request.seeds:
                run_id = identity.run_id(blueprint.condition.id, seed)
                asked.runs[run_id] = blueprint, seed
                asked.follow_ups[run_id] = max(times, asked.follow_ups.get(run_id, 1))
        return asked
