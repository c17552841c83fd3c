"""Reads a results folder, remembering what has not changed. Takes no lock and writes nothing."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from td_deep.core.errors import InputError
from td_deep.results.manifest import Manifest
from td_deep.results.packs import StoredPack
from td_deep.results.states import StateFile

MANIFEST = "td_deep.json"
T = TypeVar("T")


def _version(path: Path) -> str:
    status = path.stat()
    return f"{path.name} {status.st_ino} {status.st_mtime_ns} {status.st_size}"


class Contents(NamedTuple):
    packs: list[StoredPack]
    progress: list[StoredPack]
    manifest: Manifest


class Store:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._manifest: tuple[str, Manifest] | None = None
        self._files: dict[str, dict[str, Any]] = {}

    def manifest(self) -> Manifest:
        path = self.path / MANIFEST
        if not os.path.isfile(path):
            raise InputError(f"{self.path}: not a td_deep results folder (it has no {MANIFEST})")
        version = _version(path)
        if self._manifest is None or self._manifest[0] != version:
            self._manifest = version, Manifest.read(path)
        return self._manifest[1]

    def packs(self) -> list[StoredPack]:
        """The finished packs and their follow-ups, in the order in which they were stored."""
        return self._read("packs", partial(StoredPack, finished=True))

    def progress(self) -> list[StoredPack]:
        return self._read("progress", partial(StoredPack, finished=False))

    def contents(self) -> Contents:
        # In this order, a pack that finishes meanwhile is seen, and so are all packs' conditions.
        progress, packs = self.progress(), self.packs()
        return Contents(packs, progress, self.manifest())

    def states(self, folder: str) -> list[StateFile]:
        return self._read(folder, lambda path, _: StateFile(path))

    def _read(self, folder: str, read: Callable[[Path, str], T]) -> list[T]:
        known, found = self._files.get(folder, {}), {}
        for path in sorted((self.path / folder).glob("[!.]*.npz")):
            with suppress(FileNotFoundError):  # another process has just finished this pack
                version = _version(path)
                found[version] = known.get(version) or read(path, version)
        self._files[folder] = found
        return list(found.values())
