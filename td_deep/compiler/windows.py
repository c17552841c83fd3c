"""Let a product read an image's overlapping windows where they lie, and not from a far larger copy."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from td_deep.compiler.arrays import Array, Buffer, Layout, strides_for
from td_deep.compiler.emitter import Emitter
from td_deep.compiler.loops import Loop, Map, Product
from td_deep.compiler.values import Affine, Position, Value

LEAST_COPIED = 2**16  # elements


def read_in_place(loops: Sequence[Loop]) -> None:
    """Before any loops are fused. The copies are then read by none, and so are dropped."""
    writers: dict[Buffer, list[Loop]] = defaultdict(list)
    for loop in loops:
        for buffer in loop.written_buffers:
            writers[buffer].append(loop)

    def origin(buffer: Buffer) -> tuple[Layout, tuple[int, ...]] | None:
        """What a packed buffer is a plain copy of, and with what shape."""
        loop = writers[buffer][0] if len(writers[buffer]) == 1 else None
        if type(loop) is not Map or loop.condition or not buffer.temporary:
            return None
        [(target, source), *more] = loop.assignments
        is_whole = target.layout == Layout(buffer, strides_for(loop.shape)) and loop.size == buffer.length
        if more or not is_whole or not (source.layout or source.is_copy) or source.dtype != buffer.dtype:
            return None
        [layout] = source.reads
        assert isinstance(layout, Layout)
        if (deeper := origin(layout.buffer)) and not layout.offset:
            moved = dict(
                zip(zip(deeper[1], strides_for(deeper[1]), strict=True), deeper[0].strides, strict=True)
            )
            if set(axes := list(zip(loop.shape, layout.strides, strict=True))) == moved.keys():
                layout = deeper[0]._replace(strides=tuple(map(moved.__getitem__, axes)))
        return (layout, loop.shape) if layout.buffer.temporary and len(writers[layout.buffer]) == 1 else None

    for loop in loops:
        if isinstance(loop, Product) and (copy := loop.left.layout) and loop.left.size >= LEAST_COPIED:
            found = origin(copy.buffer)
            if found and not copy.offset and found[0].buffer.length < copy.buffer.length == loop.left.size:
                _redirect(loop, *found)


def _redirect(loop: Product, source: Layout, shape: tuple[int, ...]) -> None:
    assert loop.left.layout is not None
    (batch, rows, depth), strides = loop.left.shape, loop.left.layout.strides
    axes, inner = list(zip(shape, source.strides, strict=True)), depth if strides[2] == 1 else rows
    cut = next((n for n in range(len(shape)) if math.prod(shape[n:]) == inner), None)
    if batch > 1 or cut is None or sorted(strides[1:]) != [1, inner]:
        return
    down, along = (axes[:cut], axes[cut:]) if strides[2] == 1 else (axes[cut:], axes[:cut])
    layout = source._replace(strides=tuple(stride for _, stride in (*down, *along)))

    def element(code: Emitter, position: Position) -> Value:
        row: Any = position[1]
        row = row if isinstance(row, int) else code.value(Affine.of(row))
        return code.load(layout, (*code.unravel(row, [size for size, _ in down]), *position[2:]))

    unfolded = (1, rows, *(size for size, _ in along))
    loop.left = Array(unfolded, loop.left.dtype, element, frozenset([source.buffer]), strides_for(unfolded))
    loop.reads = {source.buffer, *loop.right.buffers}
