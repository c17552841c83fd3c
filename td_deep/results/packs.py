"""A pack's file, and the curves of runs from several packs on shared points."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.results import formats
from td_deep.results.records import FOLLOWED_AS, UNFINISHED, Basis, PackRecord
from td_deep.results.storage import read_archive, read_array, reading, write_archive

BY_STEP = ("curves", "snapshots")
BY_EPISODE = ("episodes",)
TAKEN = "taken"  # among snapshots: whether a run had one at a point. Without it, all did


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
    write_archive(file, header | {"follows_up": record.follows_up, "bases": record.bases}, arrays.items())


def outcomes_of(failed: Array, is_above: Array, diverged_at: Array) -> list[str]:
    cases = {"failed": failed, "out_of_range": is_above, "came_back": ~np.isnan(diverged_at)}
    return np.select(list(cases.values()), list(cases), "in_range").tolist()


class StoredPack:
    """A stored pack. A finished one never changes, so its arrays are read when first used."""

    def __init__(self, path: Path, version: str, finished: bool) -> None:
        header, self._arrays = read_archive(path, None if finished else "")
        self.path, self.version, self.finished = path, version, finished
        with reading(path):
            header = formats.current_pack_header(header, self.array)
            self.id: str = header["id"]
            self.provenance: dict[str, Any] = header["provenance"]
            self.shapes: dict[str, dict[str, list[int]]] = header["shapes"]
            self._has_gaps = self.shapes["snapshots"].pop(TAKEN, None) is not None
            self.format: int = header["format"]
            self.follows_up: bool = header["follows_up"]
            self.bases = [Basis(*each) for each in header["bases"]]
            columns = header["runs"]
            if not finished:
                columns |= self._columns_so_far(columns)
            if self.follows_up:
                columns = {FOLLOWED_AS.get(name, name): column for name, column in columns.items()}
            else:
                columns |= {later: columns[name] for name, later in FOLLOWED_AS.items()}
                columns["outcome"] = self._outcomes(columns)
            rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
            self.runs = [StoredRun(row["run_id"], self, index, row) for index, row in enumerate(rows)]

    @property
    def number(self) -> int:
        """Finished packs are numbered as they come."""
        text = self.path.name.partition("-")[0]
        return int(text) if text.isdecimal() else 0

    def _outcomes(self, columns: dict[str, list[Any]]) -> list[str]:
        """From the last logged point and the first crossing, which every format has."""
        failed = np.array(columns["verdict"]) == "failed"
        if failed.all():  # such a pack has no curves
            return columns["verdict"]
        is_above = self.array("curves", "diverged")[:, -1] == 1
        if not self.finished:  # it may have crossed since that point
            is_above |= np.array(columns["diverged_at"]) > columns["steps"]
        return outcomes_of(failed, is_above, np.array(columns["diverged_at"]))

    def _columns_so_far(self, columns: dict[str, list[Any]]) -> dict[str, list[Any]]:
        """Of runs under way. Without an exact first crossing, the first logged one stands in."""
        points, above = self.array("points", "curves"), self.array("curves", "diverged") == 1
        logged = np.where(above.any(1), points[above.argmax(1)], np.nan)
        alike = dict.fromkeys(("verdict", "verdict_at_steps"), UNFINISHED) | {
            "predicted": "unknown",
            "error": "",
        }
        numbers = {"steps": int(points[-1]), "followed_to": int(points[-1]), "peak_ratio": np.nan}
        added = {
            name: [value] * len(above) for name, value in {**alike, **numbers, "deterministic": False}.items()
        }
        return added | {"diverged_at": columns.get("diverged_at", logged.tolist())}

    def array(self, kind: str, name: str) -> Array:
        key = f"{kind}/{name}"
        if key not in self._arrays:
            self._arrays[key] = read_array(self.path, key)
        return self._arrays[key]

    def taken(self, kind: str, positions: Sequence[int]) -> Array:
        """[runs, points], or [1, points] where all are alike: whether a run was logged at a point."""
        if kind == "snapshots" and self._has_gaps:
            return self.array(kind, TAKEN)[positions] == 1
        return np.ones((1, len(self.array("points", kind))), bool)

    def kind_of(self, name: str, kinds: Sequence[str]) -> str | None:
        return next((kind for kind in kinds if name in self.shapes[kind]), None)

    def scalars(self, kind: str) -> list[str]:
        return [name for name, shape in self.shapes[kind].items() if not shape]

    def parameters(self) -> dict[str, Array]:
        _, arrays = read_archive(self.path, "parameters/")
        return {name.removeprefix("parameters/"): values for name, values in arrays.items()}


class StoredRun(NamedTuple):
    id: str
    pack: StoredPack
    position: int
    row: dict[str, Any]
    follow_ups: "tuple[StoredRun, ...]" = ()  # its places in the packs that revised its row, in order

    @property
    def followed_by(self) -> StoredPack | None:
        return self.follow_ups[-1].pack if self.follow_ups else None

    @property
    def code(self) -> str:
        """The fingerprints of the td_deep code that had a hand in it."""
        packs = filter(None, (self.pack, self.followed_by))
        return "+".join(dict.fromkeys(str(pack.provenance.get("code")) for pack in packs))

    @property
    def basis(self) -> Basis | None:
        return self.pack.bases[self.position] if self.pack.bases else None

    @property
    def maker(self) -> tuple[Any, ...]:
        return self.basis, self.code, self.pack.provenance.get("versions"), self.pack.provenance.get("route")

    @property
    def is_undecided(self) -> bool:
        return self.row.get("verdict") == "undecided"

    @property
    def failed(self) -> bool:
        return self.row.get("verdict") == "failed"

    @property
    def acts_on_values(self) -> bool:
        """Whether its policy follows what it learns. Such runs of td_deep's have an exploration rate."""
        return "epsilon" in self.pack.shapes["curves"] or bool(self.pack.provenance.get("acts_on_values"))


