"""Logged transitions, for learning offline. A recording that simply stops is truncated, never ended."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.inputs import minari, tables
from td_deep.inputs.columns import Recording, find_layout
from td_deep.inputs.limits import MAX_MAGNITUDE, MAX_NUMBERS, check_rows
from td_deep.inputs.reading import archive_members, read_member, reading

MAX_ACTIONS = 100_000


@dataclass(frozen=True, eq=False)
class Dataset:
    """N transitions in time order. Each is followed by its successor unless terminated or truncated."""

    observations: Array  # [N, ...]; a single number per row is [N, 1]
    actions: Array  # [N], int64; zeros if the file has none
    rewards: Array  # [N], float64
    next_observations: Array  # like observations
    terminated: Array  # [N], bool
    truncated: Array  # [N], bool; never where terminated
    probabilities: Array | None  # [N], of the action under the behavior policy
    has_actions: bool
    source: str
    rows: Array  # [N], where each transition stands in the file

    def check_against(self, actions: int, observation_shape: tuple[int, ...], states: int | None) -> None:
        """Refuse data that cannot be a problem's. In a finite problem, an observation is a state's number."""
        expected = tuple(observation_shape) if states is None and observation_shape else (1,)
        with reading(self.source):
            if (found := self.observations.shape[1:]) != expected:
                wanted = f"shape {list(expected)}" if states is None else "one column with the state's number"
                raise InputError(f"observations have shape {list(found)}, but the problem needs {wanted}")
            _check_indices("action", self.actions, self.rows, actions)
            if states is not None:
                _check_indices("state", self.observations, self.rows, states)
                _check_indices("next state", self.next_observations, self.rows, states)


def read_dataset(path: str | Path) -> Dataset:
    with reading(path, *tables.ERRORS):
        return _assemble(str(path), _read(str(path)))


def files_of(path: str | Path) -> list[Path]:
    """The files whose bytes make up the dataset."""
    with reading(path):
        if _is_minari(str(path)):
            return sorted(file for file in minari.data_folder(str(path)).rglob("*") if file.is_file())
        return [Path(path).expanduser().resolve(strict=True)]


def _is_minari(path: str) -> bool:
    return path.startswith(minari.PREFIX) or Path(path).expanduser().is_dir()


def _read(path: str) -> Recording:
    if _is_minari(path):
        return minari.read_minari(minari.data_folder(path))
    readers = dict.fromkeys((".csv", ".tsv", ".txt"), tables.read_csv)
    readers |= {".parquet": tables.read_parquet, ".npz": _read_npz}
    file = Path(path).expanduser()
    if file.suffix.lower() not in readers:
        raise InputError(f"a dataset is a Minari folder, or a file whose name ends in {', '.join(readers)}")
    return readers[file.suffix.lower()](file)


def _read_npz(path: Path) -> Recording:
    layout = find_layout(archive_members(path))
    columns: dict[str, Array] = {}
    for name in layout.names:
        room = MAX_NUMBERS - sum(column.size for column in columns.values())
        columns[name] = np.atleast_1d(read_member(path, name, room))
        check_rows(name, len(columns[name]), 1)
    return Recording(layout, columns)


def _refuse(what: str, values: Array, rows: Array, bad: Array, cause: str) -> None:
    if bad.any():
        index = np.unravel_index(bad.argmax(), bad.shape)
        problem = "the value is missing or NaN" if np.isnan(values[index]) else f"{values[index]:g} {cause}"
        raise InputError(f"row {rows[index[0]]}, {what}: {problem}")


def _check_indices(what: str, values: Array, rows: Array, count: int) -> None:
    valid = (values >= 0) & (values < count) & (values == np.floor(values))
    _refuse(what, values, rows, ~valid, f"is not a whole number from 0 to {count - 1}")


def _check_finite(name: str, values: Array, rows: Array) -> None:
    if values.dtype.kind == "f":
        within = np.abs(values) <= np.float32(MAX_MAGNITUDE)
        _refuse(f"column {name!r}", values, rows, ~within, f"is not within ±{MAX_MAGNITUDE:g}")


def _per_step(recording: Recording, rows: Array) -> dict[str, Array]:
    """The columns that hold one number per row, by role, checked."""
    steps = {}
    for role, name in recording.layout.roles.items():
        values, what = recording.columns[name], f"column {name!r}"
        if values.size != len(rows):
            raise InputError(f"{what}: expected one number per row, but found shape {list(values.shape)}")
        values = values.reshape(-1)
        _check_finite(name, values, rows)
        if role == "action":
            _check_indices(what, values, rows, MAX_ACTIONS)
        elif role == "probability":
            _refuse(what, values, rows, (values <= 0) | (values > 1), "is not above 0 and at most 1")
        elif role in ("terminated", "truncated", "done"):
            _refuse(what, values, rows, (values != 0) & (values != 1), "is not 0 or 1, false or true")
            values = values.astype(bool)
        steps[role] = values
    return steps


def _observations(recording: Recording, rows: Array, terminated: Array) -> tuple[Array, Array | None]:
    layout, columns, _ = recording
    now, later = [columns[name] for name in layout.observations], []
    for name, values in zip(layout.observations, now, strict=True):
        if values.size == 0:
            raise InputError(f"column {name!r} holds no numbers")
        _check_finite(name, values, rows)
    for name, current in zip(layout.next_observations, now, strict=False):
        values = columns[name]
        if values.shape != current.shape:
            raise InputError(f"column {name!r} has shape {list(values.shape)}, not {list(current.shape)}")
        # Nothing follows an ending, so its next observation may be left empty.
        later.append(np.where((np.isnan(values).T & terminated).T, current, values))
        _check_finite(name, later[-1], rows)
    return _side_by_side(now), _side_by_side(later) if later else None


def _side_by_side(parts: list[Array]) -> Array:
    if len(parts) == 1 and parts[0].ndim > 1:
        return parts[0]
    return np.hstack([part.reshape(len(part), -1) for part in parts])


def _assemble(source: str, recording: Recording) -> Dataset:
    count = len(recording.columns[recording.layout.roles["reward"]])
    for name, values in recording.columns.items():
        if len(values) != count:
            raise InputError(f"column {name!r} has {len(values)} rows, but the rewards have {count}")
    if count == 0:
        raise InputError("the dataset has no rows")
    rows = np.arange(count) if recording.rows is None else recording.rows
    steps = _per_step(recording, rows)
    never = np.zeros(count, bool)
    stops = steps.get("truncated", never) | steps.get("done", never)
    terminated = steps["terminated"] if "terminated" in steps else steps["done"] & ~steps["truncated"]
    stops[-1] = True
    if "episode" in steps:
        stops[:-1] |= steps["episode"][:-1] != steps["episode"][1:]

    observations, successors = _observations(recording, rows, terminated)
    kept: Array | slice = slice(None)
    if successors is None:
        successors = observations[np.arange(count) + ~(stops | terminated)]
        kept = terminated | ~stops
        stops[:-1] |= ~kept[1:]
        if not np.any(kept):
            raise InputError(
                "no row has a known successor: add next_ columns, or put each episode's rows together"
            )
    else:
        stops[:-1] |= (successors[:-1] != observations[1:]).any(axis=tuple(range(1, observations.ndim)))
    return Dataset(
        observations=observations[kept],
        actions=steps.get("action", never)[kept].astype(np.int64),
        rewards=steps["reward"][kept].astype(np.float64),
        next_observations=successors[kept],
        terminated=terminated[kept],
        truncated=(stops & ~terminated)[kept],
        probabilities=steps["probability"][kept].astype(np.float64) if "probability" in steps else None,
        has_actions="action" in steps,
        source=source,
        rows=rows[kept],
    )
