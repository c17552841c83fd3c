"""`td-deep verify`: rerun a bundle from its stored configs, and compare."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from td_deep.citing.bundle import Bundle, Entry, Environment, read_bundle, to_bundle
from td_deep.citing.compare import FALSE_ALARMS, TOLERANCE, Level, compare, is_chaotic
from td_deep.citing.trust import DataFinder, refuse_foreign_code
from td_deep.core.errors import InputError
from td_deep.report.text import failures, plural, printable
from td_deep.results.folder import Folder
from td_deep.results.grid import flatten
from td_deep.results.results import Results

Train = Callable[[list[tuple[dict[str, Any], list[int]]], Path], Results]

MOST_LINES = 30
_WORDS: dict[Level, str] = {
    "identical": "identical, number for number and weight for weight",
    "tolerance": f"the same within a relative tolerance of {TOLERANCE:g}",
    "intervals": f"the same within {1 - FALSE_ALARMS:.0%} simultaneous intervals over seeds",
    "different": "different",
}


@dataclass(frozen=True)
class Outcome:
    level: Level  # the worst over the conditions
    differences: list[str]
    text: str

    @property
    def exit_status(self) -> int:
        return int(self.level == "different")


def verify(
    file: str | os.PathLike[str],
    out: str | os.PathLike[str],
    train: Train,
    conditions: Iterable[str] | None = None,
    allow_code: bool = False,
    data: str | os.PathLike[str] | None = None,
) -> Outcome:
    """`conditions` are ids or labels. Data files are looked for in `data`, then beside the bundle."""
    bundle = read_bundle(file)
    labels = bundle.grid().labels
    entries = _chosen(bundle, labels, list(conditions or []))
    if not allow_code:
        refuse_foreign_code(entries)
    finder = DataFinder([*([] if data is None else [Path(data)]), Path(file).parent])
    requests = [(finder.relocated(entry), entry.seeds) for entry in entries]
    before = Folder(out).finished()
    results = train(requests, Path(out))
    rerun = to_bundle(results)

    differences = failures(results, MOST_LINES)
    if bundle.id != bundle.content_id():
        differences.insert(0, "The bundle was changed after it was made: its contents do not match its id.")
    levels: Counter[Level] = Counter()
    changes: dict[str, None] = {}
    by_id = {entry.id: entry for entry in rerun.conditions}
    a_run_of = {run.row["condition"]: run for run in results.select()}
    for entry, (config, _) in zip(entries, requests, strict=True):
        again = _counterpart(entry, config, by_id)
        if again is None:
            levels["different"] += 1
            differences.append(f"{labels[entry.id]}: the rerun has no runs with these settings and seeds")
            continue
        pairs = zip(entry.environments, again.environments, strict=True)
        changed = [_changes(bundle.environments[old], rerun.environments[new]) for old, new in pairs]
        changes |= {change: None for run in changed for change in run.values()}
        chaotic = is_chaotic(a_run_of[again.id], results.grid.settings[again.id])
        level, found = compare(entry, again, [not run for run in changed], chaotic, len(entries))
        found = [*_identity_differences(entry, again, any("code" in run for run in changed)), *found]
        levels["different" if found else level] += 1
        differences += [f"{labels[entry.id]}: {text}" for text in found]

    worst = "different" if differences else next(level for level in reversed(_WORDS) if levels[level])
    lines = [f"Bundle {bundle.id}: {_WORDS[worst]}."]
    lines.append(f"Reran {len(entries):,} of {plural(len(bundle.conditions), 'condition')} into {out}.")
    if len(levels) > 1:
        lines += [f"  {levels[level]:,} {words}" for level, words in _WORDS.items() if levels[level]]
    if reused := len(before & results.stored.keys()):
        lines.append(f"Already finished there, and so not trained again: {plural(reused, 'run')}.")
    lines += changes or ["Code, libraries, hardware and route are the bundle's, so every bit must agree."]
    if worst == "intervals":
        lines.append(
            "These runs are chaotic, so single seeds were not compared; few seeds make a weak check."
        )
    lines += differences[:MOST_LINES]
    if len(differences) > MOST_LINES:
        lines.append(f"And {plural(len(differences) - MOST_LINES, 'more difference')}.")
    return Outcome(worst, differences, "\n".join(map(printable, lines)))


def _chosen(bundle: Bundle, labels: dict[str, str], names: list[str]) -> list[Entry]:
    known, wanted = {*labels, *labels.values()}, set(names)
    if unknown := [name for name in names if name not in known]:
        some = printable("; ".join(f"{name} ({label})" for name, label in list(labels.items())[:3]))
        raise InputError(f"{unknown[0]}: no such condition in the bundle, whose first are {some}")
    return [entry for entry in bundle.conditions if not wanted or wanted & {entry.id, labels[entry.id]}]


def _counterpart(entry: Entry, config: dict[str, Any], reruns: dict[str, Entry]) -> Entry | None:
    """The rerun with these settings, its runs in the bundle's order. An id alone could have been forged."""
    wanted = {key: value for key, value in flatten(config).items() if not key.endswith(".path")}
    likely_first = chain([reruns[entry.id]] if entry.id in reruns else [], reruns.values())
    found = next((other for other in likely_first if wanted.items() <= flatten(other.config).items()), None)
    if found is None or not set(entry.seeds) <= set(found.seeds):
        return None
    position = {seed: run for run, seed in enumerate(found.seeds)}

    def ordered(column: list[Any]) -> list[Any]:
        return [column[position[seed]] for seed in entry.seeds]

    columns = {
        name: ordered(getattr(found, name)) for name in ("seeds", "verdicts", "weights", "environments")
    }
    numbers = {name: ordered(column) for name, column in found.numbers.items()}
    return found.model_copy(update={**columns, "numbers": numbers})


def _identity_differences(entry: Entry, again: Entry, other_code: bool) -> Iterator[str]:
    changed = [name for name, digest in entry.sources.items() if digest not in again.sources.values()]
    yield from (f"{name} is not what the bundle was made with" for name in changed)
    if entry.id != again.id and not changed and not other_code:  # later code may have more settings to hash
        yield f"its settings were changed: they give the id {again.id}, not {entry.id}"


def _changes(old: Environment, new: Environment) -> dict[str, str]:
    """What could make the same settings round differently. A library that one side lacks went unused."""
    pairs = {
        name: (getattr(old, name), getattr(new, name)) for name in ("code", "hardware", "device", "route")
    }
    pairs |= {name: (version, new.versions.get(name, version)) for name, version in old.versions.items()}
    return {
        name: f"Not the bundle's {name}: {b} here, {a} there." for name, (a, b) in pairs.items() if a != b
    }
