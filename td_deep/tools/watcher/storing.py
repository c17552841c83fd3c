"""A watched run's place in a results folder, which other processes may be writing to."""

import itertools
import os
import time
import uuid
from dataclasses import replace
from pathlib import Path
from typing import Any

from td_deep.assembly.identity import run_id
from td_deep.core.errors import InputError
from td_deep.results.folder import Folder
from td_deep.results.records import Basis, Condition, PackRecord
from td_deep.results.store import Store
from td_deep.tools.watcher.settings import shown

PROGRESS_SECONDS = 15.0


def _new_basis() -> Basis:
    return Basis("watched", "", "", uuid.uuid4().hex)


class Place:
    def __init__(self, out: Any, condition: Condition, seed: int | None) -> None:
        """With no seed, it takes the first number that the condition has not used."""
        if not isinstance(out, str | os.PathLike):
            raise InputError(f"out: should be a folder or None, not {shown(out)}")
        self.named, self.folder = Path(out), Folder(Path(out).absolute())  # the loop may change directory
        self.folder.prepare([condition], [], {} if seed is None else {condition.id: [seed]})
        if seed is None:
            with self.folder.lock("watched-seeds"):
                used = set(Store(self.folder.path).manifest().seeds.get(condition.id, ()))
                seed = next(number for number in itertools.count() if number not in used)
                self.folder.prepare([condition], [], {condition.id: [seed]})
        self.seed, self.run_id = seed, run_id(condition.id, seed)
        self.replaces = self.run_id in self.folder.finished()
        # Nothing says that a loop is as it was last time, so a later run of a seed takes the earlier's place.
        self._basis = _new_basis()
        self._saved_at = time.monotonic()

    @property
    def progress_is_due(self) -> bool:
        return time.monotonic() - self._saved_at > PROGRESS_SECONDS

    def save_progress(self, record: PackRecord) -> None:
        self._saved_at = time.monotonic()
        known = {name: record.runs[name] for name in ("run_id", "condition", "seed", "diverged_at")}
        self.folder.save_progress(replace(record, runs=known, bases=[self._basis]))

    def save(self, record: PackRecord) -> None:
        from td_deep.views.publishing import PublishedFolder  # slow to import

        self.folder.save(replace(record, bases=[self._basis]), after=self.folder.latest_number())
        self.replaces, self._basis = False, _new_basis()  # a run that goes on is saved again
        self.folder.clear(record.id)
        PublishedFolder(self.folder.path).publish()

    def print_table(self) -> None:
        from td_deep.results.results import load
        from td_deep.views.console import print_summary

        print_summary(load(self.named if self.named.absolute() == self.folder.path else self.folder.path))
