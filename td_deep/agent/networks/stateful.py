"""Layers with state or noise, in forms that can be batched over runs and turned into code."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from td_deep.agent.networks.noise import Noise
from td_deep.agent.networks.recurrent import Carry, Use
from td_deep.core.random import Random


class PerRunLayers(TorchFunctionMode):
    """While this is entered, those layers draw from the run's own stream, and write only by `copy_`."""

    def __init__(
        self, random: Random | None, like: Tensor, uses: Sequence[Use] = (), hidden: Tensor | None = None
    ) -> None:
        """`like` has the weights' dtype and device."""
        super().__init__()
        self.random, self.noise, self.carry = random, Noise(random, like), Carry(self.dropout, uses, hidden)
        self.has_dropped, self.draws = False, self.noise.forms()
        self.forms: dict[Callable[..., Any], Callable[..., Any]] = {
            functional.batch_norm: _batch_norm,
            functional.normalize: _normalize,
            functional.dropout: self.dropout,
            torch.mv: _matrix_times_vector,
            torch.vdot: _matrix_times_vector,
            **self.draws,
            **self.carry.forms(),
        }

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if function not in self.draws:
            args, kwargs = self.noise.as_filled((args, kwargs))
        return self.forms.get(function, function)(*args, **kwargs or {})

    def dropout(self, inputs: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
        if not training or p == 0:
            return inputs
        if self.random is None:
            raise ValueError("dropout stays on in evaluation mode; pass training=self.training")
        self.has_dropped = True
        return torch.where(self.random.uniform(*inputs.shape) < p, 0, inputs / (1 - p if p < 1 else 1))


def _batch_norm(
    inputs: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    rows = inputs.movedim(1, -1).reshape(-1, inputs.shape[1])
    if training or running_mean is None or running_var is None:
        mean = rows.mean(0)
        centered = rows - mean
        variance = (centered * centered).mean(0)
        if running_mean is not None and running_var is not None:
            unbiased = variance.detach() * (len(rows) / max(len(rows) - 1, 1))
            running_mean.copy_((1 - momentum) * running_mean + momentum * mean.detach())
            running_var.copy_((1 - momentum) * running_var + momentum * unbiased)
    else:
        centered, variance = rows - running_mean, running_var
    gain = (variance + eps).rsqrt()
    scaled = centered * (gain if weight is None else gain * weight)
    shifted = scaled if bias is None else scaled + bias
    return shifted.reshape(inputs.movedim(1, -1).shape).movedim(-1, 1)


def _normalize(
    inputs: Tensor, p: float = 2, dim: int = 1, eps: float = 1e-12, out: Tensor | None = None
) -> Tensor:
    result = functional.normalize(inputs, p, dim, eps)
    return result if out is None else out.copy_(result)


def _matrix_times_vector(matrix: Tensor, vector: Tensor) -> Tensor:
    return (matrix * vector).sum(-1)
