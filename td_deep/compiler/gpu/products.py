"""Matrix products in a thread block: by fused multiply-adds, or on tensor cores."""

from typing import TYPE_CHECKING, Any

import torch

from td_deep.compiler.arrays import Array
from td_deep.compiler.emitter import Variable
from td_deep.compiler.gpu.costs import MOST_UNROLLED, instructions
from td_deep.compiler.loops import Product
from td_deep.compiler.values import Affine, Value, lanes_from

if TYPE_CHECKING:
    from td_deep.compiler.gpu.block import Block

THREAD_TILES = ((8, 4), (4, 4), (2, 4), (2, 2), (1, 2), (1, 1))
WARP_TILES = ((2, 4), (2, 2), (1, 2), (1, 1))  # in fragments of 16 x 8
# Tensor cores drop a factor's low bits. This first adds half their worth, on average, in one instruction.
ROUNDING = 1 + 0.72 * 2**-11
UNROLLED = 256  # multiply-adds in a turn of a loop


def _is_contiguous(array: Array, axis: int) -> bool:
    return array.layout is not None and array.layout.strides[axis] == 1


def fma_tiles(code: "Block", loop: Product) -> None:
    """Each thread takes the largest tile that leaves none of them idle."""
    (batch, rows, columns), depth = loop.result.shape, loop.left.shape[-1]
    most = max(4, MOST_UNROLLED / (1 + instructions(loop)))
    tiles = [(h, w) for h, w in THREAD_TILES if rows % h == 0 and columns % w == 0 and h * w <= most]
    height, width = next(((h, w) for h, w in tiles if loop.size >= h * w * code.threads), tiles[-1])
    down, across = rows // height, columns // width
    for number in code.share_out(batch * down * across):
        if (
            down % 4 == 0 and across % 8 == 0
        ):  # neighbors share a row or a column, which halves the loads' cost
            item, y, x, high, middle, odd_row, odd_column = code.unravel(
                number, (batch, down // 4, across // 8, 2, 4, 2, 2)
            )
            y, x = high * 2 + odd_row + y * 4, middle * 2 + odd_column + x * 8
        else:
            item, y, x = code.unravel(number, (batch, down, across))
        together = _is_contiguous(loop.left, 1)
        i_s = [Affine.of(y) * height + i if together else Affine.of(y) + i * down for i in range(height)]
        j = (
            lanes_from(Affine.of(x) * width, width)
            if _is_contiguous(loop.right, 2)
            else lanes_from(x, width, across)
        )
        code.fetch(loop, [loop.squeezed((item, i, j)) for i in i_s])
        totals = [Variable(code, loop.result.dtype, width, 0) for _ in i_s]
        for k in code.each(depth, min(16, UNROLLED // (height * width))):
            for i, total in zip(i_s, totals, strict=True):
                total.set(
                    loop.left.at(code, (item, i, k)).fma(loop.right.at(code, (item, k, j)), total.get())
                )
        for i, total in zip(i_s, totals, strict=True):
            loop.finish(code, (item, i, j), total.get())


def tensor_core_tiles(code: "Block", loop: Product) -> None:
    """Each warp multiplies fragments of 16 x 8 by 8 x 8, with factors rounded to TF32."""
    (batch, rows, columns), depth = loop.result.shape, loop.left.shape[-1]

    def grid(height: int, width: int) -> tuple[int, int]:
        return -(-rows // (16 * height)), -(-columns // (8 * width))

    tiles = [(h, w) for h, w in WARP_TILES if 4 * h * w * (1 + instructions(loop)) <= MOST_UNROLLED]
    height, width = next(
        (tile for tile in tiles if 32 * batch * grid(*tile)[0] * grid(*tile)[1] >= code.threads), (1, 1)
    )
    down, across = grid(height, width)
    ragged = {"rows": rows % (16 * height), "columns": columns % (8 * width), "depth": depth % 8}
    sizes = {"rows": rows, "columns": columns, "depth": depth}

    def read(array: Array, item: Any, **indices: Affine) -> Value:
        """Zero past the edge."""
        inside = {
            name: code.value(i).call("umin", sizes[name] - 1) if ragged[name] else i
            for name, i in indices.items()
        }
        value = array.at(code, (item, *inside.values()))
        for name, index in indices.items():
            value = (code.value(index) < sizes[name]).where(value, 0) if ragged[name] else value
        return (value * ROUNDING).cast("bitcast", torch.int32)

    for number in code.share_out(32 * batch * down * across):
        item, y, x, group, member = map(Affine.of, code.unravel(number, (batch, down, across, 8, 4)))
        i_s = [y * (16 * height) + group + 16 * i for i in range(height)]
        j_s = [x * (8 * width) + 8 * j for j in range(width)]
        totals = {(i, j): Variable(code, torch.float32, 4, 0) for i in i_s for j in j_s}
        # Any order of k will do, if both factors use it; this picks the one free of bank conflicts.
        paired = _is_contiguous(loop.left, 1) and _is_contiguous(loop.right, 2)
        for turn in code.each(-(-depth // 8), 4):
            first = Affine.of(turn) * 8 + member * (1 + paired)
            k_s = first, first + (1 if paired else 4)
            for (i, j), total in totals.items():
                a = code.join([read(loop.left, item, rows=i + d, depth=k) for k in k_s for d in (0, 8)])
                b = code.join([read(loop.right, item, depth=k, columns=j + group) for k in k_s])
                total.set(code.emit(f"call <4 x float> @mma({a}, {b}, {total.get()})", torch.float32, 4))
        lanes, is_ragged = 1 if columns % 2 else 2, ragged["rows"] or ragged["columns"]
        parts = [
            (i + place // 2 * 8, j + member * 2 + place % 2, total, place)
            for (i, j), total in totals.items()
            for place in range(0, 4, lanes)
        ]
        if not is_ragged:
            code.fetch(loop, [loop.squeezed((item, i, lanes_from(j, lanes))) for i, j, _, _ in parts])
        for row, column, total, place in parts:
            with code.when((code.value(row) < rows) & (code.value(column) < columns) if is_ragged else None):
                sums = total.get().pick([*range(place, place + lanes)])
                loop.finish(code, (item, row, lanes_from(column, lanes)), sums)
