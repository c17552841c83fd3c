"""The results of a folder, as tables and arrays."""

import os
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.results.curves import worst_if_lost
from td_deep.results.grid import Grid
from td_deep.results.packs import (
    BY_EPISODE,
    BY_STEP,
    StoredPack,
    StoredRun,
    best_runs,
    by_pack,
    logged_points,
    values_at,
)
from td_deep.results.records import IDENTITY, OUTCOME
from td_deep.results.store import Store
from td_deep.results.summary import MEDIANS, own_metrics, summarize

_NOT_MEASURED = {
    *IDENTITY,
    *("outcome", "verdict", "verdict_at_steps", "predicted", "predicted_growth_rate", "random_return"),
    *("deterministic", "error", "code"),
}


class Results:
    def __init__(self, path: Path, grid: Grid, runs: Sequence[StoredRun]) -> None:
        self.path, self.grid = path, grid
        self.stored = {run.id: run for run in runs}
        self.conditions = {run.row["condition"]: grid.conditions[run.row["condition"]] for run in runs}
        self._weights: tuple[StoredPack, dict[str, Array]] | None = None

    def __repr__(self) -> str:
        return f"Results({str(self.path)!r}: {len(self.stored)} runs of {len(self.conditions)} conditions)"

    @property
    def swept(self) -> list[str]:
        return self.grid.swept

    @cached_property
    def runs(self) -> pd.DataFrame:
        """One row per run, as in runs.csv."""
        rows = pd.DataFrame([run.row for run in self.stored.values()])
        rows["code"] = [run.code for run in self.stored.values()]
        settings = {key: self.setting(key) for key in self.swept if key not in rows}
        order = dict.fromkeys([*IDENTITY, *self.swept, *OUTCOME, *rows.columns])
        return rows.assign(**settings).reindex(columns=list(order))

    @cached_property
    def ranked(self) -> pd.DataFrame:
        """`runs` as every statistic takes them: a score that a run's overflow left missing is the worst."""
        table, runs = self.runs, self.select()
        sizes = table["peak_ratio"].to_numpy(float)
        names = (*MEDIANS, *own_metrics(table, self.swept))
        return table.assign(
            **{name: worst_if_lost(name, table[name].to_numpy(float), runs, sizes) for name in names}
        )

    def is_informative(self, name: str) -> bool:
        """Not unknown throughout, nor zero throughout as returns are where there are no rewards."""
        if name not in self.runs:
            return False
        known = self.runs[name].dropna()
        return bool(
            known.any() if len(known) else np.isinf(self.ranked[name]).all()
        )  # or all overflowed first

    @property
    def numbers(self) -> list[str]:
        """The columns of `runs` that hold a measured number, those that a rule logs among them."""
        own = dict.fromkeys(name for pack in by_pack(self.select()) for name in pack.runs[0].row)
        return [name for name in dict.fromkeys([*OUTCOME, *own]) if name not in _NOT_MEASURED]

    @cached_property
    def curves(self) -> pd.DataFrame:
        """Every logged step of every run: run_id, step, and a column per scalar metric."""
        return _long_table(self.select(), "step", BY_STEP)

    @cached_property
    def followed_curves(self) -> pd.DataFrame:
        """As `curves`, for the steps that follow-ups added."""
        parts = [part for run in self.select() for part in run.follow_ups]
        return _long_table(parts, "step", BY_STEP).drop_duplicates(["run_id", "step"], ignore_index=True)

    @cached_property
    def episodes(self) -> pd.DataFrame:
        """Every episode that a run finished, where `episodes` is set."""
        table = _long_table(self.select(), "episode", BY_EPISODE)
        reached = table.iloc[:, 2:].notna().any(axis=1)
        return table[reached].reset_index(drop=True)

    @property
    def provenance(self) -> list[dict[str, Any]]:
        """For each pack: versions, commits, hardware, device, route and seconds."""
        return [{"pack": pack.id, **pack.provenance} for pack in by_pack(self.select())]

    def series(self, name: str, run_ids: Iterable[str] | None = None) -> tuple[Array, Array]:
        """Steps [K] and values [runs, K, ...] of a curve or snapshot.

        At a step that only other runs logged, a run keeps its last value. A run without the metric is NaN.
        """
        runs = self.select(run_ids)
        points = logged_points(runs, name)
        if not len(points):
            raise InputError(f"{name}: none of these runs logged it")
        return points, values_at(runs, name, points)

    def parameters(self, run_id: str) -> dict[str, Array]:
        """A run's final weights."""
        [run] = self.select([run_id])
        if run.failed:
            raise InputError(f"{run_id}: failed, so it has no weights")
        if self._weights is None or self._weights[0] is not run.pack:
            self._weights = run.pack, run.pack.parameters()
        return {name: np.array(values[run.position]) for name, values in self._weights[1].items()}

    def label(self, condition_id: str) -> str:
        """The fewest settings that tell this condition from the others."""
        if condition_id not in self.grid.labels:
            raise InputError(f"{condition_id}: no such condition in {self.path}")
        return self.grid.labels[condition_id]

    def setting(self, key: str) -> pd.Series:
        """A dotted setting for each row of `runs`; missing where a condition lacks it."""
        if key not in self.grid.values:
            raise InputError(f"{key}: no condition in {self.path} has this setting")
        values = [self.grid.settings[run.row["condition"]].get(key) for run in self.stored.values()]
        return pd.Series(values, name=key)

    def summary(self) -> pd.DataFrame:
        """One row per condition: counts by outcome and by verdict, shares with 95% intervals, and medians."""
        table = summarize(self.ranked, self.swept)
        table.insert(1, "label", table["condition"].map(self.grid.labels))
        return table

    def select(self, run_ids: Iterable[str] | None = None) -> list[StoredRun]:
        return list(self.stored.values()) if run_ids is None else _pick(self.stored, run_ids, self.path)


