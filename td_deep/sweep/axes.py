"""Read overrides, presets and written-down grids as axes of values."""

import itertools
import shlex
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Transformer

from td_deep.core.errors import InputError
from td_deep.training.options import MOST_RUNS


class Axis(NamedTuple):
    key: str
    values: list[Any]
    composed: (
        bool  # its values are whole overrides, which Hydra must compose: a group's choice, a dict, a deletion
    )
    adds: bool  # with + or ++


def read_axes(loader: ConfigLoader, overrides: Iterable[str]) -> dict[str, Axis]:
    """By key; of two overrides of one key the later counts."""
    parser, axes = OverridesParser.create(config_loader=loader), {}
    for override in parser.parse_overrides(list(overrides)):
        key, element = override.key_or_group, override.get_key_element()
        if override.is_hydra_override():
            continue
        if not override.is_sweep_override():
            lines, values = [str(override.input_line)], [override.value()]
        elif override.is_discrete_sweep():
            items = list(itertools.islice(override.sweep_iterator(Transformer.encode), MOST_RUNS + 1))
            lines = [f"{element}={item}" for item in items]
            values = [
                parser.parse_override(line).value() if isinstance(item, str) else item
                for item, line in zip(items, lines, strict=True)
            ]
        else:
            raise InputError(
                f"{key}: a grid needs a list or a range; an interval is for sweepers such as Optuna's"
            )
        if not values:
            raise InputError(f"{key}: the sweep has no values")
        is_group = "." not in key and bool(loader.get_group_options(key))
        composed = is_group or override.is_delete() or any(isinstance(value, dict) for value in values)
        axes[key] = Axis(
            key, lines if composed else values, composed, override.is_add() or override.is_force_add()
        )
    return axes


def read_grid(loader: ConfigLoader, grid: Any) -> list[tuple[str | None, dict[str, Axis]]]:
    """The named or unnamed parts of a grid that is not one product."""
    if not grid:
        return [(None, {})]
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
