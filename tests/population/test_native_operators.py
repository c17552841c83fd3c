"""Generated code against PyTorch, operation by operation."""

import llvmlite.binding as llvm
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from td_deep.core.recursion import discounted_sum
from td_deep.population.native.operators import OPERATORS
from td_deep.population.native.program import Program
from td_deep.population.native.trace import Unsupported, trace

NAN, INF = float("nan"), float("inf")


def run_natively(function, leaves, examples=None):
    """The leaves after `function`'s results have replaced them, and whether there was a fault."""
    program = Program([trace(function, examples or leaves, OPERATORS)])
    state = {path: leaf.clone(memory_format=torch.contiguous_format)[None] for path, leaf in leaves.items()}
    scratch = torch.empty(program.scratch_bytes, dtype=torch.uint8)
    fault = program.run(program.addresses(state, scratch), b"\0", 0)
    return {path: leaf[0] for path, leaf in state.items()}, fault


def assert_agrees(function, *inputs, **tolerance):
    """`function` gives a list of tensors."""
    expected = function(*inputs)
    leaves = {f"in{i}": x for i, x in enumerate(inputs)} | {
        f"out{i}": torch.zeros_like(y) for i, y in enumerate(expected)
    }

    def traced(leaves):
        return {f"out{i}": y for i, y in enumerate(function(*(leaves[f"in{i}"] for i in range(len(inputs)))))}

    results, fault = run_natively(traced, leaves)
    assert not fault
    for i, y in enumerate(expected):
        torch.testing.assert_close(
            results[f"out{i}"], y, equal_nan=True, msg=lambda text, i=i: f"result {i}: {text}", **tolerance
        )


def normal(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_float_formulas_on_ordinary_and_special_numbers(dtype):
    numbers = torch.tensor(
        [-INF, -7.5, -2.5, -1, -1e-9, 0, 1e-9, 0.5, 1, 2.5, 3, 1e30, INF, NAN], dtype=dtype
    )

    def formulas(a, b):
        unary = [
            a.abs(),
            -a,
            a.sqrt(),
            a.rsqrt(),
            a.exp(),
            a.expm1(),
            a.log(),
            a.tanh(),
            a.erf(),
            a.sigmoid(),
        ]
        unary += [
            a.relu(),
            a.floor(),
            a.round(),
            a.sign(),
            a.isnan(),
            a.reciprocal(),
            a**2,
            a**1.5,
            1 - a,
            a.bool(),
        ]
        binary = [a + b, a - 2 * b, a * b, a / b, a.maximum(b), a.minimum(b), a.clamp(min=b), a.clamp(-1, 2)]
        return [*unary, *binary, a == b, a != b, a < b, a >= b, torch.where(a > 0, b, 3), a.clamp(-9, 9) % 2]

    assert_agrees(formulas, numbers[:, None], numbers)


def test_float32_exponentials_are_accurate_over_their_whole_range():
    sizes = torch.logspace(-30, 2.2, 20_000)
    x = torch.cat([-sizes, sizes])
    assert_agrees(lambda x: [x.exp(), x.expm1(), x.tanh(), x.sigmoid()], x, rtol=5e-7, atol=1e-37)
    assert_agrees(lambda x: [x.erf()], x, rtol=0, atol=6e-7)


@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.uint8])
def test_integer_formulas(dtype):
    numbers = torch.tensor([-200, -7, -1, 1, 2, 3, 7, 8, 64, 100]).to(dtype)

    def formulas(a, b):
        bits = [a & b, a | b, a ^ b, ~a, a << b.abs(), a >> b.abs(), a >> 2]
        return [
            *bits,
            a + b,
            a * b,
            a // b,
            a % b,
            a / b,
            a.abs(),
            a.maximum(b),
            a < b,
            a.float(),
            a > 2.5,
            (a > 0) + (b > 0),
        ]

    assert_agrees(formulas, numbers[:, None], numbers)


@settings(max_examples=12)
@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 140), st.booleans(), st.booleans())
def test_matrix_products_of_any_shape_and_layout(rows, inner, columns, flip_left, flip_right):
    left = normal(*((inner, rows) if flip_left else (rows, inner)), dtype=torch.float32)
    right = normal(*((columns, inner) if flip_right else (inner, columns)), dtype=torch.float32)

    def products(a, b):
        a, b = a.T if flip_left else a, b.T if flip_right else b
        return [a @ b, a[:1] @ b, a @ b[:, :1], a.double() @ b.double(), b.T + 1]

    assert_agrees(products, left, right, rtol=1e-4, atol=1e-4)


