"""What a results folder says about itself: its conditions, and the code and data of the user's in them."""

import functools
import json
import textwrap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import yaml

from td_deep.results import formats
from td_deep.results.records import AskedAs, Condition
from td_deep.results.storage import FORMAT, parse_versioned, reading

MOST_SEEDS = 10**7


@dataclass(frozen=True)
class Manifest:
    conditions: dict[str, Condition] = field(default_factory=dict)
    swept: list[str] = field(default_factory=list)
    exported: list[str] = field(default_factory=list)  # ids that have a TensorBoard run on request
    seeds: dict[str, list[int]] = field(default_factory=dict)  # asked for so far, by condition
    follow_ups: dict[str, dict[int, int]] = field(default_factory=dict)  # the step, by condition and seed
    relatives: list[str] = field(default_factory=list)  # folders with its runs' parents or branches

    @classmethod
    def read(cls, path: Path) -> Self:
        with reading(path):
            stored = parse_versioned(path.read_bytes(), path)
            conditions = {
                name: Condition(
                    name, formats.current_config(entry["config"]), dict(entry["sources"]), _asked_as(entry)
                )
                for name, entry in stored["conditions"].items()
            }
            seeds = {name: _expanded(ranges) for name, ranges in stored.get("seeds", {}).items()}
            follow_ups = {
                name: {int(seed): int(step) for seed, step in own.items()}
                for name, own in stored.get("follow_ups", {}).items()
            }
            relatives = list(map(str, stored.get("relatives", [])))
            return cls(
                conditions, list(stored["swept"]), list(stored["exported"]), seeds, follow_ups, relatives
            )

    def listing(self, asked: Sequence[Condition], logged: Mapping[str, Any]) -> Self:
        """With these conditions under their present names, and with the diagnostics in `logged`.

        A variant's name leaves the conditions that had it while it stood for other overrides.
        """
        entries = {c.config["variant"]: c.asked_as.entry for c in asked if c.config.get("variant")}
        conditions = dict(self.conditions)
        for name, old in self.conditions.items():
            if entries.get(old.config.get("variant"), old.asked_as.entry) != old.asked_as.entry:
                conditions[name] = replace(old, config=old.config | {"variant": None})
        for new in asked:
            old, config = conditions.get(new.id, new), dict(new.config)
            if not config.get("variant") and old.config.get("variant"):
                config["variant"], new = old.config["variant"], replace(new, asked_as=old.asked_as)
            config |= {"diagnostics": logged[new.id]} if logged.get(new.id) else {}
            conditions[new.id] = replace(new, config=config)
        return replace(self, conditions=conditions)

    def to_json(self) -> str:
        conditions = {
            c.id: {"config": c.config, "sources": c.sources, "asked_as": c.asked_as}
            for c in self.conditions.values()
        }
        seeds = {name: _as_ranges(numbers) for name, numbers in self.seeds.items()}
        return json.dumps({"format": FORMAT, **vars(self), "conditions": conditions, "seeds": seeds})

    def to_yaml(self) -> str:
        blocks = [
            f"{c.id}:\n{textwrap.indent(config_yaml(c.config), '  ')}" for c in self.conditions.values()
        ]
        return f"# format {FORMAT}: each condition's resolved config, by its id\n" + "".join(blocks)


def _asked_as(entry: dict[str, Any]) -> AskedAs:
    keys, *rest = entry.get("asked_as", AskedAs())
    return AskedAs(tuple(map(str, keys)), *(None if each is None else str(each) for each in rest))


def _as_ranges(seeds: list[int]) -> list[list[int]]:
    ranges: list[list[int]] = []
    for seed in seeds:
        if ranges and ranges[-1][1] == seed:
            ranges[-1][1] += 1
        else:
            ranges.append([seed, seed + 1])
    return ranges


def _expanded(ranges: list[list[int]]) -> list[int]:
    if sum(max(stop - start, 0) for start, stop in ranges) > MOST_SEEDS:
        raise ValueError(f"a condition has more than {MOST_SEEDS:,} seeds")
    return [seed for start, stop in ranges for seed in range(start, stop)]


def config_yaml(config: dict[str, Any]) -> str:
    """Dumped one top-level key at a time: PyYAML is slow, and a grid repeats a few groups many times."""
    return "".join(_dump(json.dumps({key: value})) for key, value in config.items())


@functools.lru_cache(maxsize=4096)
def _dump(entry: str) -> str:
    return yaml.safe_dump(json.loads(entry), sort_keys=False, allow_unicode=True)
