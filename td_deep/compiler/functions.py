"""Elementary functions in plain arithmetic, which gives the same bits on every machine. No library does."""

import math
from collections.abc import Sequence
from fractions import Fraction
from typing import Any

import torch

from td_deep.compiler.emitter import Variable
from td_deep.compiler.values import Value

LN2 = Fraction("0.693147180559945309417232121458176568075500134360255")
HALF_PI = Fraction("1.570796326794896619231321691639751442098584699687552910487472296")
ERFC_FIT = (
    0.254829592,
    -0.284496736,
    1.421413741,
    -1.453152027,
    1.061405429,
)  # Abramowitz and Stegun, 7.1.26


class _Format:
    def __init__(self, x: Value) -> None:
        self.single = x.dtype == torch.float32
        self.whole = torch.int32 if self.single else torch.int64
        self.digits, self.bias = (23, 127) if self.single else (52, 1023)
        scale = 2 ** (12 if self.single else 40)  # few enough bits that a product with an exponent is exact
        self.ln2_high = round(LN2 * scale) / scale
        self.ln2_low = float(LN2 - Fraction(self.ln2_high))


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    total = x.code.value(coefficients[-1], x.dtype)
    for coefficient in reversed(coefficients[:-1]):
        total = total.fma(x, coefficient)
    return total


def _within(x: Value, low: float, high: float) -> Value:
    return (x < low).where(low, (x > high).where(high, x))  # NaN stays NaN


def _power_of_two(exponent: Value) -> Value:
    """For a whole exponent in the normal range, which the addition moves into the low bits."""
    form = _Format(exponent)
    bits = (exponent + (2**form.digits + form.bias)).cast("bitcast", form.whole) << form.digits
    return bits.cast("bitcast", exponent.dtype)


def _reduced(x: Value, extra: Any = None) -> tuple[Value, Value]:
    """n and exp(r) - 1, where x + extra = n ln 2 + r and |r| is at most half of ln 2."""
    form = _Format(x)
    n = (x * math.log2(math.e)).call("roundeven")
    high = n.fma(-form.ln2_high, x)
    r = n.fma(-form.ln2_low, high) if extra is None else high + n.fma(-form.ln2_low, extra)
    series = [1 / math.factorial(k) for k in range(2, 8 if form.single else 14)]
    return n, (r * r).fma(_polynomial(r, series), r)


def exp(x: Value, extra: Any = None) -> Value:
    limit = 110 if x.dtype == torch.float32 else 760
    n, rest = _reduced(_within(x, -limit, limit), extra)
    half = (n * 0.5).call("floor")  # two factors reach both underflow and overflow
    return (rest + 1) * _power_of_two(half) * _power_of_two(n - half)


def expm1(x: Value) -> Value:
    n, rest = _reduced(x)
    return n.equals(0).where(rest, exp(x) - 1)


def tanh(x: Value) -> Value:
    n, rest = _reduced(2 * _within(x, -20, 20))
    scale = _power_of_two(n)
    grown = rest.fma(scale, scale - 1)
    return grown / (grown + 2)


def _exponent(x: Value) -> tuple[Value, Value]:
    """e and m, where x = m 2^e and m is between the square roots of 1/2 and 2; x is positive and finite."""
    form = _Format(x)
    tiny = x < 2.0 ** (1 - form.bias)
    bits = tiny.where(x * 2.0**60, x).cast("bitcast", form.whole)
    e = (bits - int((form.bias - 2 + math.sqrt(2)) * 2**form.digits)) >> form.digits
    whole = e.to(torch.int32).to(x.dtype)
    return tiny.where(whole - 60, whole), (bits - (e << form.digits)).cast("bitcast", x.dtype)


def _logarithm(x: Value) -> tuple[Value, Value]:
    """As a sum of two numbers, which together have several more digits than one."""
    form, (e, m) = _Format(x), _exponent(x)
    f = m - 1
    s = f / (f + 2)  # ln m = 2 (s + s^3 / 3 + ...)
    lost = (-s).fma(f, f - 2 * s) * (1 - s)
    square = s * s
    series = [2 / k for k in range(3, 11 if form.single else 25, 2)]
    low = (s * square).fma(_polynomial(square, series), e.fma(form.ln2_low, lost))
    first = e * form.ln2_high
    high = first + 2 * s
    low = low + (2 * s - (high - first))
    total = high + low
    edge = x.equals(0).where(-math.inf, (x < 0).where(math.nan, x))
    return ((x > 0) & (x < math.inf)).where(total, edge), low - (total - high)


def log(x: Value) -> Value:
    return _logarithm(x)[0]


