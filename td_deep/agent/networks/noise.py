"""A module's own random draws, taken from the run's stream. Without a stream, each is its mean."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._pytree import tree_map_only

from td_deep.core.random import Random

RESAMPLERS = ("reset_noise", "sample_noise")  # the usual names of a method that refills a layer's noise


class Noise:
    def __init__(self, random: Random | None, like: Tensor) -> None:
        self.random, self.like, self.draws = random, like, 0
        self.filled: dict[int, tuple[Tensor, Tensor]] = {}

    def forms(self) -> dict[Callable[..., Any], Callable[..., Tensor]]:
        return {
            Tensor.data.__get__: lambda tensor: tensor.detach() if tensor.requires_grad else tensor,  # type: ignore[attr-defined]
            torch.randn: functools.partial(self._made, self._normal),
            torch.rand: functools.partial(self._made, self._uniform),
            torch.randn_like: lambda like, **_: self._normal(like.shape),
            torch.rand_like: lambda like, **_: self._uniform(like.shape),
            **dict.fromkeys((Tensor.normal_, nn.init.normal_), self._fill_normal),
            **dict.fromkeys((Tensor.uniform_, nn.init.uniform_), self._fill_uniform),
        }

    def _made(self, draw: Callable[[Any], Tensor], *size: Any, out: Any = None, **options: Any) -> Tensor:
        values = draw(tuple(options["size"] if not size else size if isinstance(size[0], int) else size[0]))
        return values if out is None else self._fill(out, values)

    def _fill_normal(self, tensor: Tensor, mean: float = 0.0, std: float = 1.0, **_: Any) -> Tensor:
        return self._fill(tensor, mean + std * self._normal(tensor.shape))

    def _fill_uniform(self, tensor: Tensor, a: float = 0.0, b: float = 1.0, **_: Any) -> Tensor:
        return self._fill(tensor, a + (b - a) * self._uniform(tensor.shape))

    def _fill(self, tensor: Tensor, values: Tensor) -> Tensor:
        """Not in place, since a tensor that the pass has just made has no room for each run's numbers."""
        self.filled[id(tensor)] = tensor, values
        return values

    def as_filled(self, arguments: Any) -> Any:
        if not self.filled:
            return arguments
        return tree_map_only(Tensor, lambda each: self.filled.get(id(each), [each])[-1], arguments)

    def _normal(self, shape: Any) -> Tensor:
        self.draws += 1
        return (
            self._full(shape, 0.0) if self.random is None else self.random.normal(*shape).to(self.like.dtype)
        )

    def _uniform(self, shape: Any) -> Tensor:
        self.draws += 1
        return (
            self._full(shape, 0.5) if self.random is None else self.random.uniform(*shape).to(self.like.dtype)
        )

    def _full(self, shape: Any, value: float) -> Tensor:
        return torch.full(shape, value, dtype=self.like.dtype, device=self.like.device)


def resample_before_each_pass(module: nn.Module) -> None:
    """A training loop would call these methods. A container's only calls those of its layers."""
    for layer in module.modules():
        inner = (part for part in layer.modules() if part is not layer)
        if _resampler(layer) and not any(map(_resampler, inner)):
            layer.register_forward_pre_hook(_resample)


def _resampler(layer: nn.Module) -> Any:
    return next((getattr(layer, name) for name in RESAMPLERS if hasattr(layer, name)), None)


def _resample(layer: nn.Module, _: Any) -> None:
    _resampler(layer)()
