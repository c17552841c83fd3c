import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import nn

from td_deep.agent.networks.base import Sizes
from td_deep.agent.networks.conv import Conv
from td_deep.core.errors import InputError

SCREEN = Sizes((10, 10, 4), 3, None)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(st.integers(4, 9), st.integers(4, 9), st.integers(1, 5), st.integers(1, 4), st.booleans())
def test_matches_conv2d(rows, columns, colors, kernel, layer_norm):
    torch.manual_seed(0)
    network = (
        Conv(5, kernel, 7, layer_norm=layer_norm).build(Sizes((rows, columns, colors), 3, None)).double()
    )
    convolution = nn.Conv2d(colors, 5, kernel)
    convolution.weight.data = network.filters.weight.reshape(5, kernel, kernel, colors).permute(0, 3, 1, 2)
    convolution.bias.data = network.filters.bias
    images = torch.randn(2, rows, columns, colors, dtype=torch.float64)

    def activate(values):
        return (nn.functional.layer_norm(values, values.shape[1:]) if layer_norm else values).relu()

    maps = activate(convolution(images.permute(0, 3, 1, 2))).permute(0, 2, 3, 1)
    torch.testing.assert_close(network(images), network.output(activate(network.hidden(maps.flatten(1)))))


def test_the_defaults_are_minatars_network_with_the_output_layer_last():
    layers = [layer for layer in Conv().build(SCREEN).modules() if isinstance(layer, nn.Linear)]
    assert [tuple(layer.weight.shape) for layer in layers] == [(16, 36), (128, 1024), (3, 128)]


def test_gradients_batch_over_runs():
    torch.manual_seed(0)
    networks = [Conv(channels=2, width=4).build(SCREEN) for _ in range(3)]
    images = torch.randn(3, 5, 10, 10, 4)

    def total(weights, inputs):
        return torch.func.functional_call(networks[0], weights, inputs).sum()

    gradients = torch.func.vmap(torch.func.grad(total))(torch.func.stack_module_state(networks)[0], images)
    networks[1](images[1]).sum().backward()
    torch.testing.assert_close(gradients["filters.weight"][1], networks[1].filters.weight.grad)


def test_refuses_inputs_that_are_no_images():
    with pytest.raises(InputError, match=r"^network: conv needs images.*\[4\]"):
        Conv().build(Sizes((4,), 2, None))


def test_refuses_a_kernel_larger_than_the_image():
    with pytest.raises(InputError, match=r"^network\.kernel: 11"):
        Conv(kernel=11).build(SCREEN)
