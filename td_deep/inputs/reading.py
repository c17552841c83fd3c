"""What every reader shares: errors that name the file, and .npz archives."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from numpy.lib import format as npy

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.inputs.limits import check_limit


@contextmanager
def reading(path: Path | str, *library_errors: type[Exception]) -> Iterator[None]:
    """Put the file's name before any complaint about it, ours or a library's."""
    known: tuple[type[Exception], ...] = (OSError, ValueError, *library_errors)
    try:
        yield
    except UnicodeDecodeError:
        raise InputError(f"{path}: the text is not UTF-8; save it again as UTF-8") from None
    except known as error:
        cause = getattr(error, "strerror", None) or str(error)
        raise InputError(f"{path}: {' '.join(cause.split())[:600]}") from None


def archive_members(path: Path) -> list[str]:
    with _archive(path) as archive:
        return [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]


def read_member(path: Path, name: str, limit: int) -> Array:
    """One array of an .npz file. The header is checked first: a small archive can unpack to any size."""
    with _archive(path) as archive, archive.open(f"{name}.npy") as member:
        first_version = npy.read_magic(member) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0)(member)
        if dtype.kind not in "biuf":
            raise InputError(f"{name}: holds {dtype.name}, not plain numbers (nothing is ever unpickled)")
        check_limit(name, math.prod(shape), "numbers", limit)
        member.seek(0)
        return npy.read_array(member, allow_pickle=False)


@contextmanager
def _archive(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"not a readable .npz file ({error})") from None
