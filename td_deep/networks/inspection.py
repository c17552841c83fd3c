"""What a module must be like to serve as a value function, found by trying it."""

import copy

import torch
from torch import Tensor, nn

from td_deep.core.errors import InputError, one_line
from td_deep.networks.function import ModuleCall, split_weights
from td_deep.networks.linear import Table, WeightedSum


@torch.no_grad()
def check_module(module: nn.Module, inputs: Tensor, outputs: int) -> None:
    """Refuse a module whose values would depend on anything but its weights and one observation."""
    module = copy.deepcopy(module)
    if not split_weights(module)[0]:
        raise InputError("network: the module has no trainable parameters")
    buffers = {name: buffer.clone() for name, buffer in module.named_buffers()}
    with torch.random.fork_rng(devices=[]):
        generator = torch.get_rng_state()
        try:
            together = module(inputs)
        except Exception as error:
            raise InputError(
                f"network: fails on inputs of shape {list(inputs.shape)}: {one_line(error)}"
            ) from error
        if not torch.equal(generator, torch.get_rng_state()):
            raise InputError(
                "network: it draws random numbers (dropout?), so a state has no single value to bootstrap "
                "from or to judge; remove the layer, or call .eval() on it"
            )
    if not isinstance(together, Tensor) or together.shape != (len(inputs), outputs):
        found = list(together.shape) if isinstance(together, Tensor) else type(together).__name__
        raise InputError(f"network: returns {found} where [batch, outputs] = {[len(inputs), outputs]} is due")
    changed = [name for name, buffer in module.named_buffers() if not torch.equal(buffer, buffers[name])]
    other_company = module(inputs[[0] + [1] * (len(inputs) - 1)])
    if changed or not torch.allclose(together[0], other_company[0], rtol=1e-4, atol=1e-5, equal_nan=True):
        cause = f"its forward pass changes the buffer {changed[0]}" if changed else "it mixes a batch's rows"
        raise InputError(
            f"network: {cause} (BatchNorm?), so a state's value would depend on what else was sampled; "
            "use LayerNorm, or call .eval() on the layer"
        )


@torch.no_grad()
def linear_head(module: nn.Module, inputs: Tensor) -> tuple[str, ...]:
    """The names of the last layer's weights, if the outputs are linear in them."""
    learned, _ = split_weights(module)
    layers = [
        name for name, part in module.named_modules() if isinstance(part, nn.Linear | Table | WeightedSum)
    ]
    head = tuple(name for name in learned if layers and name.rpartition(".")[0] == layers[-1])
    once, twice = (
        ModuleCall(module)({name: k * (1 + learned[name]) for name in head}, inputs) for k in (1, -2)
    )
    return head if torch.allclose(twice, -2 * once, atol=1e-6) else ()
