"""Statistics, normalization, splitting, padding and sorting."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from td_deep.compiler.graph import Unsupported
from td_deep.compiler.operators.registry import overloads

LONGEST_SORT = 8192  # every pair is compared

DECOMPOSITIONS: dict[str, Callable[..., Any]] = {}
aten = torch.ops.aten


def replaces(names: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        DECOMPOSITIONS.update(dict.fromkeys(overloads(names), function))
        return function

    return register


def _count(x: Tensor, dims: Sequence[int] | None) -> int:
    return math.prod(x.shape[dim] for dim in dims) if dims and x.ndim else x.numel()


@replaces("mean.default,dim")
def mean(x: Tensor, dims: Any = None, keepdim: bool = False, dtype: torch.dtype | None = None) -> Tensor:
    return x.sum(dims, keepdim, dtype=dtype) / _count(x, dims)


@replaces("var.correction")
def variance(x: Tensor, dims: Any = None, correction: Any = None, keepdim: bool = False) -> Tensor:
    freedom = max(_count(x, dims) - (1 if correction is None else correction), 0)
    return (x - mean(x, dims, True)).square().sum(dims, keepdim) / freedom


@replaces("prims:var")
def _primitive_variance(x: Tensor, dims: Any, correction: Any = 1, output_dtype: Any = None) -> Tensor:
    return variance(x, dims, correction)


@replaces("std.correction")
def deviation(*args: Any, **options: Any) -> Tensor:
    return variance(*args, **options).sqrt()


@replaces("native_layer_norm")
def layer_norm(x: Tensor, shape: Sequence[int], gain: Any, bias: Any, eps: float) -> tuple[Tensor, ...]:
    dims = list(range(-len(shape), 0))
    center = mean(x, dims, True)
    scale = (mean((x - center).square(), dims, True) + eps).rsqrt()
    y = (x - center) * scale
    y = y if gain is None else y * gain
    return y if bias is None else y + bias, center, scale


@replaces("native_layer_norm_backward")
def layer_norm_backward(
    gradient: Tensor, x: Tensor, shape: Any, center: Tensor, scale: Tensor, gain: Any, bias: Any, wanted: Any
) -> tuple[Tensor | None, ...]:
    dims, y = list(range(-len(shape), 0)), (x - center) * scale
    inner = gradient if gain is None else gradient * gain
    return (
        (inner - mean(inner, dims, True) - y * mean(inner * y, dims, True)) * scale if wanted[0] else None,
        (gradient * y).sum_to_size(shape) if wanted[1] else None,
        gradient.sum_to_size(shape) if wanted[2] else None,
    )


@replaces("_softmax")
def softmax(x: Tensor, dim: int, _: bool) -> Tensor:
    masses = (x - x.amax(dim, True)).exp()
    return masses / masses.sum(dim, True)


@replaces("_log_softmax")
def log_softmax(x: Tensor, dim: int, _: bool) -> Tensor:
    shifted = x - x.amax(dim, True)
    return shifted - shifted.exp().sum(dim, True).log()


@replaces("addmm baddbmm")
def add_product(bias: Tensor, left: Tensor, right: Tensor, beta: Any = 1, alpha: Any = 1) -> Tensor:
    beta, alpha = (beta, alpha) if bias.is_floating_point() else (int(beta), int(alpha))
    product = left @ right if alpha == 1 else alpha * (left @ right)
    return product if beta == 0 else product + (bias if beta == 1 else beta * bias)


@replaces("unbind.int")
def unbind(x: Tensor, dim: int = 0) -> list[Tensor]:
    return [x.select(dim, index) for index in range(x.shape[dim])]


@replaces("split_with_sizes")
def split(x: Tensor, sizes: Sequence[int], dim: int = 0) -> list[Tensor]:
    return [aten.slice(x, dim, *ends) for ends in itertools.pairwise(itertools.accumulate(sizes, initial=0))]


@replaces("split.Tensor")
def split_evenly(x: Tensor, size: int, dim: int = 0) -> list[Tensor]:
    return [aten.slice(x, dim, start, start + size) for start in range(0, max(x.shape[dim], 1), max(size, 1))]


@replaces("repeat")
def repeat(x: Tensor, times: Sequence[int]) -> Tensor:
    pairs = list(zip(times, (1,) * (len(times) - x.ndim) + x.shape, strict=True))
    spaced = x.reshape([n for _, size in pairs for n in (1, size)]).expand(
        [n for pair in pairs for n in pair]
    )
    return spaced.clone(memory_format=torch.contiguous_format).view([a * b for a, b in pairs])


@replaces("index_select")
def index_select(x: Tensor, dim: int, chosen: Tensor) -> Tensor:
    shape = [-1 if axis == dim % x.ndim else 1 for axis in range(x.ndim)]
    sizes = [chosen.numel() if n < 0 else size for n, size in zip(shape, x.shape, strict=True)]
    return x.gather(dim, chosen.long().view(shape).expand(sizes))


@replaces("constant_pad_nd")
def pad(x: Tensor, widths: Sequence[int], value: Any = 0) -> Tensor:
    for dim, (before, after) in enumerate(zip(widths[::2], widths[1::2], strict=True), 1):
        kept = aten.slice(x, -dim, max(-before, 0), x.shape[-dim] + min(after, 0))
        shapes = ([*x.shape[:-dim], max(width, 0), *x.shape[x.ndim - dim + 1 :]] for width in (before, after))
        head, tail = (x.new_full(shape, value) for shape in shapes)
        x = torch.cat([head, kept, tail], -dim) if before or after else x
    return x.clone()


def _register_extreme(name: str, search: Callable[..., Tensor]) -> None:
    @replaces(f"{name}.dim")
    def extreme(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, Tensor]:
        return getattr(x, f"a{name}")(dim, keepdim), search(x, dim, keepdim)


_register_extreme("max", torch.argmax)
_register_extreme("min", torch.argmin)


@replaces("sort.default")
def sort(x: Tensor, dim: int = -1, descending: bool = False, stable: Any = None) -> tuple[Tensor, Tensor]:
    """Each element counts those that go before it. Equals keep their order, and NaN is the largest."""
    line = x.reshape(x.shape or (1,)).movedim(dim, -1)
    if line.shape[-1] > LONGEST_SORT:
        raise Unsupported(f"a sort of more than {LONGEST_SORT} numbers")
    places = torch.arange(line.shape[-1], dtype=torch.int32)
    others, own = line[..., None, :], line[..., None]
    low, high = (own, others) if descending else (others, own)
    before, tied = low < high, low == high
    if x.is_floating_point():
        before, tied = before | (high.isnan() & ~low.isnan()), tied | (high.isnan() & low.isnan())
    ranks = (before | (tied & (places < places[:, None]))).sum(-1, dtype=torch.int32).long()
    order = torch.zeros_like(ranks).scatter(-1, ranks, places.long().expand_as(ranks))
    return line.gather(-1, order).movedim(-1, dim).view(x.shape), order.movedim(-1, dim).view(x.shape)


DECOMPOSITIONS["aten.sort.stable"] = sort
DECOMPOSITIONS["aten._efficientzerotensor.default"] = torch.zeros


@replaces("topk")
def topk(x: Tensor, count: int, dim: int = -1, largest: bool = True, _: bool = True) -> tuple[Tensor, ...]:
    return tuple(aten.slice(part, dim, 0, count) for part in sort(x, dim, largest))


@replaces("median.dim")
def median(x: Tensor, dim: int, keepdim: bool = False) -> tuple[Tensor, ...]:
    places = sort(x, dim)[1].narrow(dim, (x.shape[dim] - 1) // 2, 1)
    places = torch.where(x.isnan().any(dim, True), x.argmax(dim, True), places)
    return tuple(part if keepdim else part.squeeze(dim) for part in (x.gather(dim, places), places))


@replaces("searchsorted.Tensor")
def searchsorted(
    edges: Tensor,
    x: Tensor,
    out_int32: bool = False,
    right: bool = False,
    side: Any = None,
    sorter: Any = None,
) -> Tensor:
    edges = edges if edges.ndim == 1 else edges[..., None, :]
    later = edges > x[..., None] if right or side == "right" else edges >= x[..., None]
    return (~later).sum(-1, dtype=torch.int32 if out_int32 else torch.int64)


@replaces("bucketize.Tensor")
def bucketize(x: Tensor, edges: Tensor, **options: Any) -> Tensor:
    return searchsorted(edges, x, **options)
