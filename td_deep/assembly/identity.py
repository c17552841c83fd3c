"""Ids of conditions and runs, and the hashes of the user's own code and data that go into them."""

import hashlib
import inspect
import json
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from td_deep.core.errors import InputError
from td_deep.inputs.dataset import files_of

DATA_KEYS = (("problem", "path"), ("replay", "path"))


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


def code_hashes(module_name: str) -> dict[str, str]:
    """A user's module, and the modules of theirs that it uses."""
    hashes: dict[str, str] = {}
    root = sys.modules[module_name]
    if (first := _file(root)) is None:
        raise InputError(
            f"{module_name}: a custom class must be defined in a file, so that results can record it"
        )
    top = module_name.partition(".")[0]
    installed = "site-packages" in first.parts

    def visit(module: ModuleType) -> None:
        file, name = _file(module), f"code:{module.__name__}"
        if file is None or name in hashes or module.__name__.partition(".")[0] == "td_deep":
            return
        beside = not installed and file.is_relative_to(first.parent) and "site-packages" not in file.parts
        if beside or (module.__name__.partition(".")[0] == top and (module is root or not installed)):
            hashes[name] = hashlib.sha256(b"\n".join(file.read_bytes().splitlines())).hexdigest()
            for value in list(vars(module).values()):
                if (used := inspect.getmodule(value)) is not None:
                    visit(used)

    visit(root)
    return hashes


def _file(module: ModuleType) -> Path | None:
    name = getattr(module, "__file__", None)
    return Path(name).resolve() if name and Path(name).is_file() else None
