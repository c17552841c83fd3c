"""Writes a results folder. Any number of processes may share one, and any may be killed at any time."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import replace
from pathlib import Path

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.results import provenance
from td_deep.results.grid import Grid
from td_deep.results.manifest import Manifest
from td_deep.results.packs import best_runs, write_pack
from td_deep.results.records import Condition, PackRecord
from td_deep.results.results import Results, in_grid_order
from td_deep.results.spreadsheet import to_csv
from td_deep.results.storage import Scratch, read_archive, reading, write_archive, writing
from td_deep.results.store import MANIFEST, Store


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._store = Store(path)
        self._scratch = Scratch(self.path)
        self._grid: tuple[Manifest, Grid] | None = None
        self._tabulated: tuple[Grid, list[str]] | None = None

    def conflict(self, conditions: Iterable[Condition]) -> str | None:
        """Why this folder cannot take these conditions' results, if it cannot."""
        if not os.path.exists(self.path):
            return None
        if not self.path.is_dir():
            return f"{self.path} is a file"
        with writing(self.path):
            names = [name for name in os.listdir(self.path) if not name.startswith(".")]
        if not names:
            return None
        if not (self.path / MANIFEST).exists():
            return f"{self.path} holds files that are not td_deep's results"
        manifest = self._store.manifest()
        if manifest.code != provenance.code_fingerprint():
            return f"{self.path} holds results made by different td_deep code"
        stored = {name: digest for c in manifest.conditions.values() for name, digest in c.sources.items()}
        for condition in conditions:
            for name, digest in condition.sources.items():
                if stored.get(name, digest) != digest:
                    return f"{self.path} holds results made with a different {name}"
        return None

    def prepare(self, conditions: Iterable[Condition], swept: Sequence[str]) -> None:
        """Record what is about to train, and clear away what killed processes left."""
        conditions = list(conditions)
        self._refuse_conflict(conditions)  # before the lock, which would leave a file in a stranger's folder
        with self._scratch.lock("manifest"):
            self._refuse_conflict(conditions)
            exists = (self.path / MANIFEST).exists()
            old = self._store.manifest() if exists else Manifest(provenance.code_fingerprint())
            added = {c.id: c for c in conditions if c.id not in old.conditions}
            new = replace(
                old, conditions=old.conditions | added, swept=[*dict.fromkeys([*old.swept, *swept])]
            )
            if new != old or not exists:
                self._scratch.write_text(self.path / MANIFEST, new.to_json())
            self._scratch.write_text(self.path / "conditions.yaml", new.to_yaml())
        self._tidy()

    def finished(self) -> set[str]:
        return {run.id for pack in self._store.packs() for run in pack.runs if not run.failed}

    def save(self, record: PackRecord) -> None:
        """Add a finished pack. Files are numbered as they come, so none is ever replaced."""
        record = replace(record, provenance=provenance.collect() | record.provenance)
        with self._scratch.lock("packs"):
            if not self.finished().issuperset(record.runs["run_id"]):
                numbers = [pack.path.name.partition("-")[0] for pack in self._store.packs()]
                number = max((int(text) for text in numbers if text.isdecimal()), default=0) + 1
                with self._scratch.write(self.path / "packs" / f"{number:06d}-{record.id}.npz") as file:
                    write_pack(file, record)
        self._checkpoint(record.id).unlink(missing_ok=True)
        self._progress(record.id).unlink(missing_ok=True)

    def save_progress(self, record: PackRecord) -> None:
        with self._scratch.write(self._progress(record.id)) as file:
            write_pack(file, replace(record, parameters={}))

    def save_checkpoint(self, pack_id: str, run_ids: Iterable[str], arrays: Mapping[str, Array]) -> None:
        with self._scratch.write(self._checkpoint(pack_id)) as file:
            write_archive(file, {"run_ids": list(run_ids)}, arrays)

    def load_checkpoint(self, pack_id: str) -> dict[str, Array] | None:
        try:
            return read_archive(self._checkpoint(pack_id), prefix="")[1]
        except FileNotFoundError:
            return None

    def checkpoints(self) -> dict[str, list[str]]:
        """The run ids of each pack that can resume."""
        found = {}
        for path in sorted((self.path / "checkpoints").glob("[!.]*.npz")):
            with suppress(FileNotFoundError), reading(path):
                found[path.stem] = read_archive(path)[0]["run_ids"]
        return found

    def lock(self, pack_id: str) -> AbstractContextManager[None]:
        """Waits until no other process is training this pack."""
        return self._scratch.lock(f"pack-{pack_id}")

    def publish(self) -> None:
        """Bring runs.csv and tensorboard/ up to date."""
        from td_deep.results.tensorboard.views import publish_views  # slow to import

        with self._scratch.lock("publish"):
            # In this order, a pack that finishes meanwhile is seen, and so are all packs' conditions.
            progress, packs, manifest = self._store.progress(), self._store.packs(), self._store.manifest()
            if self._grid is None or self._grid[0] is not manifest:
                self._grid = manifest, Grid(manifest.conditions, manifest.swept)
            grid = self._grid[1]
            results = Results(self.path, grid, in_grid_order(best_runs(packs).values(), grid))
            state = grid, [pack.version for pack in packs]
            if packs and (state != self._tabulated or not (self.path / "runs.csv").exists()):
                self._scratch.write_text(self.path / "runs.csv", to_csv(results.runs))
                self._tabulated = state
            live = in_grid_order(best_runs(packs + progress).values(), grid)
            with writing(self.path / "tensorboard"):
                publish_views(results, live, manifest.exported, self._scratch)

    def export(self, ids: Iterable[str]) -> None:
        with self._scratch.lock("manifest"):
            manifest = self._store.manifest()
            known = manifest.conditions.keys() | self.finished()
            exported = list(dict.fromkeys([*manifest.exported, *ids]))
            if unknown := [name for name in exported[len(manifest.exported) :] if name not in known]:
                raise InputError(f"{unknown[0]}: no such condition or finished run in {self.path}")
            self._scratch.write_text(self.path / MANIFEST, replace(manifest, exported=exported).to_json())
        self.publish()

    def _refuse_conflict(self, conditions: list[Condition]) -> None:
        if reason := self.conflict(conditions):
            raise InputError(f"out: {reason}; choose another folder")

    def _tidy(self) -> None:
        self._scratch.remove_litter()
        finished = self.finished()
        for pack_id, run_ids in self.checkpoints().items():
            if finished.issuperset(run_ids):
                self._checkpoint(pack_id).unlink(missing_ok=True)
        for pack in self._store.progress():
            if finished.issuperset(run.id for run in pack.runs):
                pack.path.unlink(missing_ok=True)

    def _checkpoint(self, pack_id: str) -> Path:
        return self.path / "checkpoints" / f"{pack_id}.npz"

    def _progress(self, pack_id: str) -> Path:
        return self.path / "progress" / f"{pack_id}.npz"


def export(out: str | os.PathLike[str], ids: Iterable[str]) -> None:
    """Give these conditions or single runs a TensorBoard run each, from now on."""
    Store(out).manifest()  # refuses a stranger's folder before a lock file is left in it
    Folder(out).export(ids)
