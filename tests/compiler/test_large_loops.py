"""Large loops are cut into chunks, for any core to take. That changes no bit."""

import pytest
import torch

from td_deep.compiler import cache, windows
from td_deep.compiler.cpu import teams
from td_deep.compiler.cpu.machine import Processor
from tests.compiler.harness import NARROW, run_natively
from tests.support import assert_same_state, stepped

CASES = {
    "rows": (lambda a, b: (a @ b).relu() + 1, (203, 150), (150, 83)),
    "columns": (lambda a, b: a @ b, (7, 400), (400, 1001)),
    "one row": (lambda a, b: a @ b, (1, 1000), (1000, 517)),
    "deep": (lambda a, b: (a.T @ b).tanh(), (1111, 250), (1111, 21)),
    "batches": (lambda a, b: a @ b, (9, 50, 100), (9, 100, 60)),
    "a large one transposed": (lambda a, b: (a @ b.T).sum(0), (9, 600), (1000, 600)),
    "maps and sums": (lambda a, b: (a * b.T * a.mean()).exp().sum(1), (301, 403), (403, 301)),
    "one long row": (lambda a, b: a * b, (100_003,), (100_003,)),
    "windows": (
        lambda a, b: (2 * a).unfold(1, 6, 2).unfold(2, 6, 2).flatten(3) @ b,
        (3, 44, 44, 3),
        (108, 20),
    ),
    "windows, transposed": (
        lambda a, b: (2 * a).unfold(1, 6, 2).unfold(2, 6, 2).reshape(-1, 108).T @ b,
        (3, 44, 44, 3),
        (1200, 20),
    ),
}


@pytest.mark.parametrize("machine", [Processor.here(), pytest.param(NARROW, marks=pytest.mark.ci)])
@pytest.mark.parametrize("name", CASES)
def test_they_give_pytorchs_numbers_and_the_bits_of_one_plain_loop(name, machine, monkeypatch):
    function, *shapes = CASES[name]
    generator = torch.Generator().manual_seed(0)
    inputs = [torch.randn(shape, generator=generator) for shape in shapes]
    monkeypatch.setattr(cache, "read", lambda _: None)
    monkeypatch.setattr(cache, "write", lambda *_: None)
    leaves = {"a": inputs[0], "b": inputs[1], "c": torch.zeros_like(due := function(*inputs))}

    def natively():
        return run_natively(lambda given: {"c": function(given["a"], given["b"])}, leaves, machine)[0]["c"]

    shared = natively()
    torch.testing.assert_close(shared, due, rtol=1e-3, atol=1e-3)
    monkeypatch.setattr(teams, "CHUNK_WORK", 2**60)
    monkeypatch.setattr(windows, "LEAST_COPIED", 2**60)
    assert torch.equal(shared, natively())


@pytest.mark.ci
def test_a_run_is_the_same_on_any_number_of_cores():
    before, states = torch.get_num_threads(), []
    try:
        for cores in (1, 2, 5):
            torch.set_num_threads(cores)
            engine = stepped("problem=cartpole network.width=256 batch_size=128 steps=150 seeds=2")
            assert engine.program.plan.shares_loops
            states.append(engine.run_state.agent)
    finally:
        torch.set_num_threads(before)
    assert_same_state(states[0], states[1], 0)
    assert_same_state(states[0], states[2], 0)
