"""Operations whose every element depends on the same element of their inputs, or on none."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import torch

from td_deep.compiler.arrays import Array
from td_deep.compiler.graph import Ref
from td_deep.compiler.operators.formulas import FORMULAS, SIMPLE_POWERS, power
from td_deep.compiler.operators.registry import Kind, operator
from td_deep.compiler.values import PREDICATES, Value
from td_deep.compiler.workspace import Workspace


def elementwise(
    space: Workspace, result: Ref, formula: Callable[..., Value], args: Any, dtypes: Sequence[torch.dtype]
) -> Array:
    """The arguments are arrays, numbers or None."""
    if not any(isinstance(arg, Array) for arg in args):
        args = space.constant(Ref((), dtypes[0]), args[0]), *args[1:]

    def converted(*elements: Value) -> Value:
        code, rest = elements[0].code, iter(elements)
        numbers = (next(rest) if isinstance(arg, Array) else arg for arg in args)
        return formula(*(n if n is None else code.value(n, d) for n, d in zip(numbers, dtypes, strict=True)))

    return space.pointwise(result, converted, *(arg for arg in args if isinstance(arg, Array)))


def _register_formula(names: str, formula: Callable[..., Value]) -> None:
    @operator(Kind.POINTWISE, names)
    def handler(space: Workspace, result: Ref, *args: Any, **options: Any) -> Array:
        dtypes = [result.dtype] * len(args)
        return elementwise(space, result, lambda *numbers: formula(*numbers, **options), args, dtypes)


def _register_relation(relation: str, name: str) -> None:
    @operator(Kind.POINTWISE, f"{name}.Tensor,Scalar prims:{name}")
    def handler(space: Workspace, result: Ref, *args: Any, dtype: torch.dtype) -> Array:
        return elementwise(space, result, lambda a, b: a.compare(relation, b), args, [dtype] * 2)


for _names, _formula in FORMULAS.items():
    _register_formula(_names, _formula)
for _relation, _name in PREDICATES.items():
    _register_relation(_relation, _name)


@operator(Kind.POINTWISE, "clone _to_copy lift_fresh_copy prims:convert_element_type prims:clone")
def convert(space: Workspace, result: Ref, array: Any, *_: Any, **options: Any) -> Array:
    if not isinstance(array, Array):
        return space.constant(result, array)
    is_copy = array.layout is not None and array.dtype == result.dtype
    return replace(space.pointwise(result, lambda x: x, array), is_copy=is_copy)


@operator(Kind.POINTWISE, "copy fill.Tensor")
def copy(space: Workspace, result: Ref, _: Array, source: Array, *options: Any) -> Array:
    return convert(space, result, source)


@operator(Kind.POINTWISE, "pow.Tensor_Scalar")
def to_the_power(space: Workspace, result: Ref, array: Array, exponent: float) -> Array:
    formula = SIMPLE_POWERS.get(exponent, lambda x: power(x, x.code.value(exponent, x.dtype)))
    return elementwise(space, result, formula, [array], [result.dtype])


@operator(Kind.POINTWISE, "where.self prims:where")
def where(space: Workspace, result: Ref, *args: Any) -> Array:
    return elementwise(space, result, Value.where, args, [torch.bool, result.dtype, result.dtype])


@operator(Kind.POINTWISE, "masked_fill.Scalar,Tensor")
def masked_fill(space: Workspace, result: Ref, array: Array, mask: Array, value: Any) -> Array:
    return where(space, result, mask, value, array)


@operator(Kind.POINTWISE, "isnan")
def isnan(space: Workspace, result: Ref, array: Array) -> Array:
    return space.pointwise(result, Value.isnan, array)


@operator(
    Kind.CONSTANT,
    "zeros zeros_like new_zeros zero "
    "empty.memory_format empty_like empty_strided new_empty new_empty_strided",
)
def zeros(space: Workspace, result: Ref, *_: Any, **options: Any) -> Array:
    return space.constant(result, 0)


@operator(Kind.CONSTANT, "ones ones_like new_ones")
def ones(space: Workspace, result: Ref, *_: Any, **options: Any) -> Array:
    return space.constant(result, 1)


@operator(Kind.CONSTANT, "full full_like new_full scalar_tensor fill.Scalar")
def full(space: Workspace, result: Ref, *args: Any, **options: Any) -> Array:
    return space.constant(result, args[-1])


@operator(Kind.CONSTANT, "arange.default,start,start_step")
def arange(space: Workspace, result: Ref, *bounds: Any, **options: Any) -> Array:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    exact = torch.int64 if start == int(start) and step == int(step) else torch.float64
    return space.lazy(result, lambda code, position: code.value(position[0], exact) * step + start)
