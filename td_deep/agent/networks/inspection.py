"""What a module is like, found by trying it."""

import copy
import functools
from dataclasses import replace
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from td_deep.agent.networks.call import Head, ModuleCall, as_head, split_weights
from td_deep.agent.networks.layers import Layer, find_layers
from td_deep.agent.networks.linear import Table, WeightedSum
from td_deep.agent.networks.noise import resample_before_each_pass
from td_deep.agent.networks.recurrent import Use
from td_deep.agent.networks.stateful import PerRunLayers
from td_deep.core.errors import InputError, one_line
from td_deep.core.random import Random

Uses = tuple[Use, ...]


class Conduct(NamedTuple):
    """Whatever but the weights and one observation has a part in a module's outputs."""

    draws: bool
    changing: tuple[str, ...]
    mixes_rows: bool


def examine(module: nn.Module, inputs: Tensor, outputs: int, copies: int = 1) -> ModuleCall:
    """Refuse a module that gives a state no single value, even in evaluation mode and without its noise."""
    if not split_weights(module)[0]:
        raise InputError("network: the module has no trainable parameters")
    resample_before_each_pass(module)
    uses, noisy = _recurrences_and_noise(_duplicate(module), inputs)
    learning, training_module, noisy_module = _conduct(module, inputs, outputs, uses), None, None
    noise_buffers = tuple(name for name in learning.changing if name.rpartition(".")[0] in noisy)
    if learning.draws:
        raise InputError(
            "network: it draws from PyTorch's generator, which would tie a run to its neighbors; only "
            "nn.Dropout, randn, rand, their _like forms, normal_ and uniform_ draw from the run's own stream"
        )
    judged = _duplicate(module).eval()
    if noisy or any(learning) or _differs_in_training(module, inputs, uses):
        training_module, module = module, judged
        conduct = _conduct(module, inputs, outputs, uses, judged=True)
        _require_one_value(conduct._replace(changing=tuple(set(conduct.changing) - set(noise_buffers))))
    if noisy:
        noisy_module = _duplicate(module)
        for name in noisy:
            noisy_module.get_submodule(name).training = True
    tried = _duplicate(module)
    layers = find_layers(tried, lambda: _forward(tried, inputs, uses).outputs)
    final_layers, own_features = _final_layers(_duplicate(module), inputs, uses, layers)
    return ModuleCall(
        module=module,
        training_module=training_module,
        noisy_module=noisy_module,
        changing=tuple(name for name in learning.changing if name not in noise_buffers),
        noise_buffers=noise_buffers,
        mixes_rows=learning.mixes_rows,
        recurrences=uses,
        layers=layers,
        final_layers=final_layers,
        has_features=own_features or bool(final_layers),
        input_shape=tuple(inputs.shape[1:]) if inputs.is_floating_point() else None,
        copies=copies,
    )


def _stream() -> Random:
    return Random(torch.tensor(0), "trial", torch.tensor(0))


def _forward(module: nn.Module, inputs: Tensor, uses: Uses, layers: PerRunLayers | None = None) -> Head:
    try:
        with layers or PerRunLayers(None, inputs, uses):
            return as_head(module(inputs))
    except Exception as error:
        shape = list(inputs.shape)
        advice = "; it gets only those, so let a state default to None" * (
            "required positional" in str(error)
        )
        raise InputError(f"network: fails on inputs of shape {shape}: {one_line(error)}{advice}") from error


@torch.enable_grad()
def _recurrences_and_noise(module: nn.Module, inputs: Tensor) -> tuple[Uses, set[str]]:
    """How it uses recurrent layers, and the names of the parts that draw noise themselves."""
    layers, inside, noisy = PerRunLayers(_stream(), inputs), [""], set()

    def cross(name: str | None, *_: Any) -> None:
        noisy.update(inside[-1:] * bool(layers.noise.draws))
        layers.noise.draws = 0
        inside[:] = inside[:-1] if name is None else [*inside, name]

    for name, part in module.named_modules():
        part.register_forward_pre_hook(functools.partial(cross, name), prepend=True)
        part.register_forward_hook(functools.partial(cross, None))
    results: list[Any] = []
    module.register_forward_hook(lambda *call: results.append(call[-1]))
    with torch.random.fork_rng(devices=[]):
        _forward(module, inputs, (), layers)
    try:
        uses = layers.carry.found(len(inputs))
    except ValueError as error:
        raise InputError(f"network: {error}") from None
    if type(results[-1]) is tuple and not any(use.size for use in uses):
        raise InputError(
            "network: returns a tuple where [batch, outputs] is due. If that holds a state, only those of "
            "nn.GRU, nn.LSTM, nn.RNN and their cells are carried from step to step"
        )
    return uses, noisy


@torch.no_grad()
def _differs_in_training(module: nn.Module, inputs: Tensor, uses: Uses) -> bool:
    """Whether dropout is on."""
    layers = PerRunLayers(_stream(), inputs, uses)
    _forward(_duplicate(module), inputs, uses, layers)
    return layers.has_dropped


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
def _conduct(module: nn.Module, inputs: Tensor, outputs: int, uses: Uses, judged: bool = False) -> Conduct:
    def attempt(rows: Tensor) -> tuple[Tensor, bool, tuple[str, ...]]:
        tried, layers = _duplicate(module), PerRunLayers(None if judged else _stream(), rows, uses)
        before = {name: (buffer._version, buffer.clone()) for name, buffer in tried.named_buffers()}
        with torch.random.fork_rng(devices=[]):
            generator = torch.get_rng_state()
            result = _forward(tried, rows, uses, layers)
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


def _checked_outputs(result: Head, rows: int, columns: int) -> Tensor:
    outputs, features = result
    if not isinstance(outputs, Tensor) or outputs.shape != (rows, columns):
        found = list(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
        raise InputError(f"network: returns {found} where [batch, outputs] = {[rows, columns]} is due")
    if features is not None and not (isinstance(features, Tensor) and _has_rows(features, rows)):
        raise InputError("network: the features in its Head must be a tensor [batch, features]")
    return outputs


def _has_rows(tensor: Tensor, rows: int) -> bool:
    return tensor.ndim > 1 and len(tensor) == rows


@torch.no_grad()
def _final_layers(
    module: nn.Module, inputs: Tensor, uses: Uses, layers: tuple[Layer, ...]
) -> tuple[tuple[str, ...], bool]:
    """The linear layers that reach the outputs through no other; or that the module gives features itself."""
    final: dict[str, None] = {}

    def note(name: str, _: Any, arguments: tuple[Tensor, ...]) -> None:
        final.update({name: None} if arguments and _has_rows(arguments[0], len(inputs)) else {})

    for layer in layers:
        if layer.is_output and layer.is_linear:
            module.get_submodule(layer.name).register_forward_pre_hook(functools.partial(note, layer.name))
    has_own = _forward(module, inputs, uses).features is not None
    return () if has_own else tuple(final), has_own


@torch.no_grad()
def linear_head(call: ModuleCall, inputs: Tensor) -> tuple[str, ...]:
    """The names of the last layer's weights, if the outputs are linear in them."""
    module, single = call.module, replace(call, copies=1)
    learned, fixed = split_weights(module)
    layers = [
        name for name, part in module.named_modules() if isinstance(part, nn.Linear | Table | WeightedSum)
    ]
    head = tuple(name for name in learned if layers and name.rpartition(".")[0] == layers[-1])
    once, twice = (
        single(fixed | {name: k * (1 + learned[name]) for name in head}, inputs).head.outputs for k in (1, -2)
    )
    return head if torch.allclose(twice, -2 * once, atol=1e-6) else ()