@pytest.mark.skipif(not llvm.get_host_cpu_features().get("avx512f"), reason="the other tests cover it")
def test_matrix_products_on_a_processor_with_narrower_vectors(monkeypatch):
    features = llvm.get_host_cpu_features()
    features.update({name: False for name in features if name.startswith(("avx512", "avx10"))})
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: features)
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: "haswell")
    assert_agrees(lambda a, b: [a @ b.T, (a.float() @ b.T.float()).tanh()], normal(21, 9), normal(47, 9))


@settings(max_examples=6)
@given(st.tuples(*[st.integers(1, 9)] * 3), st.integers(0, 2))
def test_reductions_and_views(shape, dim):
    def operations(x):
        ties = torch.where(x > 1.5, NAN, x.round())
        reduced = [
            x.sum(),
            x.sum(dim),
            x.mean((0, 2)),
            ties.amax(dim),
            ties.amin(dim, True),
            (x > 0).any(dim),
            (x > 0).all(),
        ]
        searched = [
            ties.argmax(dim),
            ties.argmin(dim),
            x.cumsum(dim),
            x.cumprod(dim),
            (x > 0).sum(dim),
            x.softmax(dim),
        ]
        moved = [
            x.permute(2, 0, 1).reshape(-1),
            x.flip(dim),
            (x + 1).roll(-2, dim),
            x[:, ::2, -1],
            x.unfold(0, 1, 2),
        ]
        return [*reduced, *searched, *moved, torch.cat([x, 2 * x], dim), torch.stack(x.unbind(dim), -1)]

    assert_agrees(operations, normal(*shape))


def test_indexing_with_repeats_negatives_and_gaps():
    def operations(x, i):
        j = i.abs()[:, None].expand(-1, 3)
        read = [
            x[i],
            x[:, i],
            x[i, :, i],
            x[i[:, None], i],
            x[..., 0].gather(0, j),
            x.index_select(1, i.abs()),
        ]
        return [*read, x.index_put((i, i), x[0, 0], accumulate=True), x[0].scatter_add(0, j, x[1, :4, :3])]

    assert_agrees(operations, normal(5, 4, 6), torch.tensor([2, -1, 0, 2]))


def test_gradients_of_layers():
    def gradients(x, w):
        def loss(w):
            hidden = functional.layer_norm(x @ w, (9,))
            mixed = functional.gelu(hidden) + functional.elu(hidden) + functional.leaky_relu(hidden)
            return (mixed[:, 1:4].log_softmax(-1) * functional.silu(hidden[:, :1])).sum() + hidden[
                0
            ].relu().sum()

        return [torch.func.grad(loss)(w)]

    assert_agrees(gradients, normal(11, 5), normal(5, 9))


def test_a_discounted_sum_reads_nothing_after_a_zero_carry():
    terms, carries = torch.tensor([[1, 2, NAN], [1, 2, 4]]), torch.tensor([[0.5, 0, NAN], [0.5, 0.5, 9]])
    assert discounted_sum(terms, carries).tolist() == [2, 3]
    assert_agrees(lambda a, b: [discounted_sum(a, b)], terms, carries)


def test_outputs_read_the_inputs_that_they_replace():
    def swap(leaves):
        before = leaves["ring"] * 2
        leaves["ring"].index_put_((torch.tensor([1]),), leaves["a"][:1])
        return {"a": leaves["b"].flip(0), "b": leaves["a"], "c": before + leaves["ring"]}

    rows = {name: torch.tensor([1.0, 2, 3]) * 10**i for i, name in enumerate(["a", "b", "c", "ring"])}
    after, _ = run_natively(swap, rows)
    expected = {"a": [30, 20, 10], "b": [1, 2, 3], "c": [3000, 4001, 9000], "ring": [1000, 1, 3000]}
    assert {name: row.tolist() for name, row in after.items()} == expected


@pytest.mark.parametrize(
    ("index", "divisor", "faults"), [(2, 1, False), (3, 1, True), (-4, 1, True), (0, 0, True)]
)
def test_what_pytorch_would_raise_is_a_fault_not_a_crash(index, divisor, faults):
    def leaves(index, divisor):
        return {"x": torch.arange(3), "i": torch.tensor([index]), "d": torch.tensor([divisor])}

    _, fault = run_natively(lambda t: {"i": t["x"][t["i"]] // t["d"]}, leaves(index, divisor), leaves(0, 1))
    assert fault == faults


def write_through_a_view(x):
    y = x + 1
    y[:1].mul_(2)
    return y


@pytest.mark.parametrize(
    "function",
    [lambda x: x.sort().values, lambda x: x * x.sum().item(), torch.rand_like, write_through_a_view],
)
def test_what_cannot_be_generated_is_refused_not_guessed(function):
    with pytest.raises(Unsupported):
        trace(lambda leaves: {"x": function(leaves["x"])}, {"x": torch.ones(3)}, OPERATORS)
