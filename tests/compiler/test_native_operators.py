"""Generated code against PyTorch, operation by operation. The GPU's must have the CPU's bits."""

import math
import operator

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from td_deep.compiler.cpu.machine import Processor
from td_deep.compiler.graph import Unsupported
from td_deep.compiler.operators import OPERATORS, Kind
from td_deep.compiler.trace import trace
from td_deep.core.recursion import discounted_sum
from tests.compiler.emulator import Emulated
from tests.compiler.harness import MACHINES, assert_agrees, run_natively

NAN, INF = math.nan, math.inf
SPECIAL = [-INF, -7.5, -2.5, -1, -1e-9, -0.0, 0, 1e-9, 0.5, 1, 2.5, 3, 1e12, 1e30, INF, NAN]


def normal(*shape, dtype=torch.float64):
    return torch.randn(shape, dtype=dtype, generator=torch.Generator().manual_seed(sum(shape)))


FLOATS = pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
ELEMENTARY = "exp expm1 log log1p log2 log10 tanh erf sigmoid sin cos atan sinh cosh"


@FLOATS
def test_functions_of_one_ordinary_or_special_number(dtype):
    names = f"""{ELEMENTARY} exp2 tan asin acos atanh abs neg sqrt rsqrt relu floor ceil trunc round sign
        isnan isinf isfinite reciprocal square bool logical_not nan_to_num frac"""
    layers = "softplus elu gelu silu leaky_relu hardtanh logsigmoid mish relu6 softsign selu"

    def formulas(a):
        angle = torch.where(a == 1e30, 1, a)  # past the range of sin and cos
        results = [getattr(angle if name in ("sin", "cos", "tan") else a, name)() for name in names.split()]
        results += [getattr(functional, name)(a.clamp(-1e12, 1e12)) for name in layers.split()]
        return [*results, *(a**n for n in (0, 1, 2, 3, 4, 1.5, -1, -2)), 2**a, 1 - a, a.clamp(-1, 2), a % 2]

    assert_agrees(formulas, torch.tensor(SPECIAL, dtype=dtype))


@FLOATS
def test_functions_of_two_ordinary_or_special_numbers(dtype):
    def formulas(a, b):
        mild = torch.where(a == 1e30, 77, a)  # PyTorch's own vector code overflows in a / b
        arithmetic = [a + b, a - 2 * b, a * b, a / b, a**b, mild // b, mild % b, mild.fmod(b), a.atan2(b)]
        others = [a.div(b, rounding_mode="trunc"), a.maximum(b), a.minimum(b), a.clamp(min=b), a.logaddexp(b)]
        return [
            *arithmetic,
            *others,
            a == b,
            a != b,
            a < b,
            a >= b,
            torch.where(a > 0, b, 3),
            a.logical_and(b),
        ]

    numbers = torch.tensor(SPECIAL, dtype=dtype)
    assert_agrees(formulas, numbers[:, None], numbers)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, known in OPERATORS.items() if known.kind is Kind.POINTWISE])
def test_every_pointwise_overload(name):
    op = operator.attrgetter(name)(torch.ops)
    wanted = [a for a in op._schema.arguments if not a.has_default_value() or a.name == "min"]
    whole = "bitwise" in name or "shift" in name

    def call(*tensors):
        def argument(place, a):
            if a.name in ("condition", "mask", "pred"):
                return tensors[2] > 0
            if a.name == "value" and "Tensor" in str(a.type):
                return tensors[0][3, 0]
            others = {"rounding_mode": "floor", "dtype": torch.float64}
            return tensors[place] if "Tensor" in str(a.type) else others.get(a.name, 3)

        given = {a.name: argument(place, a) for place, a in enumerate(wanted)}
        positional = [given.pop(a.name) for a in wanted if not a.kwarg_only]
        return [op(*positional, **given)]

    numbers = torch.tensor([-9, -1, 0, 1, 2, 63, 64] if whole else [x for x in SPECIAL if x != 1e30])
    rows, columns = (grid.contiguous() for grid in torch.meshgrid(numbers, numbers, indexing="ij"))
    assert_agrees(call, rows, columns, columns.roll(3))


