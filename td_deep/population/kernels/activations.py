"""Activations and their slopes, in Triton. NaN and infinity pass through them as they do in PyTorch."""

import triton
import triton.language as tl


@triton.jit
def _expm1(x: tl.tensor) -> tl.tensor:
    """exp(x) - 1, by its series where the difference would cancel. The interpreter has no libdevice."""
    series = x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * (1 / 720))))))
    return tl.where(tl.abs(x) < 0.25, series, tl.exp(x) - 1)


@triton.jit
def _normal_cdf(x: tl.tensor) -> tl.tensor:
    return 0.5 * (1 + tl.erf(x * 0.7071067811865476))


@triton.jit
def activate(x: tl.tensor, plan: tl.constexpr) -> tl.tensor:
    if plan.activation == "relu":
        y = tl.where(x <= 0, 0.0, x)  # tl.maximum would turn NaN into 0
    elif plan.activation == "tanh":
        decay = _expm1(-2 * tl.abs(x))
        y = tl.where(x < 0, decay, -decay) / (decay + 2)
    elif plan.activation == "elu":
        y = tl.where(x <= 0, _expm1(x), x)
    elif plan.activation == "gelu":
        y = x * _normal_cdf(x)
    else:
        tl.static_assert(plan.activation == "silu")
        y = x * tl.sigmoid(x)
    return y


@triton.jit
def activation_gradient(dy: tl.tensor, x: tl.tensor, y: tl.tensor, plan: tl.constexpr) -> tl.tensor:
    """The cotangent of x, given that of y = activate(x)."""
    if plan.activation == "relu":
        dx = tl.where(y <= 0, 0.0, dy)
    elif plan.activation == "tanh":
        dx = dy * (1 - y * y)
    elif plan.activation == "elu":
        dx = tl.where(x <= 0, dy * tl.exp(x), dy)
    elif plan.activation == "gelu":
        dx = dy * (_normal_cdf(x) + x * tl.exp(-0.5 * x * x) * 0.3989422804014327)
    else:
        gate = tl.sigmoid(x)
        dx = dy * gate * (1 + x * (1 - gate))
    return dx
