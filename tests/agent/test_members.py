"""An optimizer or a target rule is written for one network, and serves ensembles and actors unchanged."""

from dataclasses import dataclass

import pytest
import torch

from td_deep.core.trees import norm
from td_deep.extend import SGD, Target
from tests.support import blueprint

TD3 = "problem=pendulum rule=td3 network.layers=[4] batch_size=2 replay.warmup=0 dtype=float64 steps=20"


@dataclass(frozen=True)
class UnitRows(SGD):
    def init(self, weights):
        return norm(weights)

    def step(self, weights, direction, state, count, step_size):
        return {
            name: w / w.norm(dim=1, keepdim=True) if w.ndim == 2 else w for name, w in weights.items()
        }, state


@dataclass(frozen=True)
class UnitNorm(Target):
    def follow(self, target, online, updates):
        return {name: weight / norm(online) for name, weight in online.items()}


OWN = f"{TD3} optimizer=sgd optimizer._target_={__name__}.UnitRows"
OWN += f" target=none target._target_={__name__}.UnitNorm"


def after(config, updates):
    made = blueprint(config)
    run_state = made.run.init(torch.tensor(0), *made.weights(0))
    for _ in range(updates):
        for phase in made.timetable.step(learns=1):
            run_state = getattr(made.run, phase)(run_state)
    return made.run.measure(run_state)


def members_of(weights):
    return [{name: both[index] for name, both in weights.items()} for index in range(2)]


def test_each_critic_is_seen_by_itself():
    first, state = after(OWN, 0).agent, after(OWN, 2).agent
    assert state.optimizer.tolist() == pytest.approx(
        [norm(each).item() for each in members_of(first.weights)]
    )
    assert [norm(each).item() for each in members_of(state.target_weights)] == pytest.approx([1, 1])
    for name, both in state.weights.items():
        if name.endswith("bias"):
            assert torch.equal(both, first.weights[name])
        else:
            assert both.norm(dim=2).flatten().tolist() == pytest.approx([1] * both[..., 0].numel())


def test_clip_takes_one_norm_over_an_ensemble():
    config = f"{TD3} optimizer=sgd optimizer.lr=1 optimizer.clip=0.001"
    before, later = (after(config, updates).agent.weights for updates in (0, 1))
    assert norm({name: later[name] - before[name] for name in before}) == pytest.approx(0.001)


def test_the_weights_norm_has_the_actors_too():
    state, stats, *_ = after(TD3, 2)
    every = [*state.weights.values(), *state.extras["actor"].weights.values()]
    assert stats.metrics["weight_norm"] == pytest.approx(
        torch.cat([w.flatten() for w in every]).norm().item()
    )
