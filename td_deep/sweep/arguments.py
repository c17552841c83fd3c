"""Adjust overrides before Hydra reads them, and put its errors in one line."""

import contextlib
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import yaml
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import (
    HydraException,
    InstantiationException,
    MissingConfigException,
    OverrideParseException,
)
from omegaconf.errors import OmegaConfBaseException

from td_deep.assembly.loading import unknown_key
from td_deep.core.errors import InputError, one_line
from td_deep.core.locations import CONF
from td_deep.sweep.from_python import with_classes_as_choices

MODES = ("-m", "--multirun", "-r", "--run")  # which change nothing: one condition is a grid of one
OPEN_MAPPINGS = ("vars", "arguments", "columns", "env_set")  # that take any key
NOT_A_NAME = re.compile(r"(\w+)=(null|true|false|-?[\d.]+(?:e-?\d+)?|\[[-\d., ]+\])", re.IGNORECASE)
GROUP_FIELD = re.compile(r"(?!hydra\.)\w+\.[\w.]+=")


def with_implied_choices(arguments: Sequence[str]) -> list[str]:
    """A dataset needs no simulator: `replay.path` alone is enough. `+experiment=` is a habit."""
    arguments = [re.sub(r"^\+\+?experiment=", "experiment=", argument) for argument in arguments]
    arguments = with_classes_as_choices(arguments)
    keys = {argument.partition("=")[0] for argument in arguments}
    if "replay.path" not in keys or "experiment" in keys:
        return list(arguments)
    implied = [
        choice for choice in ("problem=dataset", "replay=offline") if choice.partition("=")[0] not in keys
    ]
    place = next(i for i, argument in enumerate(arguments) if argument.startswith("replay.path="))
    return [*arguments[:place], *implied, *arguments[place:]]


def refuse_a_value_for_a_group(argument: str) -> None:
    if (choice := NOT_A_NAME.fullmatch(argument)) and (CONF / choice[1]).is_dir():
        raise InputError(f"{choice[1]}: is a group, so it takes the name of a choice, not {choice[2]}")


def defer_group_fields(arguments: Sequence[str]) -> list[str]:
    """Write `target.period=50` as a sweep over one value.

    Hydra composes a config without the swept overrides before any sweeper runs, and would refuse the key
    there in `target=none,hard target.period=50`. Its `choice` takes no null, so that is written twice.
    """
    parser = OverridesParser.create()

    def deferred(argument: str) -> str:
        refuse_a_value_for_a_group(argument)
        if (
            not GROUP_FIELD.match(argument)
            or argument.endswith("=")
            or parser.parse_override(argument).is_sweep_override()
        ):
            return argument
        key, _, value = argument.partition("=")
        return f"{key}=null,null" if value.strip().lower() == "null" else f"{key}=choice({value})"

    return [deferred(argument) for argument in arguments]


def as_typed(argument: str) -> str:
    """Undoes `defer_group_fields`."""
    return re.sub(r"=choice\(([^,]*)\)$|=(null),null$", lambda found: f"={found[1] or found[2]}", argument)


def quoted_path(path: Path) -> str:
    """As the value of an override."""
    return "'" + path.as_posix().replace("'", "\\'").replace("${", "\\${") + "'"


def missing_key(key: str, known: Iterable[str]) -> InputError:
    if key == "job":
        return InputError("config name: a config of your own must begin with `defaults: [config, _self_]`")
    if set(key.split(".")[:-1]) & set(OPEN_MAPPINGS):
        return InputError(f"{key}: is not in the config yet; add it with +{key}=VALUE")
    return unknown_key(key, known)


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except OverrideParseException as error:
        cause = str(error).partition("\n")[0]
        raise InputError(
            f"{error.override}: cannot be read as key=value; quote a value with unusual characters ({cause})"
        ) from error
    except MissingConfigException as error:
        group, _, choice = (error.missing_cfg_file or "").rpartition("/")
        if not error.options:
            raise InputError(_one_line(str(error).partition("Config search path")[0])) from error
        raise InputError(
            f"{group}: no choice named {choice!r}; there are {', '.join(error.options)}"
        ) from error
    except InstantiationException as error:  # of a callback, a launcher or a sweeper
        raise InputError(_what_could_not_be_made(error)) from error
    except (HydraException, OmegaConfBaseException, yaml.YAMLError) as error:
        if missing := re.match(r"Could not override '([^']+)'", str(error)):
            key = getattr(error.__cause__, "full_key", None) or missing[1]
            groups = [folder.name for folder in CONF.iterdir() if folder.is_dir()]
            raise missing_key(key, [*yaml.safe_load((CONF / "config.yaml").read_text()), *groups]) from error
        raise InputError(_one_line(str(error))) from error


def _one_line(text: str) -> str:
    return " ".join(text.split())


def _what_could_not_be_made(error: InstantiationException) -> str:
    said, _, key = str(error).partition("full_key: ")
    cause: BaseException = error
    while cause.__cause__ is not None:
        cause = cause.__cause__
    if (target := re.search(r"target '([^']+)'", said)) and cause is not error:
        said = f"cannot make {target[1]}: {one_line(cause)}"
    return _one_line(f"{key or 'hydra'}: {said}")
