"""The bound is what a healthy run of that rule can reach on that problem, and no more."""

import math
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from torch import nn

from td_deep.agent.rules.continuous import MOST_ENTROPY
from td_deep.agent.rules.control import QLearning
from td_deep.extend import Box, Environment, InputError, Positive
from td_deep.problems.cartpole import CartPole
from tests.support import blueprint

SMALL = "network.width=16 network.depth=1 batch_size=16 diagnostics.snapshots=0"


@dataclass(frozen=True)
class Pittance(Environment):
    """One state that never ends, and pays the same whatever is done."""

    time_limit: int = 5
    pay: float = 0.001

    actions = 2
    max_reward = property(lambda self: abs(self.pay))

    def reset(self, random):
        return 0 * random.uniform(1)

    def step(self, state, action, random):
        return state, self.pay, state[0] > 1

    def expert(self, observation):
        return (observation[0] > 1).long()


class ContinuousPittance(Pittance):
    actions = Box((-1.0,), (1.0,))


@dataclass(frozen=True)
class Rescaled(CartPole):
    unit: Positive = 1.0

    max_reward = property(lambda self: self.unit)

    def step(self, state, action, random):
        state, reward, ended = super().step(state, action, random)
        return state, self.unit * reward, ended


class Starting(nn.Module):
    def __init__(self, inputs, outputs, at=0.0):
        super().__init__()
        self.layer = nn.Linear(inputs, outputs)
        nn.init.zeros_(self.layer.weight)
        nn.init.constant_(self.layer.bias, at)

    def forward(self, x):
        return self.layer(x)


class Unsure(QLearning):
    def value_scale(self, learner, state):
        return learner.epsilon * torch.nan


class Negative(QLearning):
    def largest_bonus(self, scope):
        return -1.0


PITTANCE = f"problem=cartpole problem._target_={__name__}.Pittance problem.time_limit=5"
STARTING = f"network=module network.module={__name__}.Starting"


def warnings_of(overrides):
    return [note for note in blueprint(overrides).notes if note.startswith("Warning")]


@pytest.mark.ci
def test_a_soft_value_far_above_the_rewards_is_in_range(train):
    [run] = train(
        f"problem=pendulum problem._target_={__name__}.ContinuousPittance problem.time_limit=5 {SMALL} "
        "gamma=0.9 rule.temperature=2 rule.temperature_lr=0 target.tau=0.1 optimizer.lr=0.003 steps=4000"
    ).runs.itertuples()
    assert run.max_value == pytest.approx(10 * (0.001 + 0.9 * 2 * MOST_ENTROPY), rel=0.02)
    assert (run.outcome, run.bound) == ("in_range", pytest.approx(10 * (0.001 + 2 * math.log(2))))


def test_no_squashed_gaussian_has_more_entropy_than_may_be_asked_for():
    noise, weights = np.polynomial.hermite_e.hermegauss(80)
    spreads = np.linspace(0.3, 2, 500)[:, None]
    squashing = -2 * np.log(np.cosh(spreads * noise)) @ weights / weights.sum()
    most = (np.log(spreads[:, 0] * math.sqrt(2 * math.pi * math.e)) + squashing).max()
    assert MOST_ENTROPY < most < MOST_ENTROPY + 0.001


@pytest.mark.parametrize(
    "rule",
    [
        "rule=munchausen rule.alpha=0 rule.tau=1",
        "rule=cql replay=offline replay.policy=expert replay.epsilon=0.4 replay.size=500",
    ],
)
@pytest.mark.ci
def test_a_bonus_that_dwarfs_the_rewards_is_within_the_bound(train, rule):
    overrides = (
        f"{PITTANCE} {STARTING} {rule} gamma=0.9 target=none optimizer=sgd optimizer.lr=0.1 steps=3000"
    )
    [run] = train(f"{overrides} diagnostics.snapshots=0").runs.itertuples()
    assert run.max_value > 100 * 10 * 0.001
    assert 0.2 < run.peak_ratio < 1.01


def test_munchausens_penalty_counts_once_or_at_every_step_of_a_longer_return():
    one, five = (blueprint(f"problem=cartpole rule=munchausen rule.n={n}").run.monitor for n in (1, 5))
    entropy = 100 * 0.03 * math.log(2)
    assert (float(one.bonus), float(five.bonus)) == pytest.approx((entropy + 0.9, entropy + 90))


@pytest.mark.ci
def test_a_rule_that_scales_its_rewards_peaks_alike_in_any_units(train, monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath / "examples/rule")
    plain, tiny = train(
        f"problem=cartpole problem._target_={__name__}.Rescaled +problem.unit=1,{2**-10} {SMALL} steps=1500 "
        "rule=scaled",
        config_dir=request.config.rootpath / "examples/rule/conf",
    ).runs.itertuples()
    assert tiny.peak_ratio == plain.peak_ratio > 0.05
    assert tiny.max_value == pytest.approx(plain.max_value / 1024)


