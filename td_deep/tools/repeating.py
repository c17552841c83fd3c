"""Whether a stored run may be computed again, and whether it then comes out as it was logged."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from td_deep.agent.state import OWNER
from td_deep.assembly.assembler import Blueprint
from td_deep.assembly.identity import COMPUTATION
from td_deep.core.errors import InputError
from td_deep.results import formats
from td_deep.results.packs import StoredRun
from td_deep.results.records import Series
from td_deep.results.results import Results
from td_deep.runner import reuse
from td_deep.tools.citing.trust import refuse_foreign_code, refuse_watched

CHECKED = ("weight_norm", "max_value")  # against what was logged


def trusted_run(results: Results, run_id: str, allow_code: bool) -> StoredRun:
    [run] = results.select([run_id])
    refuse_watched(results.conditions[run.row["condition"]].config, run_id)
    if run.failed:
        raise InputError(f"{run_id}: failed, so it has no state")
    if not allow_code:
        refuse_foreign_code([results.conditions[run.row["condition"]]])
    return run


def route_of(run: StoredRun) -> Any:
    route = run.pack.provenance.get("route")
    return route if route in ("eager", "compiled") else "native"


def require_same_sources(blueprint: Blueprint, stored: Mapping[str, str], check: bool) -> None:
    """Where only the computation differs, as after an upgrade, the logged numbers decide."""
    now = blueprint.condition.sources
    changed = [name for name, digest in stored.items() if now.get(name, digest) != digest]
    if COMPUTATION in stored and COMPUTATION not in changed:  # the edits were of no consequence
        changed = [name for name in changed if name.startswith("data:")]
    if check and (changed := [name for name in changed if name != COMPUTATION]):
        raise InputError(f"{changed[0]}: has changed since this run was trained")


def require_as_logged(run: StoredRun, found: Series, advice: str) -> None:
    """`found` holds this one run, computed again."""
    shared, here, there = np.intersect1d(
        found.points, run.pack.array("points", "curves"), return_indices=True
    )
    is_partial = not formats.judges_as_today(run.pack.format) and any(
        OWNER in name for name in run.pack.parameters()
    )
    for name in CHECKED[is_partial:]:
        new, old = found.values[name][0, here], run.pack.array("curves", name)[run.position, there]
        if (differs := (new != old) & ~(np.isnan(new) & np.isnan(old))).any():
            at = differs.argmax()
            why = (
                ""
                if reuse.is_ours(run)
                else " It was trained by another version of td_deep or its libraries."
            )
            raise InputError(
                f"{run.id}: does not repeat: at step {shared[at]:,} its {name} is {new[at]:.9g}, "
                f"and was logged as {old[at]:.9g}.{why} {advice}"
            )
