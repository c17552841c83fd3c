"""Chaotic runs end in the same weights on every machine. The hashes change only with the changelog."""

import hashlib
from dataclasses import replace

import pytest
import torch

from td_deep.compiler.cpu.machine import Processor
from td_deep.runner.engines import started
from tests.compiler.emulator import Emulated
from tests.compiler.harness import CPU, NARROW
from tests.support import members

CHAOTIC = "problem=cartpole target=none steps=20000"
HASHES = {
    CHAOTIC: "d6e5b86c2b5c646d",
    "problem=acrobot rule=double_q replay=prioritized network.layer_norm=true "
    "network.width=24 steps=20000": "c0ed52066865bdd5",
    "problem=pendulum rule=sac network.layers=[16,16] batch_size=16 steps=20000": "0cae2807260b9780",
    "problem=cartpole network.activation=gelu network.width=16 dtype=float64 steps=20000": "2007c35daf944ab2",
}
SLOW = pytest.mark.slow
ON_X86 = pytest.mark.skipif("sse2" not in Processor.here().features, reason="needs an x86 processor")
WITHOUT_FMA = replace(NARROW, name="x86-64-v2", features="")
AVX2 = Processor("haswell", "", 32)


def final_weights(config, machine, device=CPU, nudge=False):
    [(blueprint, seed)] = members(config)
    engine = started([(blueprint, seed)], lambda _: blueprint.weights(seed), device, machine)
    weights = engine.run_state.agent.weights
    if nudge:
        weights["layers.0.bias"].mul_(1 + 2**-22)
    engine.advance(blueprint.timetable.between(0, blueprint.timetable.steps))
    assert all(weight.isfinite().all() for weight in weights.values())
    return torch.cat([weight.flatten() for weight in weights.values()]).cpu()


def digest(weights):
    return hashlib.sha256(weights.numpy().tobytes()).hexdigest()[:16]


@pytest.mark.parametrize("machine", [Processor.here(), NARROW, pytest.param(AVX2, marks=[SLOW, ON_X86])])
@pytest.mark.parametrize(
    "config", [CHAOTIC, *(pytest.param(config, marks=SLOW) for config in list(HASHES)[1:])]
)
def test_any_width_of_vectors(config, machine):
    assert digest(final_weights(config, machine)) == HASHES[config]


def test_the_run_is_chaotic():
    plain, nudged = (final_weights(CHAOTIC, Processor.here(), nudge=nudge) for nudge in (False, True))
    assert (plain - nudged).norm() > 0.1 * plain.norm()


@SLOW
@pytest.mark.parametrize(
    "machine", [Emulated(), pytest.param(WITHOUT_FMA, marks=ON_X86)], ids=["kernel", "no FMA"]
)
def test_slower_machines_for_fewer_steps(machine):
    config = f"{CHAOTIC} steps=600"
    assert torch.equal(final_weights(config, machine), final_weights(config, Processor.here()))


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("config", HASHES)
def test_a_gpu(config):
    assert digest(final_weights(config, "native", torch.device("cuda:0"))) == HASHES[config]
