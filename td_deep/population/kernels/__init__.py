"""Fused GPU kernels for the perceptron: a drop-in for calling the module, where `why_not_fused` allows.

The kernels are tested under Triton's interpreter, and compile for sm_80 and sm_90. They have not run on
a GPU. Triton is imported only once they are asked for.
"""

import importlib.util
from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn

from td_deep.networks.mlp import Perceptron
from td_deep.population.kernels.plan import Plan


def _has_layer_norm(module: Perceptron) -> bool:
    return any(isinstance(norm, nn.LayerNorm) for norm in module.norms)


def _why_not_this_gpu(plan: Plan) -> str | None:
    gpu = torch.cuda.get_device_properties()
    if torch.version.hip or gpu.major < 8:
        return f"{gpu.name} has no TF32 tensor cores"
    if gpu.shared_memory_per_block_optin < plan.shared_memory:  # type: ignore[attr-defined]
        return f"{gpu.name} has too little shared memory for layers this wide"
    return None


def why_not_fused(module: nn.Module, batch_size: int, dtype: torch.dtype) -> str | None:
    """The reason, if any, why the kernels cannot serve this module on batches of up to this size."""
    if type(module) is not Perceptron:
        return "the kernels are for network=mlp"
    if dtype != torch.float32:
        return "the kernels are for dtype=float32"
    if importlib.util.find_spec("triton") is None:
        return "triton is not installed"
    shapes = [weight.shape for weight in module.parameters() if weight.ndim == 2]
    sizes = (shapes[0][1], *(shape[0] for shape in shapes))
    plan = Plan(sizes, batch_size, module.activation, _has_layer_norm(module))
    return plan.why_too_large() or (_why_not_this_gpu(plan) if torch.cuda.is_available() else None)


def fused_apply(
    module: nn.Module, precision: Literal["float32", "tf32"]
) -> Callable[[dict[str, Tensor], Tensor], Tensor]:
    """The module as a function of one run's weights and inputs, to use under vmap, vjp and tracing.

    It has a first derivative in the weights, in reverse mode. Any other derivative is an error.
    """
    from td_deep.population.kernels.operators import FusedPerceptron

    assert isinstance(module, Perceptron)
    names = [name for name, _ in module.named_parameters()]
    settings = (module.activation, _has_layer_norm(module), precision)

    def apply(weights: dict[str, Tensor], inputs: Tensor) -> Tensor:
        return FusedPerceptron.apply(settings, inputs.flatten(1), *(weights[name] for name in names))

    return apply
