"""Files that are written whole or not at all, carry a format version, and never hold a pickle."""

import itertools
import json
import math
import os
import sys
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any

import numpy as np
from filelock import BaseFileLock, FileLock, Timeout

from td_deep.core import python_lock
from td_deep.core.errors import InputError
from td_deep.core.model import Array

FORMAT = 4
SILENT_WAIT = 2.0  # seconds for which a lock is waited for without a word
PIECE_BYTES = 2**24
_HEADER = "header.json"
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, MemoryError),
    *(ValueError, LookupError, TypeError, AttributeError, SyntaxError, TokenError),
)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a damaged file makes its parser raise into one line."""
    try:
        yield
    except (InputError, FileNotFoundError):
        raise
    except _DAMAGE as error:
        raise InputError(f"{path}: damaged or unreadable ({' '.join(str(error).split())[:200]})") from error


@contextmanager
def validated(path: Path) -> Iterator[None]:
    """Turn pydantic's first complaint about a file into one line."""
    from pydantic import ValidationError

    try:
        yield
    except ValidationError as error:
        first = error.errors()[0]
        place = ascii(".".join(map(str, first["loc"])) or "the top")[:200]
        raise InputError(f"{path}: damaged at {place}: {first['msg']}") from error


@contextmanager
def writing(path: Path, key: str = "out") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{key}: cannot write {path}: {error.strerror or error}") from error


def parse_versioned(text: bytes, path: Path) -> dict[str, Any]:
    with reading(path):
        document = json.loads(text)
        version = document["format"]
        if version > FORMAT:
            raise InputError(f"{path}: has format {version}, newer than this td_deep's {FORMAT}; upgrade")
        if version not in range(1, FORMAT + 1):
            raise ValueError(f"unknown format {version}")
    return document


@contextmanager
def replacing(path: Path, partial: Path) -> Iterator[IO[bytes]]:
    """Write to `partial`, which becomes `path` only once it is whole and on the disk."""
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        path.parent.mkdir(parents=True, exist_ok=True)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: bytes, key: str = "out") -> None:
    """For a file that one process writes at a time. What a kill leaves, the next write takes over."""
    with writing(path, key):
        path.parent.mkdir(parents=True, exist_ok=True)
        with replacing(path, path.with_name(f".{path.name}.partial")) as file:
            file.write(content)


class Scratch:
    """A folder's locks and half-written files.

    A writer takes the first free numbered slot. The system frees a killed writer's lock, so a
    partial file whose slot is free is litter, and one whose slot is held is not.
    """

    def __init__(self, folder: Path) -> None:
        self.path = folder / ".work"

    @contextmanager
    def lock(self, name: str) -> Iterator[None]:
        lock = FileLock(self.path / f"{name}.lock")
        with python_lock.one_at_a_time(lock.lock_file):  # a wait for another pack of this process is no news
            self._acquire(lock)
            try:
                yield
            finally:
                lock.release()

    def _acquire(self, lock: BaseFileLock) -> None:
        with writing(self.path.parent), python_lock.waiting():
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=SILENT_WAIT)
            except Timeout:
                print(
                    f"Waiting for another td-deep process to release {lock.lock_file}. "
                    "If none is running on any machine, delete that file.",
                    file=sys.stderr,
                )
                lock.acquire()

    @contextmanager
    def write(self, path: Path) -> Iterator[IO[bytes]]:
        with writing(path):
            self.path.mkdir(parents=True, exist_ok=True)
            for slot in itertools.count():
                try:
                    held = FileLock(self.path / f"{slot}.lock").acquire(timeout=0)
                except Timeout:
                    continue
                with held, replacing(path, self.path / f"{slot}.partial") as file:
                    yield file
                return

    def write_text(self, path: Path, text: str) -> None:
        with self.write(path) as file:
            file.write(text.encode(errors="backslashreplace"))

    def remove_litter(self) -> None:
        for partial in self.path.glob("*.partial"):
            try:
                with FileLock(partial.with_suffix(".lock"), timeout=0):
                    partial.unlink(missing_ok=True)
            except Timeout:
                continue


def write_archive(file: IO[bytes], header: Mapping[str, Any], arrays: Iterable[tuple[str, Array]]) -> None:
    """An .npz file, with a JSON header as one more member."""
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(_HEADER, json.dumps({"format": FORMAT, **header}))
        for name, array in arrays:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_archive(path: Path, prefix: str | None = None) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header, and the arrays whose names start with `prefix`."""
    with reading(path), zipfile.ZipFile(path) as archive:
        header = parse_versioned(archive.read(_HEADER), path)
        names = [name.removesuffix(".npy") for name in archive.namelist() if name != _HEADER]
        wanted = [name for name in names if prefix is not None and name.startswith(prefix)]
        return header, {name: _read_member(archive, name) for name in wanted}


def read_array(path: Path, name: str) -> Array:
    with reading(path), zipfile.ZipFile(path) as archive:
        return _read_member(archive, name)


def read_row_into(path: Path, name: str, row: int, put: Callable[[int, Array], None]) -> None:
    """A piece at a time, for an array too large to hold twice. `put` gets each piece, and where it starts."""
    with reading(path), zipfile.ZipFile(path) as archive, archive.open(f"{name}.npy") as member:
        np.lib.format.read_magic(member)
        (_, length, *rest), _, dtype = np.lib.format.read_array_header_1_0(member)
        each = math.prod(rest) * dtype.itemsize
        member.seek(row * length * each, os.SEEK_CUR)
        for start in range(0, length, size := PIECE_BYTES // each + 1):
            piece = bytearray(member.read(min(size, length - start) * each))
            put(start, np.frombuffer(piece, dtype).reshape(-1, *rest))


def array_shapes(path: Path) -> dict[str, tuple[int, ...]]:
    shapes = {}
    with reading(path), zipfile.ZipFile(path) as archive:
        for name in filter(_HEADER.__ne__, archive.namelist()):
            with archive.open(name) as member:
                np.lib.format.read_magic(member)
                shapes[name.removesuffix(".npy")] = np.lib.format.read_array_header_1_0(member)[0]
    return shapes


def _read_member(archive: zipfile.ZipFile, name: str) -> Array:
    with archive.open(f"{name}.npy") as member:
        return np.lib.format.read_array(member, allow_pickle=False)
