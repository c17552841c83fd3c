"""Read overrides, presets and written-down grids as axes of values."""

import copy
import itertools
import shlex
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import QuotedString

from td_deep.core.errors import InputError
from td_deep.runner.options import MOST_RUNS
from td_deep.sweep.arguments import refuse_a_value_for_a_group


class Axis(NamedTuple):
    key: str
    values: list[Any]
    composed: bool  # a group, whose values are whole overrides that Hydra must compose
    adds: bool = False  # with + or ++
    deletes: bool = False  # with ~
    rank: int = 0  # a later override is applied later

    @property
    def replaces(self) -> bool:
        """Whether nothing is left of an earlier value. A mapping is merged into it."""
        return self.composed or not (self.deletes or any(isinstance(value, dict) for value in self.values))


def read_axes(loader: ConfigLoader, overrides: Iterable[str]) -> list[Axis]:
    axes = []
    for override in OverridesParser.create(config_loader=loader).parse_overrides(list(overrides)):
        key = override.key_or_group
        if override.is_hydra_override():
            raise InputError(
                f"{key}: Hydra's own settings hold for a whole launch, so a grid cannot set them"
            )
        if not override.is_sweep_override():
            values = [override.value()]
        elif override.is_discrete_sweep():
            values = list(map(_unquoted, itertools.islice(override.sweep_iterator(), MOST_RUNS + 1)))
            values = [None] if values == [None, None] else values
        else:
            raise InputError(
                f"{key}: a grid needs a list or a range; an interval is for sweepers such as Optuna's"
            )
        if not values:
            raise InputError(f"{key}: the sweep has no values")
        if "." not in key and loader.get_group_options(key) and not isinstance(values[0], dict):
            element = override.get_key_element()
            lines = [f"{element}={value}" for value in values] if override.is_sweep_override() else None
            lines = lines or [str(override.input_line)]
            for line in lines:
                refuse_a_value_for_a_group(line)
            axes.append(Axis(element.lstrip("+~"), lines, composed=True))
        else:
            adds = override.is_add() or override.is_force_add()
            axes.append(Axis(key, values, False, adds, override.is_delete()))
    return axes


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_unquoted, value))
    if isinstance(value, dict):
        return {key: _unquoted(part) for key, part in value.items()}
    return value.text if isinstance(value, QuotedString) else value


def combined(axes: Iterable[Axis]) -> list[Axis]:
    """Of two overrides that replace one key, the later counts."""
    kept: dict[Any, Axis] = {}
    for rank, axis in enumerate(axes):
        slot = axis.key if axis.replaces else rank
        kept[slot] = axis._replace(rank=rank, adds=axis.adds or (slot in kept and kept[slot].adds))
    return list(kept.values())


def apply(config: Any, axis: Axis, value: Any) -> Iterator[tuple[str, bool]]:
    """Sets a value as Hydra would, and gives each key with whether this config has it."""
    *path, last = axis.key.split(".")
    for part in path:
        if isinstance(config, dict) and axis.adds and not isinstance(config.get(part), dict | list):
            config[part] = {}
        config = config[place] if (place := _place(config, part)) is not None else None
    yield from _put(config, last, value, axis, axis.key)


def _place(holder: Any, name: str) -> Any:
    if isinstance(holder, list):
        return int(name) if name.isdecimal() and int(name) < len(holder) else None
    return name if isinstance(holder, dict) and name in holder else None


def _put(holder: Any, name: str, value: Any, axis: Axis, key: str) -> Iterator[tuple[str, bool]]:
    place = name if axis.adds and isinstance(holder, dict) else _place(holder, name)
    yield key, place is not None
    if place is None:
        return
    if axis.deletes:
        del holder[place]
    elif isinstance(value, dict) and _place(holder, name) is not None and isinstance(holder[place], dict):
        for part, inner in value.items():
            yield from _put(holder[place], part, inner, axis, f"{key}.{part}")
    else:
        holder[place] = copy.deepcopy(value)


def read_grid(loader: ConfigLoader, grid: Any) -> list[tuple[str | None, list[Axis]]]:
    """The named or unnamed parts of a grid that is not one product."""
    if not grid:
        return [(None, [])]
    if not isinstance(grid, Mapping | list):
        raise InputError("grid: should be a list of overrides, or a mapping from names to overrides")
    parts = []
    for name, overrides in grid.items() if isinstance(grid, Mapping) else ((None, entry) for entry in grid):
        if isinstance(overrides, str):
            words = shlex.shlex(overrides, posix=False)  # keeps quotes, which Hydra's grammar needs
            words.whitespace_split, words.commenters = True, ""
            overrides = list(words)
        if not isinstance(overrides or [], list) or not all(
            isinstance(line, str) for line in overrides or []
        ):
            raise InputError(
                f"grid: each entry should be overrides, such as 'rule=td rule.n=1,4', not {overrides!r}"
            )
        parts.append((None if name is None else str(name), read_axes(loader, overrides or [])))
    return parts
