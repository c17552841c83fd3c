"""Which settings differ among conditions, and the names that follow from that."""

import json
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

from td_deep.results.records import Condition


def flatten(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Settings by dotted key. A group's own key holds its name, and a list becomes text."""
    flat = {}
    for key, value in config.items():
        if f"{prefix}{key}" in ("parent.config", "parent.training_id"):  # a branch's parent goes by its id
            continue
        if isinstance(value, Mapping):
            flat.update(flatten(value, f"{prefix}{key}."))
        elif key != "_target_":
            dotted = prefix[:-1] if key == "name" and prefix.count(".") == 1 else f"{prefix}{key}"
            is_list = isinstance(value, list | tuple)
            flat[dotted] = json.dumps(value, separators=(",", ":")) if is_list else value
    return flat


def show(value: Any) -> str:
    """A setting as a user would type it."""
    if value is None or isinstance(value, bool):
        return json.dumps(value)
    return f"{value:.6g}" if isinstance(value, float) else str(value)


def changes(branch: Mapping[str, Any], also: Iterable[str] = ()) -> list[str]:
    """`key=value` for what a branch changed. Of a new choice's own settings, only those in `also`."""
    new, old = ({**config, "parent": None} for config in (branch, branch["parent"]["config"]))
    ours, theirs = flatten(new), flatten(old)
    changed = [key for key, value in ours.items() if key in theirs and value != theirs[key]]
    brought = [key for key in ours if "." in key and key.partition(".")[0] in changed]
    named = (set(changed) - set(brought)) | (set(brought) & set(also))
    return [f"{key}={show(value)}" for key, value in ours.items() if key in named]


def all_changes(branches: Iterable[Mapping[str, Any]], most: int = 6) -> str:
    """Every setting in which some branches differ from their parent, with up to so many of its values."""
    found: dict[str, dict[str, None]] = {}
    for branch in branches:
        ours, theirs = (
            flatten({**c, "parent": None, "variant": None}) for c in (branch, branch["parent"]["config"])
        )
        for key, value in ours.items():
            group = key.partition(".")[0]
            if key in theirs and value != theirs[key]:
                found.setdefault(f"{key} from {show(theirs[key])} to ", {})[show(value)] = None
            elif key not in theirs and ours.get(group) != theirs.get(group):
                found.setdefault(f"{key}=", {})[show(value)] = None
    parts = (
        start + ", ".join([*values][:most] + ["..."] * (len(values) > most))
        for start, values in found.items()
    )
    return "; ".join(parts) or "nothing"


class Grid:
    def __init__(self, conditions: Mapping[str, Condition], explicit: Sequence[str] = ()) -> None:
        self.conditions = dict(conditions)
        self.settings = {name: flatten(condition.config) for name, condition in conditions.items()}
        self._explicit = explicit

    @cached_property
    def values(self) -> dict[str, list[Any]]:
        """Each key's distinct values: numbers in rising order, names in order of appearance."""
        seen: dict[str, dict[Any, None]] = {}
        for settings in self.settings.values():
            for key, value in settings.items():
                seen.setdefault(key, {})[value] = None
        return {key: _ordered(values) for key, values in seen.items()}

    @cached_property
    def telling(self) -> list[str]:
        """The keys that tell conditions apart, each kept only if those before it fall short."""
        groups = {k for c in self.conditions.values() for k, v in c.config.items() if isinstance(v, Mapping)}
        candidates = sorted(
            (key for key in self.values if len(self.values[key]) > 1 or key == "variant"),
            key=lambda k: (k != "variant", k not in self._explicit, k not in groups, not self._differs(k)),
        )
        keys, cells, count = [], dict.fromkeys(self.settings, 0), 1
        for key in candidates:
            numbers: dict[tuple[int, Any], int] = {}
            split = {
                name: numbers.setdefault((cell, self.settings[name].get(key)), len(numbers))
                for name, cell in cells.items()
            }
            if len(numbers) > count:
                keys.append(key)
                cells, count = split, len(numbers)
        return sorted(keys, key=lambda key: (key != "variant", key not in groups))

    @cached_property
    def swept(self) -> list[str]:
        explicit = [key for key in self._explicit if key in self.values]
        return list(dict.fromkeys([*self.telling, *explicit, *filter(self._differs, self.values)]))

    @cached_property
    def labels(self) -> dict[str, str]:
        names = {name: self._label(name) for name in self.settings}
        uses = Counter(names.values())
        return {name: label if uses[label] == 1 else f"{label},{name}" for name, label in names.items()}

    def ranges(self, key: str, most: int) -> list[tuple[str, set[str]]]:
        """Each value of a key, or range of values if there are over `most`, with its conditions."""
        values = self.values[key]
        count = min(len(values), most)
        spans = [values[i * len(values) // count : (i + 1) * len(values) // count] for i in range(count)]
        span_of = {value: index for index, span in enumerate(spans) for value in span}
        members: list[set[str]] = [set() for _ in spans]
        for name, settings in self.settings.items():
            if key in settings:
                members[span_of[settings[key]]].add(name)
        names = ["..".join(dict.fromkeys([show(span[0]), show(span[-1])])) for span in spans]
        return list(zip(names, members, strict=True))

    def describe(self, condition: str, keys: Sequence[str]) -> list[str]:
        """`key=value` for those of the keys that the condition has; a variant goes by its name alone."""
        settings = self.settings[condition]
        parts = (f"{key}={show(settings[key])}" for key in keys if settings.get(key) is not None)
        return [part.removeprefix("variant=") for part in parts]

    def twins(self, condition: str) -> dict[str, str]:
        """The conditions that differ from this one in one setting or group alone, each with that key."""
        own, found = self.settings[condition], {}
        for name, other in self.settings.items():
            keys = [key for key in self.telling if other.get(key) != own.get(key)]
            if keys and all(key.startswith(f"{keys[0]}.") for key in keys[1:]):
                found[name] = keys[0]
        return found

    def _differs(self, key: str) -> bool:
        return sum(value is not None for value in self.values[key]) > 1

    def _label(self, condition: str) -> str:
        settings = self.settings[condition]
        if not self.telling and self.conditions[condition].config.get("parent"):
            return ",".join(changes(self.conditions[condition].config)) or "unchanged"
        if not self.telling:
            return str(settings.get("variant") or settings.get("problem"))
        return ",".join(self.describe(condition, self.telling)) or f"{self.telling[0]}=null"


def _ordered(values: Iterable[Any]) -> list[Any]:
    return sorted(values, key=lambda value: (1, value) if isinstance(value, int | float) else (0, 0))
