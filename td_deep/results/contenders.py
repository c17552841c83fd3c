"""Which conditions are the same method, and which the same task, so that a comparison pools nothing."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from td_deep.core.errors import InputError
from td_deep.results.grid import Grid, show
from td_deep.results.records import Condition
from td_deep.results.results import Results
from td_deep.results.scores import TASK_KEYS

MOST_METHODS = 24
_BEAR_ON_FAIRNESS = ("steps", "episodes", "gamma", "divergence_factor", "error_weights", "problem.")


class Contenders(NamedTuple):
    methods: dict[str, str]  # by condition
    tasks: dict[str, str]
    notes: list[str]


def find_contenders(results: Results, conditions: Iterable[str], key: str, tune: Sequence[str]) -> Contenders:
    """The problem, and what varies within several methods, make tasks. Any other setting splits a method."""
    grid = results.grid
    for option, name in [("compare", key), *(("tune", name) for name in tune)]:
        if all(value is None for value in grid.values.get(name, [])):
            raise InputError(
                f"{option}: no run has the setting {name}; these differ: {', '.join(grid.swept) or 'none'}"
            )
    if key in tune:
        raise InputError(f"tune: {key} names the methods, so it cannot be tuned")
    families: dict[str, dict[str, dict[str, Any]]] = defaultdict(dict)
    for name in conditions:
        settings = {
            k: v for k, v in grid.settings[name].items() if not any(_within(k, tuned) for tuned in tune)
        }
        families[show(settings.get(key))][name] = settings
    if len(families) < 2:
        raise InputError(f"compare: every run has the same {key}, so there is nothing to compare")
    varying = {family: _telling(members, grid) for family, members in families.items()}
    task_keys = [name for name in TASK_KEYS if not _within(name, key) and _differs(grid, name)]
    for other in dict.fromkeys(other for keys in varying.values() for other in keys):
        shared = sum(other in keys for keys in varying.values()) >= 2
        if other not in task_keys and not _within(other, key) and (shared or _within(other, "problem")):
            task_keys.append(other)

    methods, tasks = {}, {}
    for family, members in families.items():
        own = [other for other in varying[family] if other not in task_keys]
        for name, settings in members.items():
            methods[name] = " ".join([family, *grid.describe(name, own)])
            tasks[name] = " ".join(grid.describe(name, task_keys)) or str(settings.get("problem"))
    if (count := len(set(methods.values()))) > MOST_METHODS:
        raise InputError(f"compare: there are {count} methods, over the limit of {MOST_METHODS}; use --tune")
    return Contenders(methods, tasks, _unequal(grid, tasks, key, tune))


def _differs(grid: Grid, key: str) -> bool:
    return sum(value is not None for value in grid.values.get(key, ())) > 1


def _within(key: str, group: str) -> bool:
    return key == group or key.startswith(f"{group}.")


def _telling(members: Mapping[str, dict[str, Any]], grid: Grid) -> list[str]:
    flat = {name: Condition(name, settings) for name, settings in members.items()}
    groups_first = [key for key in grid.swept if "." not in key]
    return Grid(flat, groups_first or grid.swept).telling


def _unequal(grid: Grid, tasks: Mapping[str, str], key: str, tune: Sequence[str]) -> list[str]:
    seen: dict[tuple[str, str], set[Any]] = defaultdict(set)
    watched = [name for name in grid.swept if name.startswith(_BEAR_ON_FAIRNESS) and name not in (key, *tune)]
    for condition, task in tasks.items():
        for name in watched:
            seen[name, task].add(grid.settings[condition].get(name))
    unequal = dict.fromkeys(name for (name, _), values in seen.items() if len(values) > 1)
    return [f"On the same task, the methods also differ in {', '.join(unequal)}."] if unequal else []
