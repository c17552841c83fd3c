"""Reads a results folder, remembering what has not changed. Takes no lock and writes nothing."""

import os
from contextlib import suppress
from pathlib import Path

from td_deep.core.errors import InputError
from td_deep.results.manifest import Manifest
from td_deep.results.packs import Pack

MANIFEST = "td_deep.json"


def _version(path: Path) -> str:
    status = path.stat()
    return f"{path.name} {status.st_ino} {status.st_mtime_ns} {status.st_size}"


class Store:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._manifest: tuple[str, Manifest] | None = None
        self._packs: dict[str, dict[str, Pack]] = {"packs": {}, "progress": {}}

    def manifest(self) -> Manifest:
        path = self.path / MANIFEST
        if not os.path.isfile(path):
            raise InputError(f"{self.path}: not a td_deep results folder (it has no {MANIFEST})")
        version = _version(path)
        if self._manifest is None or self._manifest[0] != version:
            self._manifest = version, Manifest.read(path)
        return self._manifest[1]

    def packs(self) -> list[Pack]:
        """The finished packs, in the order in which they were stored."""
        return self._read("packs")

    def progress(self) -> list[Pack]:
        return self._read("progress")

    def _read(self, folder: str) -> list[Pack]:
        known, found = self._packs[folder], {}
        for path in sorted((self.path / folder).glob("[!.]*.npz")):
            with suppress(FileNotFoundError):  # another process has just finished this pack
                version = _version(path)
                found[version] = known.get(version) or Pack(path, version, finished=folder == "packs")
        self._packs[folder] = found
        return list(found.values())
