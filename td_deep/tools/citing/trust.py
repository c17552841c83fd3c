"""A stranger's bundle is data: it names only td_deep's components, and only data that it has a hash of."""

import copy
import dataclasses
import importlib
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path, PureWindowsPath
from typing import Any

from td_deep.assembly.identity import DATA_KEYS, data_hash
from td_deep.core.errors import InputError
from td_deep.inputs import minari
from td_deep.results.digits import printable
from td_deep.results.provenance import PACKAGE
from td_deep.results.records import Condition
from td_deep.tools.citing.bundle import Entry

MOST_DEPTH = 64
_COMPONENT = re.compile(r"td_deep\.(problems|agent)(\.[a-z]\w*)+\.[A-Z]\w*", re.ASCII)
_NAMING_CODE = ("network.module", "problem.files", "diagnostics.metrics")


def refuse_watched(config: Mapping[str, Any], name: str) -> None:
    if config.get("watched"):
        raise InputError(
            f"{printable(name)}: was watched in a training loop that is not td_deep's, so td_deep cannot "
            "repeat it; run that loop again instead"
        )


def refuse_foreign_code(entries: Sequence[Entry | Condition]) -> None:
    """Imports nothing until every name has passed, and then only td_deep's own modules."""
    targets: dict[str, str] = {}
    for entry in entries:
        for key, value in _leaves(entry.config):
            setting = ".".join(key.split(".")[-2:])  # at any depth, since a branch holds its parent's config
            names_module = setting == "problem.id" and ":" in str(value)
            if key.rpartition(".")[2] == "_target_":
                if not _is_own(value):
                    raise _refusal(key, value)
                targets[value] = key
            elif names_module or (setting in _NAMING_CODE and value):
                raise _refusal(key, value)
    for target, key in targets.items():
        module, _, name = target.rpartition(".")
        found = getattr(importlib.import_module(module), name, None)
        if not (isinstance(found, type) and dataclasses.is_dataclass(found) and found.__module__ == module):
            raise _refusal(key, target)


def _is_own(target: Any) -> bool:
    if not (isinstance(target, str) and _COMPONENT.fullmatch(target)):
        return False
    return os.path.isfile(PACKAGE.joinpath(*target.split(".")[1:-1]).with_suffix(".py"))


def _refusal(key: str, value: Any) -> InputError:
    return InputError(
        f"{ascii(key)[1:-1]}: this config names {value!a:.200}, which is not one of this td_deep's "
        "components and would run as code; pass --allow-code if you trust it"
    )


def _leaves(node: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[str, Any]]:
    """Every value below the node, containers too, by its dotted key."""
    if len(path) > MOST_DEPTH:
        raise InputError(f"{path[0]!a:.100}: nested deeper than {MOST_DEPTH} levels in the bundle")
    children = node.items() if isinstance(node, dict) else enumerate(node) if isinstance(node, list) else ()
    for name, child in children:
        yield ".".join((*path, str(name))), child
        yield from _leaves(child, (*path, str(name)))


class DataFinder:
    """Finds each data file by name in the given folders, or else where the author had it."""

    def __init__(self, folders: Sequence[Path]) -> None:
        self._folders = folders
        self._found: dict[tuple[str, str], str] = {}

    def relocated(self, entry: Entry) -> dict[str, Any]:
        """The condition's config, with its data paths pointing at this machine's copies."""
        config: dict[str, Any] = copy.deepcopy(entry.config)
        for name, key in DATA_KEYS:
            group = config.get(name)
            if isinstance(group, dict) and group.get(key) is not None:
                wanted = str(group[key]), entry.sources.get(f"data:{group[key]}", "")
                if wanted not in self._found:
                    self._found[wanted] = self._find(f"{name}.{key}", *wanted)
                group[key] = self._found[wanted]
        return config

    def _find(self, key: str, original: str, digest: str) -> str:
        name = PureWindowsPath(original).name  # splits at either kind of slash
        if not digest:
            raise InputError(f"{key}: the bundle has no hash of {original!a:.200}")
        candidates = [*(str(folder / name) for folder in self._folders), os.path.expanduser(original)]
        present = [path for path in candidates if os.path.isfile(path) or os.path.isdir(path)]
        if original.startswith(minari.PREFIX):
            present.append(original)
        for path in present:
            if data_hash(path) == digest:
                return path
        if present:
            raise InputError(f"{key}: {present[0]!a} differs from the file that the bundle was made with")
        raise InputError(f"{key}: cannot find {name!a:.200}; pass --data with the folder that holds it")
