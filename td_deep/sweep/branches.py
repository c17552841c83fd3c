"""Compose a branch as any run is composed: from its parent's command, with its own overrides after it."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.types import RunMode

from td_deep.assembly.loading import settable, validated
from td_deep.assembly.settings import GROUPS
from td_deep.core.errors import InputError
from td_deep.results.records import AskedAs, Condition
from td_deep.runner.options import Options, Request, Seeds
from td_deep.sweep.arguments import missing_key, plain_errors
from td_deep.sweep.axes import Axis, combined, read_axes
from td_deep.sweep.expansion import NOT_OF_A_CONDITION, Expander, allow_user_code, check_size
from td_deep.sweep.from_python import as_typed, with_classes_as_choices
from td_deep.sweep.hydra_settings import WHOLE_LAUNCH, own_loader

ABSENT = object()


def expand_branches(
    parent: Condition, overrides: Sequence[str], config_dir: str | None
) -> tuple[list[Request], Options, list[str]]:
    """The branches, as yet with no seed; the launch's options; and the keys that were set."""
    with _loading(config_dir) as loader:
        typed = combined(read_axes(loader, with_classes_as_choices(overrides)))
        options = {axis.key: _only_value(axis) for axis in typed if axis.key in settable(Options)}
        typed = [axis for axis in typed if axis.key not in options]
        for axis in typed:
            if axis.key in settable(Seeds) or (axis.composed and axis.key not in GROUPS):
                raise InputError(f"{axis.key}: a branch takes this from its parent")
        check_size([typed])
        command = _Command(loader, parent)
        expander = Expander(loader, command.master)
        configs = [request.config for request in expander.requests(None, command.followed_by(typed))]
    for key, is_found in expander.found.items():
        if not is_found and any(key.startswith(axis.key) for axis in typed if not axis.composed):
            raise missing_key(key, command.settings)
    if isinstance(options.get("out"), int | float):
        options["out"] = str(options["out"])
    keys = [axis.key for axis in typed]
    asked_as = AskedAs(tuple(dict.fromkeys([*parent.asked_as.keys, *keys])), command.experiment)
    return [Request(config, (), asked_as=asked_as) for config in configs], validated(Options, options), keys


def variations(
    parent: Condition, changes: Sequence[Sequence[str]], config_dir: str | None
) -> list[dict[str, Any]]:
    """For each list of single-valued overrides, the config that a branch with them has."""
    with _loading(config_dir) as loader:
        command = _Command(loader, parent)
        expander = Expander(loader, command.master)
        each = (command.followed_by(read_axes(loader, overrides)) for overrides in changes)
        return [request.config for axes in each for request in expander.requests(None, axes)]


def overrides_for(condition: Condition, config_dir: str | None) -> list[str]:
    """Those that give this condition alone, without the experiment that it may have been a part of."""
    config, classes = dict(condition.config), {}
    for group in GROUPS if config_dir is None else ():  # a class of one's own then goes by its import path
        if not (target := config[group]["_target_"]).startswith("td_deep."):
            with contextlib.suppress(InputError):  # it was defined where no command can import it
                [choice] = with_classes_as_choices([f"{group}={target}"])
                config[group] = config[group] | {"name": choice.partition("=")[2]}
                classes[choice] = f"{group}={target}"
    with _loading(config_dir) as loader:
        command = _Command(loader, replace(condition, config=config, asked_as=AskedAs()))
        return [classes.get(word, word) for word in map(_as_typed, command.followed_by([]))]


def check_config_dir(config_dir: str | None) -> None:
    if config_dir is not None and not Path(config_dir).is_dir():
        raise InputError(f"config_dir: no folder {config_dir}")


@contextlib.contextmanager
def _loading(config_dir: str | None) -> Iterator[ConfigLoader]:
    check_config_dir(config_dir)
    with plain_errors(), own_loader(None if config_dir is None else Path(config_dir).resolve()) as loader:
        yield loader