def _long_table(runs: Sequence[StoredRun], axis: str, kinds: Sequence[str]) -> pd.DataFrame:
    blocks = [pd.DataFrame({"run_id": np.empty(0, np.int64), axis: np.empty(0, np.int64)})]
    for pack, (here, there) in by_pack(runs).items():
        points = np.unique(np.concatenate([pack.array("points", kind) for kind in kinds]))
        columns = {"run_id": np.repeat(here, len(points)), axis: np.tile(points, len(here))}
        for kind in kinds:
            logged = np.searchsorted(points, pack.array("points", kind))
            for name in pack.scalars(kind):
                values = np.full((len(here), len(points)), np.nan)
                values[:, logged] = pack.array(kind, name)[there]
                columns[name] = values.ravel()
        blocks.append(pd.DataFrame(columns))
    table = pd.concat(blocks).sort_values("run_id", kind="stable", ignore_index=True)
    ids = pd.Series([run.id for run in runs], dtype=str)
    return table.assign(run_id=ids.array.take(table["run_id"].to_numpy()))


def in_grid_order(runs: Iterable[StoredRun], grid: Grid) -> list[StoredRun]:
    """By condition, then by seed, whichever pack finished first."""
    order = {name: index for index, name in enumerate(grid.conditions)}
    runs = list(runs)
    if stray := next((run for run in runs if run.row["condition"] not in order), None):
        raise InputError(f"{stray.pack.path}: holds runs of a condition that this folder does not list")
    return sorted(runs, key=lambda run: (order[run.row["condition"]], run.row["seed"]))


def _pick(runs: dict[str, StoredRun], run_ids: Iterable[str], path: Path) -> list[StoredRun]:
    try:
        return [runs[run_id] for run_id in run_ids]
    except KeyError as error:
        raise InputError(f"{error.args[0]}: no such finished run in {path}") from None


def load(
    path: str | os.PathLike[str], run_ids: Iterable[str] | None = None, code: str | None = None
) -> Results:
    """A folder's finished runs; with `run_ids`, only those, in that order; with `code`, as it left them."""
    store = Store(path)
    packs, manifest = store.packs(), store.manifest()
    codes = dict.fromkeys(str(pack.provenance.get("code")) for pack in packs)
    if code is not None and code not in codes:
        raise InputError(f"code: {store.path} has results of {', '.join(codes) or 'no code'}, not {code}")
    stored = best_runs(pack for pack in packs if code in (None, pack.provenance.get("code")))
    grid = Grid(manifest.conditions, manifest.swept)
    runs = in_grid_order(stored.values(), grid)
    if run_ids is not None:
        runs = _pick(stored, run_ids, store.path)
        names = dict.fromkeys(run.row["condition"] for run in runs)
        grid = Grid({name: manifest.conditions[name] for name in names}, manifest.swept)
    return Results(store.path, grid, runs)
