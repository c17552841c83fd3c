"""Operations whose every element depends on the same element of their inputs."""

from collections.abc import Callable
from typing import Any

import torch

from td_deep.population.native.arrays import Array, Position
from td_deep.population.native.exponentials import erf, exp, expm1, tanh
from td_deep.population.native.operators.registry import Kind, operator
from td_deep.population.native.scalars import Scalar
from td_deep.population.native.trace import Ref, Unsupported
from td_deep.population.native.workspace import Workspace, is_transposed


def maximum(a: Scalar, b: Any) -> Scalar:
    return a.call("maximum" if a.dtype.is_floating_point else "smax" if a.dtype.is_signed else "umax", b)


def minimum(a: Scalar, b: Any) -> Scalar:
    return a.call("minimum" if a.dtype.is_floating_point else "smin" if a.dtype.is_signed else "umin", b)


def clamp(x: Scalar, min: Any = None, max: Any = None) -> Scalar:
    x = x if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


def fmod(a: Scalar, b: Scalar) -> Scalar:
    if not a.dtype.is_floating_point:
        a.code.go_on_if(b.compare("!=", 0), a.code.fault)
    return a.binary(b, "frem", "srem", "urem")


def remainder(a: Scalar, b: Scalar) -> Scalar:
    """With the divisor's sign, as in Python."""
    rest = fmod(a, b)
    return (rest.compare("!=", 0) & ((rest < 0) ^ (b < 0))).where(rest + b, rest)


def divide(a: Scalar, b: Scalar, rounding_mode: str | None = None) -> Scalar:
    if rounding_mode is None:
        return a / b
    whole = (a - (remainder if rounding_mode == "floor" else fmod)(a, b)) / b
    return whole.call("roundeven") if a.dtype.is_floating_point else whole


def shift(a: Scalar, b: Scalar, signed: str, unsigned: str) -> Scalar:
    """LLVM leaves a shift by the whole width undefined; PyTorch shifts everything out."""
    last = 8 * a.dtype.itemsize - 1
    shifted = a.binary(b.call("umin", last), "", signed, unsigned)
    return shifted if signed == "ashr" and a.dtype.is_signed else ((b > last) | (b < 0)).where(0, shifted)


def _floats_only(function: str) -> Callable[[Scalar], Scalar]:
    return lambda x: x.call(function) if x.dtype.is_floating_point else x


def _power(base: Scalar, exponent: Scalar) -> Scalar:
    result = (
        base.to(torch.float64).call("pow", exponent)
        if not base.dtype.is_floating_point
        else base.call("pow", exponent)
    )
    return result.to(base.dtype)


# Arguments arrive converted to the result's type.
FORMULAS: dict[str, Callable[..., Scalar]] = {
    "add": lambda a, b, alpha=1: a + (b if alpha == 1 else b * alpha),
    "sub": lambda a, b, alpha=1: a - (b if alpha == 1 else b * alpha),
    "rsub": lambda a, b, alpha=1: b - (a if alpha == 1 else a * alpha),
    "mul": lambda a, b: a * b,
    "div": divide,
    "floor_divide": lambda a, b: divide(a, b, "floor"),
    "remainder": remainder,
    "fmod": fmod,
    "pow": _power,
    "neg": lambda x: x * -1,
    "abs": lambda x: (
        x.call("fabs") if x.dtype.is_floating_point else maximum(x, x * -1 if x.dtype.is_signed else x)
    ),
    "reciprocal": lambda x: 1 / x,
    "rsqrt": lambda x: 1 / x.call("sqrt"),
    "sigmoid": lambda x: 1 / (1 + exp(x * -1)),
    "exp": exp,
    "expm1": expm1,
    "tanh": tanh,
    "erf": erf,
    "maximum": maximum,
    "minimum": minimum,
    "clamp": clamp,
    "clamp_min": maximum,
    "clamp_max": minimum,
    "relu": lambda x: (x < 0).where(0, x),
    "threshold_backward": lambda gradient, x, threshold: x.compare("<=", threshold).where(0, gradient),
    "copy": lambda _, source, *options: source,
    "fill": lambda _, value: value,
    "round": _floats_only("roundeven"),
    **dict.fromkeys(["sign", "sgn"], lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype)),
    **dict.fromkeys(
        ["clone", "_to_copy", "convert_element_type", "lift_fresh_copy"], lambda x, *_, **options: x
    ),
    **dict.fromkeys(["bitwise_and", "logical_and"], lambda a, b: a & b),
    **dict.fromkeys(["bitwise_or", "logical_or"], lambda a, b: a | b),
    **dict.fromkeys(["bitwise_xor", "logical_xor"], lambda a, b: a ^ b),
    **dict.fromkeys(["bitwise_not", "logical_not"], lambda x: ~x),
    **dict.fromkeys(["__lshift__", "bitwise_left_shift"], lambda a, b: shift(a, b, "shl", "shl")),
    **dict.fromkeys(["__rshift__", "bitwise_right_shift"], lambda a, b: shift(a, b, "ashr", "lshr")),
    **{name: _floats_only(name) for name in ["sqrt", "log", "log10", "sin", "cos", "floor", "ceil", "trunc"]},
}
RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def elementwise(
    space: Workspace, result: Ref, formula: Callable[..., Scalar], args: Any, dtypes: Any
) -> Array:
    operands = [space.pack(a) if isinstance(a, Array) and is_transposed(a) else a for a in args]

    def element(position: Position) -> Scalar:
        numbers = [a.broadcast_at(position) if isinstance(a, Array) else a for a in operands]
        converted = (
            space.code.number(n, dtype) if isinstance(n, Scalar | int | float) else n
            for n, dtype in zip(numbers, dtypes, strict=False)
        )
        return formula(*converted)

    array = space.lazy(result, element, operands)
    array.elementwise = True
    return array


