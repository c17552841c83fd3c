"""What the Divergence tab asks about a results folder. Numbers that it prints are made into text here."""

import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from td_deep.core.errors import InputError
from td_deep.results.curves import whole_curve
from td_deep.results.digits import spaced
from td_deep.results.manifest import config_yaml
from td_deep.results.packs import StoredRun, replicates
from td_deep.results.store import Store
from td_deep.views import wording
from td_deep.views.families import Family, families, relatives
from td_deep.views.layout import layout, outline
from td_deep.views.overview import Overview
from td_deep.views.tensorboard import plots
from td_deep.views.wording import filled_columns

MOST_CURVES = 64  # of one condition's seeds
MOST_ROWS = 200
MOST_FAMILIES = 12
MOST_LINES = 7  # as many as have a color, beside a parent


class Watched:
    """A folder's overview, made again only when the folder has changed."""

    def __init__(self, path: Path) -> None:
        self._store = Store(path)
        self._seen: Any = None

    def overview(self) -> Overview:
        contents = self._store.contents()
        if (
            seen := (contents.manifest, [pack.version for pack in contents.packs + contents.progress])
        ) != self._seen:
            self._overview, self._seen = Overview.of(self._store.path, contents), seen
        return self._overview


class Answers:
    def __init__(self, path: Path) -> None:
        self._path, self._watched = path, {path: Watched(path)}

    def _overview(self, path: Path | None = None) -> Overview:
        path = path or self._path
        return self._watched.setdefault(path, Watched(path)).overview()

    def grid(self) -> dict[str, Any]:
        overview = self._overview()
        grid, rows = overview.grid, overview.rows
        places = layout(grid, list(grid.conditions))
        edges = outline(places, (name for name, row in rows.items() if row["predicted"] == "diverges"))
        cells: list[dict[str, Any]] = [
            {
                "id": name,
                "place": place,
                "label": spaced(grid.labels[name]),
                "words": " ".join(overview.sentences(name)),
                "count": wording.cells(rows[name], [])["blew up"] if name in rows else "",
                "shares": _shares(overview, name) if name in rows else [[], []],
                "edges": edges.get(name, []),
            }
            for name, place in places.cells.items()
        ]
        listed = list(rows)[:MOST_ROWS]
        table = overview.table(listed)
        table.pop("95% CI", None)
        return {
            "headline": f"{', '.join(map(str, grid.values.get('problem', [])))}: {overview.headline}",
            "warnings": [*overview.warnings, *overview.remarks],
            "follow_up": overview.follow_up,
            "totals": _shares(overview, None),
            "colors": wording.OUTCOME_COLORS | wording.VERDICT_COLORS,
            "meanings": wording.MEANINGS,
            "listed": listed,
            "peaks": _peaks(overview),
            "table": list(table.items()),
            "legend": overview.legend(table)
            + f" These are the worst {len(listed)} of {len(rows):,} conditions." * (len(listed) < len(rows)),
            **places._asdict(),
            "cells": cells,
        }

    def branches(self) -> list[dict[str, Any]]:
        others = []
        for path in relatives(self._path):
            with suppress(InputError):  # a damaged relative takes nothing else with it
                others.append(self._overview(path))
        return [_family(family) for family in families(self._overview(), others)[:MOST_FAMILIES]]

    def condition(self, name: str, twin: str) -> dict[str, Any]:
        """`twin` is the condition to show beside it; by default, the one whose outcomes differ most."""
        overview = self._overview()
        if name not in overview.grid.conditions:
            raise InputError("There is no such condition in this folder.")
        twins = _twins(overview, name)
        beside = _chosen_twin(twins, twin)
        return {
            "label": spaced(overview.grid.labels[name]),
            "twins": [[other, _change(overview, other, key)] for other, key in twins.items()],
            "twin": beside,
            "panels": [
                _panel(overview, each, twins[beside] if beside else None)
                for each in filter(None, (name, beside))
            ],
            "config": config_yaml(overview.grid.conditions[name].config),
            **_seeds(overview, _worst_first(overview.runs.get(name, []))),
        }

    def run(self, name: str, twin: str) -> dict[str, Any]:
        overview = self._overview()
        if (run := overview.results.stored.get(name)) is None:
            raise InputError("There is no such run in this folder.")
        row, twins = run.row, _twins(overview, run.row["condition"])
        pair = [(f"seed {row['seed']}", run)]
        if beside := _chosen_twin(twins, twin):
            alike = [other for other in overview.runs[beside] if other.row["seed"] == row["seed"]]
            pair = [(_change(overview, each.row["condition"], twins[beside]), each) for each in (run, *alike)]
        charts = [
            plots.of_named(pair, metric, overview.grid) for metric in plots.logged(run) if not run.failed
        ]
        threshold = overview.grid.settings[row["condition"]].get("divergence_factor", 10)
        is_watched = overview.grid.conditions[row["condition"]].is_watched  # it cannot be branched
        return {
            "title": f"Seed {row['seed']}: {wording.outcome(row)}. Outlook: {row['verdict']}",
            "error": row["error"],
            "charts": list(filter(None, charts)),
            "branch": {
                "command": shlex.join(["td-deep", "branch", str(self._path), run.id, "--at"]),
                "at": _last_calm_step(run, threshold),
                "steps": row["steps"],
                "followed_to": row["followed_to"],
            }
            if run.pack.finished and not run.failed and not is_watched
            else None,
            "explain": shlex.join(["td-deep", "explain", str(self._path), run.id])
            if _can_be_explained(run, overview)
            else None,
        }


