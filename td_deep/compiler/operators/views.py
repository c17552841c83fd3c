"""Operations that only renumber elements."""

from collections.abc import Sequence
from typing import Any

from td_deep.compiler.arrays import Array, Layout, replace_at, squeezed, strides_for
from td_deep.compiler.emitter import Emitter
from td_deep.compiler.graph import Ref, Unsupported
from td_deep.compiler.operators.registry import Kind, operator
from td_deep.compiler.values import Position, Value
from td_deep.compiler.workspace import Workspace

FEW_NUMBERS = 16  # are joined in registers


@operator(
    Kind.VIEW,
    "view.default,dtype _unsafe_view _reshape_alias squeeze.default,dim,dims unsqueeze alias detach "
    "prims:view_of prims:squeeze prims:split_dim prims:collapse_view",
)
def reshape(space: Workspace, result: Ref, array: Array, *_: Any) -> Array:
    if result.dtype != array.dtype:
        if result.dtype.itemsize != array.dtype.itemsize or result.dtype.itemsize == 1:
            raise Unsupported(f"a view of {array.dtype} as {result.dtype}")
        return space.pointwise(result, lambda x: x.cast("bitcast", result.dtype), array)
    keeps_axes = squeezed(array.shape) == squeezed(result.shape)
    return (array if keeps_axes else space.pack(array)).reshaped(result.shape)


@operator(Kind.VIEW, "prims:broadcast_in_dim")
def broadcast_in_dim(space: Workspace, result: Ref, array: Array, _: Any, dims: Sequence[int]) -> Array:
    sizes = dict(zip(dims, array.shape, strict=True))
    return array.reshaped([sizes.get(dim, 1) for dim in range(len(result.shape))]).broadcast(result.shape)


@operator(Kind.VIEW, "expand")
def expand(space: Workspace, result: Ref, array: Array, *_: Any, **options: Any) -> Array:
    return array.broadcast(result.shape)


@operator(Kind.VIEW, "permute prims:transpose")
def permute(space: Workspace, result: Ref, array: Array, dims: Sequence[int]) -> Array:
    return array.arranged([dim % len(dims) for dim in dims])


@operator(Kind.VIEW, "transpose.int t")
def transpose(space: Workspace, result: Ref, array: Array, first: int = 0, second: int = -1) -> Array:
    dims = list(range(len(array.shape)))
    dims[first], dims[second] = dims[second], dims[first]
    return array.arranged(dims)


@operator(Kind.VIEW, "select.int")
def select(space: Workspace, result: Ref, array: Array, dim: int, index: int) -> Array:
    dim %= len(array.shape)
    return array.view(result.shape, lambda at: (*at[:dim], index % array.shape[dim], *at[dim:]))


@operator(Kind.VIEW, "slice.Tensor")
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
    return array.view(result.shape, lambda at: replace_at(at, dim, at[dim] * step + first))


@operator(Kind.VIEW, "unfold")
def unfold(space: Workspace, result: Ref, array: Array, dim: int, size: int, step: int) -> Array:
    if not array.shape:
        return array.broadcast(result.shape)
    dim %= len(array.shape)
    return array.view(result.shape, lambda at: replace_at(at[:-1], dim, at[dim] * step + at[-1]))


@operator(Kind.VIEW, "diagonal")
def diagonal(
    space: Workspace, result: Ref, array: Array, offset: int = 0, first: int = 0, second: int = 1
) -> Array:
    rank = len(array.shape)
    shifts = {first % rank: max(-offset, 0), second % rank: max(offset, 0)}

    def origin(at: Position) -> Position:
        others = iter(at)
        return tuple(at[-1] + shifts[dim] if dim in shifts else next(others) for dim in range(rank))

    return array.view(result.shape, origin)


@operator(Kind.VIEW, "flip prims:rev")
def flip(space: Workspace, result: Ref, array: Array, dims: Sequence[int]) -> Array:
    flipped = {dim % max(len(array.shape), 1) for dim in dims}

    def element(code: Emitter, at: Position) -> Value:
        return array.at(
            code, tuple(i * -1 + (array.shape[d] - 1) if d in flipped else i for d, i in enumerate(at))
        )

    return space.lazy(result, element, [array])


@operator(Kind.VIEW, "roll")
def roll(
    space: Workspace, result: Ref, array: Array, shifts: Sequence[int], dims: Sequence[int] = ()
) -> Array:
    if not dims:
        flat = Ref((array.size,), array.dtype)
        return reshape(space, result, roll(space, flat, reshape(space, flat, array), shifts, [0]))

    def element(code: Emitter, at: Position) -> Value:
        for shift, dim in zip(shifts, dims, strict=True):
            index = code.value(at[dim]) - shift % array.shape[dim]
            at = replace_at(at, dim, (index < 0).where(index + array.shape[dim], index))
        return array.at(code, at)

    return space.lazy(result, element, [array])


@operator(Kind.LOOP, "cat prims:cat")
def cat(space: Workspace, result: Ref, arrays: Sequence[Array], dim: int = 0) -> Array:
    arrays = [array for array in arrays if array.size]
    if len(arrays) == result.size <= FEW_NUMBERS:
        numbers = [space.store(array) for array in arrays]

        def element(code: Emitter, at: Position) -> Value:
            if isinstance(place := at[dim], int):
                return numbers[place].only(code)
            chosen = numbers[0].only(code).to(result.dtype)
            for index, number in enumerate(numbers[1:], 1):
                chosen = code.value(place).equals(index).where(number.only(code).to(result.dtype), chosen)
            return chosen

        return space.lazy(result, element, numbers)
    joined, start = space.empty(result), 0
    for array in arrays:
        space.fill(slice_of(space, Ref(array.shape, array.dtype), joined, dim, start), array)
        start += array.shape[dim]
    return joined


@operator(Kind.LOOP, "stack")
def stack(space: Workspace, result: Ref, arrays: Sequence[Array], dim: int = 0) -> Array:
    return cat(space, result, [array.reshaped(replace_at(result.shape, dim, 1)) for array in arrays], dim)


def _register_insertion(scatter: str, backward: str, part_of: Any) -> None:
    @operator(Kind.LOOP, scatter)
    def insert(space: Workspace, result: Ref, whole: Array, part: Array, *where: Any) -> Array:
        changed = space.empty(result)
        space.fill(changed, whole)
        space.fill(part_of(space, part, changed, *where), part)
        return changed

    @operator(Kind.LOOP, backward)
    def surround(space: Workspace, result: Ref, part: Array, _: Any, *where: Any) -> Array:
        return insert(space, result, space.constant(result, 0), part, *where)


_register_insertion("slice_scatter", "slice_backward", slice_of)
_register_insertion("select_scatter", "select_backward", select)
_register_insertion("diagonal_scatter", "diagonal_backward", diagonal)


@operator(Kind.LOOP, "memory:read")
def read(space: Workspace, result: Ref, memory: Array, shape: Any, strides: Any, offset: int) -> Array:
    """A view of a tensor that has been written through another one."""
    layout = space.pack(memory).layout
    assert layout is not None
    return Array.stored(shape, Layout(layout.buffer, strides, layout.offset + offset), strides_for(shape))


@operator(Kind.LOOP, "memory:write")
def write(space: Workspace, result: Ref, memory: Array | None, part: Array, *where: Any) -> Array:
    changed = space.empty(result)
    if memory is not None:
        space.fill(changed, memory)
    space.fill(read(space, result, changed, *where), part)
    return changed
