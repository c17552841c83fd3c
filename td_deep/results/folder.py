"""Writes a results folder. Any number of processes may share one, and any may be killed at any time."""

import os
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.results import provenance
from td_deep.results.manifest import Manifest
from td_deep.results.packs import StoredRun, best_runs, latest_runs, write_pack
from td_deep.results.records import Condition, PackRecord
from td_deep.results.states import Label, StateFile
from td_deep.results.storage import Scratch, write_archive, writing
from td_deep.results.store import MANIFEST, Store

CHECKPOINTS, KEPT = "checkpoints", "states"


class Folder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._store = Store(path)
        self._scratch = Scratch(self.path)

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
        stored = {name: digest for c in manifest.conditions.values() for name, digest in c.sources.items()}
        for condition in conditions:
            for name, digest in condition.sources.items():
                if name.startswith(("data:", "file:")) and stored.get(name, digest) != digest:
                    return f"{self.path} holds results made with a different {name}"
        return None

    def prepare(
        self, conditions: Iterable[Condition], swept: Sequence[str], seeds: Mapping[str, Iterable[int]] = {}
    ) -> None:
        """Record what is about to train, and clear away what killed processes left."""
        conditions = list(conditions)
        self._refuse_conflict(conditions)  # before the lock, which would leave a file in a stranger's folder
        with self._scratch.lock("manifest"):
            self._refuse_conflict(conditions)
            exists = (self.path / MANIFEST).exists()
            old = self._store.manifest() if exists else Manifest()
            # Until a run has been stored with the new diagnostics, those that are shown have the old.
            shown = {run.row["condition"] for run in self.runs().values()} & old.conditions.keys()
            logged = {name: old.conditions[name].config.get("diagnostics") for name in shown}
            more = {name: sorted({*old.seeds.get(name, ()), *own}) for name, own in seeds.items()}
            new = replace(
                old.listing(conditions, logged),
                swept=[*dict.fromkeys([*old.swept, *swept])],
                seeds=old.seeds | more,
                follow_ups=_without(old.follow_ups, seeds),  # the latest command says how far they are to go
            )
            if new != old or not exists or not (self.path / "conditions.yaml").exists():
                self._write(new)
        self.tidy()

    def note_diagnostics(self, conditions: Iterable[Condition]) -> None:
        """Those that the conditions' latest runs were logged under."""
        logged = {c.id: c.config["diagnostics"] for c in conditions}
        with self._scratch.lock("manifest"):
            old = self._store.manifest()
            stale = [
                c for c in map(old.conditions.__getitem__, logged) if c.config["diagnostics"] != logged[c.id]
            ]
            if stale:
                self._write(old.listing(stale, logged))

    def _write(self, manifest: Manifest) -> None:
        self._scratch.write_text(self.path / MANIFEST, manifest.to_json())
        self._scratch.write_text(self.path / "conditions.yaml", manifest.to_yaml())

    def conditions(self) -> dict[str, Condition]:
        return self._store.manifest().conditions if (self.path / MANIFEST).exists() else {}

    def expect_follow_ups(self, steps: Iterable[tuple[StoredRun, int]]) -> None:
        """Record how far these runs are to be followed, so that views can tell if that was cut short."""
        with self._scratch.lock("manifest"):
            manifest = self._store.manifest()
            asked = {name: dict(own) for name, own in manifest.follow_ups.items()}
            for run, step in steps:
                asked.setdefault(run.row["condition"], {})[run.row["seed"]] = step
            self._scratch.write_text(self.path / MANIFEST, replace(manifest, follow_ups=asked).to_json())

    def relate(self, other: Path) -> None:
        """Record a folder that holds parents or branches of this one's runs."""
        way = Path(os.path.relpath(other.resolve(), self.path.resolve())).as_posix()
        with self._scratch.lock("manifest"):
            manifest = self._store.manifest()
            if way not in (".", *manifest.relatives):
                changed = replace(manifest, relatives=[*manifest.relatives, way])
                self._scratch.write_text(self.path / MANIFEST, changed.to_json())

    def runs(self) -> dict[str, StoredRun]:
        """Those that are finished, and did not fail."""
        return {name: run for name, run in best_runs(self._store.packs()).items() if not run.failed}

    def runs_of_any_basis(self) -> dict[str, StoredRun]:
        """With those that are not shown, since their condition has been trained otherwise since."""
        return {name: run for name, run in latest_runs(self._store.packs()).items() if not run.failed}

    def failed_conditions(self) -> set[str]:
        """Those with failed runs, and no others."""
        runs = latest_runs(self._store.packs()).values()
        return {run.row["condition"] for run in runs} - {
            run.row["condition"] for run in runs if not run.failed
        }

    def finished(self, after: int = 0) -> set[str]:
        """The runs with a good result in a pack that is numbered above `after`."""
        packs = [pack for pack in self._store.packs() if pack.number > after and not pack.follows_up]
        return {run.id for pack in packs for run in pack.runs if not run.failed}

    def latest_number(self) -> int:
        return max((pack.number for pack in self._store.packs()), default=0)

    def save(self, record: PackRecord, after: int = 0) -> None:
        """Add a finished pack. Files are numbered as they come, so none is ever replaced."""
        record = replace(record, provenance=provenance.collect() | record.provenance)
        with self._scratch.lock("packs"):
            if record.follows_up or not self.finished(after).issuperset(record.runs["run_id"]):
                name = f"{self.latest_number() + 1:06d}-{record.id}.npz"
                with self._scratch.write(self.path / "packs" / name) as file:
                    write_pack(file, record)

    def clear(self, pack_id: str, checkpoint_too: bool = True) -> None:
        """Remove what a pack needed only while it trained."""
        if checkpoint_too:
            (self.path / CHECKPOINTS / f"{pack_id}.npz").unlink(missing_ok=True)
        self._progress(pack_id).unlink(missing_ok=True)

    def save_progress(self, record: PackRecord) -> None:
        with self._scratch.write(self._progress(record.id)) as file:
            write_pack(file, replace(record, parameters={}))

    def save_states(self, folder: str, name: str, label: Label, arrays: Iterable[tuple[str, Array]]) -> None:
        """`folder` is CHECKPOINTS or KEPT."""
        with self._scratch.write(self.path / folder / f"{name}.npz") as file:
            write_archive(file, label._asdict(), arrays)

    def states(self) -> list[StateFile]:
        return self._store.states(CHECKPOINTS) + self._store.states(KEPT)

    def kept_bytes(self) -> int:
        return sum(path.stat().st_size for path in (self.path / KEPT).glob("*.npz"))

    def lock(self, pack_id: str) -> AbstractContextManager[None]:
        """Waits until no other process is training this pack."""
        return self._scratch.lock(f"pack-{pack_id}")

    def _refuse_conflict(self, conditions: list[Condition]) -> None:
        if reason := self.conflict(conditions):
            raise InputError(f"out: {reason}; choose another folder")

    def tidy(self) -> None:
        self._scratch.remove_litter()
        finished = self.runs()
        for file in self._store.states(CHECKPOINTS):
            if all(name in finished and _is_past(finished[name], file.label) for name in file.label.run_ids):
                file.path.unlink(missing_ok=True)
        for pack in self._store.progress():
            if all(run.id in finished for run in pack.runs):
                pack.path.unlink(missing_ok=True)

    def _progress(self, pack_id: str) -> Path:
        return self.path / "progress" / f"{pack_id}.npz"


def _without(
    follow_ups: dict[str, dict[int, int]], seeds: Mapping[str, Iterable[int]]
) -> dict[str, dict[int, int]]:
    left = {name: own.keys() - seeds.get(name, ()) for name, own in follow_ups.items()}
    return {name: {seed: follow_ups[name][seed] for seed in sorted(own)} for name, own in left.items() if own}


def _is_past(run: StoredRun, checkpoint: Label) -> bool:
    """Whether the run has been stored since the checkpoint's runs were planned, and needs it no more."""
    is_newer = (run.followed_by or run.pack).number > checkpoint.after
    return is_newer and (not run.is_undecided or run.row["followed_to"] > checkpoint.step)
