"""The kernels as PyTorch operators, which `torch.func`, tracing and `torch.compile` can work with.

Every tensor that an operator takes or gives has a leading axis of runs. One run is an axis of length 1,
which vmap then widens.
"""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_map, tree_map_only

from td_deep.population.kernels import perceptron
from td_deep.population.kernels.plan import Plan


def _sizes(weights: Sequence[Tensor]) -> tuple[int, ...]:
    return (weights[0].shape[2], *(weight.shape[1] for weight in weights if weight.ndim == 3))


def _by_run(tensors: Sequence[Tensor]) -> tuple[tuple[Tensor, ...], tuple[int, ...]]:
    """Tensors that are dense within a run, and their strides between runs, which are 0 where shared."""
    dense = tuple(tensor if tensor[0].is_contiguous() else tensor.contiguous() for tensor in tensors)
    return dense, tuple(tensor.stride(0) for tensor in dense)


def _empty_outputs(inputs: Tensor, weights: list[Tensor], *_: Any) -> Tensor:
    return inputs.new_empty(*inputs.shape[:2], _sizes(weights)[-1])


def _empty_gradients(inputs: Tensor, weights: list[Tensor], *_: Any) -> list[Tensor]:
    return [weight.new_empty(weight.shape) for weight in weights]


@torch.library.custom_op("td_deep::perceptron_forward", mutates_args=())
def forward(
    inputs: Tensor, weights: list[Tensor], activation: str, layer_norm: bool, precision: str
) -> Tensor:
    runs, batch, _ = inputs.shape
    plan = Plan(_sizes(weights), batch, activation, layer_norm, precision, matrix_vector=batch == 1)
    outputs = _empty_outputs(inputs, weights)
    with torch.cuda.device_of(inputs):
        perceptron.forward_kernel[runs, plan.tiles](
            inputs, inputs.stride(), *_by_run(weights), outputs, plan, num_warps=plan.warps
        )
    return outputs


@torch.library.custom_op("td_deep::perceptron_gradient", mutates_args=())
def gradient(
    inputs: Tensor,
    weights: list[Tensor],
    cotangents: Tensor,
    activation: str,
    layer_norm: bool,
    precision: str,
) -> list[Tensor]:
    runs, batch, _ = inputs.shape
    plan = Plan(_sizes(weights), batch, activation, layer_norm, precision)
    gradients = _empty_gradients(inputs, weights)
    given = (inputs, inputs.stride(), cotangents, cotangents.stride(), *_by_run(weights))
    with torch.cuda.device_of(inputs):
        perceptron.gradient_kernel[runs,](*given, *_by_run(gradients), plan, num_warps=plan.warps)
    return gradients


def _vmap_rule(operator: Callable[..., Any]) -> Callable[..., Any]:
    """Fold the mapped axis into the axis of runs. What is not mapped is expanded, not copied."""

    def rule(info: Any, axes: tuple[Any, ...], *arguments: Any) -> tuple[Any, Any]:
        def fold(argument: Any, axis: int | None) -> Any:
            if not isinstance(argument, Tensor):
                return argument
            mapped = (
                argument.expand(info.batch_size, *argument.shape)
                if axis is None
                else argument.movedim(axis, 0)
            )
            return mapped.flatten(0, 1)

        results = operator(*tree_map(fold, arguments, axes))
        return tree_map_only(Tensor, lambda result: result.unflatten(0, (info.batch_size, -1)), results), 0

    return rule


forward.register_fake(_empty_outputs)
gradient.register_fake(_empty_gradients)
forward.register_vmap(_vmap_rule(forward))
gradient.register_vmap(_vmap_rule(gradient))


class FusedPerceptron(torch.autograd.Function):
    """One run's network, differentiable once with respect to its weights.

    `settings` is (activation, layer_norm, precision).
    """

    generate_vmap_rule = True

    @staticmethod
    def forward(settings: tuple[str, bool, str], inputs: Tensor, *weights: Tensor) -> Tensor:
        return forward(inputs[None], [weight[None] for weight in weights], *settings)[0]

    @staticmethod
    def setup_context(ctx: Any, arguments: tuple[Any, ...], outputs: Tensor) -> None:
        ctx.settings, *tensors = arguments
        ctx.save_for_backward(*tensors)

    @staticmethod
    def backward(ctx: Any, cotangents: Tensor) -> tuple[Tensor | None, ...]:
        if ctx.needs_input_grad[1]:
            raise NotImplementedError("the fused perceptron has no gradient with respect to its inputs")
        return None, None, *_FusedGradient.apply(ctx.settings, cotangents, *ctx.saved_tensors)


class _FusedGradient(torch.autograd.Function):
    """Having no `backward`, this makes a second derivative an error and not a silent zero."""

    generate_vmap_rule = True

    @staticmethod
    def forward(
        settings: tuple[str, bool, str], cotangents: Tensor, inputs: Tensor, *weights: Tensor
    ) -> tuple[Tensor, ...]:
        gradients = gradient(inputs[None], [weight[None] for weight in weights], cotangents[None], *settings)
        return tuple(each[0] for each in gradients)

    @staticmethod
    def setup_context(ctx: Any, arguments: tuple[Any, ...], outputs: tuple[Tensor, ...]) -> None:
        pass
