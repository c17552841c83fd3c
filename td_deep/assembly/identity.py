"""Ids of conditions and runs, and the hashes of the user's own code and data that go into them."""

import ast
import hashlib
import importlib.util
import json
import sys
import sysconfig
import weakref
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

from td_deep.core.errors import InputError
from td_deep.inputs.dataset import files_of

DATA_KEYS = (("problem", "path"), ("replay", "path"))

_OWN_FOLDERS = Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[1]
_first_seen: weakref.WeakKeyDictionary[ModuleType, tuple[Any, str]] = weakref.WeakKeyDictionary()


def digest(letter: str, data: Any) -> str:
    """The letter keeps YAML and spreadsheets from reading an id such as 12e45678 as a number."""
    return letter + hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest()[:12]


def condition_id(config: dict[str, Any], sources: dict[str, str]) -> str:
    """Names, logging and the places of files do not count; the files' contents do."""
    essence = {key: value for key, value in config.items() if key not in ("variant", "diagnostics")}
    essence = {
        key: {**value, "name": None} if isinstance(value, dict) else value for key, value in essence.items()
    }
    for group, key in DATA_KEYS:
        if f"data:{essence[group].get(key)}" in sources:
            essence[group][key] = None
    return digest("c", [essence, sorted(sources.values())])


def run_id(condition: str, seed: int) -> str:
    return digest("r", [condition, seed])


def data_hash(path: str) -> str:
    total = hashlib.sha256()
    for file in files_of(path):
        with file.open("rb") as stream:
            hashlib.file_digest(stream, lambda: total)
    return total.hexdigest()


def is_installed(file: str | Path) -> bool:
    """Whether a file is Python's, a library's or td_deep's, and not one that the user edits."""
    path = Path(file).resolve()
    library = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return library or any(map(path.is_relative_to, _OWN_FOLDERS))


def code_hashes(module_name: str) -> dict[str, str]:
    """A user's module and those that it imports, but for libraries other than its own package."""
    hashes: dict[str, str] = {}
    if (first := _file(module_name)) is None:
        raise InputError(
            f"{module_name}: a custom class must be defined in a file, so that results can record it"
        )
    waiting = [(module_name, first)]
    for name, file in waiting:
        if f"code:{name}" in hashes:
            continue
        source = b"\n".join(file.read_bytes().splitlines())
        hashes[f"code:{name}"] = _as_imported(name, file, hashlib.sha256(source).hexdigest())
        package = name if file.stem == "__init__" else name.rpartition(".")[0]
        for used in _imports(source, package) if file.suffix == ".py" else ():
            own = used.partition(".")[0] == module_name.partition(".")[0]
            if (found := _file(used)) and (own or not is_installed(found)):
                waiting.append((used, found))
    return hashes


def _as_imported(name: str, file: Path, content: str) -> str:
    """Python goes on running what it imported, and those results must not pass for the edited file's."""
    if (module := sys.modules.get(name)) is not None:
        spec, before = _first_seen.get(module, (None, None))
        if before not in (None, content) and spec is module.__spec__:  # a reload makes a new spec
            raise InputError(f"{file}: has changed since Python imported it; reload it, or restart Python")
        _first_seen[module] = module.__spec__, content
    return content


def _imports(source: bytes, package: str) -> Iterator[str]:
    """Every name that may be a module. A constant does not know where it is from, so the source is read."""
    try:
        tree = ast.parse(source)
    except SyntaxError:  # it has not been imported, then
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".")) * bool(package):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _file(name: str) -> Path | None:
    """Found without importing anything, since a function may import it later, or never."""
    top, *rest = name.split(".")
    if name in sys.modules:
        places = [getattr(sys.modules[name], "__file__", None)]
    elif not rest:
        places = [getattr(importlib.util.find_spec(top), "origin", None)]
    else:
        spec = (
            getattr(sys.modules[top], "__spec__", None)
            if top in sys.modules
            else importlib.util.find_spec(top)
        )
        stems = [Path(folder, *rest) for folder in getattr(spec, "submodule_search_locations", None) or ()]
        places = [place for stem in stems for place in (stem.with_suffix(".py"), stem / "__init__.py")]
    return next((Path(place).resolve() for place in places if place and Path(place).is_file()), None)
