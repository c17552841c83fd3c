"""A seed's initial weights."""

import os
import subprocess
import sys

import numpy as np
import torch
from torch import nn

from td_deep.agent.networks.initial import seeded

SCRIPT = f"import runpy; print(runpy.run_path({__file__!r})['digest']())"


def of_every_kind():
    layers = nn.ModuleList([nn.Linear(60, 64), nn.Embedding(7, 9), nn.Linear(20, 20), nn.Conv2d(3, 5, 3)])
    nn.init.orthogonal_(layers[2].weight)
    nn.init.trunc_normal_(layers[3].weight)
    layers.register_buffer("more", torch.randn(50).cos())
    return layers


def numbers(module):
    return torch.cat([tensor.flatten() for tensor in module.state_dict().values()])


def digest():
    return numbers(seeded(of_every_kind, 3, torch.float32)).view(torch.int32).long().sum().item()


def test_they_are_pytorchs_own_to_rounding():
    torch.manual_seed(3)
    torch.testing.assert_close(numbers(of_every_kind()), numbers(seeded(of_every_kind, 3, torch.float32)))


def test_they_have_the_same_bits_without_vector_instructions():
    plain = os.environ | {"ATEN_CPU_CAPABILITY": "default"}
    assert int(subprocess.check_output([sys.executable, "-c", SCRIPT], env=plain)) == digest()


def test_a_layer_has_the_bits_that_the_first_release_gave_it():
    weight = seeded(lambda: nn.Linear(60, 64), 3, torch.float32).weight.detach()
    assert weight.view(torch.int32).long().sum() == -129543391181


def test_large_seeds_differ_and_numpys_generator_is_seeded_too():
    def drawn(seed):
        def build():
            layer = nn.Linear(2, 2)
            layer.bias.data = torch.tensor(np.random.rand(2))
            return layer

        return numbers(seeded(build, seed, torch.float32))

    assert torch.equal(drawn(5), drawn(5))
    assert (drawn(0) != drawn(2**32)).all()