def best_runs(packs: Iterable[StoredPack]) -> dict[str, StoredRun]:
    """The runs to show. Those that were made otherwise than their condition's latest wait to train again."""
    runs = latest_runs(packs)
    good = (run for run in runs.values() if run.pack.finished and not run.failed)
    newest = {run.row["condition"]: run for run in sorted(good, key=lambda run: run.pack.number)}
    return {name: run for name, run in runs.items() if _goes_with(run, newest.get(run.row["condition"], run))}


def _goes_with(run: StoredRun, newest: StoredRun) -> bool:
    if run.failed or newest.basis is None:
        return True
    mixes_code = newest.pack.provenance.get("reuse") == "any"
    if run.basis is None:
        return mixes_code
    is_alike = mixes_code or run.basis.computation == newest.basis.computation
    return is_alike and run.basis.scoring == newest.basis.scoring


def latest_runs(packs: Iterable[StoredPack]) -> dict[str, StoredRun]:
    """Each run once, with what its follow-ups found. A good result gives way only to another maker's."""
    best: dict[str, StoredRun] = {}
    for pack in packs:
        for run in pack.runs:
            before = best.get(run.id)
            if pack.follows_up:
                if before and before.is_undecided and run.row["followed_to"] >= before.row["followed_to"]:
                    best[run.id] = before._replace(
                        row=before.row | run.row, follow_ups=(*before.follow_ups, run)
                    )
            elif before is None or before.failed or (pack.finished and run.maker != before.maker):
                best[run.id] = run
    return best


def replicates(runs: Iterable[StoredRun]) -> list[StoredRun]:
    """The runs that count in a statistic: none that failed, and one seed of a deterministic condition."""
    counted: dict[str, StoredRun] = {}
    for run in runs:
        if not run.failed:
            counted.setdefault(run.row["condition"] if run.row.get("deterministic") else run.id, run)
    return list(counted.values())


def by_pack(runs: Sequence[StoredRun]) -> dict[StoredPack, tuple[list[int], list[int]]]:
    """For each pack, where its runs are in `runs`, and where they are in the pack."""
    groups: dict[StoredPack, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for index, run in enumerate(runs):
        groups[run.pack][0].append(index)
        groups[run.pack][1].append(run.position)
    return groups


def logged_points(runs: Sequence[StoredRun], name: str, kinds: Sequence[str] = BY_STEP) -> Array:
    found = [(pack, pack.kind_of(name, kinds), there) for pack, (_, there) in by_pack(runs).items()]
    points = [
        pack.array("points", kind)[pack.taken(kind, there).any(0)] for pack, kind, there in found if kind
    ]
    return np.unique(np.concatenate([np.empty(0, np.int64), *points]))


def values_at(runs: Sequence[StoredRun], name: str, points: Array, kinds: Sequence[str] = BY_STEP) -> Array:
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
        # For each run, the latest of its own points up to each of the pack's, after a -1 for none.
        logged = np.where(pack.taken(kind, there), np.arange(len(own)), -1)
        latest = np.maximum.accumulate(np.pad(logged, ((0, 0), (1, 0)), constant_values=-1), axis=1)
        latest = latest[:, np.searchsorted(own, points, side="right")]
        reached = (latest >= 0) & ((pack.finished and kind in BY_STEP) | (points <= own[-1]))
        found = pack.array(kind, name)[np.array(there)[:, None], latest]
        values[here] = np.where(np.expand_dims(reached, tuple(range(2, found.ndim))), found, np.nan)
    return values