def _as_typed(axis: Axis) -> str:
    [value] = axis.values
    if axis.composed:
        return str(value)
    return f"~{axis.key}" if axis.deletes else f"{'++' * axis.adds}{axis.key}={as_typed(axis.key, value)}"


class _Command:
    """Overrides that give the parent today: what was typed then, and whatever else would come out otherwise.

    Every value is taken from the parent's config, so they name no code that it does not.
    """

    def __init__(self, loader: ConfigLoader, parent: Condition) -> None:
        self.loader, self.settings, experiment = loader, _settings(parent.config), parent.asked_as.experiment
        self.experiment = experiment if experiment in loader.get_group_options("experiment") else None
        lines = [f"experiment={self.experiment}"] * bool(self.experiment)
        self.master = loader.load_configuration("config", lines, RunMode.MULTIRUN)
        allow_user_code(self.master.hydra)
        self.axes, expander = read_axes(loader, lines), Expander(loader, self.master)
        typed = {".".join(key.split(".")[:2]) for key in parent.asked_as.keys}
        self.chosen = {g for g in GROUPS if self.settings[f"{g}.name"] in loader.get_group_options(g)}

        def written() -> dict[str, Any]:
            return _settings(expander.composer.plain(tuple(axis.values[0] for axis in self.axes)))

        for group in dict.fromkeys(["problem", "rule", *GROUPS]):  # those two bring others
            name = self.settings[f"{group}.name"]
            if group in self.chosen and (group in typed or written()[f"{group}.name"] != name):
                self.axes += read_axes(loader, [f"{group}={name}"])
        # An interpolation stays one, as long as it gives the parent's value.
        found = {k: self.settings.get(k) if "${" in str(v) else v for k, v in written().items()}
        self.axes += self.corrections(found, typed)
        [request] = expander.requests(None, combined(self.axes))
        self.axes += self.corrections(_settings(request.config), set())

    def corrections(self, found: Mapping[str, Any], typed: set[str]) -> Iterator[Axis]:
        for key in dict.fromkeys([*found, *self.settings]):
            value, there = self.settings.get(key, ABSENT), found.get(key, ABSENT)
            is_unused = key == "batch_size" and value is None
            if (value != there or key in typed) and not is_unused:
                if value is ABSENT or isinstance(there, dict):  # or the two would be merged
                    yield Axis(key, [None], composed=False, deletes=True)
                if value is not ABSENT:
                    adds = there is ABSENT or isinstance(there, dict)
                    yield Axis(key, [_literal(value)], composed=False, adds=adds)

    def followed_by(self, typed: Sequence[Axis]) -> list[Axis]:
        inherited = self.without({axis.key for axis in typed if axis.composed})
        # Choices come first, so that a key is set in the choice that has it, whatever the order typed.
        return combined(sorted([*inherited, *typed], key=lambda axis: not axis.composed))

    def without(self, groups: set[str]) -> list[Axis]:
        """Where a branch makes another choice, only the plain settings of the old one carry over."""

        def carries_over(axis: Axis) -> bool:
            group, _, name = axis.key.partition(".")
            is_plain = not (axis.adds or axis.deletes or name in ("name", "_target_"))
            return group not in groups or (group in self.chosen and is_plain)

        return list(filter(carries_over, self.axes))


def _settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """A condition's, by keys of one or two parts."""
    settings: dict[str, Any] = {}
    for key, value in config.items():
        if key not in (*NOT_OF_A_CONDITION, "variant", "parent"):
            parts = value.items() if isinstance(value, dict) else [("", value)]
            settings |= {f"{key}.{name}".rstrip("."): part for name, part in parts}
    return settings


def _literal(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _literal(part) for key, part in value.items()}
    if isinstance(value, list):
        return list(map(_literal, value))
    return value.replace("${", "\\${") if isinstance(value, str) else value


def _only_value(axis: Axis) -> Any:
    if len(axis.values) > 1:
        raise InputError(f"{axis.key}: {WHOLE_LAUNCH}, so it cannot be swept")
    return axis.values[0]
