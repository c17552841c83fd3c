"""What a module is like, found by trying it."""

import contextlib
import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from td_deep.core.errors import InputError, one_line
from td_deep.core.random import Random
from td_deep.networks.function import Head, ModuleCall, split_weights
from td_deep.networks.linear import Table, WeightedSum
from td_deep.networks.stateful import PerRunLayers


class Conduct(NamedTuple):
    """Whatever but the weights and one observation has a part in a module's outputs."""

    draws: bool
    changing: tuple[str, ...]
    mixes_rows: bool


def examine(module: nn.Module, inputs: Tensor, outputs: int, copies: int = 1) -> ModuleCall:
    """Refuse a module that gives a state no single value, even in evaluation mode."""
    if not split_weights(module)[0]:
        raise InputError("network: the module has no trainable parameters")
    learning, training_module = _conduct(module, inputs, outputs), None
    if any(learning):
        training_module, module = module, _duplicate(module).eval()
        _require_one_value(_conduct(module, inputs, outputs))
        learning = _conduct(training_module, inputs, outputs, per_run=True)
        if learning.draws:
            raise InputError(
                "network: it draws from PyTorch's generator, which would tie a run to its neighbors; "
                "of the random layers, only nn.Dropout draws from the run's own stream"
            )
    final_layers, own_features = _final_layers(_duplicate(module), inputs)
    return ModuleCall(
        module=module,
        training_module=training_module,
        changing=learning.changing,
        mixes_rows=learning.mixes_rows,
        final_layers=final_layers,
        has_features=own_features or bool(final_layers),
        input_shape=tuple(inputs.shape[1:]) if inputs.is_floating_point() else None,
        copies=copies,
    )


def _duplicate(module: nn.Module) -> nn.Module:
    """A deep copy, also where a layer has kept a computed weight, as the older spectral_norm does."""
    kept = [value for part in module.modules() for value in vars(part).values() if isinstance(value, Tensor)]
    return copy.deepcopy(module, {id(value): value.detach().clone() for value in kept})


def _require_one_value(conduct: Conduct) -> None:
    if any(conduct):
        cause = "draws random numbers" if conduct.draws else "mixes a batch's rows"
        cause = f"changes the buffer {conduct.changing[0]}" if conduct.changing else cause
        raise InputError(
            f"network: even in evaluation mode it {cause}, so a state has no single value to bootstrap "
            "from or to judge; do that only where `self.training` is true"
        )


@torch.no_grad()
def _conduct(module: nn.Module, inputs: Tensor, outputs: int, per_run: bool = False) -> Conduct:
    def attempt(rows: Tensor) -> tuple[Tensor, bool, tuple[str, ...]]:
        tried, zero = _duplicate(module), torch.tensor(0)
        before = {name: (buffer._version, buffer.clone()) for name, buffer in tried.named_buffers()}
        layers = PerRunLayers(Random(zero, "trial", zero)) if per_run else contextlib.nullcontext()
        with torch.random.fork_rng(devices=[]):
            generator = torch.get_rng_state()
            try:
                with layers:
                    result = tried(rows)
            except Exception as error:
                raise InputError(
                    f"network: fails on inputs of shape {list(rows.shape)}: {one_line(error)}"
                ) from error
            draws = not torch.equal(generator, torch.get_rng_state())
        changing = tuple(
            name
            for name, buffer in tried.named_buffers()
            if buffer._version != before[name][0] or not torch.equal(buffer, before[name][1])
        )
        return _checked_outputs(result, len(rows), outputs), draws, changing

    together, draws, changing = attempt(inputs)
    in_other_company = attempt(inputs[[0] + [1] * (len(inputs) - 1)])[0]
    alike = torch.allclose(together[0], in_other_company[0], rtol=1e-4, atol=1e-5, equal_nan=True)
    return Conduct(draws, changing, not alike)


def _checked_outputs(result: Any, rows: int, columns: int) -> Tensor:
    outputs, features = result if isinstance(result, Head) else (result, None)
    if not isinstance(outputs, Tensor) or outputs.shape != (rows, columns):
        found = list(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        raise InputError(f"network: returns {found} where [batch, outputs] = {[rows, columns]} is due")
    if features is not None and not (isinstance(features, Tensor) and _has_rows(features, rows)):
        raise InputError("network: the features in its Head must be a tensor [batch, features]")
    return outputs


def _has_rows(tensor: Tensor, rows: int) -> bool:
    return tensor.ndim > 1 and len(tensor) == rows


@torch.enable_grad()
def _final_layers(module: nn.Module, inputs: Tensor) -> tuple[tuple[str, ...], bool]:
    """The linear layers that reach the outputs through no other; or that the module gives features itself."""
    names = {layer: name for name, layer in module.named_modules() if isinstance(layer, nn.Linear)}
    calls: list[tuple[str, Tensor]] = []

    def cut(layer: Any, arguments: tuple[Tensor, ...], output: Tensor) -> Tensor:
        loose = output.detach().requires_grad_()
        if arguments and _has_rows(arguments[0], len(inputs)):
            calls.append((names[layer], loose))
        return loose.clone()

    for layer in names:
        layer.register_forward_hook(cut)
    result = module(inputs)
    outputs, features = result if isinstance(result, Head) else (result, None)
    if features is not None or not calls or not outputs.requires_grad:
        return (), features is not None
    reached = torch.autograd.grad(outputs.sum(), [loose for _, loose in calls], allow_unused=True)
    final = (name for (name, _), gradient in zip(calls, reached, strict=True) if gradient is not None)
    return tuple(dict.fromkeys(final)), False


@torch.no_grad()
def linear_head(module: nn.Module, inputs: Tensor) -> tuple[str, ...]:
    """The names of the last layer's weights, if the outputs are linear in them."""
    learned, _ = split_weights(module)
    layers = [
        name for name, part in module.named_modules() if isinstance(part, nn.Linear | Table | WeightedSum)
    ]
    head = tuple(name for name in learned if layers and name.rpartition(".")[0] == layers[-1])
    once, twice = (
        ModuleCall(module)({name: k * (1 + learned[name]) for name in head}, inputs)[0].outputs
        for k in (1, -2)
    )
    return head if torch.allclose(twice, -2 * once, atol=1e-6) else ()
