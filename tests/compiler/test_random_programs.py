"""Ordering, fusion, skipping, writing in place and barriers, on programs that no one designed."""

import random

import pytest
import torch

from tests.compiler.emulator import Emulated
from tests.compiler.harness import MACHINES, assert_same_bits, copies, run_natively


def state(chance):
    m, n = (chance.choice([2, 3, 8, 17, 32, 48]) for _ in range(2))
    generator = torch.Generator().manual_seed(chance.getrandbits(31))
    shapes = [(m, n), (m, n), (n, m), (n, n), (m,), (n,), (), (), (m, n)]
    leaves = {f"x{i}": torch.randn(shape, generator=generator) for i, shape in enumerate(shapes)}
    return leaves | {"rows": torch.randint(m, (m,), generator=generator)}


def program(seed, leaves):
    chance, ring, rows = random.Random(seed), leaves["x8"], leaves["rows"]
    changed = {path: leaves[path] for path in list(leaves)[:8]}
    pool = [*changed.values(), ring * 1]
    flag = leaves["x6"] > 0

    def like(shape):
        return chance.choice([x for x in pool if x.shape == shape])

    def written(x):
        y = x + 1
        y[..., ::2].mul_(0.5) if y.ndim else y.mul_(0.5)
        return y

    def stored(_):
        before = ring + 1
        ring.index_put_((rows[:1],), like(ring.shape)[-1:] * 2)
        return before - ring

    anything = [
        lambda x: (x * like(x.shape)).tanh(),
        lambda x: x - like(x.shape) * like(()),
        lambda x: torch.where(flag, x, like(x.shape)),
        lambda x: x.mean(),
        written,
        stored,
    ]
    matrices = [
        lambda x: x.T,
        lambda x: (x @ chance.choice([y for y in (*pool, x.T) if y.shape[:1] == x.shape[1:]]) / 8).tanh(),
        lambda x: x.mean(chance.randrange(2)),
        lambda x: x - x.amax(chance.randrange(2), True),
        lambda x: x[rows % len(x)],
        lambda x: x.flip(0).cumsum(1) / 9,
        lambda x: torch.cat([x[1:], like(x.shape)[:1]]),
        lambda x: x.reshape(x.shape[::-1]),
        lambda x: x[chance.randrange(len(x))],
    ]
    for _ in range(40):
        x = chance.choice(pool)
        pool.append(chance.choice(anything + matrices * (x.ndim == 2))(x))
    outputs = {path: like(old.shape) for path, old in changed.items()}
    return {
        p: torch.where(flag, new, changed[p]) if chance.random() < 0.4 else new for p, new in outputs.items()
    }


@pytest.mark.parametrize(
    "seed", [*range(6), *(pytest.param(s, marks=pytest.mark.slow) for s in range(6, 60))]
)
def test_both_machines_compute_what_pytorch_does(seed):
    leaves = state(random.Random(seed))
    due = copies(leaves)
    due |= program(seed, due)
    Emulated.backward = seed % 2 == 1
    (on_cpu, _), (on_gpu, _) = (run_natively(lambda t: program(seed, t), leaves, m) for m in MACHINES)
    torch.testing.assert_close(on_cpu, due, rtol=1e-3, atol=1e-3)
    assert_same_bits(on_gpu, on_cpu)
