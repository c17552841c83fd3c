"""A perceptron's whole forward pass as one Triton kernel, and its whole gradient as another.

A program serves one run, and keeps a tile of that run's batch on chip from the first layer to the last.
`plan` is a `Plan`; `weights` and `gradients` hold pointers in the order of `Perceptron.parameters()`.

A tile is [units, samples]. That makes the weights the left operand of each product, which Hopper's
warp-group instructions share out among warps; the other way around, the kernels spill registers.

Blocks are padded to powers of two. Every block that enters a product or a sum is first set to zero
outside the real units and samples, or its padding would carry 0 * inf = NaN into real results.

The kernels run under Triton's interpreter, and compile for sm_80 and sm_90. They have not run on a GPU.
"""

import triton
import triton.language as tl

from td_deep.population.kernels.activations import activate, activation_gradient


@triton.jit
def _units(plan: tl.constexpr, level: tl.constexpr) -> tl.tuple:
    """A level's padded unit numbers, and which are real. Layer i maps level i to level i + 1."""
    units = tl.arange(0, plan.padded[level])
    return units, units < plan.sizes[level]


@triton.jit
def _cells(samples: tl.tensor, plan: tl.constexpr, level: tl.constexpr) -> tl.tuple:
    """Offsets and mask of a tile in a contiguous [batch, units] array."""
    units, real = _units(plan, level)
    return samples[None, :] * plan.sizes[level] + units[:, None], (samples < plan.batch)[None, :] & real[
        :, None
    ]


@triton.jit
def _matrix(plan: tl.constexpr, layer: tl.constexpr) -> tl.tuple:
    """Offsets and mask of a layer's [outputs, inputs] weights."""
    outputs, real_outputs = _units(plan, layer + 1)
    inputs, real_inputs = _units(plan, layer)
    offsets = outputs[:, None] * plan.sizes[layer] + inputs[None, :]
    return offsets, real_outputs[:, None] & real_inputs[None, :]


@triton.jit
def _load_matrix(weights: tl.tuple, plan: tl.constexpr, layer: tl.constexpr) -> tl.tensor:
    offsets, real = _matrix(plan, layer)
    return tl.load(weights[2 * layer] + offsets, real, other=0.0)


@triton.jit
def _load_vector(pointer: tl.tensor, plan: tl.constexpr, level: tl.constexpr) -> tl.tensor:
    units, real = _units(plan, level)
    return tl.load(pointer + units, real, other=0.0)[:, None]


@triton.jit
def _load_tile(
    pointer: tl.tensor, strides: tl.tuple, samples: tl.tensor, plan: tl.constexpr, level: tl.constexpr
) -> tl.tensor:
    units, _ = _units(plan, level)
    offsets = _run() * strides[0] + samples[None, :] * strides[1] + units[:, None] * strides[2]
    return tl.load(pointer + offsets, _cells(samples, plan, level)[1], other=0.0)


@triton.jit
def _run() -> tl.tensor:
    return tl.program_id(0).to(tl.int64)


@triton.jit
def _of_this_run(pointers: tl.tuple, strides: tl.tuple) -> tl.tuple:
    moved: tl.tuple = ()
    for i in tl.static_range(len(pointers)):
        moved += (pointers[i] + _run() * strides[i],)
    return moved


@triton.jit
def _linear(x: tl.tensor, weights: tl.tuple, plan: tl.constexpr, layer: tl.constexpr) -> tl.tensor:
    matrix = _load_matrix(weights, plan, layer)
    if plan.tile == 1:  # acting: a matrix product would be padded to 16 inputs
        product = tl.sum(matrix * tl.trans(x), 1)[:, None]
    else:
        product = tl.dot(matrix, x, input_precision=plan.dot_precision)
    return product + _load_vector(weights[2 * layer + 1], plan, layer + 1)


@triton.jit
def _mean(x: tl.tensor, real: tl.tensor, count: tl.constexpr) -> tl.tensor:
    return tl.sum(tl.where(real, x, 0.0), 0)[None, :] / count


@triton.jit
def _hidden_layer(
    x: tl.tensor, samples: tl.tensor, weights: tl.tuple, plan: tl.constexpr, layer: tl.constexpr
) -> tl.tuple:
    """The layer's output, its activation's input, and LayerNorm's standard scores and 1 / deviation."""
    _, real = _cells(samples, plan, layer + 1)
    z = _linear(x, weights, plan, layer)
    scores, scale = z, 1.0
    if plan.layer_norm:
        centered = z - _mean(z, real, plan.sizes[layer + 1])
        scale = tl.rsqrt(_mean(centered * centered, real, plan.sizes[layer + 1]) + 1e-5)
        scores = centered * scale
        gain = _load_vector(weights[2 * (plan.layers + layer)], plan, layer + 1)
        z = scores * gain + _load_vector(weights[2 * (plan.layers + layer) + 1], plan, layer + 1)
    return tl.where(real, activate(z, plan), 0.0), z, scores, scale


