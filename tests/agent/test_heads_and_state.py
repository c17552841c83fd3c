"""Features for any head, and networks that train differently from how they evaluate."""

import copy

import pytest
import torch
from torch import nn

from td_deep.agent.networks.call import Mode, split_weights
from td_deep.agent.networks.initial import seeded
from td_deep.agent.networks.inspection import examine
from td_deep.core.random import Random
from td_deep.extend import Head, InputError
from tests.support import assert_same_state, blueprint, stepped

INPUTS = torch.randn(6, 4, dtype=torch.float64, generator=torch.Generator().manual_seed(1))


class Heads(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.value, self.out, self.trunk = kind, nn.Linear(5, 1), nn.Linear(5, 2), nn.Linear(4, 5)

    def forward(self, inputs):
        hidden = self.trunk(inputs).relu()
        match self.kind:
            case "softmax":
                return self.out(hidden).softmax(-1)
            case "dueling":
                return self.value(hidden) + self.out(hidden) - self.out(hidden).mean(-1, keepdim=True)
            case "own":
                return Head(self.out(hidden.square()), hidden)
            case "noisy":
                return self.out(hidden + torch.bernoulli(hidden.clamp(0, 1)))
        return self.out(nn.functional.dropout(hidden))


def made(build):
    return seeded(build, 0, torch.float64)


def tensors_of(module):
    learned, fixed = split_weights(module)
    return copy.deepcopy(learned | fixed)


def stream(step=0):
    return Random(torch.tensor(0), "", torch.tensor(step), torch.float64)


@pytest.mark.parametrize("kind", ["softmax", "dueling", "own"])
def test_the_features_are_the_last_hidden_layer_whatever_the_head(kind):
    module = made(lambda: Heads(kind))
    head, *_ = examine(module, INPUTS, 2)(tensors_of(module), INPUTS)
    assert torch.equal(head.features, module.trunk(INPUTS).relu())


def test_a_table_has_no_features_and_an_ensemble_has_each_members():
    assert not blueprint("problem=cliff").run.agent.network.has_features
    ensemble = blueprint("problem=cartpole rule=maxmin rule.members=3 network.width=5")
    agent = ensemble.run.agent
    state = agent.init(torch.tensor(0), *ensemble.weights(0))
    features = agent.features(state, INPUTS.float())
    for k, own in enumerate(features.split(5, 1)):
        member = agent.learner(state).member(k)
        torch.testing.assert_close(own, member.evaluate(member.weights, INPUTS.float()).features)
    assert not torch.equal(features[:, :5], features[:, 5:10])


def batch_norm():
    return nn.Sequential(nn.Linear(4, 5), nn.BatchNorm1d(5), nn.Tanh(), nn.Linear(5, 2))


def image_norm():
    return nn.Sequential(nn.Unflatten(1, (2, 2, 1)), nn.BatchNorm2d(2), nn.Flatten(), nn.Linear(4, 2))


def spectral():
    return nn.Sequential(nn.utils.parametrizations.spectral_norm(nn.Linear(4, 5)), nn.Tanh(), nn.Linear(5, 2))


def older_spectral():
    return nn.Sequential(nn.utils.spectral_norm(nn.Linear(4, 5)), nn.Tanh(), nn.Linear(5, 2))


@pytest.mark.parametrize("build", [batch_norm, image_norm, spectral, older_spectral])
def test_training_and_evaluation_are_pytorchs_own(build):
    call, theirs = examine(made(build), INPUTS, 2), made(build)
    for weight in theirs.parameters():  # so that the singular vectors are out of date
        weight.data = weight.data.flip(0) + 0.3
    tensors = tensors_of(theirs)
    for step in range(3):
        before = copy.deepcopy(tensors)
        head, changed, _ = call(tensors, INPUTS + step, Mode(stream(), True))
        assert_same_state(before, tensors, 0)
        torch.testing.assert_close(head.outputs, theirs(INPUTS + step))
        tensors |= changed
    torch.testing.assert_close(tensors, tensors_of(theirs))
    head, changed, _ = call(tensors, INPUTS[:1])
    torch.testing.assert_close(head.outputs, theirs.eval()(INPUTS[:1]))
    assert not changed


def test_dropout_draws_from_the_runs_stream_and_only_in_training():
    module = made(lambda: nn.Sequential(nn.Linear(4, 2), nn.Dropout(0.25)))
    call, tensors, rows = examine(module, INPUTS, 2), tensors_of(module), INPUTS.repeat(500, 1)
    plain = call(tensors, rows)[0].outputs
    assert torch.equal(plain, module[0](rows))
    first, again, later = (call(tensors, rows, Mode(stream(step), True))[0].outputs for step in (0, 0, 1))
    assert torch.equal(first, again)
    assert not torch.equal(first, later)
    assert (first == 0).double().mean() == pytest.approx(0.25, abs=0.02)
    torch.testing.assert_close(first[first != 0], plain[first != 0] / 0.75)


def test_a_layer_that_was_put_in_evaluation_mode_stays_there():
    module = made(lambda: nn.Sequential(nn.BatchNorm1d(4).eval(), nn.Dropout(), nn.Linear(4, 2)))
    assert not examine(module, INPUTS, 2)(tensors_of(module), INPUTS, Mode(stream(), True))[1]


@pytest.mark.parametrize(
    ("kind", "message"),
    [("noisy", "draws from PyTorch's generator"), ("always", "dropout stays on in evaluation mode")],
)
def test_noise_in_evaluation_is_refused(kind, message):
    with pytest.raises(InputError, match=message):
        examine(made(lambda: Heads(kind)), INPUTS, 2)


SMALL = "problem=cartpole network.width=5 batch_size=6 dtype=float64 network.batch_norm=true"


def test_the_target_network_follows_the_statistics_too():
    engine, target = stepped(f"{SMALL} target=polyak target.tau=0.1 steps=9", steps=0), 0
    for step in range(3):
        engine.advance([("tick", "act", "collect", "learn")])
        state = engine.run_state.agent
        assert state.buffers["batch_norms.1.num_batches_tracked"] == step + 1  # acting leaves them alone
        target = 0.9 * target + 0.1 * state.buffers["batch_norms.1.running_mean"]
    torch.testing.assert_close(state.target_weights["batch_norms.1.running_mean"], target)
    assert target.abs().max() > 0


@pytest.mark.ci
def test_generated_code_agrees_with_eager_for_an_ensemble_with_every_such_layer():
    config = (
        f"{SMALL} network.spectral_norm=true network.dropout=0.2 rule=maxmin target.period=3 optimizer=sgd"
    )
    native, eager = (stepped(f"{config} steps=8", route).run_state.agent for route in ("native", "eager"))
    assert_same_state(native, eager)
