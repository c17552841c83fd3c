"""What a results folder says about itself: its code, its data and its conditions."""

import functools
import json
import textwrap
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import yaml

from td_deep.results.records import Condition
from td_deep.results.storage import FORMAT, parse_versioned, reading


@dataclass(frozen=True)
class Manifest:
    code: str
    conditions: dict[str, Condition] = field(default_factory=dict)
    swept: list[str] = field(default_factory=list)
    exported: list[str] = field(default_factory=list)  # ids that have a TensorBoard run on request

    @classmethod
    def read(cls, path: Path) -> Self:
        with reading(path):
            stored = parse_versioned(path.read_bytes(), path)
            conditions = {
                name: Condition(name, dict(entry["config"]), dict(entry["sources"]))
                for name, entry in stored["conditions"].items()
            }
            return cls(stored["code"], conditions, list(stored["swept"]), list(stored["exported"]))

    def to_json(self) -> str:
        conditions = {c.id: {"config": c.config, "sources": c.sources} for c in self.conditions.values()}
        return json.dumps({"format": FORMAT, **vars(self), "conditions": conditions})

    def to_yaml(self) -> str:
        blocks = [
            f"{c.id}:\n{textwrap.indent(config_yaml(c.config), '  ')}" for c in self.conditions.values()
        ]
        return f"# format {FORMAT}: each condition's resolved config, by its id\n" + "".join(blocks)


def config_yaml(config: dict[str, Any]) -> str:
    """Dumped one top-level key at a time: PyYAML is slow, and a grid repeats a few groups many times."""
    return "".join(_dump(json.dumps({key: value})) for key, value in config.items())


@functools.lru_cache(maxsize=4096)
def _dump(entry: str) -> str:
    return yaml.safe_dump(json.loads(entry), sort_keys=False, allow_unicode=True)
