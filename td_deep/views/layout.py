"""A grid laid out as a map, with theory's boundary on it."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from td_deep.results.grid import Grid, show

SIDES = {"top": (-1, 0), "right": (0, 1), "bottom": (1, 0), "left": (0, -1)}


class GridLayout(NamedTuple):
    """One cell for each condition, so that nothing is pooled."""

    row_keys: list[str]
    column_keys: list[str]
    rows: list[tuple[str, ...]]  # those keys' values, as they are typed
    columns: list[tuple[str, ...]]
    cells: dict[str, tuple[int, int]]


def layout(grid: Grid, conditions: Sequence[str]) -> GridLayout:
    """As near to square as the keys allow, with the longer side down the page."""
    rank = {key: {value: place for place, value in enumerate(grid.values[key])} for key in grid.telling}

    def places(keys: Sequence[str]) -> list[tuple[int, ...]]:
        return [tuple(rank[key].get(grid.settings[name].get(key), -1) for key in keys) for name in conditions]

    def length(keys: Sequence[str]) -> int:
        return len(set(places(keys)))

    sides: list[list[str]] = [[], []]
    for key in sorted(grid.telling, key=lambda key: -len(grid.values[key])):
        min(sides, key=length).append(key)
    sides = [[key for key in grid.telling if key in side] for side in sorted(sides, key=length, reverse=True)]
    labels, indices = [], []
    for keys in sides:
        own = places(keys)
        index = {place: number for number, place in enumerate(sorted(set(own)))}
        indices.append([index[place] for place in own])
        labels.append(
            [
                tuple(
                    "" if at < 0 else show(grid.values[key][at]) for key, at in zip(keys, place, strict=True)
                )
                for place in index
            ]
        )
    cells = dict(zip(conditions, zip(*indices, strict=True), strict=True))
    if not grid.telling or len(set(cells.values())) < len(cells):  # equal settings, with other code or data
        rows: list[tuple[str, ...]] = [(grid.labels[name],) for name in conditions]
        return GridLayout(
            ["condition"], [], rows, [()], {name: (row, 0) for row, name in enumerate(conditions)}
        )
    return GridLayout(sides[0], sides[1], labels[0], labels[1], cells)


def outline(places: GridLayout, conditions: Iterable[str]) -> dict[str, list[str]]:
    """For each of these conditions, the sides of its cell at the edge of the region that they fill."""
    inside = {places.cells[name]: name for name in conditions}
    return {
        name: [side for side, (down, across) in SIDES.items() if (row + down, column + across) not in inside]
        for (row, column), name in inside.items()
    }
