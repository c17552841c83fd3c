"""A seed's initial weights, the same on every processor.

PyTorch's draws are, but what it makes of them depends on the processor's vector instructions. So uniform
weights are rounded once, as a fused multiply-add does, and other arithmetic goes through float64.
"""

import random
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_map_only

from td_deep.core.random import Random
from td_deep.core.trees import Weights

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


class Law(NamedTuple):
    """How a weight was first drawn."""

    kind: str  # uniform_ or normal_, with their two arguments; constant; or other
    first: float = 0.0
    second: float = 1.0


class _Portable(TorchDispatchMode):
    def __init__(self, draws: list[tuple[Law, Tensor]] | None) -> None:
        super().__init__()
        self.draws = draws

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
            drawn = (_uniform if name == "uniform_" else _normal)(*args, **kwargs)
            if self.draws is not None:
                self.draws.append((Law(name, *args[1:]), drawn.detach().clone()))
            return drawn
        if name in INEXACT and getattr(args[0], "dtype", None) == torch.float32 and not kwargs:
            result = tree_map_only(Tensor, Tensor.float, op(*tree_map_only(Tensor, Tensor.double, args)))
            return args[0].copy_(result) if op._schema.is_mutable else result
        return op(*args, **kwargs)


def seeded(
    build: Callable[[], nn.Module],
    seed: int,
    dtype: torch.dtype,
    draws: list[tuple[Law, Tensor]] | None = None,
) -> nn.Module:
    """Built on the CPU, so that a seed gives the same weights on every device and in either dtype."""
    word = seed if seed < 2**32 else zlib.crc32(str(seed).encode())  # the generators take 32 bits
    before = torch.get_rng_state(), np.random.get_state(), random.getstate()
    torch.default_generator.manual_seed(word)
    np.random.seed(word)
    random.seed(word)
    try:
        with _Portable(draws):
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


@dataclass(frozen=True)
class Initializer:
    """Draws a module's weights anew inside a run, where its constructor cannot be called."""

    laws: dict[str, Law]
    examples: Weights  # the constants, the buffers, and a sample of each weight that has another law

    @classmethod
    def of(cls, build: Callable[[], nn.Module], dtype: torch.dtype) -> Self:
        draws: list[tuple[Law, Tensor]] = []
        module, other = seeded(build, 0, dtype, draws), dict(seeded(build, 1, dtype).named_parameters())
        laws, examples = {}, dict(module.named_buffers())
        for name, weight in module.named_parameters():
            matching = (law for law, drawn in draws if torch.equal(drawn.to(dtype), weight))
            laws[name] = next(matching, Law("constant" if torch.equal(weight, other[name]) else "other"))
            if laws[name].kind in ("constant", "other"):
                examples[name] = weight.detach()
        return cls(laws, examples)

    def draw(self, like: Weights, random: Random) -> Weights:
        """Entries of another law, such as a sparse one, are drawn from those of its sample."""

        def one(name: str, shape: torch.Size) -> Tensor:
            kind, first, second = self.laws[name]
            if kind == "uniform_":
                return first + (second - first) * random.uniform(*shape)
            if kind == "normal_":
                return first + second * random.normal(*shape)
            example = self.examples[name]
            return (
                example if kind == "constant" else example.flatten()[random.integers(shape.numel(), *shape)]
            )

        return {name: one(name, weight.shape) for name, weight in like.items()}
