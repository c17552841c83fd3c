"""Operations that only renumber elements."""

from collections.abc import Sequence
from typing import Any

from td_deep.population.native.arrays import Array, Position, replace_at
from td_deep.population.native.operators.registry import Kind, operator
from td_deep.population.native.trace import Ref, Unsupported
from td_deep.population.native.workspace import Workspace


@operator(
    Kind.VIEW, "view", "_unsafe_view", "squeeze", "unsqueeze", "alias", "detach", "lift_fresh", "view_of"
)
def reshape(space: Workspace, result: Ref, array: Array, *_: Any) -> Array:
    if result.dtype != array.dtype:
        raise Unsupported("a view as another dtype")
    if [size for size in array.shape if size != 1] != [size for size in result.shape if size != 1]:
        return space.pack(array).reshaped(result.shape)

    def origin(position: Position) -> Position:
        moving = (index for index, size in zip(position, result.shape, strict=True) if size != 1)
        return tuple(0 if size == 1 else next(moving) for size in array.shape)

    return array.view(result.shape, origin)


@operator(Kind.VIEW, "broadcast_in_dim")
def broadcast_in_dim(space: Workspace, result: Ref, array: Array, _: Any, dims: Sequence[int]) -> Array:
    sizes = list(zip(dims, array.shape, strict=True))
    return array.view(
        result.shape, lambda position: tuple(0 if size == 1 else position[dim] for dim, size in sizes)
    )


@operator(Kind.VIEW, "expand")
def expand(space: Workspace, result: Ref, array: Array, *_: Any, **options: Any) -> Array:
    return broadcast_in_dim(space, result, array, None, range(-len(array.shape), 0))


@operator(Kind.VIEW, "permute")
def permute(space: Workspace, result: Ref, array: Array, dims: Sequence[int]) -> Array:
    order = [dim % len(dims) for dim in dims]
    return array.view(
        result.shape, lambda position: tuple(position[order.index(dim)] for dim in range(len(order)))
    )


@operator(Kind.VIEW, "transpose", "t")
def transpose(space: Workspace, result: Ref, array: Array, first: int = 0, second: int = -1) -> Array:
    dims = list(range(len(array.shape)))
    dims[first], dims[second] = dims[second], dims[first]
    return permute(space, result, array, dims)


@operator(Kind.VIEW, "select")
def select(space: Workspace, result: Ref, array: Array, dim: int, index: int) -> Array:
    dim %= len(array.shape)
    return array.view(
        result.shape, lambda position: (*position[:dim], index % array.shape[dim], *position[dim:])
    )


@operator(Kind.VIEW, "slice")
def slice_of(
    space: Workspace,
    result: Ref,
    array: Array,
    dim: int = 0,
    start: Any = None,
    end: Any = None,
    step: int = 1,
) -> Array:
    first, _, _ = slice(start, end, step).indices(array.shape[dim])
    return array.view(result.shape, lambda position: replace_at(position, dim, position[dim] * step + first))


@operator(Kind.VIEW, "unfold")
def unfold(space: Workspace, result: Ref, array: Array, dim: int, size: int, step: int) -> Array:
    dim %= len(array.shape)
    return array.view(
        result.shape, lambda position: replace_at(position[:-1], dim, position[dim] * step + position[-1])
    )


@operator(Kind.VIEW, "flip")
def flip(space: Workspace, result: Ref, array: Array, dims: Sequence[int]) -> Array:
    flipped = {dim % len(array.shape) for dim in dims}

    def element(position: Position) -> Any:
        return array.at(
            tuple(array.shape[dim] - 1 - i if dim in flipped else i for dim, i in enumerate(position))
        )

    return space.lazy(result, element, [array])


@operator(Kind.VIEW, "roll")
def roll(
    space: Workspace, result: Ref, array: Array, shifts: Sequence[int], dims: Sequence[int] = ()
) -> Array:
    if not dims:
        raise Unsupported("roll without a dimension")

    def element(position: Position) -> Any:
        for shift, dim in zip(shifts, dims, strict=True):
            index = space.code.number(position[dim]) - shift % array.shape[dim]
            position = replace_at(position, dim, (index < 0).where(index + array.shape[dim], index))
        return array.at(position)

    return space.lazy(result, element, [array])


@operator(Kind.LOOP, "cat")
def cat(space: Workspace, result: Ref, arrays: Sequence[Array], dim: int = 0) -> Array:
    joined, start = space.empty(result.shape, result.dtype), 0
    for array in arrays:
        if array.size:
            slice_of(space, Ref(array.shape, array.dtype), joined, dim, start).fill(array)
            start += array.shape[dim]
    return joined


@operator(Kind.LOOP, "stack")
def stack(space: Workspace, result: Ref, arrays: Sequence[Array], dim: int = 0) -> Array:
    joined = space.empty(result.shape, result.dtype)
    for index, array in enumerate(arrays):
        select(space, Ref(array.shape, array.dtype), joined, dim, index).fill(array)
    return joined


@operator(Kind.LOOP, "slice_backward")
def slice_backward(space: Workspace, result: Ref, gradient: Array, _: Any, *where: Any) -> Array:
    whole = space.copy(space.lazy(result, lambda _: 0))
    slice_of(space, Ref(gradient.shape, gradient.dtype), whole, *where).fill(gradient)
    return whole


@operator(Kind.LOOP, "select_backward")
def select_backward(space: Workspace, result: Ref, gradient: Array, _: Any, *where: Any) -> Array:
    whole = space.copy(space.lazy(result, lambda _: 0))
    select(space, Ref(gradient.shape, gradient.dtype), whole, *where).fill(gradient)
    return whole
