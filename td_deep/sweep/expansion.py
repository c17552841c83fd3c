"""Expand a sweep into resolved configs.

Hydra composes once per choice of groups; plain values are set on copies.
"""

import copy
import itertools
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hydra.core.config_loader import ConfigLoader
from omegaconf import DictConfig, OmegaConf

from td_deep.assembly.identity import digest
from td_deep.assembly.loading import allow_imports_from, settable, validated
from td_deep.core.errors import InputError
from td_deep.core.locations import CONF
from td_deep.results.records import AskedAs
from td_deep.runner.options import MOST_CONDITIONS, MOST_RUNS, Options, Request, Seeds
from td_deep.sweep.arguments import missing_key
from td_deep.sweep.axes import Axis, apply, combined, read_axes, read_grid
from td_deep.sweep.composing import Composer, Overrides, named
from td_deep.sweep.hydra_settings import (
    WHOLE_LAUNCH,
    as_job,
    hydra_values,
    job_environment,
    refuse_shadowed_choices,
    refuse_what_has_no_effect,
    with_search_path,
    written,
)

MOST_COMPOSITIONS = 1000
NOT_SETTINGS = ("grid", "vars", "job")
NOT_OF_A_CONDITION = (*NOT_SETTINGS, "experiment", *settable(Options), *settable(Seeds))


@dataclass(frozen=True)
class Sweep:
    requests: list[Request]
    options: Options
    swept: list[str]
    name: str  # of the default output folder
    job: DictConfig | None = None  # the launch as one job of Hydra's, unless it is inside one already


def expand(loader: ConfigLoader, master: DictConfig, overrides: Sequence[str]) -> Sweep:
    """`master` is the config composed without the swept overrides; it holds the preset."""
    allow_user_code(master.hydra)
    refuse_what_has_no_effect(master)
    loader = with_search_path(loader, master)
    params = OmegaConf.select(master, "hydra.sweeper.params") or {}
    preset = read_axes(loader, [f"{key}={value}" for key, value in params.items()])
    typed = read_axes(loader, overrides)
    typed_keys = {axis.key for axis in typed}
    parts, asked_as, experiment = [], [], master.hydra.runtime.choices.get("experiment")
    for name, entry in read_grid(loader, written(master, "grid")):
        if clash := [
            axis.key for axis in entry if name is not None and axis.composed and axis.key in typed_keys
        ]:
            raise InputError(
                f"{clash[0]}: the grid's entry {name!r} chooses this, so it cannot be overridden"
            )
        axes = combined([*preset, *entry, *typed])
        keys = tuple(axis.key for axis in axes if axis.key not in NOT_OF_A_CONDITION)
        asked_as.append(AskedAs(keys, experiment, name and digest("", repr(entry))))
        parts.append((name, axes))
    swept = list(dict.fromkeys(axis.key for _, axes in parts for axis in axes if len(axis.values) > 1))
    if fixed := [key for key in swept if key in (*settable(Options), "grid", "job", "experiment")]:
        raise InputError(f"{fixed[0]}: {WHOLE_LAUNCH}, so it cannot be swept")
    check_size([axes for _, axes in parts])

    job, expander = as_job(master, [*preset, *typed], swept), Expander(loader, master)
    with job_environment(job):
        requests = [
            request._replace(asked_as=how)
            for (name, axes), how in zip(parts, asked_as, strict=True)
            for request in expander.requests(name, axes)
        ]
    for key in (key for key, found in expander.found.items() if not found):
        # A preset's key may belong to a choice that the user has replaced.
        if any(map(key.startswith, (axis.key for axis in typed if not axis.composed))) or (
            key.partition(".")[0] not in typed_keys
        ):
            raise missing_key(key, _keys(expander.composer.plain(expander.groups)))
    options = validated(Options, expander.options)
    return Sweep(requests, options, swept, folder_name(master.hydra.runtime.choices, requests), job)


def single(config: DictConfig, hydra: Any) -> Sweep:
    """The one condition of a job that Hydra has composed."""
    allow_user_code(hydra)
    refuse_shadowed_choices(hydra)
    request, options = _split(
        named(OmegaConf.to_container(config, resolve=True), hydra.runtime.choices), None
    )
    keys = (re.split("[=@]", line.lstrip("+~"))[0] for line in hydra.overrides.task)
    asked_as = AskedAs(
        tuple(k for k in keys if k not in NOT_OF_A_CONDITION), hydra.runtime.choices.get("experiment")
    )
    request = request._replace(asked_as=asked_as)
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


def check_size(parts: Sequence[Sequence[Axis]]) -> None:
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


class Expander:
    def __init__(self, loader: ConfigLoader, master: DictConfig) -> None:
        self.master, self.composer = master, Composer(loader, master)
        self.groups: Overrides = ()  # of the latest condition
        self.found: dict[str, bool] = {}  # whether any choice has a key that an override names
        self.options: dict[str, Any] = {}
        self.resolved = OmegaConf.create()  # the latest, whose cache keeps ${now:...} at one time
        self.runs = 0

    def requests(self, variant: str | None, axes: Sequence[Axis]) -> Iterator[Request]:
        for values, first_seeds in self.points(axes):
            chosen = sorted(zip(axes, values, strict=True), key=lambda pair: pair[0].rank)
            self.groups = tuple(value for axis, value in chosen if axis.composed)
            config = copy.deepcopy(self.composer.plain(self.groups))
            for axis, value in chosen:
                for key, found in () if axis.composed else apply(config, axis, value):
                    self.found[key] = found or self.found.get(key, False)
            if config.get("grid") != written(self.master, "grid"):
                raise InputError(f"grid: {WHOLE_LAUNCH}, so a swept choice cannot bring one")
            request, options = _split(self.resolve(config), variant)
            self.options = self.options or options
            for key in options.keys() - {"follow_up"}:
                if options[key] != (first := self.options.get(key)):
                    raise InputError(f"{key}: {WHOLE_LAUNCH}, but is both {first!r} and {options[key]!r}")
            self.runs += len(request.seeds) * len(first_seeds or [0])
            if self.runs > MOST_RUNS:
                raise InputError(f"seeds: the grid has more than {MOST_RUNS:,} runs, which is the limit")
            if first_seeds is not None:
                each = (_seed_range({"seed": seed, "seeds": len(request.seeds)}) for seed in first_seeds)
                request = request._replace(seeds=list(itertools.chain.from_iterable(each)))
            yield request

    def points(self, axes: Sequence[Axis]) -> Iterator[tuple[tuple[Any, ...], list[Any] | None]]:
        """Seeds multiply runs and not configs, unless a setting is made from the seed."""
        seeds = next((axis for axis in axes if axis.key == "seed" and len(axis.values) > 1), None)
        if seeds is not None:
            groups = itertools.product(*(axis.values for axis in axes if axis.composed))
            everything = [
                [self.composer.plain(group) for group in groups],
                [a.values for a in axes if a is not seeds],
            ]
            seeds = None if re.search(r"\$\{[^}]*\bseed\b", repr(everything)) else seeds
        for values in itertools.product(
            *(axis.values[:1] if axis is seeds else axis.values for axis in axes)
        ):
            yield values, seeds and seeds.values

    def resolve(self, config: dict[str, Any]) -> Any:
        text = repr(config)
        if "${" not in text and "???" not in text:
            return config
        earlier, self.resolved = self.resolved, OmegaConf.create(config)
        OmegaConf.copy_cache(earlier, self.resolved)
        with hydra_values(self.composer.whole(self.groups) if "${hydra:" in text else None, text):
            return OmegaConf.to_container(self.resolved, resolve=True, throw_on_missing=True)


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
