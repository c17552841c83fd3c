"""td_deep: the deadly triad in PyTorch. Importing it is quick; torch loads when something trains."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from td_deep.core.errors import InputError
from td_deep.inputs import footprint as _footprint  # noqa: F401  (notes what users' code imports and opens)

if TYPE_CHECKING:
    from td_deep.results.results import Results

__all__ = ["InputError", "load", "run"]


def run(overrides: Sequence[str] = (), config_dir: str | Path | None = None) -> "Results":
    """Train what the `td-deep` command would, given the same overrides, and return those runs' results."""
    from td_deep.sweep.app import carry_out, read_sweep

    if isinstance(overrides, str):
        raise InputError("overrides: should be a list, such as ['problem=baird', 'seeds=8']")
    sweep = read_sweep(overrides, config_dir)
    if sweep.options.dry_run:
        raise InputError("dry_run: gives no results to return; use the td-deep command")
    results = carry_out(sweep)
    assert results is not None
    return results


def load(out: str | os.PathLike[str], code: str | None = None) -> "Results":
    """Every finished run in an output folder; with `code`, as that version of td_deep left them."""
    from td_deep.results.results import load

    return load(out, code=code)
