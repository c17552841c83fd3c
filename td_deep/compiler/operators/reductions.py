"""Sums, extremes and running totals. The order of their terms depends on shapes alone, not on the machine."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from td_deep.compiler.arrays import Array, replace_at, strides_for
from td_deep.compiler.emitter import Emitter, Variable
from td_deep.compiler.graph import Ref
from td_deep.compiler.loops import Reduce
from td_deep.compiler.operators.formulas import maximum, minimum
from td_deep.compiler.operators.registry import Kind, operator
from td_deep.compiler.values import Position, Value, lanes_of
from td_deep.compiler.workspace import Workspace

Combine = Callable[[Value, Value], Value]
Dims = Sequence[int] | int | None

# Changing any of these changes results in their last bits.
SHORT = 8  # so few terms are taken in order
LANES = 16
LONG = 256  # from here, twice the lanes


def along_axis(
    space: Workspace, array: Array, axis: int, dtype: torch.dtype, element: Any, *more: Array
) -> Array:
    """Stored results that each take a loop along an axis."""
    kept = Ref(replace_at(array.shape, axis, 1), dtype)
    lazy = space.lazy(kept, element, [array, *more])
    return space.store(replace(lazy, grain=strides_for(kept.shape, array.axes)))


def _reduce_axis(space: Workspace, array: Array, axis: int, combine: Combine, neutral: Any) -> Array:
    terms = array.shape[axis]

    def in_order(code: Emitter, position: Position) -> Value:
        total = Variable(code, array.dtype, lanes_of(position), neutral)
        for term in code.each(terms, SHORT if terms < SHORT or array.depth < 6 else 1):
            total.set(combine(total.get(), array.at(code, replace_at(position, axis, term))))
        return total.get()

    inner = array.axes[-1]
    if terms <= SHORT or (inner != axis and array.size >= LANES * terms):
        return along_axis(space, array, axis, array.dtype, in_order)
    kept = [other for other in array.axes if other != axis]
    result = space.empty(Ref(replace_at(array.shape, axis, 1), array.dtype), kept)
    target = result.arranged(kept)
    lanes = 2 * LANES if terms >= LONG else LANES if terms >= LANES else SHORT
    space.loops.append(
        Reduce(
            target.shape,
            set(array.buffers),
            set(target.reads),
            *(target, array.arranged([*kept, axis]), lanes, combine, neutral),
        )
    )
    return result


def reduce(space: Workspace, result: Ref, array: Array, dims: Dims, combine: Combine, neutral: Any) -> Array:
    """One axis at a time, so that the innermost stays contiguous for as long as it can."""
    if not array.size:
        return space.constant(result, neutral)
    rank = len(array.shape)
    over = {dim % max(rank, 1) for dim in ([dims] if isinstance(dims, int) else dims or range(rank))}
    array = space.pointwise(Ref(array.shape, result.dtype), lambda x: x, array)
    for axis in array.axes:
        if axis in over:
            array = _reduce_axis(space, array, axis, combine, neutral)
    return space.store(array).reshaped(result.shape)


def _register_reduction(names: str, combine: Combine, neutral: int) -> None:
    @operator(Kind.LOOP, names)
    def handler(
        space: Workspace, result: Ref, array: Array, dims: Dims = None, *_: Any, **options: Any
    ) -> Array:
        return reduce(space, result, array, dims, combine, neutral)


_register_reduction("sum.default,dim_IntList prims:sum", Value.__add__, 0)
_register_reduction("prod.default,dim_int prims:prod", Value.__mul__, 1)
_register_reduction("any.default,dim,dims", lambda a, b: (a | b).to(torch.bool).to(a.dtype), 0)
_register_reduction("all.default,dim,dims", lambda a, b: (a.to(torch.bool) & b).to(a.dtype), 1)


def _register_extreme(names: str, largest: bool) -> None:
    """Floats are compared as integers of the same order, for which no order of terms matters."""

    @operator(Kind.LOOP, names)
    def handler(
        space: Workspace, result: Ref, array: Array, dims: Dims = None, *_: Any, **options: Any
    ) -> Array:
        floats = array.dtype.is_floating_point
        whole = torch.int32 if array.dtype.itemsize <= 4 else torch.int64
        limits = torch.iinfo(whole)
        best, worst = (limits.max, limits.min) if largest else (limits.min, limits.max)

        def reordered(bits: Value) -> Value:
            return bits ^ ((bits >> limits.bits - 1) & limits.max)

        def key(x: Value) -> Value:
            return x.isnan().where(best, reordered(x.cast("bitcast", whole))) if floats else x

        def value(key: Value) -> Value:
            return reordered(key).cast("bitcast", result.dtype) if floats else key

        keys = space.pointwise(Ref(array.shape, whole), key, array)
        keys = reduce(space, Ref(result.shape, whole), keys, dims, maximum if largest else minimum, worst)
        return space.pointwise(result, value, keys)


_register_extreme("amax max prims:amax", largest=True)
_register_extreme("amin min prims:amin", largest=False)


def _register_search(name: str, relation: str) -> None:
    @operator(Kind.LOOP, name)
    def handler(space: Workspace, result: Ref, array: Array, dim: int | None = None, *_: Any) -> Array:
        if dim is None or not array.shape:
            array, dim = space.pack(array).reshaped([array.size]), 0

        def element(code: Emitter, position: Position) -> Value:
            lanes = lanes_of(position)
            best = Variable(code, array.dtype, lanes, array.at(code, position))
            place = Variable(code, torch.int32, lanes, 0)
            for index in code.each(array.shape[dim], SHORT if array.shape[dim] < SHORT else 1):
                old, new = best.get(), array.at(code, replace_at(position, dim, index))
                # The first of equals wins, and NaN beats every number, as in PyTorch.
                better = new.compare(relation, old) | (new.isnan() & ~old.isnan())
                best.set(better.where(new, old))
                place.set(better.where(code.value(index, torch.int32), place.get()))
            return place.get()

        return along_axis(space, array, dim, result.dtype, element).reshaped(result.shape)


_register_search("argmax", ">")
_register_search("argmin", "<")


def _register_scan(name: str, combine: Combine, neutral: int) -> None:
    @operator(Kind.LOOP, name)
    def handler(space: Workspace, result: Ref, array: Array, dim: int, **options: Any) -> Array:
        running, length = space.empty(result), array.shape[dim] if array.shape else 1

        def scan(code: Emitter, start: Position) -> None:
            total = Variable(code, result.dtype, initial=neutral)
            for index in code.each(length, SHORT if length < SHORT else 1):
                position = replace_at(start, dim, index)
                total.set(combine(total.get(), array.at(code, position).to(result.dtype)))
                running.write(code, position, total.get())

        space.lines(replace_at(array.shape, dim, 1), scan, running, [array])
        return running


_register_scan("cumsum", Value.__add__, 0)
_register_scan("cumprod", Value.__mul__, 1)


@operator(Kind.SHORT_LOOP, "td_deep:discounted_sum")
def discounted_sum(space: Workspace, result: Ref, terms: Array, carries: Array) -> Array:
    terms, carries = (array.broadcast((*result.shape, terms.shape[-1])) for array in (terms, carries))
    sums = space.empty(result)

    def add_up(code: Emitter, outer: Position) -> None:
        total, scale = (Variable(code, result.dtype, initial=first) for first in (0, 1))
        with code.loop(terms.shape[-1], stop=lambda: scale.get().equals(0)) as index:
            total.set(total.get() + scale.get() * terms.at(code, (*outer, index)))
            scale.set(scale.get() * carries.at(code, (*outer, index)))
        sums.write(code, outer, total.get())

    space.lines(result.shape, add_up, sums, [terms, carries])
    return sums