def _register_formula(name: str, formula: Callable[..., Scalar]) -> None:
    @operator(Kind.POINTWISE, name)
    def handler(space: Workspace, result: Ref, *args: Any, **options: Any) -> Array:
        if any(isinstance(option, Array) for option in options.values()):
            raise Unsupported(f"{name} with a tensor as a keyword")
        return elementwise(
            space, result, lambda *numbers: formula(*numbers, **options), args, [result.dtype] * len(args)
        )


def _register_relation(name: str, relation: str) -> None:
    @operator(Kind.POINTWISE, name)
    def handler(space: Workspace, result: Ref, *args: Any, dtype: torch.dtype) -> Array:
        return elementwise(space, result, lambda a, b: a.compare(relation, b), args, [dtype] * 2)


for _name, _formula in FORMULAS.items():
    _register_formula(_name, _formula)
for _name, _relation in RELATIONS.items():
    _register_relation(_name, _relation)


@operator(Kind.POINTWISE, "where")
def where(space: Workspace, result: Ref, *args: Any) -> Array:
    return elementwise(space, result, Scalar.where, args, [torch.bool, result.dtype, result.dtype])


@operator(Kind.POINTWISE, "masked_fill")
def masked_fill(space: Workspace, result: Ref, array: Array, mask: Array, value: Any) -> Array:
    return where(space, result, mask, value, array)


@operator(Kind.POINTWISE, "isnan")
def isnan(space: Workspace, result: Ref, array: Array) -> Array:
    return elementwise(space, result, lambda x: x.compare("!=", x), [array], [array.dtype])


@operator(Kind.CONSTANT, "zeros", "zeros_like", "new_zeros", "zero", "empty", "empty_like", "new_empty")
def zeros(space: Workspace, result: Ref, *_: Any, **options: Any) -> Array:
    return space.lazy(result, lambda _: 0)


@operator(Kind.CONSTANT, "ones", "ones_like", "new_ones")
def ones(space: Workspace, result: Ref, *_: Any, **options: Any) -> Array:
    return space.lazy(result, lambda _: 1)


@operator(Kind.CONSTANT, "full", "full_like", "new_full", "scalar_tensor")
def full(space: Workspace, result: Ref, *args: Any, **options: Any) -> Array:
    return space.lazy(result, lambda _: args[-1])


@operator(Kind.CONSTANT, "arange")
def arange(space: Workspace, result: Ref, *bounds: Any, **options: Any) -> Array:
    start, step = bounds[0] if len(bounds) > 1 else 0, bounds[2] if len(bounds) > 2 else 1
    exact = torch.float64 if result.dtype.is_floating_point else torch.int64
    return space.lazy(result, lambda position: space.code.number(position[0], exact) * step + start)
