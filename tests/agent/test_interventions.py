"""Resets, shrink and perturb, ReDo and projection, beside plain PyTorch."""

import pytest
import torch
from scipy import stats
from torch import nn

from td_deep.agent.networks.initial import Initializer, seeded
from td_deep.agent.networks.inspection import examine
from td_deep.core.random import Random
from td_deep.core.trees import flatten, tree_map
from td_deep.extend import InputError
from tests.agent.reference import LR, REPLAYED, Beside, Trained
from tests.support import assert_same_state, blueprint, stepped

DQN = f"problem=cartpole {REPLAYED} target=polyak target.tau=0.1"


def learn_both(ours, theirs, updates=3):
    for _ in range(updates):
        step = ours.learn()[0].first
        target = step.reward + step.discount * theirs.target[0](step.next_observation).amax(-1).detach()
        values = theirs.online[0](step.observation).gather(1, step.action[:, None])[:, 0]
        theirs.descend(((target - values) ** 2).mean() / 2)
        theirs.follow()


def fresh_weights(ours):
    """What the intervention is about to draw: a reset draws the same."""
    return (
        blueprint(f"{DQN} intervention=reset")
        .run.agent.intervene(ours.state._replace(intervention={"": ()}))
        .weights
    )


def reset(ours, theirs, keep=0.0):
    for module in (theirs.online[0], theirs.target[0]):
        for name, fresh in fresh_weights(ours).items():
            module.get_parameter(name).mul_(keep).add_((1 - keep) * fresh)
    theirs.adam = torch.optim.Adam(theirs.online.parameters(), LR)


def forget(theirs, weight, place):
    for moment in ("exp_avg", "exp_avg_sq"):
        theirs.adam.state[weight][moment][place] = 0


def reset_the_last_layer(ours, theirs):
    for name in ("layers.2.weight", "layers.2.bias"):
        for module in (theirs.target[0], theirs.online[0]):
            module.get_parameter(name).copy_(fresh_weights(ours)[name])
        forget(theirs, theirs.online[0].get_parameter(name), ...)


def redo(ours, theirs):
    hidden, dormant = ours.agent.sample(ours.state, "activity", 64).observation, []
    for layer in theirs.online[0].layers[:2]:
        hidden = layer(hidden).relu()
        dormant.append(hidden.mean(0) <= 0.5 * hidden.mean())
    assert all(units.any() and not units.all() for units in dormant)
    for index, units in enumerate(dormant):
        for name in (f"layers.{index}.weight", f"layers.{index}.bias"):
            for module in (theirs.target[0], theirs.online[0]):
                module.get_parameter(name)[units] = fresh_weights(ours)[name][units]
            forget(theirs, theirs.online[0].get_parameter(name), units)
    for index, units in enumerate(dormant, 1):
        for module in (theirs.target[0], theirs.online[0]):
            module.layers[index].weight[:, units] = 0
        forget(theirs, theirs.online[0].layers[index].weight, (slice(None), units))


def project(ours, theirs):
    first, _ = blueprint(DQN).weights(0)
    for module in (theirs.online[0], theirs.target[0]):
        for index, layer in enumerate(module.layers[:2]):
            layer.weight *= first[f"layers.{index}.weight"].norm() / layer.weight.norm()


@pytest.mark.parametrize(
    ("choice", "plain"),
    [
        ("reset", reset),
        ("reset intervention.layers=1", reset_the_last_layer),
        ("shrink_and_perturb", lambda *both: reset(*both, keep=0.8)),
        ("redo intervention.threshold=0.5", redo),
        ("projection", project),
    ],
)
def test_the_weights_the_target_and_adam_are_those_of_a_plain_loop(choice, plain):
    ours = Beside(f"{DQN} intervention={choice}")
    theirs = Trained(ours.state.value_network)
    for _ in range(2):
        learn_both(ours, theirs)
        with torch.no_grad():
            plain(ours, theirs)
        ours.state = ours.agent.intervene(ours.state)
    learn_both(ours, theirs)
    theirs.assert_equals(ours.state.value_network)


def test_a_reset_renews_every_network_and_each_member_and_time_differently():
    config = "network.layers=[8] network.batch_norm=true batch_size=4 replay.warmup=0 intervention=reset"
    ours = Beside(f"problem=pendulum rule=sac {config}", steps=8)
    first, drawn = ours.state, []
    for _ in range(2):
        ours.learn()
        ours.state = state = ours.agent.intervene(ours.state)
        for network in state.networks.values():
            assert_same_state(
                network.weights, {name: network.target_weights[name] for name in network.weights}, 0
            )
            assert not any(moment.any() for moment in flatten(network.optimizer).values())
            assert network.optimizer_start == state.updates
        assert_same_state(state.buffers, first.buffers, 0)
        assert state.extras["temperature"].weights["value"] == 0
        drawn += [*state.weights["layers.0.bias"], state.extras["actor"].weights["layers.0.bias"]]
    assert len(torch.stack([*drawn, *first.weights["layers.0.bias"]]).unique(dim=0)) == 8