@FLOATS
def test_elementary_functions_are_accurate_over_their_whole_range(dtype):
    sizes = torch.cat(
        [torch.logspace(-30, 1.9, 3000), torch.linspace(0.5, 2, 999), torch.logspace(2, 14, 97)]
    )
    x, unit = torch.cat([-sizes, sizes]).to(dtype), torch.finfo(dtype).eps

    def functions(x):
        return [
            *(getattr(x, name)() for name in ELEMENTARY.split() if name != "erf"),
            0.999 ** x.abs(),
            x**1.7,
        ]

    assert_agrees(functions, x, rtol=4 * unit, atol=1e-37)
    assert_agrees(lambda x: [x.erf()], x, rtol=16 * unit, atol=0)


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
            a ** b.abs().clamp(max=39),
            a**2,
            a.div(b, rounding_mode="trunc"),
            a.maximum(b),
            a < b,
            a.float(),
            a > 2.5,
            (a > 0) + (b > 0),
        ]

    assert_agrees(formulas, numbers[:, None], numbers)


@settings(max_examples=6)
@given(st.integers(1, 70), st.integers(1, 70), st.integers(1, 140), st.booleans(), st.booleans())
@pytest.mark.ci
def test_matrix_products_of_any_shape_and_layout(rows, inner, columns, flip_left, flip_right):
    left = normal(*((inner, rows) if flip_left else (rows, inner)), dtype=torch.float32)
    right = normal(*((columns, inner) if flip_right else (inner, columns)), dtype=torch.float32)

    def products(a, b):
        a, b = a.T if flip_left else a, b.T if flip_right else b
        return [a @ b, a[:1] @ b, a @ b[:, :1], a.double() @ b.double(), b.T + 1]

    assert_agrees(products, left, right, rtol=1e-4, atol=1e-4)


def test_products_that_are_batched_empty_or_of_integers():
    def products(a, b):
        whole = (a[0] * 9).long() @ (b[0] * 9).long()
        return [a @ b, a[0, :, :0] @ b[0, :0], whole, a[0] @ b[0, :, 0], torch.einsum("bij,bjk->ik", a, b)]

    assert_agrees(products, normal(3, 10, 5), normal(3, 5, 12))


@pytest.mark.parametrize(("rows", "inner", "columns"), [(32, 64, 64), (19, 21, 35), (120, 32, 84)])
def test_tensor_cores_are_as_accurate_as_tf32(rows, inner, columns):
    left, right = normal(rows, inner, dtype=torch.float32), normal(inner, columns, dtype=torch.float32)
    rounded = [((x.view(torch.int32) + 4096) & -8192).view(torch.float32) for x in (left, right)]
    leaves = {"a": left, "b": right, "c": torch.zeros(rows, columns), "d": torch.zeros(columns, rows)}

    def products(t):
        return {"c": (t["a"] @ t["b"]).relu(), "d": t["b"].T @ t["a"].T}

    results, _ = run_natively(products, leaves, Emulated(tf32=True))
    exact = left @ right
    rounding = (
        rounded[0] @ rounded[1] - exact
    ).norm()  # to the nearest; cutting digits off gives 2.6 times this
    assert rounding / 2 < (results["d"].T - exact).norm() < 1.25 * rounding
    torch.testing.assert_close(results["c"], results["d"].T.relu())


@pytest.mark.parametrize("shape", [(5,), (3, 13), (40, 3), (33, 70), (2, 600)])
@pytest.mark.filterwarnings("ignore:var")
@pytest.mark.ci
def test_sums_and_orders_with_ties_infinities_and_nan(shape):
    def operations(x):
        odd = torch.where(x > 2, NAN, torch.where(x < -1.5, -INF, x.round()))
        sums = [
            x.sum(),
            x.sum(0),
            x.sum(-1),
            x.var(-1),
            x.std(),
            x[..., :1].var(-1),
            odd.sum(-1),
            odd.logsumexp(-1),
        ]
        best = [*odd.max(-1), *odd.min(0), odd.max(), odd.argmin(), odd.median(-1).values, x.norm(dim=-1)]
        ordered = [*odd.sort(stable=True), *odd.sort(dim=0, descending=True, stable=True), *x.topk(2)]
        return [*sums, *best, *ordered, torch.bucketize(x, torch.linspace(-1, 1, 5, dtype=x.dtype))]

    assert_agrees(operations, normal(*shape))


