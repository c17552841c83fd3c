"""A user's modules, read from their files."""

import ast
import contextlib
import importlib.util
import json
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from td_deep.assembly.reach import plain
from td_deep.core.errors import InputError
from td_deep.inputs import footprint

LIBRARIES = ("td_deep", "gymnasium", "torch", "builtins")


class Module(NamedTuple):
    hash: str
    imports: list[str]
    literals: set[tuple[str, str]]  # names, each with a value that the source spells out
    files: set[Path]  # that it read while it was imported


def closure(
    names: set[str], packages: frozenset[str], read: Callable[[str, Path], Module]
) -> dict[str, Module]:
    """These modules, their parents and all that they import; of installed code, only the `packages`."""
    waiting, seen, found = sorted(names), set(), {}
    for name in waiting:
        if name not in seen and (top := name.partition(".")[0]) not in ("", *LIBRARIES):
            seen.add(name)
            if (file := _file(name)) and (top in packages or not footprint.is_installed(file)):
                found[name] = read(name, file)
                waiting += found[name].imports
            waiting.append(name.rpartition(".")[0])
    return found


def read_module(name: str, file: Path) -> Module:
    text = footprint.text_hash(file)
    if name in sys.modules and footprint.text_when_imported.get(file, text) != text:
        # Python goes on running what it imported, and those results must not pass for the edited file's.
        raise InputError(f"{file}: has changed since Python imported it; reload it, or restart Python")
    opened = footprint.read_when_imported.get(file, {})
    for path, when in opened.items():
        if not path.exists() or path.stat().st_mtime_ns != when:
            raise InputError(f"{path}: has changed since {name} read it; reload that, or restart Python")
    try:
        nodes = list(ast.walk(ast.parse(file.read_bytes() if file.suffix == ".py" else "")))
    except SyntaxError:  # it has not been imported, then
        nodes = []
    package = name if file.stem == "__init__" else name.rpartition(".")[0]
    return Module(text, list(_imports(nodes, package)), set(_literals(nodes)), set(opened))


def _imports(nodes: list[ast.AST], package: str) -> Iterator[str]:
    """Every name that may be a module. A constant does not know where it is from, so the source is read."""
    for node in nodes:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.level <= len(package.split(".")) * bool(package):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _literals(nodes: list[ast.AST]) -> Iterator[tuple[str, str]]:
    """Names with the plain values that modules, classes and parameters give them."""
    pairs: list[tuple[Any, Any]] = []
    for node in nodes:
        for line in node.body if isinstance(node, ast.Module | ast.ClassDef) else ():
            if isinstance(line, ast.Assign | ast.AnnAssign):
                targets = line.targets if isinstance(line, ast.Assign) else [line.target]
                pairs += [(getattr(target, "id", None), line.value) for target in targets]
        if isinstance(node, ast.arguments):
            pairs += zip((each.arg for each in reversed(node.args)), reversed(node.defaults), strict=False)
            pairs += zip((each.arg for each in node.kwonlyargs), node.kw_defaults, strict=True)
    for name, value in pairs:
        with contextlib.suppress(ValueError, TypeError):
            yield name, json.dumps(plain(ast.literal_eval(value)))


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
