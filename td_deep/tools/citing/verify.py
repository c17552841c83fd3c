"""`td-deep verify`: rerun a bundle from its stored configs, and compare."""

import os
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from td_deep.assembly.identity import COMPUTATION
from td_deep.core.errors import InputError
from td_deep.results import behavior, formats
from td_deep.results.folder import Folder
from td_deep.results.grid import flatten
from td_deep.results.results import Results, load
from td_deep.runner.options import Request
from td_deep.tools.citing import cost
from td_deep.tools.citing.bundle import Bundle, Entry, Environment, read_bundle, to_bundle
from td_deep.tools.citing.compare import THEORY, TOLERANCE, Level, Terms, compare
from td_deep.tools.citing.trust import DataFinder, refuse_foreign_code, refuse_watched
from td_deep.views.text import failures, plural, printable

Train = Callable[
    [list[Request], Path, float | None, str], Results
]  # into a folder, within some GB, on a route

MOST_LINES = 30
_WORDS: dict[Level, str] = {
    "identical": "identical, number for number and weight for weight",
    "tolerance": f"the same within a relative tolerance of {TOLERANCE:g}",
    "unconfirmed": "not contradicted, but some of its numbers could not be confirmed",
    "different": "different",
}
_STATUS: dict[Level, int] = {"different": 1, "unconfirmed": 3}
_NEVER_CHECKED = (
    "names and labels",
    "the BibTeX and LaTeX",
    "the commits, versions and hardware that it names",
    "whether other seeds were left out",
)


@dataclass(frozen=True)
class Outcome:
    level: Level  # the worst over the conditions
    differences: list[str]
    text: str

    @property
    def exit_status(self) -> int:
        return _STATUS.get(self.level, 0)


def verify(
    file: str | os.PathLike[str],
    out: str | os.PathLike[str],
    train: Train,
    conditions: Iterable[str] | None = None,
    allow_code: bool = False,
    data: str | os.PathLike[str] | None = None,
    yes: bool = False,
) -> Outcome:
    """`conditions` are ids or labels. Data is looked for in `data`, then beside the bundle."""
    bundle = read_bundle(file)
    labels = bundle.grid().labels
    entries = [
        entry.model_copy(update={"config": formats.current_config(entry.config)})
        for entry in _chosen(bundle, labels, list(conditions or []))
    ]
    for entry in entries:
        refuse_watched(entry.config, labels[entry.id])
    if not allow_code:
        refuse_foreign_code(entries)
    finder = DataFinder([*([] if data is None else [Path(data)]), Path(file).parent])
    configs = [finder.relocated(entry) for entry in entries]
    by_route: dict[str, list[Request]] = defaultdict(list)
    for entry, config in zip(entries, configs, strict=True):
        for route, request in _requests(entry, config, bundle.environments):
            by_route[route].append(request)
    print(price := cost.estimate([*chain(*by_route.values())]), file=sys.stderr)
    if not yes:
        price.require_consent()
    before = Folder(out).finished()
    parts = [train(own, Path(out), None if yes else cost.MOST_GB, route) for route, own in by_route.items()]
    results = load(out, dict.fromkeys(run_id for part in parts for run_id in part.stored))
    rerun = to_bundle(results)

    differences = failures(results, MOST_LINES)
    if bundle.id != bundle.content_id():
        differences.insert(0, "The bundle was changed after it was made: its contents do not match its id.")
    levels: Counter[Level] = Counter()
    unconfirmed: list[str] = []
    changes: dict[str, None] = {}
    remarks: dict[str, None] = {}
    by_id = {entry.id: entry for entry in rerun.conditions}
    a_run_of = {run.row["condition"]: run for run in results.select()}
    for entry, config in zip(entries, configs, strict=True):
        again = _counterpart(entry, config, by_id)
        if again is None:
            levels["different"] += 1
            differences.append(f"{labels[entry.id]}: the rerun has no runs with these settings and seeds")
            continue
        pairs = [
            (bundle.environments[old], rerun.environments[new])
            for old, new in zip(entry.environments, again.environments, strict=True)
        ]
        is_native = all(new.route == "native" for _, new in pairs)
        terms = Terms(
            is_native and behavior.is_portable(again.config, again.sources),
            behavior.is_chaotic(again.config, a_run_of[again.id].acts_on_values, again.deterministic),
            min(old.format for old, _ in pairs),
            len(entries),
        )
        level, found = compare(entry, again, terms)
        if entry.id != again.id and COMPUTATION not in again.sources:
            level, found = "different", [f"its settings were changed: they give the id {again.id}", *found]
        levels[level] += 1
        (differences if level == "different" else unconfirmed).extend(
            f"{labels[entry.id]}: {text}" for text in found
        )
        remarks |= dict.fromkeys([*behavior.false_labels(config), *_other_sources(entry, again)])
        if otherwise := formats.DEFINED_OTHERWISE.get(terms.format):
            remarks[f"The bundle says that some results are of format {terms.format}, which {otherwise}."] = (
                None
            )
        if level != "identical":
            changes |= dict.fromkeys(change for pair in pairs for change in _changes(*pair))

    worst = "different" if differences else next(level for level in reversed(_WORDS) if levels[level])
    lines = [f"Bundle {bundle.id}: {_WORDS[worst]}."]
    lines.append(f"Reran {len(entries):,} of {plural(len(bundle.conditions), 'condition')} into {out}.")
    if len(levels) > 1:
        lines += [f"  {levels[level]:,} {words}" for level, words in _WORDS.items() if levels[level]]
    if reused := len(before & results.stored.keys()):
        lines.append(f"Already finished there: {plural(reused, 'run')}.")
    unchecked = ["the other conditions"] * (len(entries) < len(bundle.conditions))
    unchecked += ["the hashes of final weights"] * bool(levels["tolerance"] or levels["unconfirmed"])
    unchecked += [name for name in THEORY if any(name in entry.numbers for entry in entries)]
    lines += [_what_ran(rerun.conditions), *remarks, *changes]
    lines += [
        f"Not checked: {'; '.join([*unchecked, *_NEVER_CHECKED])}.",
        *_listed(differences, "difference"),
    ]
    if unconfirmed:
        lines += [
            "Not confirmed, which the bundle's own code and hardware may do:",
            *_listed(unconfirmed, "number"),
        ]
    return Outcome(worst, differences, "\n".join(map(printable, lines)))


