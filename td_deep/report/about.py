"""What a report says before and after its findings: its subject, what is missing, its terms and its code."""

from collections.abc import Iterator, Sequence

import pandas as pd

from td_deep.report.evidence import Evidence
from td_deep.report.markup import Table
from td_deep.report.text import plural, setting
from td_deep.results.metrics import metric
from td_deep.results.overview import MEANINGS
from td_deep.results.results import Results
from td_deep.results.store import Store

_NAMED = ("problem", "problem.id", "problem.path", "replay.path", "rule", "network", "data", "gamma", "steps")
_MOST_VALUES = 8


def listed(values: Sequence[str]) -> str:
    if len(values) <= _MOST_VALUES:
        return ", ".join(values)
    return f"{values[0]}, {values[1]}, ..., {values[-1]} ({len(values)} values)"


def subject(results: Results) -> dict[str, str]:
    taken = {key: [setting(v) for v in results.grid.values.get(key, []) if v is not None] for key in _NAMED}
    return {key: listed(values) for key, values in taken.items() if values}


def unfinished(folders: Sequence[Results]) -> Iterator[str]:
    for results in folders:
        store = Store(results.path)
        manifest, done = store.manifest(), results.runs["condition"].value_counts()
        under_way = {run.id for pack in store.progress() for run in pack.runs} - set(results.stored)
        missing = sum(max(len(seeds) - done.get(name, 0), 0) for name, seeds in manifest.seeds.items())
        empty = len(manifest.conditions) - len(done)
        if missing or under_way or empty:
            count = max(missing, len(under_way), empty)
            without = f", and {plural(empty, 'condition')} without any result" if empty else ""
            yield (
                f"The sweep in {results.path.resolve().name} is unfinished, "
                f"with {'' if missing else 'at least '}"
                f"{plural(count, 'run')} still to come{without}. Only finished runs are counted here."
            )


def terms(evidence: Evidence) -> dict[str, str]:
    factors = listed([setting(value) for value in evidence.grid.values.get("divergence_factor", [10])])
    return {
        "condition": "one config, without its seed; a run is a condition with one seed",
        "bound": "the largest |value| that a run's rewards and initial values account for",
        "threshold": f"{factors} times the bound",
        **{verdict: meaning for verdict, meaning in MEANINGS.items() if verdict != "running"},
        "predicted": "exact theory's word, where it has one; it has no part in a verdict",
        "step": "of the environment; with expected updates or offline data, an update",
        **{measure.title: metric(measure.name).meaning for measure in evidence.measures},
    }


def code_table(results: Results) -> list[tuple[Table, pd.DataFrame]]:
    """Which runs came from which td_deep code, if there is more than one."""
    if results.runs["code"].nunique() < 2:
        return []
    seeds = results.runs.groupby(["code", "condition"], sort=False)["seed"]
    raw = seeds.agg(runs="size", seeds=_ranges).reset_index()
    raw.insert(2, "label", raw["condition"].map(results.grid.labels))
    caption = "Which runs came from which td_deep code. After a + is the code that followed a run up."
    names = {"code": list(raw["code"]), "condition": list(raw["label"]), "seeds": list(raw["seeds"])}
    return [(Table.of("code", caption, names, {"runs": [str(count) for count in raw["runs"]]}), raw)]


def _ranges(seeds: pd.Series) -> str:
    stretches = seeds.groupby((seeds.diff() != 1).cumsum())
    return ", ".join(" to ".join(dict.fromkeys(map(str, (part.min(), part.max())))) for _, part in stretches)
