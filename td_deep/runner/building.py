"""From requests to checked runs: plain ones, longer ones for a follow-up, and branches."""

import copy
import functools
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

from td_deep.assembly import identity
from td_deep.assembly.assembler import Assembler, Blueprint
from td_deep.assembly.loading import validated
from td_deep.core.errors import InputError
from td_deep.core.settings import Natural
from td_deep.results.records import Condition
from td_deep.runner.options import Options, Request

Member = tuple[Blueprint, int]  # a condition and a seed


HORIZON = ("steps", "episodes")
# Settings that name code or data.
INPUTS = (
    *(("problem", key) for key in ("_target_", "id", "game", "path", "arguments", "files")),
    *(("network", "module"), ("replay", "path")),
)


@dataclass(frozen=True)
class Parent:
    """Where a branch comes from."""

    run: str
    step: Natural
    config: dict[str, Any]
    training_id: str = ""


def training_id_of(condition: Condition) -> str:
    """What conditions have in common if they differ only in how long their runs last."""
    config: dict[str, Any] = condition.config | {
        "steps": None,
        "episodes": condition.config["episodes"] is not None,
    }
    if "parent" in config:
        config["parent"] = {key: config["parent"][key] for key in ("training_id", "step")}
    return identity.condition_id(config, condition.sources)


def refuse_changes_of_input(branch: Mapping[str, Any], parent: Mapping[str, Any]) -> None:
    for group, key in INPUTS:
        if key in parent[group] and branch[group].get(key) != parent[group][key]:
            raise InputError(f"{group}.{key}: a branch keeps its parent's problem, data and network class")


@dataclass(frozen=True)
class Asked:
    """Every distinct run, by id."""

    runs: dict[str, Member]
    follow_ups: dict[str, int]


class Builder:
    def __init__(self) -> None:
        self.assembler = Assembler()
        self._parents: dict[str, Blueprint] = {}
        self._longer: dict[tuple[str, int], Blueprint] = {}

    def build(self, config: Mapping[str, Any]) -> Blueprint:
        blueprint = self.assembler.build({key: value for key, value in config.items() if key != "parent"})
        return blueprint if config.get("parent") is None else self._as_branch(blueprint, config["parent"])

    def parent_of(self, config: Mapping[str, Any]) -> Blueprint:
        """Made to fit its branch, from which alone it takes the names of code and data."""
        inherited = copy.deepcopy(config["parent"]["config"])
        for group, key in INPUTS:
            if isinstance(inherited.get(group), dict):
                inherited[group].pop(key, None)
                inherited[group] |= {key: config[group][key]} if key in config[group] else {}
        inherited |= {key: config[key] for key in (*HORIZON, "diagnostics")}
        if (text := repr(inherited)) not in self._parents:
            self._parents[text] = self.build(inherited)
        return self._parents[text]

    def _as_branch(self, blueprint: Blueprint, link: Any) -> Blueprint:
        own = blueprint.condition
        link = asdict(validated(Parent, link if isinstance(link, Mapping) else {}, "parent."))
        if link["step"] >= own.config["steps"]:
            raise InputError(f"steps: must be above {link['step']:,}, the step that the branch starts from")
        if link["step"] < (earliest := (link["config"].get("parent") or {}).get("step", 0)):
            raise InputError(f"--at: the parent is itself a branch, which began at step {earliest:,}")
        parent = self.parent_of(own.config | {"parent": link})
        link["training_id"], sources = (
            training_id_of(parent.condition),
            parent.condition.sources | own.sources,
        )
        computation = functools.cache(
            lambda: identity.digest("", [blueprint.computation(), parent.computation()])
        )
        if identity.COMPUTATION in sources:
            sources[identity.COMPUTATION] = computation()
        origin = {key: link[key] for key in ("training_id", "step")}
        name = identity.condition_id(own.config | {"parent": origin}, sources)
        condition = Condition(name, own.config | {"parent": link}, sources)
        return replace(blueprint, condition=condition, computation=computation, parent=parent)

    def longer(self, condition: Condition, times: int) -> Blueprint:
        """Still that condition, but with room to go on for so many times its horizon, unlogged."""
        if (condition.id, times) not in self._longer:
            config = condition.config
            horizon = {key: config[key] and config[key] * times for key in HORIZON}
            blueprint = self.build(config | horizon | {"diagnostics": {"snapshots": 0}})
            self._longer[condition.id, times] = replace(blueprint, condition=condition)
        return self._longer[condition.id, times]

    def read(self, requests: Iterable[Request], follow_up: int = 1) -> Asked:
        """All bad input is found here, before anything is written."""
        blueprints: dict[str, Blueprint] = {}
        asked = Asked({}, {})
        for request in requests:
            blueprint = self.build(request.config)
            blueprint = replace(blueprint, condition=replace(blueprint.condition, asked_as=request.asked_as))
            blueprint = blueprints.setdefault(blueprint.condition.id, blueprint)
            times = follow_up
            if request.follow_up not in (None, follow_up):
                times = validated(Options, {"follow_up": request.follow_up}).follow_up
            for seed in request.seeds:
                run_id = identity.run_id(blueprint.condition.id, seed)
                asked.runs[run_id] = blueprint, seed
                asked.follow_ups[run_id] = max(times, asked.follow_ups.get(run_id, 1))
        return asked
