"""The user's own classes among a condition's settings, and the files to publish with its results."""

import dataclasses
import pkgutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from td_deep.agent.networks.custom import Custom
from td_deep.assembly.identity import data_hash
from td_deep.assembly.modules import files_of, is_foreign, text_hash
from td_deep.assembly.reach import Reach
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task


def own_parts(settings: Any) -> tuple[Any, ...]:
    """The user's classes and functions that are traced with the step."""
    parts = components(settings)
    named = (pkgutil.resolve_name(each.module) if isinstance(each, Custom) else type(each) for each in parts)
    return tuple(dict.fromkeys(filter(is_foreign, named)))


def has_own_network(settings: Settings) -> bool:
    """The rule may bring one too."""
    return bool(own_parts([settings.network, settings.rule]))


def source_files(roots: Iterable[Any], task: Task) -> dict[str, str]:
    """Hashes by name. They say what a run was made with; its id rests on what that computes."""
    reach = Reach.from_code(filter(is_foreign, (*roots, *task.origin.code)))
    modules = files_of(reach.modules | set(task.origin.modules))
    sources = {f"code:{name}": text_hash(name, file) for name, file in modules.items()}
    return sources | {f"file:{_short(file)}": data_hash(str(file)) for file in sorted(task.files)}


def components(tree: Any) -> Iterator[Any]:
    """The dataclasses in it, at any depth."""
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        yield tree
        tree = [getattr(tree, field.name) for field in dataclasses.fields(tree) if field.init]
    for part in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list | tuple) else ():
        yield from components(part)


def _short(file: Path) -> str:
    for folder, prefix in ((Path.cwd().resolve(), ""), (Path.home(), "~/")):
        if file.is_relative_to(folder):
            return prefix + file.relative_to(folder).as_posix()
    return file.as_posix()
