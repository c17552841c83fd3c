"""Choose a folder in which results of two versions of the user's code or data are not mixed."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from td_deep.assembly import identity
from td_deep.core.errors import InputError
from td_deep.results.behavior import classes, group, lineage
from td_deep.results.naming import numbered_folders
from td_deep.results.records import Condition
from td_deep.runner.building import Builder
from td_deep.runner.reuse import is_ours
from td_deep.views.publishing import PublishedFolder


def folder_for(
    conditions: Sequence[Condition], out: str | None, name: str, builder: Builder
) -> PublishedFolder:
    """The same command finds its default folder again; results of other code or data get the next one."""
    for folder in map(PublishedFolder, [Path(out).expanduser()] if out else numbered_folders(name)):
        if not (reason := folder.conflict(conditions) or _other_code(folder, conditions, builder)):
            return folder
    raise InputError(f"out: {reason}; choose another folder")


def _other_code(folder: PublishedFolder, conditions: Sequence[Condition], builder: Builder) -> str | None:
    """A stored condition is built again where that runs no code but what is being asked for."""
    own = [condition for condition in conditions if identity.COMPUTATION in condition.sources]
    if not own or not (stored := folder.conditions()):
        return None
    asked, in_use = {c.id for c in own}, {name for c in own for name in _code_named(c.config)}
    texts = {name: found for c in own for name, found in c.sources.items() if name.startswith("code:")}
    # Another version of td_deep may trace the same code differently.
    upgraded = {run.row["condition"] for run in folder.runs_of_any_basis().values() if not is_ours(run)}
    passed_over = asked | folder.failed_conditions()  # their code is likely to have been mended
    others = [c for c in stored.values() if c.id not in passed_over and _code_named(c.config) & in_use]
    today = {c.id: _id_today(c, builder) for c in others if _code_named(c.config) <= in_use}
    is_known_unchanged = not stored.keys().isdisjoint([*asked, *today.values()])
    for condition in others:
        edited = [name for name, found in condition.sources.items() if texts.get(name, found) != found]
        if (now := today.get(condition.id)) is None:
            differs = bool(edited) and not is_known_unchanged
        else:
            is_comparable = identity.COMPUTATION in condition.sources and condition.id not in upgraded
            differs = now != condition.id and (bool(edited) or is_comparable)
        if differs:
            what = min(edited or _code_named(condition.config))
            return f"{folder.path} holds results made with a different {what}"
    return None


def _id_today(condition: Condition, builder: Builder) -> str | None:
    try:
        return builder.build(condition.config).condition.id
    except InputError:
        return None


def _code_named(config: Mapping[str, Any]) -> set[str]:
    names: set[Any] = set()
    for each in lineage(config):
        names |= {
            *classes(each).values(),
            group(each, "network").get("module"),
            group(each, "problem").get("id"),
        }
    return {name for name in names if isinstance(name, str) and not name.startswith("td_deep.")}
