"""Differences between conditions that differ in one setting, paired by seed."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import pandas as pd

from td_deep.core.model import Array
from td_deep.report.evidence import Evidence, Measure
from td_deep.report.selection import evenly_spaced
from td_deep.results.metrics import log_magnitude
from td_deep.results.statistics import mean_interval

MOST_PAIRS = 400
SHARE = Measure("diverged", "share diverged", log=False)


class Pair(NamedTuple):
    baseline: str
    condition: str
    change: str
    context: str


class Differences(NamedTuple):
    table: pd.DataFrame  # a row per pair; for each measure, its mean difference and interval
    measures: list[Measure]
    caption: str


def pairs(evidence: Evidence) -> list[Pair]:
    """Each value of each swept key against its first, with the other keys held fixed."""
    grid, found = evidence.grid, []
    for key in grid.telling:
        own = [other for other in grid.telling if other == key or other.startswith(f"{key}.")]
        held = [other for other in grid.telling if other not in own]
        cells = defaultdict(list)
        for name in evidence.summary["condition"]:
            cells[", ".join(grid.describe(name, held))].append(name)
        for context, (baseline, *others) in cells.items():
            for name in others:
                if grid.settings[name].get(key) != grid.settings[baseline].get(key):
                    new, old = (", ".join(grid.describe(c, own)) or f"{key}=null" for c in (name, baseline))
                    found.append(Pair(baseline, name, f"{new} vs {old.removeprefix(f'{key}=')}", context))
    return found


def compare(evidence: Evidence) -> Differences:
    measures, every = [SHARE, *evidence.measures], pairs(evidence)
    scores = {measure.column: _scores(evidence, measure) for measure in measures}
    rows = []
    for pair in evenly_spaced(every, MOST_PAIRS):
        old, new = _matched(evidence, pair)
        if len(old):
            row = pair._asdict() | {"pairs": len(old)}
            for column, score in scores.items():
                gaps = score[new] - score[old]
                gaps = gaps[~np.isnan(gaps)]
                row[column] = gaps.mean() if len(gaps) else np.nan
                row[f"{column}_low"], row[f"{column}_high"] = mean_interval(gaps)
            rows.append(row)
    caption = (
        "Mean difference between conditions that differ in one setting, paired by seed, with 95% Student "
        "intervals, not corrected for multiple comparisons. "
        "Magnitudes are compared as log10, capped at 1e12. An interval has no width if all seeds agree. "
    )
    if len(every) > MOST_PAIRS:
        caption += f"{MOST_PAIRS} of {len(every):,} comparisons, evenly spaced through the grid. "
    return Differences(pd.DataFrame(rows), measures, caption + evidence.seeds)


def title(measure: Measure) -> str:
    return f"log10 {measure.title}" if measure.log else measure.title


def _scores(evidence: Evidence, measure: Measure) -> Array:
    values = evidence.runs[measure.column].to_numpy(float)
    if measure.log:
        return log_magnitude(values)
    finite = values[np.isfinite(values)]  # a run that diverged before any episode ended gets the worst return
    return np.clip(values, finite.min(), finite.max()) if len(finite) else np.full_like(values, np.nan)


def _matched(evidence: Evidence, pair: Pair) -> tuple[Array, ...]:
    """Rows with equal seeds. A deterministic condition's one run stands for every seed."""
    old, new = evidence.rows[pair.baseline], evidence.rows[pair.condition]
    if {pair.baseline, pair.condition} & evidence.exact:
        return tuple(np.broadcast_arrays(old, new))
    seeds = evidence.runs["seed"].to_numpy()
    _, in_old, in_new = np.intersect1d(seeds[old], seeds[new], return_indices=True)
    return old[in_old], new[in_new]