def test_it_comes_before_the_update_that_follows_a_period():
    config = "problem=cartpole network.width=4 batch_size=2 updates_per_step=2 steps=10"
    reset = f"{config} intervention=reset intervention.period=6"
    plain = stepped(config, "eager", 3).run_state.agent
    assert_same_state(plain.weights, stepped(reset, "eager", 3).run_state.agent.weights, 0)
    assert stepped(reset, "eager", 7).run_state.agent.optimizer_start == 12


def test_fresh_weights_have_the_laws_of_the_first():
    def build():
        module = nn.Sequential(nn.Linear(40, 50), nn.LayerNorm(50), nn.Linear(50, 50), nn.Linear(50, 50))
        nn.init.kaiming_normal_(module[2].weight)
        nn.init.orthogonal_(module[3].weight, 3)
        return module

    theirs = dict(seeded(build, 5, torch.float64).named_parameters())
    random = Random(torch.tensor(1), "", torch.tensor(0), torch.float64)
    initializer = Initializer.of(build, torch.float64)
    assert [initializer.laws[f"{i}.weight"].kind for i in range(4)] == [
        "uniform_",
        "constant",
        "normal_",
        "other",
    ]
    for name, fresh in initializer.draw(theirs, random).items():
        assert stats.ks_2samp(fresh.flatten(), theirs[name].detach().flatten()).pvalue > 0.001
        assert torch.equal(fresh, theirs[name]) == name.startswith("1.")


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b, self.c, self.d = nn.Linear(4, 3), nn.Linear(3, 3), nn.Linear(3, 3), nn.Linear(3, 2)

    def forward(self, x):
        x = self.a(x)
        return self.d(self.c(x + self.b(x.relu())).relu())


def test_redo_leaves_units_alone_that_are_added_to_others_or_remembered():
    inputs = torch.randn(5, 4, generator=torch.Generator().manual_seed(0))
    assert [layer.feeds for layer in examine(Residual(), inputs, 2).layers] == [(), (), ("d",), ()]
    with pytest.raises(InputError, match="redo needs"):
        blueprint("problem=t_maze intervention=redo")


class OwnLinear(nn.Module):
    def __init__(self, inputs, outputs):
        super().__init__()
        self.mu, self.shift = nn.Parameter(torch.randn(outputs, inputs)), nn.Parameter(torch.zeros(outputs))

    def forward(self, x):
        return x @ self.mu.T + self.shift


def test_hand_written_and_recurrent_layers_count_as_layers():
    inputs = torch.randn(5, 4, generator=torch.Generator().manual_seed(0))
    call = examine(nn.Sequential(nn.Linear(4, 3), nn.ReLU(), OwnLinear(3, 2)), inputs, 2)
    assert (call.final_layers, [layer.feeds for layer in call.layers]) == (("2",), [("2",), ()])
    ours = Beside("problem=t_maze network.width=3 intervention=reset intervention.layers=2", steps=1)
    after = ours.agent.intervene(ours.state).weights
    kept = [name for name, weight in ours.state.weights.items() if torch.equal(weight, after[name])]
    assert kept == ["input.weight", "input.bias"]


class Convolutional(nn.Module):
    def __init__(self, outputs):
        super().__init__()
        self.filters, self.head = nn.Conv2d(4, 3, 3), nn.Linear(3 * 64, outputs)

    def forward(self, x):
        return self.head(self.filters(x.movedim(-1, 1)).relu().flatten(1))


@pytest.mark.parametrize(
    "network", ["conv network.channels=3 network.width=4", f"module network.module={__name__}.Convolutional"]
)
def test_recycling_a_dead_filter_changes_no_value(network):
    ours = Beside(f"problem=breakout network={network} intervention=redo intervention.threshold=0", steps=5)
    weights = tree_map(torch.abs, ours.state.weights)
    weights["filters.bias"] = torch.tensor([1.0, -99.0, 1.0])
    before = ours.state._replace(weights=weights)
    after, seen = ours.agent.intervene(before), ours.state.episode.observation
    assert after.weights["filters.bias"].abs().max() == 1
    torch.testing.assert_close(ours.agent.values(after, seen), ours.agent.values(before, seen))


@pytest.mark.ci
@pytest.mark.parametrize("choice", ["reset", "shrink_and_perturb", "redo", "projection"])
def test_generated_code_agrees_with_eager(choice):
    config = f"{DQN} rule=maxmin intervention={choice} intervention.period=3 steps=8 seeds=2"
    assert_same_state(*(stepped(config, route).run_state.agent for route in ("native", "eager")), 1e-7)