@triton.jit
def forward_kernel(
    inputs: tl.tensor,
    input_strides: tl.tuple,
    weights: tl.tuple,
    weight_strides: tl.tuple,
    outputs: tl.tensor,
    plan: tl.constexpr,
) -> None:
    """The grid is (runs, tiles)."""
    weights = _of_this_run(weights, weight_strides)
    samples = tl.program_id(1) * plan.tile + tl.arange(0, plan.tile)
    x = _load_tile(inputs, input_strides, samples, plan, 0)
    for layer in tl.static_range(plan.layers - 1):
        x = _hidden_layer(x, samples, weights, plan, layer)[0]
    offsets, real = _cells(samples, plan, plan.layers)
    outputs += _run() * (plan.batch * plan.sizes[plan.layers])
    tl.store(outputs + offsets, _linear(x, weights, plan, plan.layers - 1), real)


@triton.jit
def _accumulate(
    pointers: tl.tensor, term: tl.tensor, real: tl.tensor, tile: tl.tensor, plan: tl.constexpr
) -> None:
    if plan.tiles > 1:
        term += tl.load(pointers, real & (tile > 0), other=0.0)
        tl.debug_barrier()  # several threads may read an element that one of them writes
    tl.store(pointers, term, real)


@triton.jit
def _accumulate_sum(
    pointer: tl.tensor, terms: tl.tensor, tile: tl.tensor, plan: tl.constexpr, level: tl.constexpr
) -> None:
    units, real = _units(plan, level)
    _accumulate(pointer + units, tl.sum(terms, 1), real, tile, plan)


@triton.jit
def _backpropagate(
    x: tl.tensor,
    cotangent: tl.tensor,
    samples: tl.tensor,
    tile: tl.tensor,
    weights: tl.tuple,
    gradients: tl.tuple,
    plan: tl.constexpr,
    layer: tl.constexpr,
) -> tl.tensor:
    """Write the gradients from `layer` on, given its input. Gives the cotangent of its linear part.

    The recursion unrolls when compiled: activations on the way in, cotangents on the way out.
    """
    dz = cotangent
    if layer < plan.layers - 1:
        _, real = _cells(samples, plan, layer + 1)
        y, z, scores, scale = _hidden_layer(x, samples, weights, plan, layer)
        above = _backpropagate(y, cotangent, samples, tile, weights, gradients, plan, layer + 1)
        dy = tl.dot(
            tl.trans(_load_matrix(weights, plan, layer + 1)), above, input_precision=plan.dot_precision
        )
        dz = tl.where(real, activation_gradient(dy, z, y, plan), 0.0)
        if plan.layer_norm:
            gain: tl.constexpr = 2 * (plan.layers + layer)
            width: tl.constexpr = plan.sizes[layer + 1]
            _accumulate_sum(gradients[gain], tl.where(real, dz * scores, 0.0), tile, plan, layer + 1)
            _accumulate_sum(gradients[gain + 1], dz, tile, plan, layer + 1)
            dscores = dz * _load_vector(weights[gain], plan, layer + 1)
            dscores -= _mean(dscores, real, width) + scores * _mean(dscores * scores, real, width)
            dz = tl.where(real, dscores * scale, 0.0)
    offsets, in_matrix = _matrix(plan, layer)
    dmatrix = tl.dot(dz, tl.trans(x), input_precision=plan.dot_precision)
    _accumulate(gradients[2 * layer] + offsets, dmatrix, in_matrix, tile, plan)
    _accumulate_sum(gradients[2 * layer + 1], dz, tile, plan, layer + 1)
    return dz


@triton.jit
def gradient_kernel(
    inputs: tl.tensor,
    input_strides: tl.tuple,
    cotangents: tl.tensor,
    cotangent_strides: tl.tuple,
    weights: tl.tuple,
    weight_strides: tl.tuple,
    gradients: tl.tuple,
    gradient_strides: tl.tuple,
    plan: tl.constexpr,
) -> None:
    """The grid is (runs,). Tiles are summed in order, with no atomics, so that a rerun gives the same bits.

    Activations are computed again, which moves less memory than saving them in the forward pass.
    """
    weights = _of_this_run(weights, weight_strides)
    gradients = _of_this_run(gradients, gradient_strides)
    for tile in tl.range(plan.tiles, disable_licm=True):
        samples = tile * plan.tile + tl.arange(0, plan.tile)
        x = _load_tile(inputs, input_strides, samples, plan, 0)
        cotangent = _load_tile(cotangents, cotangent_strides, samples, plan, plan.layers)
        _backpropagate(x, cotangent, samples, tile, weights, gradients, plan, 0)
        tl.debug_barrier()  # the next tile reads what this one wrote
