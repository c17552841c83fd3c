import pytest
import torch
from torch.nn.functional import linear

from td_deep.metrics.tangent_kernel import lone_layers, tangent_kernel

MIDDLES = {
    "plain": lambda h, w: linear(h, w),
    "tied": lambda h, w: linear(linear(h, w).tanh(), w),
    "also read": lambda h, w: linear(h, w) / w.norm(),
    "several rows": lambda h, w: linear(torch.stack([h, h * h]), w).sum(0),
    "its own vmap": lambda h, w: torch.vmap(lambda row: linear(row, w))(torch.stack([h, h * h])).sum(0),
}


@pytest.mark.parametrize("kind", MIDDLES)
def test_it_is_the_jacobian_times_its_transpose(kind):
    generator = torch.Generator().manual_seed(0)
    shapes = {"first": (4, 3), "bias": (4,), "middle": (4, 4), "last": (2, 4), "inputs": (6, 3)}
    weights = {name: torch.randn(shape, generator=generator).double() for name, shape in shapes.items()}
    inputs, actions = weights.pop("inputs"), torch.tensor([0, 1, 1, 0, 1, 0])

    def value(w, observation, action):
        hidden = MIDDLES[kind](linear(observation, w["first"], w["bias"]).tanh(), w["middle"])
        return (linear(hidden.tanh(), w["last"]) * (torch.arange(2) == action)).sum()

    gradients = [torch.func.grad(value)(weights, *sample) for sample in zip(inputs, actions, strict=True)]
    jacobian = torch.stack([torch.cat([part.flatten() for part in each.values()]) for each in gradients])
    lone = lone_layers(value, weights, inputs[0], actions[0])
    assert lone == {"first", "last"} | ({"middle"} if kind == "plain" else set())
    torch.testing.assert_close(
        tangent_kernel(value, weights, inputs, actions, 4, lone), jacobian @ jacobian[:4].T
    )
