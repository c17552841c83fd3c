"""Exponentials in plain float32 arithmetic, which LLVM can vectorize, unlike the C library's."""

import math

import torch
from llvmlite import ir

from td_deep.population.native.scalars import Scalar

LN2_HIGH = 0.693359375  # few enough bits that its product with an exponent is exact
LN2_LOW = math.log(2) - LN2_HIGH
ERF_SERIES = (0.254829592, -0.284496736, 1.421413741, -1.453152027, 1.061405429)


def _polynomial(x: Scalar, coefficients: list[float]) -> Scalar:
    total = x.code.number(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = total.call("fmuladd", x, coefficient)
    return total


def _within(x: Scalar, low: float, high: float) -> Scalar:
    return (x < low).where(low, (x > high).where(high, x))  # NaN stays NaN


def _power_of_two(exponent: Scalar) -> Scalar:
    """For a whole exponent from -126 to 127, which adding 2 ** 23 moves into the low bits."""
    builder, word = exponent.code.builder, ir.IntType(32)
    bits = builder.shl(builder.bitcast((exponent + (2**23 + 127)).value, word), word(23))
    return Scalar(exponent.code, builder.bitcast(bits, ir.FloatType()), torch.float32)


def _reduced(x: Scalar) -> tuple[Scalar, Scalar]:
    """n and exp(r) - 1, where x = n ln 2 + r and |r| is at most half of ln 2."""
    n = (x * math.log2(math.e)).call("roundeven")
    r = x - n * LN2_HIGH - n * LN2_LOW
    return n, r * _polynomial(r, [1 / math.factorial(k) for k in range(1, 8)])


def exp(x: Scalar) -> Scalar:
    if x.dtype != torch.float32:
        return x.call("exp")
    n, rest = _reduced(_within(x, -110, 90))
    half = (n * 0.5).call("floor")  # two factors reach both underflow and overflow
    return (rest + 1) * _power_of_two(half) * _power_of_two(n - half)


def expm1(x: Scalar) -> Scalar:
    if x.dtype != torch.float32:
        return x.call("expm1")
    n, rest = _reduced(x)
    return n.compare("==", 0).where(rest, exp(x) - 1)


def tanh(x: Scalar) -> Scalar:
    if x.dtype != torch.float32:
        return x.call("tanh")
    n, rest = _reduced(2 * _within(x, -10, 10))
    scale = _power_of_two(n)
    grown = rest.call("fmuladd", scale, scale - 1)
    return grown / (grown + 2)


def erf(x: Scalar) -> Scalar:
    """To within 6e-7 (Abramowitz and Stegun, 7.1.26)."""
    if x.dtype != torch.float32:
        return x.call("erf")
    t = 1 / (1 + 0.3275911 * x.call("fabs"))
    return (1 - _polynomial(t, [0, *ERF_SERIES]) * exp(x * x * -1)).call("copysign", x)