def test_splitting_padding_and_writing_in_place():
    def operations(x):
        y, z, w = x + 1, x.clone(), x.new_zeros(6, 8)
        row = y[1]
        y[:2].mul_(2).clamp_(-1, 1)
        y.T[3] = 7
        z[z > 1] = 0
        z += z.flip(0)
        w[:, ::2] = x[:, :4]
        w.masked_fill_(x < 0, 5).unsqueeze_(0)
        constant = torch.tensor([1.0, 2.0], dtype=x.dtype)
        constant *= 3
        changed = [y, row * 1, z, w, constant + x[0, 0], x.relu().logical_not_(), x.float().add_(x)]
        padded = [functional.pad(x, (1, 2, -1, 3), value=4), functional.pad(x[None], (2, 1), "replicate")]
        built = [
            x.repeat(2, 1, 3),
            x.tril(),
            x.diagonal(1),
            x.roll(3),
            torch.eye(6, 8) * x,
            x.round(decimals=1),
        ]
        return [
            *changed,
            *x.chunk(3, 1),
            *x.split([1, 5]),
            *padded,
            *built,
            torch.vmap(functional.one_hot, (0, None))(x.argmax(1), 8),
        ]

    assert_agrees(operations, normal(6, 8))


@pytest.mark.parametrize("options", [{}, {"stride": 2, "padding": 1, "groups": 2}, {"dilation": (2, 1)}])
@pytest.mark.ci
def test_convolutions_pooling_and_their_gradients(options):
    def gradients(*inputs):
        def loss(images, weight, bias):
            maps = functional.conv2d(images, weight, bias, **options)
            return (
                functional.max_pool2d(maps, 2).square().sum()
                + functional.avg_pool2d(maps, 2, 1).square().sum()
            )

        return [loss(*inputs), *torch.func.grad(loss, (0, 1, 2))(*inputs)]

    assert_agrees(gradients, normal(3, 4, 7, 6), normal(6, 4 // options.get("groups", 1), 3, 2), normal(6))


def test_the_rarer_forms_of_views_reductions_and_constants():
    aten, prims = torch.ops.aten, torch.ops.prims

    def operations(x, i):
        lone, signs = x[None], x > 0
        views = [aten._unsafe_view(x * 1, [-1]), aten._reshape_alias(x, [2, 8], [8, 1]), aten.alias(x), x.t()]
        views += [lone.squeeze(), lone.squeeze((0,)), x.view(torch.int64), x.as_strided((3, 3), (1, 2), 1)]
        views += [prims.view_of(x), prims.squeeze(lone, [0]), prims.split_dim(x, 0, 2), prims.rev(x, [1])]
        views += [prims.collapse_view(x, 0, 1), prims.transpose(x, [1, 0]), prims.cat([x, x], 1)]
        views += [prims.broadcast_in_dim(x, [4, 2, 4], [0, 2]), aten._unsafe_index(x, [i])]
        totals = [reduction(x, [1]) for reduction in (prims.sum, prims.prod, prims.amax, prims.amin)]
        totals += [
            x.prod(),
            x.prod(1),
            x.min(),
            signs.any(),
            signs.any((0, 1)),
            signs.all(0),
            signs.all((0, 1)),
        ]
        changed = [x.scatter(1, i[None], 5), x.scatter(0, i[None], x), aten._unsafe_index_put(x, [i], x[0])]
        changed += [x.slice_scatter(x[:1], 0, 2, 3), x.select_scatter(x[0], 1, 2), x.diagonal_scatter(x[0])]
        changed += [aten.diagonal_backward(x[0], [4, 4], 0, 0, 1), aten._index_put_impl(x, [i], x[1])]
        made = [
            torch.ones(2),
            torch.ones_like(x),
            x.new_ones(3),
            torch.full((2,), 3),
            torch.full_like(x, INF),
        ]
        made += [torch.zeros(2), aten.zero(x), aten.fill(x, 2), torch.arange(2, 5), torch.arange(0, 1, 0.25)]
        made += [new.fill_(1) for new in (torch.empty(2), x.new_empty(2), torch.empty_like(x))]
        made += [new.fill_(1) for new in (torch.empty_strided([2], [1]), x.new_empty_strided([2], [1]))]
        return [*views, *totals, *changed, *made, aten._efficientzerotensor([2]) + 1]

    x = normal(4, 4)
    x[0] = torch.tensor([0, INF, -INF, NAN])
    assert_agrees(operations, x, torch.tensor([2, 0]))


def test_gradients_of_what_rules_commonly_use():
    def gradients(x, y):
        def loss(x):
            losses = (
                functional.mse_loss,
                functional.smooth_l1_loss,
                functional.huber_loss,
                functional.l1_loss,
            )
            parts = [function(x, y) for function in losses] + [functional.cross_entropy(x, y.argmax(1))]
            parts += [
                x.max(1).values,
                x.sort().values[:, 1],
                x.topk(2).values,
                functional.softplus(x),
                x.std(0),
            ]
            parts += [x.chunk(2, 1)[1].square().log1p(), functional.pad(x, (1, 1)), functional.normalize(x)]
            parts += [x.softmax(1) * y, x.cumsum(1), x.logsumexp(1), x.minimum(y), x.clamp(-1, 1).tanh()]
            parts += [functional.embedding(y.argmax(0), x), functional.group_norm(x, 2) * y, x.lerp(y, 0.3)]
            return sum(part.square().sum() for part in parts)

        return [loss(x), torch.func.grad(loss)(x)]

    assert_agrees(gradients, normal(9, 6), normal(6, 10)[:, 1:].T.contiguous())


@settings(max_examples=4)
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


@pytest.mark.parametrize("machine", MACHINES)
def test_outputs_read_the_inputs_that_they_replace(machine):
    def swap(leaves):
        before = leaves["ring"] * 2
        leaves["ring"].index_put_((torch.tensor([1]),), leaves["a"][:1])
        return {"a": leaves["b"].flip(0), "b": leaves["a"], "c": before + leaves["ring"]}

    rows = {name: torch.tensor([1.0, 2, 3]) * 10**i for i, name in enumerate(["a", "b", "c", "ring"])}
    after, _ = run_natively(swap, rows, machine)
    expected = {"a": [30, 20, 10], "b": [1, 2, 3], "c": [3000, 4001, 9000], "ring": [1000, 1, 3000]}
    assert {name: row.tolist() for name, row in after.items()} == expected


@pytest.mark.parametrize(
    ("index", "divisor", "faults"), [(2, 1, False), (3, 1, True), (-4, 1, True), (0, 0, True)]
)
def test_what_pytorch_would_raise_is_a_fault_not_a_crash(index, divisor, faults):
    def leaves(index, divisor):
        return {"x": torch.arange(3), "i": torch.tensor([index]), "d": torch.tensor([divisor])}

    def divide(t):
        return {"i": t["x"][t["i"]] // t["d"]}

    for machine in MACHINES:
        assert run_natively(divide, leaves(index, divisor), machine, leaves(0, 1))[1] == faults


def test_work_for_a_change_that_is_not_due_is_skipped():
    """The index is out of range, which only a loop that runs can notice."""

    def change(t):
        return {"w": torch.where(t["due"], (t["w"][t["i"]] @ t["w"]).tanh(), t["w"])}

    def leaves(due, index):
        return {"w": normal(8, 8), "i": torch.full((8,), index), "due": torch.tensor(due)}

    for due in (False, True):
        assert (
            run_natively(
                lambda t: change(t | {"due": ~~t["due"]}), leaves(due, 9), Processor.here(), leaves(due, 0)
            )[1]
            == due
        )


@torch.library.custom_op("elsewhere::relu", mutates_args=())
def named_like_relu(x: torch.Tensor) -> torch.Tensor:
    return x + 1


COUNTER = torch.zeros(3)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x * x.sum().item(),
        torch.rand_like,
        named_like_relu,
        lambda x: x + COUNTER.add_(1),
        torch.lgamma,
    ],
)
def test_what_cannot_be_generated_is_refused_not_guessed(function):
    with pytest.raises(Unsupported):
        trace(lambda leaves: {"x": function(leaves["x"])}, {"x": torch.ones(3)}, OPERATORS)