def _can_be_explained(run: StoredRun, overview: Overview) -> bool:
    """It blew up, in a follow-up too, and td_deep trained it."""
    is_watched = overview.grid.conditions[run.row["condition"]].config.get("watched")
    is_whole = run.pack.finished and not run.failed
    return is_whole and not is_watched and not np.isnan(run.row["followed_diverged_at"])


def _shares(overview: Overview, name: str | None) -> list[list[tuple[str, int]]]:
    return [list(counts.items()) for counts in overview.counts(name)]


def _peaks(overview: Overview) -> plots.Chart | None:
    """Of a few conditions, on one picture."""
    counted = {name: replicates(runs) for name, runs in overview.runs.items()}
    named = [(spaced(overview.grid.labels[name]), runs) for name, runs in counted.items() if runs]
    is_branched = any(condition.config.get("parent") for condition in overview.grid.conditions.values())
    if is_branched or not 1 < len(named) <= MOST_LINES:
        return None
    return plots.of_conditions(named, "peak_ratio", overview.grid)


def _twins(overview: Overview, name: str) -> dict[str, str]:
    """Those that have runs, the most unlike it first, and of those the nearest in the grid."""
    rows, order = overview.rows, {other: place for place, other in enumerate(overview.grid.conditions)}
    own = rows[name]["share_blew_up"] if name in rows else 0
    twins = {other: key for other, key in overview.grid.twins(name).items() if other in rows}
    gaps = {other: np.nan_to_num(abs(rows[other]["share_blew_up"] - own)) for other in twins}
    return {
        other: twins[other] for other in sorted(twins, key=lambda c: (-gaps[c], abs(order[c] - order[name])))
    }


def _chosen_twin(twins: dict[str, str], wanted: str) -> str | None:
    return wanted if wanted in twins else next(iter(twins), None)


def _change(overview: Overview, name: str, key: str) -> str:
    keys = [other for other in overview.grid.telling if other == key or other.startswith(f"{key}.")]
    return " ".join(overview.grid.describe(name, keys)) or f"{key}=null"


def _worst_first(runs: list[StoredRun]) -> list[StoredRun]:
    order = list(wording.OUTCOME_COLORS)
    return sorted(runs, key=lambda run: (order.index(run.row["outcome"]), run.row["seed"]))


def _panel(overview: Overview, name: str, key: str | None) -> dict[str, Any]:
    runs, row = _worst_first(replicates(overview.runs.get(name, []))), overview.rows.get(name, {})
    words = overview.sentences(name)
    if (predicted := row.get("predicted")) in ("stable", "diverges"):
        words.append(f"Theory's word: {predicted}.")
    if len(runs) > MOST_CURVES:
        words.append(f"The worst {MOST_CURVES} seeds are drawn.")
    return {
        "title": _change(overview, name, key) if key else "",
        "words": words,
        "charts": [
            plots.of_seeds(runs, MOST_CURVES, metric, overview.grid) if runs else None
            for metric in ("value_ratio", *overview.curve_scores)
        ],
    }


def _seeds(overview: Overview, runs: list[StoredRun]) -> dict[str, Any]:
    return {
        "seeds": [{"id": run.id, "name": str(run.row["seed"]), "color": run.row["outcome"]} for run in runs],
        "table": list(filled_columns(overview.run_cells(runs, overview.scores)).items()),
    }


def _family(family: Family) -> dict[str, Any]:
    drawn = family._replace(branches=[each for each in family.branches if not each.run.failed][:MOST_LINES])
    colors = {member.run.id: f"series-{place}" for place, member in enumerate(drawn.members)}
    return {
        "title": family.title,
        "note": "The parent's folder was not found." * (family.parent is None),
        "chart": plots.of_family(drawn, "value_ratio") if drawn.members else None,
        "members": [{"name": member.name, "color": colors.get(member.run.id)} for member in family.members],
        "table": list(family.table().items()),
    }


def _last_calm_step(run: StoredRun, threshold: float) -> int:
    """The last logged step halfway to the threshold, on a log scale, before it was passed; else mid-run."""
    points, ratios = whole_curve(run, "value_ratio")
    if np.isnan(crossed_at := run.row["followed_diverged_at"]):
        own = run.pack.array("points", "curves")
        return int(own[(len(own) - 1) // 2])
    return int(points[(ratios <= threshold**0.5) & (points < crossed_at)].max(initial=0))
