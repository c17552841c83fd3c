"""The report's tables: each as raw numbers for CSV, and as cells for reading."""

import numpy as np
import pandas as pd

from td_deep.report.differences import Differences, title
from td_deep.report.evidence import Evidence
from td_deep.report.markup import Table
from td_deep.report.text import number, setting, verdict_cells
from td_deep.results.grid import Grid
from td_deep.results.results import Results
from td_deep.results.statistics import kaplan_meier

_MOST_VALUES = 8


def _table(name: str, caption: str, names: dict[str, list[str]], numbers: dict[str, list[str]]) -> Table:
    names = {key: cells for key, cells in names.items() if any(cells)}
    return Table(name, caption, names | {k: cells for k, cells in numbers.items() if any(cells)}, len(names))


def _names(grid: Grid, summary: pd.DataFrame) -> dict[str, list[str]]:
    columns = {key: [setting(value) for value in summary[key]] for key in grid.telling}
    return columns or {"condition": list(summary["label"])}


def conditions(evidence: Evidence) -> tuple[Table, pd.DataFrame]:
    summary = evidence.all_conditions
    medians = {m.title: [number(value) for value in summary[m.column]] for m in evidence.measures}
    numbers = verdict_cells(summary) | medians
    caption = (
        "Runs that diverged, with the 95% Wilson interval of their share, and medians over seeds with "
        f"diverged runs ranked worst. {evidence.seeds}"
    )
    return _table("conditions", caption, _names(evidence.grid, summary), numbers), summary


def divergence_times(evidence: Evidence) -> tuple[Table, pd.DataFrame]:
    crossed_at, horizons = (evidence.runs[name].to_numpy(float) for name in ("diverged_at", "steps"))
    quartiles, rows = {"first quartile": 0.25, "median": 0.5, "third quartile": 0.75}, []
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
        numbers[name] = [f"> {horizon:.0f}" if np.isnan(step) else f"{step:.0f}" for step, horizon in cells]
    caption = (
        "Steps until the values first passed the divergence threshold: Kaplan-Meier median and interquartile "
        f"interval, with runs that never did censored at the horizon. {evidence.seeds}"
    )
    return _table("divergence_times", caption, _names(evidence.grid, evidence.summary), numbers), raw


def differences(compared: Differences) -> tuple[Table, pd.DataFrame]:
    raw = compared.table
    numbers = {"pairs": [str(count) for count in raw["pairs"]]}
    for measure in compared.measures:
        cells = raw[[measure.column + end for end in ("", "_low", "_high")]].round(3).to_numpy()
        numbers[title(measure)] = [
            number(mean) + ("" if np.isnan(low) else f" [{number(low)}, {number(high)}]")
            for mean, low, high in cells
        ]
    names = {"change": list(raw["change"]), "held fixed": list(raw["context"])}
    logged = [measure.column for measure in compared.measures if measure.log]
    renamed = raw.rename(columns=lambda name: f"log10_{name}" if name.startswith(tuple(logged)) else name)
    return _table("differences", compared.caption, names, numbers), renamed


def settings(results: Results) -> tuple[Table, pd.DataFrame]:
    """Every setting that has an effect, with all the values that it takes."""
    taken = {
        key: [setting(v) for v in values if v is not None] for key, values in results.grid.values.items()
    }
    taken = {key: values for key, values in taken.items() if values}
    taken["seed"] = [str(seed) for seed in sorted(set(results.runs["seed"]))]
    shortened = [
        ", ".join(v) if len(v) <= _MOST_VALUES else f"{v[0]}, {v[1]}, ..., {v[-1]} ({len(v)} values)"
        for v in taken.values()
    ]
    caption = "Resolved settings. A row with several values was swept."
    raw = pd.DataFrame({"setting": list(taken), "values": [", ".join(values) for values in taken.values()]})
    return Table("settings", caption, {"setting": list(taken), "values": shortened}, names=2), raw
