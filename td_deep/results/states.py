"""Files of runs' whole states: a pack's checkpoint while it trains, and what is kept of it afterward."""

import functools
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from td_deep.core.model import Array
from td_deep.results import formats
from td_deep.results.storage import array_shapes, read_archive, read_array, read_row_into, reading


class Label(NamedTuple):
    """What a file of states says about itself."""

    run_ids: list[str]
    training_ids: list[str]  # a run's is the same whatever its `steps`
    step: int
    code: str
    route: str | None
    diagnostics: Any  # the settings that its curves were logged under; None if it holds no curves
    points: str  # a digest of the steps in its curves
    layout: str  # a digest of the shapes of one run's state
    after: int  # the number of the folder's latest pack when these runs were planned
    bases: Sequence[Sequence[str]]  # a `Basis` for each run, or none


class StateFile:
    """Each array is [runs, ...], but for the points of the curves."""

    def __init__(self, path: Path) -> None:
        self.path = path
        header, _ = read_archive(path)
        with reading(path):
            self._format = header["format"]
            self.label = Label(
                **formats.current_label(header, path.stem, functools.partial(read_array, path))
            )
            self.rows = {name: row for row, name in enumerate(self.label.training_ids or self.label.run_ids)}

    @functools.cached_property
    def _arrays(self) -> dict[str, tuple[str, tuple[int, ...]]]:
        """By today's names: the name in the file, and the shape."""
        stored = array_shapes(self.path).items()
        return {now: each for each in stored if (now := formats.current_array_name(each[0], self._format))}

    def shapes(self) -> dict[str, tuple[int, ...]]:
        return {name: shape for name, (_, shape) in self._arrays.items()}

    def array(self, name: str) -> Array:
        return read_array(self.path, self._arrays[name][0])

    def row_into(self, name: str, row: int, put: Callable[[int, Array], None]) -> None:
        read_row_into(self.path, self._arrays[name][0], row, put)


class Start(NamedTuple):
    """Where some runs can go on from: for each, a file and its row there."""

    step: int
    places: Sequence[tuple[StateFile, int]]

    @property
    def files(self) -> list[StateFile]:
        return list(dict.fromkeys(file for file, _ in self.places))

    def gather(self, name: str) -> Array:
        """An array's rows for these runs. Where files differ in its length, zeros fill it up."""
        pieces: dict[StateFile, tuple[list[int], list[int]]] = {file: ([], []) for file in self.files}
        for index, (file, row) in enumerate(self.places):
            pieces[file][0].append(index)
            pieces[file][1].append(row)
        arrays = [file.array(name)[rows] for file, (_, rows) in pieces.items()]
        if len(arrays) == 1:
            return arrays[0]
        shape = np.max([array.shape for array in arrays], axis=0)[1:]
        joined = np.zeros((len(self.places), *shape), np.result_type(*arrays))
        for array, (indices, _) in zip(arrays, pieces.values(), strict=True):
            place: Any = (indices, *map(slice, array.shape[1:]))
            joined[place] = array
        return joined


def index_of(files: Iterable[StateFile]) -> dict[str, list[StateFile]]:
    """The files that hold each training id, or else each run id."""
    index: dict[str, list[StateFile]] = {}
    for file in files:
        for name in file.rows:
            index.setdefault(name, []).append(file)
    return index