def log_to(base: float, x: Value) -> Value:
    high, low = _logarithm(x.to(torch.float64))
    unit, unit_low = _logarithm(x.code.value(base, torch.float64))
    rough = high / unit
    fine = rough + ((-rough).fma(unit, high) + (-rough).fma(unit_low, low)) / unit
    return (abs(rough) < math.inf).where(fine, rough).to(x.dtype)


def log1p(x: Value) -> Value:
    u = x + 1
    return (u.equals(1) | u.equals(math.inf)).where(x, log(u) * (x / (u - 1)))


def power(base: Value, exponent: Value) -> Value:
    x, y = base.to(torch.float64), exponent.to(torch.float64)
    high, low = _logarithm(abs(x))
    product = y * high
    size = exp(product, (abs(product) < 760).where(y.fma(low, y.fma(high, -product)), 0))
    whole = y.call("floor").equals(y)
    odd = whole & ~(y * 0.5).call("floor").equals(y * 0.5)
    result = ((x < 0) & (x > -math.inf) & ~whole).where(math.nan, odd.where(size.call("copysign", x), size))
    one = y.equals(0) | x.equals(1) | (x.equals(-1) & abs(y).equals(math.inf))
    return one.where(1, result).to(base.dtype)


def sine(x: Value, quarter_turns: int = 0) -> Value:
    """Of x plus so many right angles. Beyond 1e15 it is only some number between -1 and 1."""
    r = x.to(torch.float64)
    n, rest = (r * float(1 / HALF_PI)).call("roundeven"), HALF_PI
    for _ in range(2 if x.dtype == torch.float32 else 3):
        r, rest = n.fma(-float(rest), r), rest - Fraction(float(rest))
    r = _within(r, -1, 1).to(x.dtype)
    quadrant = (n * 0.25).call("floor").fma(-4, n).to(x.dtype) + quarter_turns
    terms, square = range(1, 6 if x.dtype == torch.float32 else 9), r * r
    sin = (r * square).fma(_polynomial(square, [(-1) ** k / math.factorial(2 * k + 1) for k in terms]), r)
    cos = _polynomial(square, [1, *((-1) ** k / math.factorial(2 * k) for k in terms)])
    size = (quadrant.equals(1) | quadrant.equals(3)).where(cos, sin)
    return (quadrant.equals(2) | quadrant.equals(3)).where(-size, size)


def atan2(y: Value, x: Value) -> Value:
    a, b = abs(y).to(torch.float64), abs(x).to(torch.float64)
    steep = a > b
    t = a.equals(b).where((a > 0).to(a.dtype), steep.where(b, a) / steep.where(a, b))
    for _ in range(2):  # each halves the angle
        t = t / (1 + t.fma(t, 1).sqrt())
    angle = 4 * t * _polynomial(t * t, [(-1) ** k / (2 * k + 1) for k in range(12)])
    angle = steep.where(math.pi / 2 - angle, angle)
    angle = (x.cast("bitcast", _Format(x).whole) < 0).where(math.pi - angle, angle)
    return angle.to(y.dtype).call("copysign", y)


def erf(x: Value) -> Value:
    scale, square = 2 / math.sqrt(math.pi), x * x
    if x.dtype == torch.float32:
        near = x * _polynomial(
            square, [scale * (-1) ** k / math.factorial(k) / (2 * k + 1) for k in range(8)]
        )
        far = 1 - _polynomial(1 / abs(x).fma(0.3275911, 1), [0, *ERFC_FIT]) * exp(-square)
        return (square < 0.64).where(near, far.call("copysign", x))
    series = [scale * 2**k / math.prod(range(1, 2 * k + 2, 2)) for k in range(110)]  # no terms cancel
    near = _within(x * exp(-square) * _polynomial(square, series), -1, 1)
    return (square > 36).where(x.code.value(1, x.dtype).call("copysign", x), near)


def fmod(a: Value, b: Value) -> Value:
    """Exact: long division, 40 bits at a time."""
    code, (top, bottom) = a.code, abs(a).to(torch.float64).alike(abs(b))
    defined = (top < math.inf) & (bottom > 0)
    rest = Variable(code, torch.float64, top.lanes, defined.where(top, 0))
    with code.loop(64, stop=lambda: ~rest.get().compare(">=", defined.where(bottom, 1)).any()):
        old = rest.get()
        shift = _within(_exponent(old)[0] - _exponent(bottom)[0] - 40, 0, 2046)
        half = (shift * 0.5).call("floor")
        unit = bottom * _power_of_two(half) * _power_of_two(shift - half)
        new = (-(old / unit).call("floor")).fma(unit, old)
        rest.set((defined & ~(old < bottom)).where((new < 0).where(new + unit, new), old))
    return defined.where(rest.get().to(a.dtype).call("copysign", a), math.nan)
