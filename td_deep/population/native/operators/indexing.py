"""Reads and writes at positions that are only known at run time. One out of range is a fault."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from td_deep.population.native.arrays import Array, Position, replace_at
from td_deep.population.native.operators.registry import Kind, operator
from td_deep.population.native.scalars import Index, Scalar
from td_deep.population.native.trace import Ref, Unsupported
from td_deep.population.native.workspace import Workspace


def checked(index: Scalar, size: int, from_end: bool = False) -> Index:
    def check() -> Scalar:
        wide = index.to(torch.int64)
        wide = (wide < 0).where(wide + size, wide) if from_end else wide
        index.code.go_on_if(~(wide < 0) & (wide < size), index.code.fault)
        return wide

    return index.code.remember(("checked", index, size, from_end), check)


def advanced(
    array: Array, indices: Sequence[Array | None]
) -> tuple[tuple[int, ...], Callable[[Position], Position]]:
    """The shape of `array[indices]`, and where in the array each of its elements is."""
    given = {dim: index for dim, index in enumerate(indices) if index is not None}
    if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
        raise Unsupported("indexing by a mask")
    rank = max(len(index.shape) for index in given.values())
    padded = [(1,) * (rank - len(index.shape)) + index.shape for index in given.values()]
    chosen = tuple(max(sizes) for sizes in zip(*padded, strict=True))
    others = [size for dim, size in enumerate(array.shape) if dim not in given]
    first = min(given) if max(given) - min(given) < len(given) else 0  # apart, they move to the front

    def origin(position: Position) -> Position:
        inner, outer = position[first : first + rank], iter(position[:first] + position[first + rank :])
        return tuple(
            checked(given[dim].broadcast_at(inner), size, from_end=True) if dim in given else next(outer)
            for dim, size in enumerate(array.shape)
        )

    return (*others[:first], *chosen, *others[first:]), origin


@operator(Kind.GATHER, "index")
def index(space: Workspace, result: Ref, array: Array, indices: Sequence[Array | None]) -> Array:
    _, origin = advanced(array, indices)
    return space.lazy(result, lambda position: array.at(origin(position)), [array, *indices])


@operator(Kind.GATHER, "index_select")
def index_select(space: Workspace, result: Ref, array: Array, dim: int, chosen: Array) -> Array:
    return index(space, result, array, [None] * (dim % len(array.shape)) + [chosen])


@operator(Kind.GATHER, "gather")
def gather(space: Workspace, result: Ref, array: Array, dim: int, chosen: Array, **options: Any) -> Array:
    def element(position: Position) -> Scalar:
        return array.at(replace_at(position, dim, checked(chosen.at(position), array.shape[dim])))

    return space.lazy(result, element, [array, chosen])


def put_into(
    array: Array, indices: Sequence[Array | None], values: Array, accumulate: bool = False, *_: Any
) -> Array:
    shape, origin = advanced(array, indices)

    def put(position: Position) -> None:
        value = values.broadcast_at(position)
        array.update(origin(position), lambda old: old + value if accumulate else value)

    array.code.for_each(shape, put)
    return array


@operator(Kind.LOOP, "index_put", "_index_put_impl")
def index_put(space: Workspace, result: Ref, array: Array, *args: Any) -> Array:
    return put_into(space.copy(array), *args)


def _register_scatter(name: str, combine: Callable[[Scalar, Any], Any]) -> None:
    @operator(Kind.LOOP, name)
    def scatter(
        space: Workspace, result: Ref, array: Array, dim: int, chosen: Array, source: Any, **options: Any
    ) -> Array:
        if options:
            raise Unsupported("scatter with a reduction")
        changed = space.copy(array)

        def put(position: Position) -> None:
            value = source.at(position) if isinstance(source, Array) else source
            place = replace_at(position, dim, checked(chosen.at(position), array.shape[dim]))
            changed.update(place, lambda old: combine(old, value))

        space.code.for_each(chosen.shape, put)
        return changed


_register_scatter("scatter", lambda _, new: new)
_register_scatter("scatter_add", lambda old, new: old + new)
