"""The kernels against autograd: on a GPU where there is one, and otherwise under Triton's interpreter."""

import functools
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.func import functional_call, grad, stack_module_state, vjp, vmap
from torch.fx.experimental.proxy_tensor import make_fx
from torch.utils._pytree import tree_leaves, tree_map

from td_deep.networks.mlp import Perceptron
from td_deep.population.kernels import fused_apply, why_not_fused
from td_deep.population.kernels.plan import Plan

pytest.importorskip("triton")
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # the interpreter overflows in numpy
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def population(sizes, batch, activation="relu", layer_norm=False, runs=2):
    """A module, and each run's weights, inputs and cotangents."""
    torch.manual_seed(0)
    modules = [Perceptron(sizes, activation, layer_norm) for _ in range(runs)]
    weights = {
        name: w.detach() + 0.1 * torch.randn_like(w) for name, w in stack_module_state(modules)[0].items()
    }
    data = (weights, torch.randn(runs, batch, sizes[0]), torch.randn(runs, batch, sizes[-1]))
    return modules[0], tree_map(lambda x: x.to(DEVICE), data)


def outputs_and_gradients(apply):
    def one_run(weights, inputs, cotangents):
        outputs, pull_back = vjp(lambda w: apply(w, inputs), weights)
        return outputs, pull_back(cotangents)[0]

    return one_run


def fused(module, precision="float32"):
    return outputs_and_gradients(fused_apply(module, precision))


def autograd(module):
    return outputs_and_gradients(functools.partial(functional_call, module))


def assert_close(actual, expected, tolerance=2e-5):
    """Non-finite in the same places, and elsewhere within a share of each tensor's largest value."""
    for ours, theirs in zip(tree_leaves(actual), tree_leaves(expected), strict=True):
        assert torch.equal(ours.isfinite(), theirs.isfinite())
        ours, theirs = ours.nan_to_num(0, 0, 0), theirs.nan_to_num(0, 0, 0).to(ours.dtype)
        torch.testing.assert_close(ours, theirs, rtol=0, atol=tolerance * theirs.abs().max().item())


def in_float64(data):
    return tree_map(torch.Tensor.double, data)


@pytest.mark.parametrize(
    ("sizes", "batch", "activation", "layer_norm"),
    [
        ((4, 64, 64, 2), 32, "relu", False),
        ((6, 120, 84, 3), 40, "relu", True),
        ((6, 120, 84, 3), 1, "tanh", True),
        ((1, 128, 1), 17, "tanh", False),
        ((1, 1, 1), 1, "tanh", False),
        ((37, 20, 33, 9, 18), 5, "elu", True),
        ((3, 24, 24, 2), 33, "gelu", False),
        ((3, 24, 24, 2), 16, "silu", True),
    ],
)
def test_matches_autograd(sizes, batch, activation, layer_norm):
    module, data = population(sizes, batch, activation, layer_norm)
    if DEVICE == "cuda" and (reason := why_not_fused(module, batch, torch.float32)):
        pytest.skip(reason)
    assert why_not_fused(module, batch, torch.float32) is None
    assert_close(vmap(fused(module))(*data), vmap(autograd(module))(*in_float64(data)))


@settings(derandomize=True, deadline=None, max_examples=4)
@given(st.lists(st.integers(3, 40), min_size=3, max_size=5), st.integers(1, 40), st.booleans())
def test_matches_autograd_at_any_size_without_vmap(sizes, batch, layer_norm):
    module, data = population(sizes, batch, "tanh", layer_norm, runs=1)
    data = tree_map(lambda x: x[0], data)
    assert_close(fused(module)(*data), autograd(module)(*in_float64(data)))


def test_tf32_has_about_three_digits():
    module, data = population((4, 32, 2), 16, "tanh")
    assert_close(vmap(fused(module, "tf32"))(*data), vmap(autograd(module))(*data), tolerance=1e-2)


@pytest.mark.parametrize("activation", ["tanh", "elu"])
def test_activations_keep_their_digits_near_zero(activation):
    module, (weights, inputs, cotangents) = population((3, 8, 2), 4, activation, runs=1)
    data = ({name: w * ("bias" not in name) for name, w in weights.items()}, 1e-6 * inputs, cotangents)
    assert_close(vmap(fused(module))(*data), vmap(autograd(module))(*in_float64(data)))


@pytest.mark.parametrize("shared", [0, 1, 2], ids=["weights", "inputs", "cotangents"])
def test_an_argument_shared_by_all_runs(shared):
    module, data = population((3, 8, 2), 4)
    data = [tree_map(lambda x: x[0], part) if i == shared else part for i, part in enumerate(data)]
    axes = tuple(None if i == shared else 0 for i in range(3))
    assert_close(vmap(fused(module), axes)(*data), vmap(autograd(module), axes)(*data))


