"""A seed's initial weights, the same on every processor.

PyTorch's draws are, but what it makes of them depends on the processor's vector instructions. So uniform
weights are rounded once, as a fused multiply-add does, and other arithmetic goes through float64.
"""

import random
import zlib
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

BLOCK = 16  # of PyTorch's Box-Muller transform; fewer numbers than this it makes in float64 itself
INEXACT = {"linalg_qr", "linalg_vector_norm", "mm", "mv", "dot", "addmm", "sum", "mean", "std"} | {
    "exp", "log", "sin", "cos", "pow", "erfinv", "erfinv_",
}  # fmt: skip


def _uniform(like: Tensor, low: float = 0.0, high: float = 1.0, **options: Any) -> Tensor:
    draws = like.uniform_(**options).numpy(force=True)
    ends = np.array([low, high]).astype(draws.dtype)
    return like.copy_(torch.as_tensor(draws * np.float64(ends[1] - ends[0]) + np.float64(ends[0])))


def _normal(like: Tensor, mean: float = 0.0, std: float = 1.0, **options: Any) -> Tensor:
    def transformed(draws: Tensor) -> Tensor:
        first, second = draws.double().view(-1, 2, BLOCK // 2).unbind(1)
        radius, angle = (-2 * (1 - first).log()).sqrt(), 2 * torch.pi * second
        return torch.stack([radius * angle.cos(), radius * angle.sin()], 1).flatten() * std + mean

    if like.numel() < BLOCK or not like.is_contiguous():
        return like.normal_(mean, std, **options)
    flat, whole = like.uniform_(**options).view(-1), like.numel() // BLOCK * BLOCK
    flat[:whole] = transformed(flat[:whole])
    if whole < len(flat):
        flat[-BLOCK:] = transformed(flat[-BLOCK:].uniform_(**options))
    return like


class _Portable(TorchDispatchMode):
    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the guard against Dynamo would import it

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = op.overloadpacket.__name__, kwargs or {}
        if name in ("randn", "randn_like"):
            generator = {"generator": kwargs.pop("generator", None)}
            return _normal(
                (torch.empty if name == "randn" else torch.empty_like)(*args, **kwargs), **generator
            )
        if name in ("uniform_", "normal_") and args[0].dtype in (torch.float32, torch.float64):
            return (_uniform if name == "uniform_" else _normal)(*args, **kwargs)
        if name in INEXACT and getattr(args[0], "dtype", None) == torch.float32 and not kwargs:
            result = tree_map_only(Tensor, Tensor.float, op(*tree_map_only(Tensor, Tensor.double, args)))
            return args[0].copy_(result) if op._schema.is_mutable else result
        return op(*args, **kwargs)


def seeded(build: Callable[[], nn.Module], seed: int, dtype: torch.dtype) -> nn.Module:
    """Built on the CPU, so that a seed gives the same weights on every device and in either dtype."""
    word = seed if seed < 2**32 else zlib.crc32(str(seed).encode())  # the generators take 32 bits
    before = torch.get_rng_state(), np.random.get_state(), random.getstate()
    torch.default_generator.manual_seed(word)
    np.random.seed(word)
    random.seed(word)
    try:
        with _Portable():
            module = build()
        return (
            module
            if all(t.dtype == dtype for t in (*module.parameters(), *module.buffers()))
            else module.to(dtype)
        )
    finally:
        torch.set_rng_state(before[0])
        np.random.set_state(before[1])
        random.setstate(before[2])
