"""Everything of the user's that a condition executes or reads, as hashes by name."""

import dataclasses
import functools
import hashlib
import json
import os
import pkgutil
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

from td_deep.assembly.identity import data_hash
from td_deep.assembly.modules import LIBRARIES, closure, read_module
from td_deep.assembly.reach import Reach, plain
from td_deep.assembly.rehearsal import rehearse
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.core.trees import Weights, skeleton
from td_deep.inputs import footprint
from td_deep.inputs.footprint import is_installed, nested
from td_deep.networks.custom import Custom
from td_deep.population.phases import Run, Timetable

# Their readers are written in C, and open files unseen.
UNSEEN_SUFFIXES = (".parquet", ".feather", ".arrow", ".h5", ".hdf5", ".nc", ".xml", ".safetensors", ".sqlite")

# For the whole process, since code that keeps what it has read does not open the file again.
_files_of: dict[Any, set[Path]] = {}


class OwnCode:
    """Examines the conditions of one launch. What they share is done once."""

    def __init__(self) -> None:
        self._rehearsed: dict[Any, tuple[set[str], set[Path]]] = {}
        self._sources: dict[Any, dict[str, str]] = {}
        self._file_hash = functools.cache(data_hash)
        self._module = functools.cache(read_module)

    def examine(
        self,
        settings: Settings,
        task: Task,
        run: Run,
        timetable: Timetable,
        weights: Callable[[int], tuple[Weights, Weights]],
    ) -> dict[str, str]:
        """Rehearses the user's components, if there are any, and gives the hashes."""
        parts = [
            part for part in _components(settings) if _is_foreign(type(part)) or isinstance(part, Custom)
        ]
        roots = [
            pkgutil.resolve_name(part.module) if isinstance(part, Custom) else type(part) for part in parts
        ]
        roots = list(filter(_is_foreign, roots))
        modules, files = set(task.origin.modules), set(task.files)
        if roots:
            if (shape := skeleton(run)) not in self._rehearsed:
                with footprint.recording() as opened:
                    _reach(roots).clear_caches()
                    for part in parts:
                        dataclasses.replace(part)  # its __post_init__ may read something
                    ran = rehearse(run, timetable, weights, _packages(roots))
                self._rehearsed[shape] = ran, opened.inputs
            ran, read = self._rehearsed[shape]
            modules, files = modules | ran, files | read
        if parts or task.origin.code:
            known = _files_of.setdefault((*roots, *task.origin.code, repr([parts, settings.problem])), set())
            known |= files
            texts = Reach({"": [vars(part) for part in (*parts, settings.problem)]}).texts
            files = {file for file in known if file.exists()} | _unseen_files(texts, Path())
        key = tuple(roots), id(task.origin), frozenset(modules), frozenset(files)
        if key not in self._sources:
            self._sources[key] = self._hashes(roots, task, modules, files)
        return dict(self._sources[key])

    def _hashes(self, roots: list[Any], task: Task, modules: set[str], files: set[Path]) -> dict[str, str]:
        hosted = list(filter(_is_foreign, task.origin.code))
        reaches = {root: _reach([root]) for root in (*roots, *hosted)}
        modules = modules.union(*(reach.modules for reach in reaches.values()))
        packages = _packages(reaches) | {name.partition(".")[0] for name in task.origin.modules}
        sources: dict[str, str] = {}
        literals: set[tuple[str, str]] = set()
        for name, module in closure(modules, packages, self._module).items():
            sources[f"code:{name}"] = module.hash
            literals, files = literals | module.literals, files | module.files
        for root, reach in reaches.items():
            name = f"{root.__module__}.{root.__qualname__}"
            if bodies := [_body(f.__code__) for f in reach.functions if "__file__" not in f.__globals__]:
                bases = [[base.__qualname__ for base in kind.__mro__] for kind in reach.classes]
                sources[f"code:{name}"] = _hash([bodies, bases])
            if values := _live_values(reach, literals, changing=root in hosted):
                sources[f"values:{name}"] = _hash(values)
            home = Path(getattr(sys.modules.get(root.__module__), "__file__", None) or ".").parent
            files = files | _unseen_files(reach.texts, home)
        if task.origin.arguments is not None:
            sources[f"values:{task.origin.name}"] = _hash(plain(task.origin.arguments))
        return sources | {f"file:{_short(file)}": self._file_hash(str(file)) for file in sorted(files)}


def _components(tree: Any) -> Iterator[Any]:
    """The settings' dataclasses, at any depth."""
    if dataclasses.is_dataclass(tree) and not isinstance(tree, type):
        yield tree
        tree = [getattr(tree, field.name) for field in dataclasses.fields(tree) if field.init]
    for part in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list | tuple) else ():
        yield from _components(part)


def _is_foreign(code: Any) -> bool:
    return hasattr(code, "__qualname__") and code.__module__.partition(".")[0] not in LIBRARIES


def _packages(roots: Iterable[Any]) -> frozenset[str]:
    return frozenset(root.__module__.partition(".")[0] for root in roots)


def _reach(roots: list[Any]) -> Reach:
    return Reach({"": roots}, _packages(roots))


def _hash(data: Any) -> str:
    return hashlib.sha256(json.dumps(data).encode()).hexdigest()


def _body(code: CodeType) -> list[Any]:
    """For a function with no file, such as a notebook's. Its place in a cell does not count."""
    return [
        [part.co_name, part.co_code.hex(), part.co_names, plain(part.co_consts), part.co_exceptiontable.hex()]
        for part in nested(code)
    ]


def _live_values(reach: Reach, literals: set[tuple[str, str]], changing: bool) -> dict[str, Any]:
    """Those that the source does not spell out: computed, loaded, or set from outside.

    A Gymnasium environment is `changing`: it may keep counts and lists, which are no settings of it.
    """
    own = reach.assigned_names() if changing else set()
    found = {}
    for name, value in sorted(reach.values.items()):
        last = name.rpartition(".")[2]
        bookkeeping = changing and (last in own or not isinstance(value, str))
        if not (bookkeeping or _is_only_code(value) or (last, json.dumps(value)) in literals):
            found[name] = value
    return found


def _is_only_code(value: Any) -> bool:
    return all(map(_is_only_code, value)) if isinstance(value, list) else not isinstance(value, str)


def _unseen_files(texts: Iterable[str], home: Path) -> set[Path]:
    named = (folder / text for text in texts if text.endswith(UNSEEN_SUFFIXES) for folder in (Path(), home))
    return {path.resolve() for path in named if os.path.isfile(path) and not is_installed(path)}


def _short(file: Path) -> str:
    for folder, prefix in ((Path.cwd().resolve(), ""), (Path.home(), "~/")):
        if file.is_relative_to(folder):
            return prefix + file.relative_to(folder).as_posix()
    return file.as_posix()