def _listed(lines: list[str], kind: str) -> list[str]:
    rest = len(lines) - MOST_LINES
    return lines[:MOST_LINES] + [f"And {plural(rest, f'more {kind}')}."] * (rest > 0)


def _requests(entry: Entry, config: dict[str, Any], made_in: list[Environment]) -> list[tuple[str, Request]]:
    """Each run with its route. It is followed up as far as it was then."""
    seeds = defaultdict(list)
    for seed, place, steps, followed in zip(
        entry.seeds, entry.environments, entry.values("steps"), entry.values("followed_to"), strict=True
    ):
        route = str(made_in[place].route) if made_in[place].route in ("eager", "compiled") else "native"
        seeds[route, int(min(followed / steps, 2**30)) if 0 < steps < followed else 1].append(seed)
    return [(route, Request(config, own, times)) for (route, times), own in seeds.items()]


def _what_ran(entries: list[Entry]) -> str:
    kinds: dict[str, dict[str, None]] = defaultdict(dict)
    for entry in entries:
        for name, target in behavior.classes(entry.config).items():
            kinds[name][target.rpartition(".")[2] if target.startswith("td_deep.") else target] = None
    return "What ran: " + "; ".join(f"{name} {', '.join(found)}" for name, found in kinds.items()) + "."


def _chosen(bundle: Bundle, labels: dict[str, str], names: list[str]) -> list[Entry]:
    known, wanted = {*labels, *labels.values()}, set(names)
    if unknown := [name for name in names if name not in known]:
        some = printable("; ".join(f"{name} ({label})" for name, label in list(labels.items())[:3]))
        raise InputError(f"{unknown[0]}: no such condition in the bundle, whose first are {some}")
    return [entry for entry in bundle.conditions if not wanted or wanted & {entry.id, labels[entry.id]}]


def _counterpart(entry: Entry, config: dict[str, Any], reruns: dict[str, Entry]) -> Entry | None:
    """The rerun with these settings, its runs in the bundle's order. An id alone could have been forged."""
    classes = behavior.classes(config)
    labels = {"variant", *classes}
    wanted = {k: v for k, v in flatten(config).items() if k not in labels and not k.endswith(".path")}
    likely_first = chain([reruns[entry.id]] if entry.id in reruns else [], reruns.values())
    alike = (other for other in likely_first if classes.items() <= behavior.classes(other.config).items())
    found = next((other for other in alike if wanted.items() <= flatten(other.config).items()), None)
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


def _other_sources(entry: Entry, again: Entry) -> Iterator[str]:
    if COMPUTATION in again.sources and entry.id != again.id:
        yield "Your code gives other ids than the bundle's, so other runs of it may differ."
    for name, digest in entry.sources.items():
        if name != COMPUTATION and digest not in again.sources.values():
            yield f"{name} is not what the bundle says that it was made with."


def _changes(old: Environment, new: Environment) -> Iterator[str]:
    """What may explain a difference, if the bundle is truthful. A library that one side lacks went unused."""
    pairs = {name: (getattr(old, name), getattr(new, name)) for name in ("code", "hardware", "device")}
    pairs |= {name: (version, new.versions.get(name, version)) for name, version in old.versions.items()}
    return (f"Not the bundle's {name}: {b} here, {a} there." for name, (a, b) in pairs.items() if a != b)
