"""What a report says before and after its findings: its subject, what is missing, its terms and its code."""

from collections.abc import Iterator, Sequence

import pandas as pd

from td_deep.metrics.catalog import metric
from td_deep.results.results import Results
from td_deep.results.scores import Score
from td_deep.views.markup import Table
from td_deep.views.overview import Overview
from td_deep.views.text import setting
from td_deep.views.wording import MEANINGS, spoken

_NAMED = ("problem", "problem.id", "problem.path", "replay.path", "rule", "network", "data", "gamma", "steps")
_MOST_VALUES = 8


def listed(values: Sequence[str]) -> str:
    if len(values) <= _MOST_VALUES:
        return ", ".join(values)
    return f"{values[0]}, {values[1]}, ..., {values[-1]} ({len(values)} values)"


def subject(results: Results) -> dict[str, str]:
    taken = {key: [setting(v) for v in results.grid.values.get(key, []) if v is not None] for key in _NAMED}
    return {key: listed(values) for key, values in taken.items() if values}


def warnings(overview: Overview, finished: Results) -> Iterator[str]:
    yield from overview.warnings
    yield from overview.remarks
    if len(finished.stored) < len(overview.results.stored):
        yield "Outcomes count the runs under way as they last stood. Scores and figures are of finished runs."
    if (codes := finished.runs["code"].nunique()) > 1:
        yield f"These runs come from {codes} versions of td_deep's code. The section Code says which."


def terms(results: Results, measures: Sequence[Score]) -> dict[str, str]:
    factors = listed([setting(value) for value in results.grid.values.get("divergence_factor", [10])])
    return {
        "condition": "one config, without its seed; a run is a condition with one seed",
        "bound": "the largest |value| that a run's rewards allow under its rule",
        "threshold": f"{factors} times the bound",
        "outcome": "what a run's values did within its own steps: out of range, came back or in range",
        "blew up": "it passed the threshold, whether or not it came back",
        "outlook": "the verdict on what the values may do later, after any follow-up",
        **{spoken(word): meaning for word, meaning in MEANINGS.items()},
        "predicted": "exact theory's word, where it has one; it has no part in a verdict",
        "step": "of the environment; with expected updates or offline data, an update",
        **{measure.title: metric(measure.name).meaning for measure in measures},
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
