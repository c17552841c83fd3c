"""Sums, extremes and running totals."""

from collections.abc import Callable, Sequence
from typing import Any

import torch

from td_deep.population.native.arrays import Array, Position, replace_at
from td_deep.population.native.operators.pointwise import maximum, minimum
from td_deep.population.native.operators.registry import Kind, operator
from td_deep.population.native.scalars import Scalar, Variable, register_type
from td_deep.population.native.trace import Ref, Unsupported
from td_deep.population.native.workspace import Workspace

Combine = Callable[[Scalar, Scalar], Scalar]
Dims = Sequence[int] | int | None


def add_in_any_order(total: Scalar, term: Scalar) -> Scalar:
    """Lets a sum be vectorized. The order is fixed once compiled, so results still repeat exactly."""
    if not total.dtype.is_floating_point:
        return total + term
    return Scalar(
        total.code, total.code.builder.fadd(total.value, term.value, flags=["reassoc", "nsz"]), total.dtype
    )


def tabulate(
    space: Workspace, result: Ref, kept: Sequence[int], element: Callable[[Position], Scalar]
) -> Array:
    """A stored array from elements that each take a loop of their own."""
    table = space.empty(kept, result.dtype)
    space.code.for_each(kept, lambda position: table.write(position, element(position)))
    return table.reshaped(result.shape)


def reduce(space: Workspace, result: Ref, array: Array, dims: Dims, combine: Combine, neutral: Any) -> Array:
    code, rank = space.code, len(array.shape)
    over = {dim % max(rank, 1) for dim in ([dims] if isinstance(dims, int) else dims or range(rank))}
    kept = [1 if dim in over else size for dim, size in enumerate(array.shape)]
    innermost = max((dim for dim, size in enumerate(array.shape) if size != 1), default=None)
    if innermost is not None and innermost not in over:
        # Add whole rows at a time, which keeps the innermost loop contiguous.
        totals = space.copy(space.lazy(Ref(tuple(kept), result.dtype), lambda _: neutral))

        def add(position: Position) -> None:
            place = tuple(0 if dim in over else index for dim, index in enumerate(position))
            totals.update(place, lambda total: combine(total, array.at(position).to(result.dtype)))

        code.for_each(array.shape, add)
        return totals.reshaped(result.shape)

    def element(outer: Position) -> Scalar:
        total = Variable(code.number(neutral, result.dtype))

        def add(inner: Position) -> None:
            position = tuple((inner if dim in over else outer)[dim] for dim in range(rank))
            total.set(combine(total.get(), array.at(position).to(result.dtype)))

        code.for_each([size if dim in over else 1 for dim, size in enumerate(array.shape)], add)
        return total.get()

    return tabulate(space, result, kept, element)


def _register_reduction(name: str, combine: Combine, neutral: int) -> None:
    @operator(Kind.LOOP, name)
    def handler(
        space: Workspace, result: Ref, array: Array, dims: Dims = None, *_: Any, **options: Any
    ) -> Array:
        return reduce(space, result, array, dims, combine, neutral)


_register_reduction("sum", add_in_any_order, 0)
_register_reduction("prod", Scalar.__mul__, 1)
_register_reduction("any", lambda a, b: a | b.to(torch.bool), 0)
_register_reduction("all", lambda a, b: a & b.to(torch.bool), 1)


def _reinterpret(number: Scalar, dtype: torch.dtype) -> Scalar:
    return Scalar(number.code, number.code.builder.bitcast(number.value, register_type(dtype)), dtype)


