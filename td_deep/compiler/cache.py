"""Compiled code on disk. Any number of processes may share it, and it may be deleted at any time."""

import contextlib
import functools
import hashlib
import os
import tempfile
from pathlib import Path

import llvmlite
import platformdirs

MOST_BYTES = 2**28  # beyond this, what was used longest ago goes
DIGEST_BYTES = 32


def folder() -> Path:
    return Path(os.environ.get("TD_DEEP_CACHE") or platformdirs.user_cache_dir("td_deep"), "kernels")


@functools.cache
def _generator() -> bytes:
    sources = sorted(Path(__file__).parent.rglob("*.py"))
    return hashlib.sha256(b"".join([llvmlite.__version__.encode(), *map(Path.read_bytes, sources)])).digest()


def key(*parts: object) -> str:
    return hashlib.sha256(_generator() + repr(parts).encode()).hexdigest()


def _sealed(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest() + content


def read(name: str) -> bytes | None:
    """None for an entry that is missing or damaged."""
    try:
        stored = (folder() / name).read_bytes()
    except OSError:
        return None
    with contextlib.suppress(OSError):
        (folder() / name).touch()
    return stored[DIGEST_BYTES:] if stored == _sealed(name, stored[DIGEST_BYTES:]) else None


def write(name: str, content: bytes) -> None:
    """A cache that cannot be written only costs time."""
    with contextlib.suppress(OSError):
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=folder(), delete=False) as file:
            file.write(_sealed(name, content))
        Path(file.name).replace(folder() / name)
        room = MOST_BYTES
        for entry in sorted(os.scandir(folder()), key=lambda entry: -entry.stat().st_mtime):
            if (room := room - entry.stat().st_size) < 0:
                os.unlink(entry)
