"""Turn a dict of settings, with live classes among them, into overrides."""

import dataclasses
import os
import pkgutil
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.types import Quote, QuotedString

from td_deep.assembly import identity, loading
from td_deep.core.errors import InputError, one_line
from td_deep.core.locations import CONF

_CLASS = re.compile(r"(\w+\.)+[A-Z]\w*", re.ASCII)
_PLAIN_WORD = re.compile(r"(?!(null|true|false|inf|nan)$)[a-z_][\w.]*", re.ASCII | re.IGNORECASE)


def as_overrides(settings: Mapping[str, Any], section: str = "") -> Iterator[str]:
    """A list, a range or an array is swept; a tuple is one value that is a list."""
    for name, value in settings.items():
        key = f"{section}{name}"
        if isinstance(value, Mapping) and not section and "." not in key:
            yield from as_overrides(value, f"{key}.")
            continue
        values = list(value) if isinstance(value, list | range | np.ndarray) else [value]
        if not values:
            raise InputError(f"{key}: the sweep has no values")
        adds = "++" * (isinstance(value, Mapping) and not key.startswith("+"))
        yield f"{adds}{key}={','.join(as_typed(key, each) for each in values)}"


def as_typed(key: str, value: Any) -> str:
    match value.item() if isinstance(value, np.generic) else value:
        case None:
            return "null"
        case bool() | int() | float() as number:
            return str(number).lower()
        case str() | os.PathLike():
            text = str(value)
            return text if _PLAIN_WORD.fullmatch(text) else QuotedString(text, Quote.single).with_quotes()
        case tuple() | list() | np.ndarray():
            return f"[{','.join(as_typed(key, each) for each in value)}]"
        case Mapping():
            return "{" + ",".join(f"{name}:{as_typed(key, each)}" for name, each in value.items()) + "}"
    if not (CONF / key).is_dir() or not (isinstance(value, type) or dataclasses.is_dataclass(value)):
        raise InputError(f"{key}: should be a number, text, or for a group a component, not {value!r:.100}")
    return _as_choice(key, value)


def with_classes_as_choices(arguments: Sequence[str]) -> list[str]:
    """`rule=mine.MyRule` names a class in the working folder, which then needs no config file."""

    def choice(group: str, name: str) -> str:
        if not _CLASS.fullmatch(name):
            return name
        loading.allow_imports_from([os.getcwd()])
        try:
            kind = pkgutil.resolve_name(name)
        except Exception as error:
            raise InputError(f"{group}: cannot import {name}: {one_line(error)}") from error
        return as_typed(group, kind)

    split = (word.partition("=") for word in arguments)
    return [
        f"{key}={','.join(choice(key, name) for name in values.split(','))}"
        if key.isidentifier() and equals and (CONF / key).is_dir()
        else key + equals + values
        for key, equals, values in split
    ]


def _as_choice(group: str, component: Any) -> str:
    """Registers it with Hydra under its class's name, with a suffix for an instance's own settings."""
    kind = component if isinstance(component, type) else type(component)
    if not dataclasses.is_dataclass(kind):
        if group != "network":
            raise InputError(f"{group}: {kind.__name__} needs @dataclass(frozen=True)")
        node = {
            "_target_": "td_deep.agent.networks.custom.Custom",
            "module": loading.target_of(kind),
            "arguments": {},
        }
    elif kind is component:
        node = {"_target_": loading.target_of(kind)} | {
            field.name: _default(field) for field in dataclasses.fields(kind) if field.init
        }
    else:
        node = {"_target_": loading.target_of(kind)} | loading.as_data(component)
    name = kind.__name__
    if kind is not component:
        name += "-" + identity.digest("", node)[:4]
    ConfigStore.instance().store(name, node, group)
    return name


def _default(field: dataclasses.Field[Any]) -> Any:
    if field.default_factory is not dataclasses.MISSING:
        return field.default_factory()
    return "???" if field.default is dataclasses.MISSING else field.default
