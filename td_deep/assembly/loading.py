"""Turn plain config data into checked components."""

import dataclasses
import difflib
import functools
import math
import pkgutil
import sys
from collections.abc import Callable, Iterable, Mapping
from typing import Any, TypeVar

import pydantic

from td_deep.core.errors import InputError, one_line

T = TypeVar("T")

_live_classes: dict[str, type] = {}


def unknown_key(key: str, known: Iterable[str]) -> InputError:
    close = difflib.get_close_matches(key, list(known), n=1)
    return InputError(f"{key}: no such setting" + (f"; did you mean {close[0]}?" if close else ""))


def settable(kind: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(kind) if field.init]


_adapter: Callable[[type], pydantic.TypeAdapter[Any]] = functools.cache(pydantic.TypeAdapter)


def validated(kind: type[T], values: Mapping[str, Any], prefix: str = "") -> T:
    """An instance of a dataclass, with its annotations enforced. `1e5` serves as a whole number."""
    names = settable(kind)
    for name, value in values.items():
        if name not in names:
            raise unknown_key(f"{prefix}{name}", [prefix + known for known in names])
        if isinstance(value, float) and not math.isfinite(value):
            raise InputError(f"{prefix}{name}: must be a finite number, not {value}")
    try:
        made = _adapter(kind).validate_python(dict(values))
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
        if isinstance(cause := error.get("ctx", {}).get("error"), InputError):
            raise cause from None
        key = f"{prefix}{error['loc'][0]}" if error["loc"] else prefix.rstrip(".")
        if error["type"] == "missing" or error["input"] is None:
            raise InputError(f"{key}: needs a value") from None
        reason = error["msg"].removeprefix("Input ").removeprefix("Value error, ")
        raise InputError(f"{key}: {reason}" + (f", not {error['input']!r}" if error["loc"] else "")) from None
    except pydantic.PydanticUserError as error:
        raise InputError(f"{prefix.rstrip('.')}: its fields must be plain numbers, text or lists") from error
    for name, value in values.items():
        if isinstance(value, bool) and not isinstance(getattr(made, name), bool):
            raise InputError(f"{prefix}{name}: should be a number, not {str(value).lower()}")
    return made


def as_data(component: Any) -> dict[str, Any]:
    """Every setting, defaults included, as plain data."""
    return _adapter(type(component)).dump_python(component, mode="json", include=set(settable(component)))


def allow_imports_from(folders: Iterable[str]) -> None:
    """After everything installed, so that a stray file shadows nothing."""
    sys.path.extend(folder for folder in folders if folder not in sys.path)


def target_of(kind: type) -> str:
    """The `_target_` of a live class. One that was defined inside a function is kept here."""
    target = f"{kind.__module__}.{kind.__qualname__}"
    _live_classes[target] = kind
    return target


def component(group: str, config: Any, kinds: Any) -> Any:
    """The dataclass that `_target_` names, which must be one of `kinds`."""
    if not isinstance(config, Mapping) or not isinstance(target := config.get("_target_"), str):
        raise InputError(f"{group}: needs a _target_ that names its class")
    try:
        kind = _live_classes[target] if "<locals>" in target else pkgutil.resolve_name(target)
    except Exception as error:
        raise InputError(f"{group}._target_: cannot import {target}: {one_line(error)}") from error
    if not (isinstance(kind, type) and dataclasses.is_dataclass(kind) and issubclass(kind, kinds)):
        raise InputError(f"{group}._target_: {target} is not a dataclass that can serve as a {group}")
    if missing := getattr(kind, "__abstractmethods__", None):
        raise InputError(f"{group}._target_: {target} does not define {min(missing)}")
    if "name" in settable(kind):
        raise InputError(f"{group}._target_: {target} has a field `name`, which is the choice's; rename it")
    if undeclared := set(getattr(kind, "__annotations__", ())) - kind.__dataclass_fields__.keys():
        raise InputError(
            f"{group}._target_: {target} needs @dataclass(frozen=True) for its field {min(undeclared)}"
        )
    return validated(kind, {k: v for k, v in config.items() if k not in ("_target_", "name")}, f"{group}.")
