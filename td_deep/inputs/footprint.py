"""What the user's own code imports and opens, as Python's audit events tell it.

Importing td_deep starts this, so it needs only the standard library.
"""

import contextlib
import functools
import hashlib
import os
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from importlib.machinery import SourceFileLoader
from pathlib import Path
from types import CodeType, FrameType, FunctionType
from typing import Any

_LIBRARY_FOLDERS = Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[1]
_SYSTEM_FOLDERS = ("/proc/", "/sys/", "/dev/", "/etc/", "/usr/share/", "/usr/lib/")
# What these open is no input of the code that called them.
_NOT_ON_BEHALF = ("td_deep", "importlib", "_frozen_importlib", "_frozen_importlib_external", "linecache")


@dataclass
class Opened:
    read: set[Path] = field(default_factory=set)
    written: set[Path] = field(default_factory=set)

    @property
    def inputs(self) -> set[Path]:
        return self.read - self.written


text_when_imported: dict[Path, str] = {}  # a hash, by the module's file
read_when_imported: dict[Path, dict[Path, int]] = defaultdict(dict)  # times of change, by the module's file
_recordings: list[Opened] = []


@functools.cache
def is_installed(file: str | Path) -> bool:
    """Whether a file is Python's, a library's or td_deep's, and not one that the user edits."""
    path = Path(file).resolve()
    library = not {"site-packages", "dist-packages"}.isdisjoint(path.parts)
    return library or any(map(path.is_relative_to, _LIBRARY_FOLDERS))


def is_users(namespace: Mapping[str, Any]) -> bool:
    """Whether these are the globals of a user's module, script or notebook."""
    file = namespace.get("__file__")
    return not is_installed(file) if isinstance(file, str) else namespace.get("__name__") == "__main__"


def text_hash(file: Path) -> str:
    """The same with any line endings."""
    return hashlib.sha256(b"\n".join(file.read_bytes().splitlines())).hexdigest()


def nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from nested(constant)


@contextlib.contextmanager
def recording() -> Iterator[Opened]:
    """The files that the user's functions open meanwhile."""
    _recordings.append(Opened())
    try:
        yield _recordings[-1]
    finally:
        _recordings.pop()


def _audit(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and not isinstance(arguments[0], int):
        with contextlib.suppress(OSError, ValueError):  # the call itself reports these
            _note_opening(arguments[0], arguments[2], sys._getframe().f_back)
    elif event == "exec" and getattr(arguments[0], "co_name", None) == "<module>":
        _note_import(arguments[0].co_filename)


def _note_import(file: str) -> None:
    if not file.startswith("<") and "site-packages" not in file and not is_installed(file):
        path = Path(file).resolve()
        read_when_imported.pop(path, None)
        with contextlib.suppress(OSError):
            text_when_imported[path] = text_hash(path)


def _note_opening(file: Any, flags: int, frame: FrameType | None) -> None:
    callers = []
    while frame is not None and str(frame.f_globals.get("__name__")).partition(".")[0] not in _NOT_ON_BEHALF:
        if is_users(frame.f_globals):
            callers.append(frame)
        frame = frame.f_back
    if not callers:
        return
    path = Path(os.fsdecode(file)).resolve()
    if is_installed(path) or str(path).startswith(_SYSTEM_FOLDERS):
        return
    outermost, writes = callers[-1], flags & (os.O_WRONLY | os.O_RDWR)
    if outermost.f_code.co_name == "<module>" and outermost.f_globals.get("__name__") != "__main__":
        if not writes and path.is_file():
            read_when_imported[Path(outermost.f_code.co_filename).resolve()][path] = path.stat().st_mtime_ns
    elif writes or path.is_file():
        for opened in _recordings:
            (opened.written if writes else opened.read).add(path)


def _note_earlier_imports() -> None:
    for module in list(sys.modules.values()):
        namespace = getattr(module, "__dict__", {})
        if isinstance(file := namespace.get("__file__"), str) and file.endswith(".py"):
            _note_import(file)
            if Path(file) in text_when_imported and _was_edited(namespace):
                text_when_imported[Path(file)] = "an earlier version"


def _was_edited(namespace: Mapping[str, Any]) -> bool:
    """Bytecode's header says which version of a file ran. Without it, only the live functions can tell."""
    file = Path(namespace["__file__"])
    if type(namespace.get("__loader__")) is not SourceFileLoader or namespace["__name__"] == "__main__":
        return False
    with contextlib.suppress(OSError, SyntaxError):
        if not sys.dont_write_bytecode:
            header, status = Path(namespace.get("__cached__") or "").read_bytes()[:16], file.stat()
            flags, *stamp = (int.from_bytes(header[start : start + 4], "little") for start in (4, 8, 12))
            return flags == 0 and stamp != [int(status.st_mtime), status.st_size]
        written = set(nested(compile(file.read_bytes(), file, "exec", dont_inherit=True)))
        holders = [namespace, *(vars(value) for value in namespace.values() if isinstance(value, type))]
        live = (each.__code__ for part in holders for each in part.values() if type(each) is FunctionType)
        return any(code.co_filename == str(file) and code not in written for code in live)
    return False


_note_earlier_imports()
sys.addaudithook(_audit)