@pytest.mark.parametrize(("rule", "reason"), [("Unsure", "value_scale gives nan"), ("Negative", "from 0")])
def test_a_senseless_declaration_is_refused(rule, reason):
    with pytest.raises(InputError, match=reason):
        blueprint(f"problem=cartpole rule._target_={__name__}.{rule}")


@pytest.mark.ci
def test_a_goal_that_pays_once_leaves_a_threshold_that_can_be_passed(train):
    """The data reaches the goal, and meeting that reward does not loosen the bound again."""
    calm, wild = train(
        "problem=mountain_car_continuous rule=td3 replay=offline replay.policy=expert replay.size=1000 "
        f"{SMALL} target=none optimizer.lr=0.001,1 steps=600"
    ).runs.itertuples()
    assert 100 < calm.bound < 110
    assert (calm.outcome, wild.diverged_at > 0) == ("in_range", True)


def test_a_gymnasium_environment_can_declare_the_same():
    overrides = "problem=gymnasium problem.id=MountainCarContinuous-v0 rule=td3 problem.value_bound=100"
    monitor = blueprint(overrides).run.monitor
    assert (float(monitor.allowed), monitor.horizon) == (100, None)


@pytest.mark.parametrize("problem", ["cartpole", "gymnasium problem.id=CartPole-v1"])
@pytest.mark.ci
def test_a_network_that_starts_out_of_range_is_said_to(problem):
    [warning] = warnings_of(f"problem={problem} {STARTING} +network.arguments.at=-30000")
    assert "start at 300 times what the rewards allow" in warning
    assert not warnings_of(f"problem={problem} {STARTING} +network.arguments.at=900")


def test_nothing_is_said_where_only_the_start_gives_the_values_a_size():
    assert not warnings_of("problem=baird")


@pytest.mark.parametrize("rule", ["c51", "hl_gauss"])
@pytest.mark.ci
def test_a_head_that_is_too_narrow_is_said_to_be_and_its_clipping_is_counted(train, rule):
    overrides = (
        f"{PITTANCE} +problem.pay=1 {SMALL} rule={rule} rule.low=0 gamma=0.8 optimizer.lr=0.03 target=none"
    )
    [warning] = warnings_of(f"{overrides} rule.high=3")
    assert "a value of 5, so targets can pass rule.high" in warning
    assert not warnings_of(f"{overrides} rule.high=8")
    narrow, wide = train(f"{overrides} rule.high=3,8 steps=500").runs.itertuples()
    assert (narrow.clipped_targets, wide.clipped_targets) == (pytest.approx(1), 0)
    assert (narrow.max_value, wide.max_value) == pytest.approx((3, 5), rel=0.05)


def test_a_head_on_the_wrong_side_of_zero_is_too():
    for problem in ("mountain_car", "cliff"):
        [warning] = warnings_of(f"problem={problem} rule=c51 rule.low=-1 rule.high=100")
        assert "pass rule.low" in warning
        assert not warnings_of(f"problem={problem} rule=c51 rule.low=-120 rule.high=0")


def test_generated_data_that_cannot_tell_actions_apart_gets_a_warning():
    expert = "problem=cartpole replay=offline replay.policy=expert"
    [warning] = warnings_of(f"{expert} replay.epsilon=0.1")
    assert "every reward is 1 and no episode ends" in warning
    assert not warnings_of(f"{expert} replay.epsilon=0.5")


@pytest.mark.parametrize(
    ("actions", "rewards", "endings", "reason"),
    [
        ("0101", "1111", "0000", "every reward is 1 and no episode ends"),
        ("0101", "1111", "1111", "every step is an ending"),
        ("0101", "0000", "0101", "every reward is 0"),
        ("1111", "0123", "0001", "every row has the same one"),
        ("0101", "1111", "0001", None),
        ("0101", "1211", "0000", None),
    ],
)
def test_so_does_such_a_file(tmp_path, actions, rewards, endings, reason):
    rows = [
        f"{step},{step + 1},{','.join(row)}"
        for step, row in enumerate(zip(actions, rewards, endings, strict=True))
    ]
    (tmp_path / "log.csv").write_text(
        "\n".join(["observation,next_observation,action,reward,terminated", *rows])
    )
    found = warnings_of(f"problem=dataset rule=q_learning replay.path={tmp_path / 'log.csv'}")
    assert [reason in warning for warning in found] == [True] * bool(reason)
