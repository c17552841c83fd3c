"""What each pointwise operation does to one element. Arguments arrive converted to the result's type."""

import math
from collections.abc import Callable
from typing import Any

import torch

from td_deep.compiler import functions
from td_deep.compiler.emitter import Variable
from td_deep.compiler.functions import atan2, exp, expm1, log, log1p, sine
from td_deep.compiler.values import Value


def maximum(a: Value, b: Any) -> Value:
    return ((a > b) | a.isnan()).where(a, b)


def minimum(a: Value, b: Any) -> Value:
    return ((a < b) | a.isnan()).where(a, b)


def clamp(x: Value, low: Any = None, high: Any = None) -> Value:
    x = x if low is None else maximum(x, low)
    return x if high is None else minimum(x, high)


def _divisor(b: Value) -> Value:
    """A processor may trap on an integer division by 0, and by -1."""
    b.code.fault_if(b.equals(0))
    return (b.equals(0) | b.equals(-1 if b.dtype.is_signed else 0)).where(1, b)


def fmod(a: Value, b: Value) -> Value:
    return functions.fmod(a, b) if a.dtype.is_floating_point else a.binary(_divisor(b), "", "srem", "urem")


def _differ_in_sign(rest: Value, b: Value) -> Value:
    return rest.compare("!=", 0) & ((rest < 0) ^ (b < 0))


def remainder(a: Value, b: Value) -> Value:
    """With the divisor's sign, as in Python."""
    rest = fmod(a, b)
    return _differ_in_sign(rest, b).where(rest + b, rest)


def divide(a: Value, b: Value, rounding_mode: str | None = None) -> Value:
    if not a.dtype.is_floating_point:
        whole = b.equals(-1).where(-a, a / _divisor(b)) if a.dtype.is_signed else a / _divisor(b)
        return whole - _differ_in_sign(fmod(a, b), b) if rounding_mode == "floor" else whole
    if rounding_mode != "floor":
        return a / b if rounding_mode is None else (a / b).call("trunc")
    rest = fmod(a, b)
    whole = ((a - rest) / b - _differ_in_sign(rest, b)).call("roundeven")
    return b.equals(0).where(a / b, whole.call("copysign", a / b))


def shift(a: Value, b: Value, left: bool) -> Value:
    """LLVM leaves a shift by the whole width undefined; PyTorch shifts everything out."""
    last = 8 * a.dtype.itemsize - 1
    shifted = a << b.call("umin", last) if left else a >> b.call("umin", last)
    return shifted if a.dtype.is_signed and not left else ((b > last) | (b < 0)).where(0, shifted)


def power(base: Value, exponent: Value) -> Value:
    if base.dtype.is_floating_point:
        return functions.power(base, exponent)
    code, (base, exponent) = base.code, base.alike(exponent)
    total, square, bits = (Variable(code, base.dtype, base.lanes, first) for first in (1, base, exponent))
    with code.loop(8 * base.dtype.itemsize, stop=lambda: ~(bits.get() > 0).any()):
        total.set((bits.get() & 1).equals(1).where(total.get() * square.get(), total.get()))
        square.set(square.get() * square.get())
        bits.set(bits.get() >> 1)
    inverse = abs(base).equals(1).where((exponent & 1).equals(1).where(base, 1), 0)
    return (exponent < 0).where(inverse, total.get())


SIMPLE_POWERS: dict[float, Callable[[Value], Value]] = {
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
    0.5: Value.sqrt,
    -0.5: lambda x: 1 / x.sqrt(),
    -1: lambda x: 1 / x,
    -2: lambda x: 1 / (x * x),
}


def _rounding(function: str) -> Callable[[Value], Value]:
    return lambda x: x.call(function) if x.dtype.is_floating_point else x


def _softplus(x: Value, beta: Any = 1, threshold: Any = 20) -> Value:
    return (x * beta > threshold).where(x, log1p(exp(x * beta)) / beta)


def _sinh(x: Value) -> Value:
    half = expm1(abs(x) * 0.5)  # which overflows no sooner than the result
    return (half * 0.5 * (1 + 1 / (half + 1)) * (half + 1 + 1 / (half + 1))).call("copysign", x)


def _same(*names: str) -> str:
    return " ".join(f"{name} prims:{name}" for name in names)


