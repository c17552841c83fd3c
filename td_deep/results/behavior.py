"""What a config really does, told from its classes and settings and never from its labels."""

import functools
import os
from collections.abc import Iterator, Mapping
from typing import Any

import yaml

from td_deep.core.locations import CONF

LINEAR = ("td_deep.agent.networks.linear.Tabular", "td_deep.agent.networks.linear.Linear")


def group(config: Mapping[str, Any], name: str) -> Mapping[str, Any]:
    return part if isinstance(part := config.get(name), dict) else {}


def target(config: Mapping[str, Any], name: str) -> str:
    return str(group(config, name).get("_target_"))


def lineage(config: Any) -> Iterator[Any]:
    """A config, and those of the runs that it branched from."""
    while config:
        yield config
        config = group(group(config, "parent"), "config")


def is_chaotic(config: Mapping[str, Any], acts_on_values: bool, deterministic: bool) -> bool:
    """Whether rounding can grow: through a nonlinear network, or by changing which data comes next."""
    steers = acts_on_values or any(
        target(each, "replay").endswith(".PrioritizedReplay") for each in lineage(config)
    )
    return not deterministic and (steers or target(config, "network") not in LINEAR)


def is_portable(config: Mapping[str, Any], sources: Mapping[str, str]) -> bool:
    """Whether generated code does all of its arithmetic, so that any hardware gives the same bits.

    Gymnasium and users' code compute on the host. So do the tables of an expected update, whose last digits
    only float32 rounds away.
    """
    return all(name.startswith("data:") for name in sources) and all(
        each.get("precision") == "float32"
        and not target(each, "problem").endswith((".Gymnasium", ".MuJoCo"))
        and (each.get("updates"), each.get("dtype")) != ("expected", "float64")
        for each in lineage(config)
    )


def classes(config: Mapping[str, Any]) -> dict[str, str]:
    return {name: target(config, name) for name in config if "_target_" in group(config, name)}


def false_labels(config: Mapping[str, Any]) -> Iterator[str]:
    """Each group that bears the name of a built-in choice, but is another class or another variant of it."""
    for name, ran in classes(config).items():
        part = group(config, name)
        if (usual := _choice(name, str(part.get("name")).strip())) is None:
            continue
        said = f"The {name} is labeled {part['name']}, but"
        if usual["_target_"] != ran:
            yield f"{said} what ran is {ran}."
        elif switched := [k for k, v in usual.items() if isinstance(v, bool) and part.get(k, v) != v]:
            yield f"{said} ran with {', '.join(f'{name}.{key}={part[key]}'.lower() for key in switched)}."


@functools.cache
def _choice(name: str, choice: str) -> Mapping[str, Any] | None:
    file = CONF / name / f"{choice}.yaml"
    if not (name.isidentifier() and choice.isidentifier() and os.path.isfile(file)):
        return None
    settings = yaml.safe_load(file.read_text())
    settings = group(settings, name) or settings
    return settings if "_target_" in settings else None