def test_strided_arguments_images_and_nested_vmap():
    module, (weights, inputs, cotangents) = population((6, 8, 2), 4)
    runs_last = tree_map(lambda w: w.movedim(0, -1).contiguous(), weights)
    images = inputs.repeat_interleave(2, dim=2)[..., ::2].unflatten(2, (2, 3))
    several = torch.stack([cotangents, cotangents.flip(1)], dim=-1)

    def both(step):
        return vmap(vmap(step, (None, None, -1)), (-1, 0, 0))(runs_last, images, several)

    assert_close(both(fused(module)), both(autograd(module)))


@pytest.mark.parametrize(
    ("activation", "layer_norm", "batch"), [("relu", False, 1), ("tanh", False, 5), ("relu", True, 5)]
)
def test_overflow_goes_where_autograd_takes_it_and_spares_neighbors(activation, layer_norm, batch):
    module, healthy = population((3, 10, 6, 2), batch, activation, layer_norm, runs=7)
    weights, inputs, cotangents = data = tree_map(torch.clone, healthy)
    inputs[0, 0, 0] = math.inf
    weights["layers.0.weight"][1, 2, 1] = -math.inf
    weights["layers.1.weight"][2, 2, 1] = math.nan
    weights["layers.2.weight"][4, 1, 3] = math.inf
    cotangents[5, 0, 1] = math.inf
    weights["layers.1.bias"][6, 0] = math.inf

    results = vmap(fused(module))(*data)
    expected = vmap(autograd(module))(*data)
    for run in range(7):
        assert_close(*tree_map(lambda x, run=run: x[run], (results, expected)))
    alone = fused(module)(*tree_map(lambda x: x[3], healthy))
    assert all(torch.equal(a[3], b) for a, b in zip(tree_leaves(results), tree_leaves(alone), strict=True))


def test_finite_weights_whose_products_overflow():
    module, (weights, inputs, cotangents) = population((3, 10, 6, 2), 5)
    data = (tree_map(lambda w: 1e15 * w.abs(), weights), inputs.abs(), cotangents.abs())
    results = vmap(fused(module))(*data)
    assert not results[0].isfinite().any()
    assert_close(results, vmap(autograd(module))(*data))


def test_traces_to_one_call_of_each_kernel():
    module, data = population((3, 8, 2), 4, layer_norm=True)
    graph = make_fx(vmap(fused(module)), tracing_mode="fake")(*tree_map(torch.zeros_like, data))
    calls = [node.target for node in graph.graph.nodes if isinstance(node.target, torch._ops.OpOverload)]
    work = [str(call) for call in calls if not call.is_view]
    assert work == ["td_deep.perceptron_forward.default", "td_deep.perceptron_gradient.default"]
    compiled = torch.compile(graph, fullgraph=True, backend="inductor" if DEVICE == "cuda" else "aot_eager")
    assert_close(compiled(*data), vmap(autograd(module))(*data))


def test_other_derivatives_are_errors():
    module, data = population((3, 8, 2), 4)
    weights, inputs, _ = tree_map(lambda x: x[0], data)
    apply = fused_apply(module, "float32")
    with pytest.raises(NotImplementedError, match="inputs"):
        grad(lambda x: apply(weights, x).sum())(inputs)
    first = grad(lambda w: apply(w, inputs).sum())
    with pytest.raises(NotImplementedError, match="backward"):
        grad(lambda w: first(w)["layers.0.weight"].sum())(weights)


@pytest.mark.parametrize(
    ("sizes", "batch", "reason"),
    [
        ((4, 256, 256, 2), 32, "256 units"),
        ((129, 16, 2), 32, "129 units"),
        ((4, 128, 128, 128, 128, 2), 32, "512 padded hidden units"),
        ((4, *[8] * 7, 2), 32, "7 hidden layers"),
        ((4, 8, 2), 1025, "1,025 inputs"),
    ],
)
def test_refuses_what_does_not_fit(sizes, batch, reason):
    assert why_not_fused(Perceptron(sizes, "relu", False), batch, torch.float32).startswith(reason)


def test_refuses_other_networks_and_types():
    assert "network=mlp" in why_not_fused(torch.nn.Linear(4, 2), 32, torch.float32)
    assert "float32" in why_not_fused(Perceptron((4, 8, 2), "relu", False), 32, torch.float64)


def test_the_package_works_without_triton(monkeypatch):
    monkeypatch.setitem(sys.modules, "triton", None)
    assert why_not_fused(Perceptron((4, 8, 2), "relu", False), 32, torch.float32) == "triton is not installed"


def test_compiles_for_a_gpu_within_the_planned_memory():
    """The interpreter accepts code that the compiler does not."""
    command = [sys.executable, Path(__file__).with_name("footprint.py"), "--sizes", "4", "60", "2"]
    printed = subprocess.check_output(
        [*command, "--batch", "40", "--layer-norm"], env=os.environ | {"TRITON_INTERPRET": "0"}, text=True
    )
    kernels = [json.loads(line) for line in printed.splitlines()]
    assert [kernel["kernel"] for kernel in kernels] == ["forward_kernel", "forward_kernel", "gradient_kernel"]
    assert max(kernel["shared"] for kernel in kernels) <= Plan((4, 60, 2), 40, "relu", True).shared_memory
    assert not any(kernel["spilled"] for kernel in kernels)
