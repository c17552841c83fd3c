"""A pack's file, and the curves of runs from several packs on shared points."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.results.records import PackRecord
from td_deep.results.storage import read_archive, read_array, reading, write_archive

BY_STEP = ("curves", "snapshots")
BY_EPISODE = ("episodes",)


def write_pack(file: IO[bytes], record: PackRecord) -> None:
    arrays = {f"parameters/{name}": values for name, values in record.parameters.items()}
    shapes = {}
    for kind in BY_STEP + BY_EPISODE:
        series = getattr(record, kind)
        logged = series.values if len(series.points) else {}
        shapes[kind] = {name: np.shape(values)[2:] for name, values in logged.items()}
        arrays[f"points/{kind}"] = np.asarray(series.points, dtype=np.int64)
        arrays |= {f"{kind}/{name}": values for name, values in logged.items()}
    runs = {name: np.asarray(column).tolist() for name, column in record.runs.items()}
    header = {"id": record.id, "runs": runs, "shapes": shapes, "provenance": record.provenance}
    write_archive(file, header, arrays)


class Pack:
    """A stored pack. A finished one never changes, so its arrays are read when first used."""

    def __init__(self, path: Path, version: str, finished: bool) -> None:
        header, self._arrays = read_archive(path, None if finished else "")
        self.path, self.version, self.finished = path, version, finished
        with reading(path):
            self.id: str = header["id"]
            self.provenance: dict[str, Any] = header["provenance"]
            self.shapes: dict[str, dict[str, list[int]]] = header["shapes"]
            columns = header["runs"]
            rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
            self.runs = [Run(row["run_id"], self, index, row) for index, row in enumerate(rows)]

    def array(self, kind: str, name: str) -> Array:
        key = f"{kind}/{name}"
        if key not in self._arrays:
            self._arrays[key] = read_array(self.path, key)
        return self._arrays[key]

    def kind_of(self, name: str, kinds: Sequence[str]) -> str | None:
        return next((kind for kind in kinds if name in self.shapes[kind]), None)

    def scalars(self, kind: str) -> list[str]:
        return [name for name, shape in self.shapes[kind].items() if not shape]

    def parameters(self) -> dict[str, Array]:
        _, arrays = read_archive(self.path, "parameters/")
        return {name.removeprefix("parameters/"): values for name, values in arrays.items()}


class Run(NamedTuple):
    id: str
    pack: Pack
    position: int
    row: dict[str, Any]

    @property
    def failed(self) -> bool:
        return self.row.get("verdict") == "failed"

    @property
    def acts_on_values(self) -> bool:
        """Whether its policy follows what it learns. Only such runs have an exploration rate."""
        return "epsilon" in self.pack.shapes["curves"]


def best_runs(packs: Iterable[Pack]) -> dict[str, Run]:
    """Each run once: a good result beats a failed one, and otherwise the earlier pack wins."""
    best: dict[str, Run] = {}
    for pack in packs:
        for run in pack.runs:
            if run.id not in best or (best[run.id].failed and not run.failed):
                best[run.id] = run
    return best


def replicates(runs: Iterable[Run]) -> list[Run]:
    """The runs that count in a statistic: none that failed, and one seed of a deterministic condition."""
    counted: dict[str, Run] = {}
    for run in runs:
        if not run.failed:
            counted.setdefault(run.row["condition"] if run.row.get("deterministic") else run.id, run)
    return list(counted.values())


def by_pack(runs: Sequence[Run]) -> dict[Pack, tuple[list[int], list[int]]]:
    """For each pack, where its runs are in `runs`, and where they are in the pack."""
    groups: dict[Pack, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for index, run in enumerate(runs):
        groups[run.pack][0].append(index)
        groups[run.pack][1].append(run.position)
    return groups


def logged_points(runs: Sequence[Run], name: str, kinds: Sequence[str] = BY_STEP) -> Array:
    found = [(pack, pack.kind_of(name, kinds)) for pack in {run.pack for run in runs}]
    points = [pack.array("points", kind) for pack, kind in found if kind]
    return np.unique(np.concatenate([np.empty(0, np.int64), *points]))


def values_at(runs: Sequence[Run], name: str, points: Array, kinds: Sequence[str] = BY_STEP) -> Array:
    """[runs, points, ...]. Between its logged steps, and after its end, a run keeps its last value.

    NaN where a run lacks the metric or is still on its way to the point.
    """
    groups = [
        (pack, kind, rows) for pack, rows in by_pack(runs).items() if (kind := pack.kind_of(name, kinds))
    ]
    shapes = {tuple(pack.shapes[kind][name]) for pack, kind, _ in groups} or {()}
    if len(shapes) > 1:
        raise InputError(f"{name}: its shape differs among these runs; ask for one problem's runs at a time")
    values = np.full((len(runs), len(points), *shapes.pop()), np.nan)
    for pack, kind, (here, there) in groups:
        own = pack.array("points", kind)
        latest = np.searchsorted(own, points, side="right") - 1
        holds = pack.finished and kind in BY_STEP
        reached = np.flatnonzero((latest >= 0) & (holds | (points <= own[-1])))
        values[np.ix_(np.array(here), reached)] = pack.array(kind, name)[
            np.ix_(np.array(there), latest[reached])
        ]
    return values
