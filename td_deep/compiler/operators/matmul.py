"""Matrix products."""

from td_deep.compiler.arrays import Array, squeezed
from td_deep.compiler.graph import Ref
from td_deep.compiler.loops import Product
from td_deep.compiler.operators.reductions import LANES, reduce
from td_deep.compiler.operators.registry import Kind, operator
from td_deep.compiler.values import Value
from td_deep.compiler.workspace import TILE, Workspace

TRANSPOSED = (0, 2, 1)
LARGE = 2**19


@operator(Kind.PRODUCT, "bmm mm")
def matmul(space: Workspace, result: Ref, left: Array, right: Array) -> Array:
    left, right = (array.reshaped((1, *array.shape)[-3:]) for array in (left, right))
    (batch, rows, depth), columns = left.shape, right.shape[-1]
    if depth <= 1 or rows * columns < LANES or not result.dtype.is_floating_point:
        factors = (
            left.reshaped((batch, rows, 1, depth)),
            right.arranged(TRANSPOSED).reshaped((batch, 1, columns, depth)),
        )
        terms = space.pointwise(Ref((batch, rows, columns, depth), result.dtype), Value.__mul__, *factors)
        return reduce(space, result, terms, -1, Value.__add__, 0)
    # The longer side lies along the vectors, and a layer's gradient lies as its matrix does. (PyTorch
    # makes an ensemble's gradient the other way round.)
    if columns < min(TILE, rows) or (
        batch == 1 and rows >= TILE and left.axes[-1] == 1 and right.axes[-1] == 2
    ):
        product = _product(space, right.arranged(TRANSPOSED), left.arranged(TRANSPOSED))
        return product.arranged(TRANSPOSED).reshaped(result.shape)
    return _product(space, left, right).reshaped(result.shape)


def _product(space: Workspace, left: Array, right: Array) -> Array:
    left, right = space.store(left), space.store(right)
    (batch, rows, depth), columns = left.shape, right.shape[-1]
    # It is cheaper to transpose two small matrices than a large one.
    is_small_beside = rows >= TILE and right.size >= max(LARGE, 8 * rows * (depth + columns))
    if space.machine.transposes and batch == 1 and right.axes[-1] == 1 and is_small_beside:
        product = _product(space, right.arranged(TRANSPOSED), left.arranged(TRANSPOSED))
        return space.along(product.arranged(TRANSPOSED), [1, 2])
    right = space.along(right, [axis for axis, size in enumerate(right.shape) if size != 1])
    result = space.empty(Ref((*left.shape[:2], right.shape[-1]), left.dtype))
    shape = squeezed(result.shape)
    reads, writes = left.buffers | right.buffers, result.reshaped(shape).reads
    space.loops.append(Product(shape, set(reads), set(writes), [], result, left, right))
    return result
