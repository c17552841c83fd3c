"""Datasets that are named arrays, in .npz and HDF5 files."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.inputs.columns import Named, Recording, find_layout
from td_deep.inputs.limits import MAX_NUMBERS, check_limit, check_rows
from td_deep.inputs.reading import archive_members, read_member


def read_npz(path: Path, named: Named) -> Recording:
    return _recording(archive_members(path), named, lambda name, room: read_member(path, name, room))


def read_hdf5(path: Path, named: Named) -> Recording:
    try:
        import h5py
    except ImportError:
        raise InputError("HDF5 files need h5py: pip install h5py") from None
    with h5py.File(path) as file:
        found: dict[str, Any] = {}
        file.visititems(found.__setitem__)  # which follows no link to another file

        def read(name: str, room: int) -> Array:
            member = found[name]
            if member.dtype.kind not in "biuf" or member.external or member.is_virtual:
                raise InputError(f"{name}: must be plain numbers, stored in this file")
            check_limit(name, member.size, "numbers", room)
            return member[()]

        return _recording([name for name in found if isinstance(found[name], h5py.Dataset)], named, read)


def _recording(names: Sequence[str], named: Named, read: Callable[[str, int], Array]) -> Recording:
    layout = find_layout(names, named)
    columns: dict[str, Array] = {}
    for name in layout.names:
        columns[name] = np.atleast_1d(read(name, MAX_NUMBERS - sum(each.size for each in columns.values())))
        check_rows(name, len(columns[name]), 1)
    return Recording(layout, columns)
