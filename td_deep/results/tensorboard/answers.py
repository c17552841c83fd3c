"""What the Divergence tab asks about a results folder. Numbers that it prints are made into text here."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.results import overview
from td_deep.results.digits import number, step_number
from td_deep.results.grid import Grid
from td_deep.results.manifest import config_yaml
from td_deep.results.metrics import METRICS, gather, metric
from td_deep.results.packs import BY_STEP, Run, best_runs
from td_deep.results.store import Store

MOST_POINTS = 1000
MOST_CURVES = 64  # of one condition's seeds
_OF_SEEDS = ("peak_ratio", "value_error", "episode_return", "greedy_return")
_NOT_CHARTED = ("diverged", "peak_ratio")


class Answers:
    def __init__(self, path: Path) -> None:
        self._store = Store(path)
        self._seen: Any = None

    def _refresh(self) -> None:
        # In this order, a pack that finishes meanwhile is seen, and so are all packs' conditions.
        progress, packs, manifest = self._store.progress(), self._store.packs(), self._store.manifest()
        if (seen := (id(manifest), [pack.version for pack in packs + progress])) != self._seen:
            self._grid, self._runs = Grid(manifest.conditions, manifest.swept), best_runs(packs + progress)
            self._standings = {one.condition: one for one in overview.standings(list(self._runs.values()))}
            self._seen = seen

    def grid(self) -> dict[str, Any]:
        self._refresh()
        grid, found = self._grid, list(self._standings.values())
        places = overview.layout(grid, list(grid.conditions))
        cells = []
        for name, (row, column) in places.cells.items():
            one = self._standings.get(name)
            counts, words = (one.counts, one.words()) if one else ({}, "not started")
            count = (
                f"{counts[one.worst]}/{one.total}" if one and one.worst not in ("stable", "running") else ""
            )
            cells.append([name, row, column, grid.labels[name], words, count, list(counts.items())])
        return {
            "headline": overview.headline(found, len(grid.conditions)),
            "problem": ", ".join(map(str, grid.values.get("problem", []))),
            "totals": list(overview.totals(found).items()),
            "colors": overview.VERDICT_COLORS,
            "meanings": overview.MEANINGS,
            "worst": found[0].condition if found else None,
            **places._asdict(),
            "cells": cells,
        }

    def condition(self, name: str) -> dict[str, Any]:
        self._refresh()
        if name not in self._grid.conditions:
            raise InputError("There is no such condition in this folder.")
        order, one = list(overview.VERDICT_COLORS), self._standings.get(name)
        runs = sorted(
            one.runs if one else [],
            key=lambda run: (order.index(overview.status(run).verdict), run.row["seed"]),
        )
        known = [
            column for column in _OF_SEEDS if any(not np.isnan(run.row.get(column, np.nan)) for run in runs)
        ]
        drawn = [run for run in runs if not run.failed][:MOST_CURVES]
        return {
            "label": self._grid.labels[name],
            "words": one.words() if one else "not started",
            "predicted": next((run.row["predicted"] for run in runs if "predicted" in run.row), "unknown"),
            "config": config_yaml(self._grid.conditions[name].config),
            "columns": ["seed", "verdict", "first crossed at", *known],
            "seeds": [self._seed(run, known) for run in runs],
            "chart": self._chart(drawn, "value_ratio") if drawn else None,
        }

    def run(self, name: str) -> dict[str, Any]:
        self._refresh()
        if (run := self._runs.get(name)) is None:
            raise InputError("There is no such run in this folder.")
        logged = {name for kind in BY_STEP for name in run.pack.scalars(kind)} - set(_NOT_CHARTED)
        names = [name for name in dict.fromkeys(["value_ratio", *METRICS, *sorted(logged)]) if name in logged]
        path, can_branch = self._store.path, run.pack.finished and not run.failed
        return {
            "title": f"Seed {run.row['seed']}: {overview.status(run).verdict}",
            "error": run.row.get("error", ""),
            "charts": [] if run.failed else [self._chart([run], name) for name in names],
            "branch": {
                "before": shlex.join(["td-deep", "branch", str(path), run.id, "--at"]),
                "at": _last_calm_step(run, self._threshold(run)),
                "after": shlex.quote(f"out={_for_hydra(f'{path}-branch')}"),
            }
            if can_branch
            else None,
        }

    def _threshold(self, run: Run) -> float:
        return self._grid.settings[run.row["condition"]].get("divergence_factor", 10)

    def _seed(self, run: Run, columns: list[str]) -> dict[str, Any]:
        verdict, crossed_at = overview.status(run)
        numbers = [number(run.row.get(column, np.nan)) for column in columns]
        return {
            "id": run.id,
            "verdict": verdict,
            "cells": [run.row["seed"], verdict, step_number(crossed_at), *numbers],
        }

    def _chart(self, runs: list[Run], name: str) -> dict[str, Any]:
        points, values = gather(runs, name, most_points=MOST_POINTS)
        threshold = self._threshold(runs[0])
        return {
            "name": name,
            "meaning": metric(name).meaning,
            "log": metric(name).scale == "log10",
            "guides": [["bound", 1], ["threshold", threshold]] if name == "value_ratio" else [],
            "steps": points.tolist(),
            "lines": [
                {
                    "verdict": overview.status(run).verdict,
                    "values": _plain(row),
                    "texts": [*map(number, row)] if len(runs) == 1 else None,
                }
                for run, row in zip(runs, values, strict=True)
            ],
        }


def _last_calm_step(run: Run, threshold: float) -> int:
    """The last logged step halfway to the threshold, on a log scale, before it was passed; else mid-run."""
    points, [ratios] = gather([run], "value_ratio")
    crossed_at = overview.status(run).crossed_at
    calm = points[:-1][((ratios <= threshold**0.5) & (points < crossed_at))[:-1]]
    return int(points[(len(points) - 1) // 2] if np.isnan(crossed_at) else calm.max(initial=0))


def _for_hydra(text: str) -> str:
    is_plain = all(letter.isascii() and (letter.isalnum() or letter in "/._-") for letter in text)
    return text if is_plain else "'" + text.replace("'", "\\'") + "'"


def _plain(values: Array) -> list[Any]:
    """JSON has neither NaN nor infinity."""
    return [
        value if np.isfinite(value) else None if np.isnan(value) else str(value) for value in values.tolist()
    ]
