"""Datasets that are named arrays, in .npz and HDF5 files."""

import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.inputs.columns import ColumnLayout, Named, Recording, find_layout, is_reward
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
    groups = _episode_groups(names, named)
    layout = find_layout(
        [name.removeprefix(groups[0]) for name in names if name.startswith(groups[0])], named
    )
    present, parts, room, rows = set(names), [], MAX_NUMBERS, 0
    for group in groups:
        own = {}
        for name in layout.names:
            if group + name not in present:
                raise InputError(f"{group}{name} is missing, though there is {groups[0]}{name}")
            own[name] = np.atleast_1d(read(group + name, room))
            room -= own[name].size
            check_rows(group + name, rows + len(own[name]), 1)
        rows += len(own[layout.roles["reward"]])
        parts.append(own)
    if groups == [""]:
        return Recording(layout, parts[0])
    return _joined(_with_successors(layout, parts), groups, parts)


def _episode_groups(names: Sequence[str], named: Named) -> list[str]:
    """The prefixes of the groups that have rewards of their own, by number; or the top alone, if it has."""
    if any(is_reward(name, named) for name in names):
        return [""]
    places = (name.rpartition("/") for name in names)
    groups = {f"{group}/" for group, _, name in places if is_reward(name, named)}
    depth = min((group.count("/") for group in groups), default=0)
    outermost = [group for group in groups if group.count("/") == depth]
    return sorted(outermost, key=lambda group: re.sub(r"\d+", lambda n: n[0].zfill(20), group)) or [""]


def _with_successors(layout: ColumnLayout, parts: list[dict[str, Array]]) -> ColumnLayout:
    """One observation more than there are rewards is the last step's successor."""
    reward, seen = layout.roles["reward"], layout.observations
    extra = {len(part[name]) - len(part[reward]) for part in parts for name in seen}
    if layout.next_observations or extra != {1}:
        return layout
    for part in parts:
        part |= {f"{name}[1:]": part[name][1:] for name in seen} | {name: part[name][:-1] for name in seen}
    return layout._replace(next_observations=[f"{name}[1:]" for name in seen])


def _joined(layout: ColumnLayout, groups: list[str], parts: list[dict[str, Array]]) -> Recording:
    reward = layout.roles["reward"]
    for group, part in zip(groups, parts, strict=True):
        for name, values in part.items():
            due = (len(part[reward]), *parts[0][name].shape[1:])
            if values.shape != due:
                raise InputError(f"{group}{name}: has shape {list(values.shape)}, where {list(due)} is due")
    columns = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    numbers = np.repeat(np.arange(len(parts)), [len(part[reward]) for part in parts])
    if own := layout.roles.get("episode"):  # labels may start again in each group
        numbers = np.unique(np.column_stack([numbers, columns.pop(own)]), axis=0, return_inverse=True)[1]
    return Recording(layout._replace(roles=layout.roles | {"episode": "/"}), columns | {"/": numbers})
