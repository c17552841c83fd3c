"""A watcher never changes the run, and after its first update never raises into it."""

import random
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch import nn

import td_deep
from tests.support import slow
from tests.watcher.loops import GAMMA, batch, mlp, train


class Restless(nn.Module):
    """It changes all that it can at every pass, whatever its mode."""

    def __init__(self):
        super().__init__()
        self.register_buffer("mean", torch.zeros(8))
        self.calls, self.own, self.other = 0, torch.Generator().manual_seed(1), np.random.default_rng(1)

    def forward(self, x):
        self.calls += 1
        self.mean.lerp_(x.detach().mean(0), 0.1)
        draws = torch.rand(()) + torch.rand((), generator=self.own)
        return x - self.mean + 0.01 * (draws + np.random.rand() + random.random() + self.other.random())


NETWORKS = {
    "batch norm and dropout": lambda: mlp(nn.BatchNorm1d(8), nn.Dropout(0.2), nn.BatchNorm1d(8).eval()),
    "restless": lambda: mlp(Restless()),
    "spectral norm": lambda: mlp(nn.utils.parametrizations.spectral_norm(nn.Linear(8, 8))),
    "scripted": lambda: torch.jit.script(mlp(nn.BatchNorm1d(8), nn.Dropout(0.2))),
}


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
@pytest.mark.parametrize("kind", [*list(NETWORKS)[:3], slow("scripted")])
def test_the_run_is_the_same_to_the_bit(kind):
    def after(**options):
        random.seed(0)
        np.random.seed(0)
        network, watcher = train(network=NETWORKS[kind], steps=12, **options)
        tensors = [*network.state_dict().values(), *(each.grad for each in network.parameters())]
        modules = [(each.training, getattr(each, "calls", 0)) for each in network.modules()]
        draws = random.random(), np.random.rand(), torch.rand(()).item()
        return ([each.tolist() for each in tensors], modules, draws), watcher

    watched, watcher = after(target_network=True)
    assert watched == after(watched=False)[0]
    assert watcher.outcome == "in_range"


def test_a_module_that_only_a_function_knows_is_shielded_and_so_is_the_batch():
    encoder, steps = nn.BatchNorm1d(3), batch()
    before = [each.clone() for each in steps]
    with td_deep.Watcher(mlp(), GAMMA, out=None, values=lambda net, x: net(encoder(x.mul_(2)))) as watcher:
        for step in range(3):
            watcher.update(step, *steps)
    assert (encoder.training, encoder.num_batches_tracked.item()) == (True, 0)
    assert all(map(torch.equal, steps, before))


def test_under_autocast_the_loop_keeps_its_gradients():
    network, steps = mlp(), batch()
    with torch.autocast("cpu"):
        td_deep.Watcher(network, GAMMA, out=None).update(0, *steps)
        network(steps[0]).sum().backward()
    assert all(each.grad is not None for each in network.parameters())


def test_later_trouble_is_told_once_and_never_raised(capsys):
    watcher = td_deep.Watcher(mlp(), GAMMA, out=None, quiet=True)
    watcher.update(1, *batch())
    watcher.update("two", *batch())
    watcher.update(3, *batch(), target=torch.zeros(5))
    watcher.update(4, None, None, None, None, None)
    watcher.episode("long")
    watcher.log(td_error=1.0)
    watcher.update(5, *batch())
    assert (watcher.outcome, watcher.row["steps"]) == ("in_range", 5)
    for step in range(6, 12):
        watcher.update(step, torch.zeros(16, 7), *batch()[1:])
    watcher.close()
    watcher.update(12, *batch())
    assert watcher.outcome == "failed"
    assert watcher.row["error"].startswith("most updates could not be watched")
    assert capsys.readouterr().err.count("could not watch an update") == 1


@pytest.mark.ci
def test_imports_are_light():
    code = (
        "import sys, td_deep; print('torch' in sys.modules); td_deep.Watcher; "
        "print([*sys.modules.keys() & {'pandas', 'pyarrow', 'hydra', 'tensorboard', 'llvmlite'}])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "[]"]
