"""A watcher of a network on a GPU. The stand-in has no autograd, so the weights are moved by hand."""

import pytest
import torch
from torch import nn

import td_deep
from tests.watcher.loops import GAMMA, batch, mlp, names


def watched(device, out, steps, after_each=lambda step: None):
    torch.manual_seed(0)
    network = mlp(nn.BatchNorm1d(8)).requires_grad_(False).eval()
    here, action, reward, there, ended = batch()
    target = reward + 0.5 * (1 - ended) * network(there).amax(1)
    for module in network.modules():
        for name, tensor in [*module.named_parameters(recurse=False)]:
            module._parameters[name] = tensor.to(device)
        for name, tensor in [*module.named_buffers(recurse=False)]:
            setattr(module, name, tensor.to(device))
    given = [each.to(device) for each in (here, action, reward, there)]
    with td_deep.Watcher(network, GAMMA, out=out, quiet=True) as watcher:
        for step in range(steps):
            watcher.update(step, *given, ended.numpy(), target=target.to(device) if step == 0 else None)
            network[3].weight.mul_(1.5)
            after_each(step)
    return watcher


@pytest.mark.usefixtures("gpu")
def test_it_finds_on_a_gpu_what_it_finds_on_the_cpu(tmp_path, capsys):
    for device in ("cpu", "cuda:0"):
        watcher = watched(device, tmp_path / device[:3], 20)
        assert (watcher.outcome, names(watcher)) == ("out_of_range", ["wrong_discount"])
    here, there = (td_deep.load(tmp_path / name).curves for name in ("cpu", "cud"))
    assert "kernel_eigenvalue" in there
    for name in here.columns[1:]:
        assert there[name].tolist() == pytest.approx(here[name].tolist(), rel=1e-3, nan_ok=True)
    assert capsys.readouterr().err == ""


def test_between_looks_it_never_waits_for_the_gpu(stand_in):
    gpu, waits = stand_in(), []
    watched("cuda:0", None, 40, lambda step: waits.append(gpu.counts["waits"]))
    assert [step for step in range(32, 40) if waits[step] > waits[step - 1]] == [32, 36]
