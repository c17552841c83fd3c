"""Correctly rounded float32 division and root, without a branch for each.

They are the assembler's own sequences. But it guards each with a jump to a slow path, which keeps neighbors
from overlapping, and which zero and tiny numbers take. The moments of dead units are such numbers.
"""

import math
from collections.abc import Callable

import torch

from td_deep.compiler.emitter import Variable
from td_deep.compiler.values import Value

SMALLEST, LARGEST = 2.0**-60, 2.0**60  # between these, no step overflows or loses digits
LIFT = 2.0**64

Estimate = Callable[[Value], Value]


def quotients(a: Value, b: Value, reciprocal: Estimate, slowly: Callable[[Value, Value], Value]) -> Value:
    """All lanes share one slow path, for huge numbers, tiny divisors and NaN."""
    is_tiny = abs(a) < SMALLEST
    lifted, rough = is_tiny.where(a * LIFT, a), reciprocal(b)
    inverse = rough.fma((-b).fma(rough, 1), rough)
    first = lifted * inverse
    second = inverse.fma((-b).fma(first, lifted), first).call("copysign", first)  # for the sign of a zero
    result = Variable(a.code, torch.float32, a.lanes, is_tiny.where(second * (1 / LIFT), second))
    is_safe = (abs(a) < LARGEST) & (abs(b) < LARGEST) & (abs(b) > SMALLEST)
    with a.code.when((~is_safe).any(), seldom=True):
        result.set(slowly(a, b))
    return result.get()


def root(x: Value, inverse_root: Estimate) -> Value:
    is_tiny = x < SMALLEST
    lifted = is_tiny.where(x * LIFT, x)
    inverse = inverse_root(lifted)
    first = lifted * inverse
    second = (-first).fma(first, lifted).fma(inverse * 0.5, first)
    second = (lifted.equals(0) | lifted.equals(math.inf)).where(lifted, second)
    return is_tiny.where(second * LIFT**-0.5, second)
