"""td_deep: the deadly triad in PyTorch. Importing it is quick; torch loads when something trains."""

import importlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from td_deep.core.errors import InputError

if TYPE_CHECKING:
    from td_deep.api import Results
    from td_deep.tools.watcher.watcher import Watcher

__all__ = ["InputError", "Watcher", "load", "run"]


def __getattr__(name: str) -> Any:
    """These need torch, so they are imported when first used."""
    if name == "Watcher":
        return importlib.import_module("td_deep.tools.watcher.watcher").Watcher
    if name == "sb3":
        return importlib.import_module("td_deep.sb3")
    raise AttributeError(f"module 'td_deep' has no attribute {name!r}")


def run(
    overrides: Sequence[str] | Mapping[str, Any] = (),
    config_dir: str | Path | None = None,
    config_name: str = "config",
) -> "Results":
    """Train what the `td-deep` command would, given the same overrides, and return those runs' results.

    In a dict, a list or a range is swept, and a component may be given as a class or an instance.
    """
    from td_deep.api import Results
    from td_deep.sweep.app import carry_out, read_sweep
    from td_deep.sweep.from_python import as_overrides

    if isinstance(overrides, str):
        raise InputError("overrides: should be a list, such as ['problem=baird', 'seeds=8'], or a dict")
    words = list(as_overrides(overrides)) if isinstance(overrides, Mapping) else overrides
    sweep = read_sweep(words, config_dir, config_name)
    if sweep.options.dry_run:
        raise InputError("dry_run: gives no results to return; use the td-deep command")
    results = carry_out(sweep)
    assert results is not None
    return Results(results, is_trusted=True)


def load(out: str | os.PathLike[str], code: str | None = None) -> "Results":
    """Every finished run in an output folder; with `code`, as that version of td_deep left them."""
    from td_deep.api import Results
    from td_deep.results.results import load

    return Results(load(out, code=code))