FORMULAS: dict[str, Callable[..., Value]] = {
    "add.Tensor,Scalar prims:add": lambda a, b, alpha=1: a + (b if alpha == 1 else b * alpha),
    "sub.Tensor,Scalar prims:sub": lambda a, b, alpha=1: a - (b if alpha == 1 else b * alpha),
    "rsub.Tensor,Scalar": lambda a, b, alpha=1: b - (a if alpha == 1 else a * alpha),
    "mul.Tensor,Scalar prims:mul": lambda a, b: a * b,
    "div.Tensor,Scalar,Tensor_mode,Scalar_mode prims:div": divide,
    "floor_divide.default,Scalar": lambda a, b: divide(a, b, "floor"),
    "remainder.Tensor,Scalar,Scalar_Tensor prims:remainder": remainder,
    "fmod.Tensor,Scalar prims:fmod": fmod,
    "pow.Tensor_Tensor,Scalar prims:pow": power,
    _same("neg"): lambda x: -x,
    _same("abs"): abs,
    _same("reciprocal"): lambda x: 1 / x,
    _same("sqrt"): Value.sqrt,
    _same("rsqrt"): lambda x: 1 / x.sqrt(),
    _same("exp"): exp,
    _same("exp2"): lambda x: functions.power(x.code.value(2, x.dtype), x),
    _same("expm1"): expm1,
    _same("log"): log,
    _same("log1p"): log1p,
    _same("log2"): lambda x: functions.log_to(2, x),
    _same("log10"): lambda x: functions.log_to(10, x),
    _same("sin"): sine,
    _same("cos"): lambda x: sine(x, 1),
    _same("tan"): lambda x: sine(x) / sine(x, 1),
    _same("atan2"): atan2,
    _same("atan"): lambda x: atan2(x, x.code.value(1, x.dtype)),
    _same("asin"): lambda x: atan2(x, ((1 - x) * (1 + x)).sqrt()),
    _same("acos"): lambda x: atan2(((1 - x) * (1 + x)).sqrt(), x),
    _same("sinh"): _sinh,
    _same("cosh"): lambda x: exp(abs(x)) * 0.5 + exp(-abs(x)) * 0.5,
    _same("tanh"): functions.tanh,
    _same("atanh"): lambda x: (log1p(x) - log1p(-x)) * 0.5,
    _same("erf"): functions.erf,
    "sigmoid": lambda x: 1 / (1 + exp(-x)),
    "softplus": _softplus,
    "relu": lambda x: (x < 0).where(0, x),
    "threshold_backward": lambda gradient, x, threshold: x.compare("<=", threshold).where(0, gradient),
    "tanh_backward": lambda gradient, y: gradient * (1 - y * y),
    "sigmoid_backward": lambda gradient, y: gradient * (1 - y) * y,
    "maximum clamp_min.default,Tensor prims:maximum": maximum,
    "minimum clamp_max.default,Tensor prims:minimum": minimum,
    "prims:fmax": lambda a, b: ((a > b) | b.isnan()).where(a, b),
    "prims:fmin": lambda a, b: ((a < b) | b.isnan()).where(a, b),
    "clamp.default,Tensor": clamp,
    "copysign.Tensor,Scalar": lambda a, b: a.call("copysign", b),
    "nan_to_num": lambda x, nan=None, high=None, low=None: (
        x.isnan().where(
            0 if nan is None else nan,
            x.equals(math.inf).where(
                torch.finfo(x.dtype).max if high is None else high,
                x.equals(-math.inf).where(torch.finfo(x.dtype).min if low is None else low, x),
            ),
        )
        if x.dtype.is_floating_point
        else x
    ),
    _same("round"): _rounding("roundeven"),
    **{_same(name): _rounding(name) for name in ("floor", "ceil", "trunc")},
    "sign sgn prims:sign": lambda x: (x > 0).to(x.dtype) - (x < 0).to(x.dtype),
    "bitwise_and.Tensor,Scalar,Scalar_Tensor logical_and prims:bitwise_and": lambda a, b: a & b,
    "bitwise_or.Tensor,Scalar,Scalar_Tensor logical_or prims:bitwise_or": lambda a, b: a | b,
    "bitwise_xor.Tensor,Scalar,Scalar_Tensor logical_xor prims:bitwise_xor": lambda a, b: a ^ b,
    "bitwise_not logical_not prims:bitwise_not": lambda x: ~x,
    "__lshift__.Tensor,Scalar bitwise_left_shift.Tensor,Tensor_Scalar,Scalar_Tensor": lambda a, b: shift(
        a, b, True
    ),
    "__rshift__.Tensor,Scalar bitwise_right_shift.Tensor,Tensor_Scalar,Scalar_Tensor": lambda a, b: shift(
        a, b, False
    ),
}
