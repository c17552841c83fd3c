"""Expand a sweep into resolved configs.

Hydra composes once per choice of groups; plain values are set on copies.
"""

import copy
import itertools
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from td_deep.assembly.loading import allow_imports_from, settable, unknown_key, validated
from td_deep.core.errors import InputError
from td_deep.sweep.axes import Axis, read_axes, read_grid
from td_deep.sweep.locations import CONF
from td_deep.training.options import MOST_CONDITIONS, MOST_RUNS, Options, Request, Seeds

MOST_COMPOSITIONS = 1000
NOT_SETTINGS = ("grid", "vars", "job")


@dataclass(frozen=True)
class Sweep:
    requests: list[Request]
    options: Options
    swept: list[str]
    name: str  # of the default output folder


def expand(loader: ConfigLoader, master: DictConfig, overrides: Sequence[str]) -> Sweep:
    """`master` is the config composed without the swept overrides; it holds the preset."""
    allow_user_code(master.hydra)
    params = OmegaConf.select(master, "hydra.sweeper.params") or {}
    preset, typed = (
        read_axes(loader, [f"{key}={value}" for key, value in params.items()]),
        read_axes(loader, overrides),
    )
    grid = OmegaConf.to_container(master.grid) if OmegaConf.is_config(master.grid) else master.grid
    parts = []
    for name, entry in read_grid(loader, grid):
        if clash := [key for key in entry.keys() & typed.keys() if name is not None and entry[key].composed]:
            raise InputError(
                f"{clash[0]}: the grid's entry {name!r} chooses this, so it cannot be overridden"
            )
        parts.append((name, list((preset | entry | typed).values())))
    swept = list(dict.fromkeys(axis.key for _, axes in parts for axis in axes if len(axis.values) > 1))
    if fixed := [key for key in swept if key in (*settable(Options), *NOT_SETTINGS, "experiment")]:
        raise InputError(f"{fixed[0]}: holds for a whole launch, so it cannot be swept")
    _check_size([axes for _, axes in parts])

    expander = _Expander(loader)
    requests = [request for name, axes in parts for request in expander.requests(name, axes)]
    for _, axes in parts:
        for key in (axis.key for axis in axes if not axis.composed and axis.key not in expander.applied):
            # A preset's key may belong to a choice that the user has replaced.
            if key in typed or key.partition(".")[0] not in typed:
                raise unknown_key(key, _keys(next(iter(expander.composed.values()))))
    assert expander.options is not None
    return Sweep(requests, expander.options, swept, folder_name(master.hydra.runtime.choices, requests))


def single(config: DictConfig, hydra: Any) -> Sweep:
    """The one condition of a job that Hydra has composed."""
    allow_user_code(hydra)
    request, options = _split(
        _named(OmegaConf.to_container(config, resolve=True), hydra.runtime.choices), None
    )
    return Sweep([request], validated(Options, options), [], folder_name(hydra.runtime.choices, [request]))


def allow_user_code(hydra: Any) -> None:
    folders = [source.path for source in hydra.runtime.config_sources if source.schema == "file"]
    allow_imports_from([hydra.runtime.cwd, *(folder for folder in folders if folder != str(CONF))])


def folder_name(choices: Mapping[str, Any], requests: Sequence[Request]) -> str:
    problems = {
        request.config["problem"].get("name")
        for request in requests
        if isinstance(request.config.get("problem"), dict)
    }
    return str(choices.get("experiment") or (problems.pop() if len(problems) == 1 else "sweep")).replace(
        "/", "-"
    )


def _check_size(parts: Sequence[Sequence[Axis]]) -> None:
    def count(counted: Any) -> int:
        return sum(math.prod(len(axis.values) for axis in axes if counted(axis)) for axes in parts)

    limits = (
        ("runs", MOST_RUNS, lambda _: True),
        ("conditions", MOST_CONDITIONS, lambda axis: axis.key != "seed"),
        ("combinations of groups", MOST_COMPOSITIONS, lambda axis: axis.composed),
    )
    for what, most, counted in limits:
        if count(counted) > most:
            longest = max(
                (axis for axes in parts for axis in axes if counted(axis)), key=lambda axis: len(axis.values)
            )
            raise InputError(
                f"{longest.key}: the grid has {count(counted):,} {what}, and the limit is {most:,}"
            )


