"""Expand the overrides of `td-deep branch` over a stored run's config."""

import copy
import itertools
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.types import RunMode
from omegaconf import OmegaConf

from td_deep.assembly.loading import settable, validated
from td_deep.core.errors import InputError
from td_deep.results.grid import flatten
from td_deep.sweep.arguments import missing_key, plain_errors
from td_deep.sweep.axes import Axis, apply, combined, read_axes
from td_deep.sweep.expansion import allow_user_code
from td_deep.sweep.hydra_settings import WHOLE_LAUNCH, own_loader
from td_deep.training.options import MOST_CONDITIONS, Options, Seeds


def expand_branches(
    parent: Mapping[str, Any], overrides: Sequence[str], config_dir: str | None
) -> tuple[list[dict[str, Any]], Options, list[str]]:
    """The branches' configs, the launch's options, and the keys that were set."""
    if config_dir is not None and not Path(config_dir).is_dir():
        raise InputError(f"config_dir: no folder {config_dir}")
    with plain_errors(), own_loader(None if config_dir is None else Path(config_dir).resolve()) as loader:
        axes = combined(read_axes(loader, overrides))
        options = {axis.key: _only_value(axis) for axis in axes if axis.key in settable(Options)}
        # Choices come first, so that a key is set in the choice that has it, whatever the order typed.
        axes = sorted((axis for axis in axes if axis.key not in options), key=lambda axis: not axis.composed)
        for axis in axes:
            if axis.key in settable(Seeds) or (axis.composed and axis.key not in parent):
                raise InputError(f"{axis.key}: a branch takes this from its parent")
        if math.prod(len(axis.values) for axis in axes) > MOST_CONDITIONS:
            raise InputError(f"{axes[0].key}: the grid has more than {MOST_CONDITIONS:,} conditions")
        choices = {
            line: _chosen(loader, parent[axis.key], axis.key, line)
            for axis in axes
            if axis.composed
            for line in axis.values
        }
    configs, found = [], dict[str, bool]()
    for values in itertools.product(*(axis.values for axis in axes)):
        config = copy.deepcopy(dict(parent)) | {"variant": None}
        for axis, value in zip(axes, values, strict=True):
            if axis.composed:
                config[axis.key] = copy.deepcopy(choices[value])
            else:
                found |= {key: has or found.get(key, False) for key, has in apply(config, axis, value)}
        configs.append(config)
    if unknown := [key for key, has in found.items() if not has]:
        raise missing_key(unknown[0], flatten(parent))
    if isinstance(options.get("out"), int | float):
        options["out"] = str(options["out"])
    return configs, validated(Options, options), [axis.key for axis in axes]


def _only_value(axis: Axis) -> Any:
    if len(axis.values) > 1:
        raise InputError(f"{axis.key}: {WHOLE_LAUNCH}, so it cannot be swept")
    return axis.values[0]


def _chosen(loader: ConfigLoader, old: Mapping[str, Any], group: str, line: str) -> dict[str, Any]:
    """The choice's defaults, but for the settings that the parent had changed from its own choice's."""
    name = line.partition("=")[2]
    if name == old["name"]:
        return dict(old)
    new, usual = _defaults(loader, group, name), _defaults(loader, group, old["name"])
    kept = {key: old[key] for key in new.keys() & usual.keys() & old.keys() if old[key] != usual[key]}
    return new | kept | {"name": name, "_target_": new["_target_"]}


def _defaults(loader: ConfigLoader, group: str, name: str) -> dict[str, Any]:
    config = loader.load_configuration("config", [f"{group}={name}"], RunMode.RUN)
    allow_user_code(config.hydra)
    defaults: Any = OmegaConf.to_container(config[group], resolve=True)
    return dict(defaults)
