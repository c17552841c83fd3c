"""The report's tables: each as raw numbers for CSV, and as cells for reading."""

import numpy as np
import pandas as pd

from td_deep.report.about import listed
from td_deep.report.differences import MOST_PAIRS, Differences, title
from td_deep.report.evidence import Evidence
from td_deep.report.markup import Table
from td_deep.report.text import estimate, setting, verdict_cells
from td_deep.results.digits import number, step_number
from td_deep.results.grid import Grid
from td_deep.results.results import Results
from td_deep.results.statistics import kaplan_meier


def _names(grid: Grid, summary: pd.DataFrame) -> dict[str, list[str]]:
    columns = {key: [setting(value) for value in summary[key]] for key in grid.telling}
    return columns or {"condition": list(summary["label"])}


def conditions(evidence: Evidence) -> tuple[Table, pd.DataFrame]:
    summary = evidence.all_conditions
    medians = {m.title: [number(value) for value in summary[m.name]] for m in evidence.measures}
    words = ["" if word in (None, "unknown") or pd.isna(word) else word for word in summary["predicted"]]
    numbers = verdict_cells(summary) | {
        "at step": [*map(step_number, summary["diverged_at"])],
        "predicted": words,
    }
    numbers |= medians
    caption = (
        "Runs that diverged, with the 95% Wilson interval of their share and the median step at which "
        "they first crossed; then medians over all seeds, in which a run that overflowed ranks worst. "
        f"{evidence.seeds}"
    )
    return Table.of("conditions", caption, _names(evidence.grid, summary), numbers), summary


def divergence_times(evidence: Evidence) -> tuple[Table, pd.DataFrame]:
    crossed_at, horizons = evidence.runs["diverged_at"].to_numpy(float), evidence.horizons
    quartiles, rows = {"a quarter by": 0.25, "half by": 0.5, "three quarters by": 0.75}, []
    for name in evidence.summary["condition"]:
        own = evidence.rows[name]
        steps, shares = kaplan_meier(crossed_at[own], horizons[own])
        reached = np.searchsorted(shares, np.array([*quartiles.values()]) - 1e-9)
        times = np.append(steps, np.nan)[reached]
        rows.append([np.sum(~np.isnan(crossed_at[own])), horizons[own].max(), *times])
    raw = evidence.summary[["condition", *evidence.grid.telling, "replicates"]].copy()
    raw[["crossed", "horizon", *quartiles]] = rows
    numbers = {"crossed": [f"{k:.0f}/{n}" for k, n in zip(raw["crossed"], raw["replicates"], strict=True)]}
    for name in quartiles:
        cells = zip(raw[name], raw["horizon"], strict=True)
        numbers[name] = [
            f"> {step_number(horizon)}" if np.isnan(step) else step_number(step) for step, horizon in cells
        ]
    caption = (
        "The step by which a quarter, a half and three quarters of all runs had passed the threshold "
        f"(Kaplan-Meier), whether or not they came back. {evidence.seeds}"
    )
    return Table.of("divergence_times", caption, _names(evidence.grid, evidence.summary), numbers), raw


def differences(compared: Differences) -> tuple[Table, pd.DataFrame]:
    shown, note = compared.clearest(MOST_PAIRS)
    numbers = {"pairs": [str(count) for count in shown["pairs"]]}
    for measure in compared.measures:
        cells = shown[[measure.name + end for end in ("", "_low", "_high")]].to_numpy()
        numbers[title(measure)] = [estimate(*row) for row in cells]
    names = {"change": list(shown["change"]), "held fixed": list(shown["context"])}
    logged = tuple(measure.name for measure in compared.measures if measure.log)
    raw = compared.table.rename(columns=lambda name: f"log10_{name}" if name.startswith(logged) else name)
    return Table.of(
        "differences", compared.caption + note + " The CSV file has all." * bool(note), names, numbers
    ), raw


def settings(results: Results) -> tuple[Table, pd.DataFrame]:
    """Every setting that has an effect, with all the values that it takes."""
    taken = {
        key: [setting(v) for v in values if v is not None] for key, values in results.grid.values.items()
    }
    taken = {key: values for key, values in taken.items() if values}
    taken["seed"] = [str(seed) for seed in sorted(set(results.runs["seed"]))]
    shortened = [listed(values) for values in taken.values()]
    caption = "Resolved settings. A row with several values was swept."
    raw = pd.DataFrame({"setting": list(taken), "values": [", ".join(values) for values in taken.values()]})
    return Table("settings", caption, {"setting": list(taken), "values": shortened}, names=2), raw
