"""Reads and writes at positions that are only known at run time. One out of range is a fault."""

from collections.abc import Sequence
from typing import Any

import torch

from td_deep.compiler.arrays import Array, replace_at
from td_deep.compiler.emitter import Emitter
from td_deep.compiler.graph import Ref, Unsupported
from td_deep.compiler.operators.registry import Kind, operator
from td_deep.compiler.values import Position, Value
from td_deep.compiler.workspace import Workspace

FEW_PLACES = 64  # up to here, comparing each with a single index is quicker than a scatter


def checked(index: Value, size: int, from_end: bool = False) -> Value:
    def check() -> Value:
        wide = index.to(torch.int64)
        wide = (wide < 0).where(wide + size, wide) if from_end else wide
        outside = wide.code.pure(f"icmp uge {wide}, {wide.alike(size)[1].text}", torch.bool, wide.lanes)
        index.code.fault_if(outside)
        return index.code.value(outside.where(0, wide))

    return index.code.remember(("checked", index, size, from_end), check)


class Advanced:
    """The shape of `array[indices]`, and where in the array each of its elements is."""

    def __init__(self, array: Array, indices: Sequence[Array | None]) -> None:
        given = {dim: index for dim, index in enumerate(indices) if index is not None}
        if any(index.dtype in (torch.bool, torch.uint8) for index in given.values()):
            raise Unsupported("indexing by a mask")
        rank = max(len(index.shape) for index in given.values())
        padded = [(1,) * (rank - len(index.shape)) + index.shape for index in given.values()]
        self.chosen = tuple(0 if 0 in sizes else max(sizes) for sizes in zip(*padded, strict=True))
        others = [size for dim, size in enumerate(array.shape) if dim not in given]
        first = min(given) if max(given) - min(given) < len(given) else 0  # apart, they move to the front
        self.array, self.first, self.last = array, first, first + rank
        self.given = {dim: index.broadcast(self.chosen) for dim, index in given.items()}
        self.shape = (*others[:first], *self.chosen, *others[first:])

    def origin(self, code: Emitter, position: Position) -> Position:
        inner, outer = position[self.first : self.last], iter(position[: self.first] + position[self.last :])
        return tuple(
            checked(self.given[dim].at(code, inner), size, True) if dim in self.given else next(outer)
            for dim, size in enumerate(self.array.shape)
        )


@operator(Kind.GATHER, "index.Tensor _unsafe_index.Tensor")
def index(space: Workspace, result: Ref, array: Array, indices: Sequence[Array | None]) -> Array:
    origin = Advanced(array, indices).origin
    return space.lazy(
        result, lambda code, position: array.at(code, origin(code, position)), [array, *indices], gathers=True
    )


@operator(Kind.GATHER, "gather")
def gather(space: Workspace, result: Ref, array: Array, dim: int, chosen: Array, **options: Any) -> Array:
    if not (array.shape and chosen.shape):
        raise Unsupported("gather on a tensor with no dimensions")
    length = array.shape[dim]

    def element(code: Emitter, position: Position) -> Value:
        return array.at(code, replace_at(position, dim, checked(chosen.at(code, position), length)))

    return space.lazy(result, element, [array, chosen], gathers=True)


def _change(code: Emitter, array: Array, place: Position, value: Any, add: bool) -> None:
    assert array.layout is not None
    array.write(code, place, code.load(array.layout, place, again=True) + value if add else value)


def put_into(
    space: Workspace, array: Array, indices: Sequence[Array | None], values: Array, add: bool = False, *_: Any
) -> Array:
    """Indices may repeat, so they are taken in order."""
    where = Advanced(array, indices)
    first, last = where.first, where.last
    extra = len(values.shape) - len(where.shape)
    values = values.reshaped(values.shape[max(extra, 0) :]).broadcast(where.shape)

    def put(code: Emitter, outer: Position) -> None:
        for inner in code.positions(where.chosen):
            position = (*outer[:first], *inner, *outer[first:])
            _change(code, array, where.origin(code, position), values.at(code, position), add)

    space.lines(where.shape[:first] + where.shape[last:], put, array, [values, *indices], contiguous=True)
    return array


def _writable(space: Workspace, array: Array) -> Array:
    copy = space.empty(array)
    space.fill(copy, array)
    return copy


@operator(Kind.LOOP, "index_put _index_put_impl _unsafe_index_put")
def index_put(space: Workspace, result: Ref, array: Array, indices: Any, values: Array, *more: Any) -> Array:
    mask = indices[-1]
    if mask is not None and mask.dtype == torch.bool and values.size == 1 and not any((*indices[:-1], *more)):
        trailing = len(array.shape) - len(indices) + 1 - len(mask.shape)
        mask = mask.reshaped((*mask.shape, *(1,) * trailing))
        return space.store(space.pointwise(result, Value.where, mask, values.reshaped(()), array))
    return put_into(space, _writable(space, array), indices, values, *more)


def _register_scatter(names: str, add: bool) -> None:
    @operator(Kind.LOOP, names)
    def scatter(space: Workspace, result: Ref, array: Array, dim: int, chosen: Array, source: Any) -> Array:
        if not array.shape:
            raise Unsupported("scatter on a single number")
        source = (
            source if isinstance(source, Array) else space.constant(Ref(chosen.shape, array.dtype), source)
        )
        length = array.shape[dim]

        def element(code: Emitter, position: Position) -> Value:
            old, line = array.at(code, position), replace_at(position, dim, 0)
            here = checked(chosen.at(code, line), length).equals(position[dim])
            return here.where(old + source.at(code, line) if add else source.at(code, line), old)

        if chosen.shape == replace_at(array.shape, dim, 1) and length <= FEW_PLACES:
            chosen, source = space.store(chosen), space.store(source)
            return space.store(space.lazy(result, element, [array, chosen, source]))
        changed = _writable(space, array)

        def put(code: Emitter, start: Position) -> None:
            for step in code.each(chosen.shape[dim]):
                position = replace_at(start, dim, step)
                place = replace_at(position, dim, checked(chosen.at(code, position), length))
                _change(code, changed, place, source.at(code, position), add)

        space.lines(replace_at(chosen.shape, dim, 1), put, changed, [chosen, source])
        return changed


_register_scatter("scatter.src,value", add=False)
_register_scatter("scatter_add", add=True)
