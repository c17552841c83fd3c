"""The report's tables: each as raw numbers for CSV, and as cells for reading."""

import numpy as np
import pandas as pd

from td_deep.results.digits import number, step_number
from td_deep.results.results import Results
from td_deep.results.statistics import kaplan_meier
from td_deep.views.markup import Table
from td_deep.views.overview import Overview
from td_deep.views.report.about import listed
from td_deep.views.report.differences import MOST_PAIRS, Differences, title
from td_deep.views.report.evidence import Evidence
from td_deep.views.report.selection import KEPT, representative
from td_deep.views.text import estimate, name_columns, setting
from td_deep.views.wording import SCORES


def outcomes(overview: Overview, most: int) -> tuple[Table, pd.DataFrame]:
    """The table that every view leads with."""
    shown = representative(overview.summary, most)
    cells = overview.table(list(shown["condition"]))
    caption = [
        overview.legend(cells),
        overview.follow_up,
        "The sweep is unfinished." * bool(overview.warnings),
    ]
    if len(shown) < len(overview.summary):
        caption.append(f"{len(shown)} of {len(overview.summary):,} conditions: {KEPT}.")
    return Table.of(
        "outcomes", " ".join(filter(None, caption)), name_columns(overview.grid, shown), cells
    ), shown


def conditions(evidence: Evidence, overview: Overview) -> tuple[Table, pd.DataFrame]:
    summary = evidence.all_conditions
    cells = overview.table(list(summary["condition"]))
    others = [m for m in evidence.measures if m.name not in ("peak_ratio", *SCORES)]
    more = {m.title: [number(value) for value in summary[m.name]] for m in others}
    more["predicted"] = [word if word in ("stable", "diverges") else "" for word in summary["predicted"]]
    caption = f"Every condition. {overview.legend(cells)} The interval is Wilson's. {evidence.seeds}"
    return Table.of("conditions", caption, name_columns(evidence.grid, summary), cells | more), summary


def divergence_times(evidence: Evidence) -> tuple[Table, pd.DataFrame]:
    crossed_at, horizons = evidence.runs["followed_diverged_at"].to_numpy(float), evidence.horizons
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
        f"(Kaplan-Meier), whether or not they came back, follow-ups included. {evidence.seeds}"
    )
    return Table.of("divergence_times", caption, name_columns(evidence.grid, evidence.summary), numbers), raw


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