class _Expander:
    def __init__(self, loader: ConfigLoader) -> None:
        self.loader = loader
        self.composed: dict[tuple[str, ...], dict[str, Any]] = {}
        self.applied: set[str] = {"seed"}
        self.options: Options | None = None
        self.runs = 0

    def requests(self, variant: str | None, axes: Sequence[Axis]) -> Iterator[Request]:
        # Seeds multiply runs, not configs.
        first_seeds = next(
            (axis.values for axis in axes if axis.key == "seed" and len(axis.values) > 1), None
        )
        axes = [axis for axis in axes if axis.key != "seed" or first_seeds is None]
        for values in itertools.product(*(axis.values for axis in axes)):
            chosen = list(zip(axes, values, strict=True))
            config = copy.deepcopy(self.compose(tuple(value for axis, value in chosen if axis.composed)))
            for axis, value in chosen:
                if not axis.composed and _set(config, axis, value):
                    self.applied.add(axis.key)
            if "${" in json.dumps(config, default=str):
                config = OmegaConf.to_container(OmegaConf.create(config), resolve=True)  # type: ignore[assignment]
            request, options = _split(config, variant)
            self.options = self.options or validated(Options, options)
            self.runs += len(request.seeds) * len(first_seeds or [0])
            if self.runs > MOST_RUNS:
                raise InputError(f"seeds: the grid has more than {MOST_RUNS:,} runs, which is the limit")
            if first_seeds is not None:
                each = (_seed_range({"seed": seed, "seeds": len(request.seeds)}) for seed in first_seeds)
                request = request._replace(seeds=list(itertools.chain.from_iterable(each)))
            yield request

    def compose(self, overrides: tuple[str, ...]) -> dict[str, Any]:
        if overrides not in self.composed:
            config = self.loader.load_configuration("config", list(overrides), RunMode.RUN)
            plain = {key: value for key, value in OmegaConf.to_container(config).items() if key != "hydra"}  # type: ignore[union-attr]
            self.composed[overrides] = _named(plain, config.hydra.runtime.choices)
        return self.composed[overrides]


def _named(config: Any, choices: Mapping[str, Any]) -> dict[str, Any]:
    for group, choice in choices.items():
        if isinstance(config.get(group), dict):
            config[group]["name"] = choice
    return config


def _set(config: Any, axis: Axis, value: Any) -> bool:
    """Whether this config has the key. Under `target=none`, `target.period` is passed over."""
    *path, last = axis.key.split(".")
    for part in path:
        if isinstance(config, dict) and axis.adds and config.get(part) is None:
            config[part] = {}
        config = config.get(part) if isinstance(config, dict) else None
    if isinstance(config, list) and last.isdecimal() and int(last) < len(config):
        config[int(last)] = value
    elif isinstance(config, dict) and (last in config or axis.adds):
        config[last] = value
    else:
        return False
    return True


def _seed_range(values: Mapping[str, Any]) -> range:
    seeds = validated(Seeds, values)
    return range(seeds.seed, seeds.seed + seeds.seeds)


def _split(config: dict[str, Any], variant: str | None) -> tuple[Request, dict[str, Any]]:
    """A condition with its seeds, and the launch's options."""
    options = {key: config.pop(key) for key in settable(Options) if key in config}
    if isinstance(options.get("out"), int | float):
        options["out"] = str(options["out"])
    seeds = _seed_range({key: config.pop(key, None) for key in settable(Seeds)})
    return Request(
        {key: value for key, value in config.items() if key not in NOT_SETTINGS} | {"variant": variant},
        seeds,
        options.get("follow_up"),
    ), options


def _keys(config: Mapping[str, Any], prefix: str = "") -> Iterator[str]:
    for key, value in config.items():
        yield f"{prefix}{key}"
        if isinstance(value, dict):
            yield from _keys(value, f"{prefix}{key}.")