def _register_extreme(name: str, largest: bool) -> None:
    """Floats are compared as integers of the same order, since a maximum that heeds NaN is not vectorized."""

    @operator(Kind.LOOP, name)
    def handler(space: Workspace, result: Ref, array: Array, dims: Dims = None, *_: Any) -> Array:
        floats = array.dtype.is_floating_point
        whole = torch.int32 if array.dtype == torch.float32 else torch.int64
        limits = torch.iinfo(whole)
        best, worst = (limits.max, limits.min) if largest else (limits.min, limits.max)

        def reordered(bits: Scalar) -> Scalar:
            return (bits < 0).where(bits ^ limits.max, bits)

        def key(position: Position) -> Scalar:
            x = array.at(position)
            return x.compare("!=", x).where(best, reordered(_reinterpret(x, whole))) if floats else x

        def value(position: Position) -> Scalar:
            return _reinterpret(reordered(keys.at(position)), result.dtype) if floats else keys.at(position)

        all_keys = space.lazy(Ref(array.shape, whole), key)
        keys = reduce(space, Ref(result.shape, whole), all_keys, dims, maximum if largest else minimum, worst)
        return space.lazy(result, value)


_register_extreme("amax", largest=True)
_register_extreme("amin", largest=False)


@operator(Kind.PRODUCT, "var")
def variance(
    space: Workspace,
    result: Ref,
    array: Array,
    dims: Sequence[int] | None = None,
    correction: Any = 1,
    **options: Any,
) -> Array:
    count = array.size // result.size
    over = {dim % len(array.shape) for dim in dims or range(len(array.shape))}
    kept = Ref(tuple(1 if dim in over else size for dim, size in enumerate(array.shape)), result.dtype)
    sums = reduce(space, kept, array, dims, add_in_any_order, 0)

    def square(position: Position) -> Scalar:
        deviation = array.at(position) - sums.at(position) * (1 / count)
        return deviation * deviation * (1 / (count - (1 if correction is None else correction)))

    return reduce(
        space, result, space.lazy(Ref(array.shape, result.dtype), square), dims, add_in_any_order, 0
    )


def _register_search(name: str, relation: str) -> None:
    @operator(Kind.LOOP, name)
    def handler(space: Workspace, result: Ref, array: Array, dim: int | None = None, *_: Any) -> Array:
        if dim is None:
            raise Unsupported(f"{name} without a dimension")

        def element(position: Position) -> Scalar:
            best, place = Variable(array.at(position)), Variable(space.code.number(0))
            with space.code.loop(array.shape[dim]) as index:
                old, new = best.get(), array.at(replace_at(position, dim, index))
                # The first of equals wins, and NaN beats every number, as in PyTorch.
                better = new.compare(relation, old) | (new.compare("!=", new) & old.compare("==", old))
                best.set(better.where(new, old))
                place.set(better.where(index, place.get()))
            return place.get()

        return tabulate(space, result, replace_at(array.shape, dim, 1), element)  # type: ignore[arg-type]


_register_search("argmax", ">")
_register_search("argmin", "<")


def _register_scan(name: str, combine: Combine, neutral: int) -> None:
    @operator(Kind.LOOP, name)
    def handler(space: Workspace, result: Ref, array: Array, dim: int, **options: Any) -> Array:
        running = space.empty(result.shape, result.dtype)

        def scan(start: Position) -> None:
            total = Variable(space.code.number(neutral, result.dtype))
            with space.code.loop(array.shape[dim]) as index:
                position = replace_at(start, dim, index)
                total.set(combine(total.get(), array.at(position).to(result.dtype)))
                running.write(position, total.get())

        space.code.for_each(replace_at(array.shape, dim, 1), scan)  # type: ignore[arg-type]
        return running


_register_scan("cumsum", Scalar.__add__, 0)
_register_scan("cumprod", Scalar.__mul__, 1)


@operator(Kind.SHORT_LOOP, "discounted_sum")
def discounted_sum(space: Workspace, result: Ref, terms: Array, carries: Array) -> Array:
    code = space.code

    def element(outer: Position) -> Scalar:
        total, scale = Variable(code.number(0, result.dtype)), Variable(code.number(1, result.dtype))
        with code.loop(terms.shape[-1], stop=lambda: scale.get().compare("==", 0)) as index:
            total.set(total.get() + scale.get() * terms.broadcast_at((*outer, index)))
            scale.set(scale.get() * carries.broadcast_at((*outer, index)))
        return total.get()

    return tabulate(space, result, result.shape, element)
