"""Hand arithmetic, through the real rule, ring and step."""

import math
from dataclasses import dataclass

import numpy as np
import pytest

from td_deep.extend import FiniteModel, FiniteProblem
from tests.agent.harness import END, Learning, move
from tests.support import stepped

Q = [[1, 2], [3, 5], [8, 4], [0, 0], [99, 99]]


@pytest.mark.parametrize(("ends", "error", "value"), [(False, 2.6, 2.26), (True, -1, 1.9)])
def test_one_td_update(ends, error, value):
    run = Learning("rule=td", [2, 4, 0, 0, 0]).online(move(0, 1, 1, ends=ends))
    assert run.errors == pytest.approx([error])
    assert run.weights == pytest.approx([value, 4, 0, 0, 0])


def test_monte_carlo_target():
    episode = move(0, 1, 1), move(1, 0, 2), move(2, 5, END)
    assert Learning("rule=mc", [7] * 5).targets(*episode) == pytest.approx([5.05, 4.5, 5])


@pytest.mark.parametrize("replay", ["none", "uniform", "prioritized"])
@pytest.mark.parametrize(("ends", "cut", "target"), [(False, True, 5.5), (True, False, 1), (True, True, 1)])
def test_only_a_truncation_bootstraps_and_never_from_the_reset(replay, ends, cut, target):
    run = Learning(f"rule.n=3 replay={replay}", [0, 5, 100, 100, 0])
    run.store(move(0, 1, 1, ends=ends, cut=cut), move(2, 50, 3)).learn()
    assert run.errors == pytest.approx([target] * len(run.errors))


@dataclass(frozen=True)
class OneState(FiniteProblem):
    limit: int = 1

    def model(self):
        return FiniteModel.build([[1]], [1], time_limit=self.limit)


def test_a_time_limit_does_not_change_the_learned_value():
    config = f"problem=spiral problem._target_={__name__}.OneState +problem.limit=1,2,7,500 network=tabular"
    engine = stepped(f"{config} updates=sampled optimizer.lr=0.5 steps=400")
    assert engine.run_state.agent.weights["table"].flatten().tolist() == pytest.approx([10] * 4, rel=1e-5)
    assert engine.run_state.agent.episode.number.tolist() == [400, 200, 57, 0]


@pytest.mark.parametrize(
    ("ends", "cut", "target"), [(False, False, 4.25), (True, False, 2), (False, True, 4.5)]
)
def test_three_step_return(ends, cut, target):
    steps = move(0, 1, 1), move(1, 2, 2, ends=ends, cut=cut), move(2, 4, 3)
    assert Learning("rule.n=3 replay=none", [10] * 5, gamma=0.5).targets(*steps)[0] == pytest.approx(target)


def test_a_return_never_wraps_from_the_newest_step_to_the_oldest():
    run = Learning("rule.n=3 replay=uniform replay.capacity=4", [0] * 5, gamma=0.5)
    run.store(*(move(0, reward, 0) for reward in range(1, 7))).learn()
    assert set(run.errors) == {6.25, 8}  # from the rewards 3 and 4; those from 5 and 6 are not yet known


@pytest.mark.parametrize(("ends", "targets"), [(False, [2.3125, 3.25, 5]), (True, [1.75, 1, 5])])
def test_lambda_returns(ends, targets):
    steps = move(0, 1, 1), move(1, 1, 2, ends=ends), move(2, 1, 3, cut=True)
    assert Learning("rule=lambda_return", [0, 2, 4, 8, 0], gamma=0.5, lam=0.5).targets(
        *steps
    ) == pytest.approx(targets)


@pytest.mark.parametrize(("rule", "weight"), [("td", 1.08), ("residual", 0.936)])
def test_w_to_2w(rule, weight):
    engine = stepped(f"problem=w_2w rule={rule} gamma=0.9 optimizer.lr=0.1 steps=1", "eager")
    assert engine.run_state.agent.weights["weight"].item() == pytest.approx(weight)


@pytest.mark.parametrize(
    ("switch", "target", "ratio"), [("true", 1 + 0.25 * (2 + 0.75 * 9), 1.5), ("false", 4.25, 1)]
)
def test_per_decision_importance_sampling(switch, target, ratio):
    steps = move(0, 1, 1, action=0), move(1, 2, 2, action=1), move(2, 4, 3, action=0)
    run = Learning(f"rule.n=3 data=off_policy data.importance_sampling={switch}", [0, 0, 0, 10, 0], gamma=0.5)
    assert run.online(*steps).errors == pytest.approx([target])
    assert run.weights[0] == pytest.approx(0.1 * ratio * target)


def test_sarsa_uses_the_action_taken_and_its_expectation_at_a_truncation():
    steps = move(0, 1, 1, action=1), move(1, 1, 2, action=0, cut=True), move(3, 1, END, action=1)
    run = Learning("rule=sarsa", Q).online(*steps)
    assert run.errors == pytest.approx([1 + 0.9 * 3 - 2, 1 + 0.9 * (0.95 * 8 + 0.05 * 4) - 3, 1])
    assert run.weights[:2] == pytest.approx(np.array([[1, 2.17], [3.502, 5]]))


def test_two_step_sarsa_bootstraps_from_the_third_action():
    steps = move(0, 1, 1), move(1, 2, 2), move(2, 64, 3, action=1)
    assert Learning("rule=sarsa rule.n=2", Q, gamma=0.5).targets(*steps) == pytest.approx([1 + 1 + 0.25 * 4])


def test_expected_sarsa():
    assert Learning("rule=expected_sarsa", Q).targets(move(0, 1, 1)) == pytest.approx(
        [1 + 0.9 * (0.05 * 3 + 0.95 * 5)]
    )


@pytest.mark.parametrize(
    ("pick_online", "value_online", "value"),
    [(False, False, 7), (True, False, 6), (False, True, 3), (True, True, 5)],
)
def test_the_four_bootstraps(pick_online, value_online, value):
    target = [[0, 0], [7, 6], [0, 0], [0, 0], [0, 0]]
    run = Learning(
        "rule=q_learning target=hard", Q, target, pick_online=pick_online, value_online=value_online
    )
    assert run.online(move(0, 1, 1)).errors == pytest.approx([1 + 0.9 * value - 1])


def test_retrace_truncates_its_ratios_and_cuts_at_an_action_that_is_not_greedy():
    steps = (
        move(0, 1, 1),
        move(1, 2, 2, action=1, probability=0.5),
        move(2, 1, 3, action=1, probability=0.4, cut=True),
    )
    greedy = Learning("rule=retrace", Q, gamma=0.5, lam=0.8).targets(*steps)
    assert greedy == pytest.approx([1 + 0.5 * (5 + 0.8 * (6 - 5)), 6, 1])
    soft = Learning("rule=retrace", Q, gamma=0.5, target_epsilon=0.2).targets(*steps)
    second = 2 + 0.5 * (0.9 * 8 + 0.1 * 4 + 0.1 / 0.4 * (1 - 4))
    assert soft == pytest.approx([1 + 0.5 * (0.1 * 3 + 0.9 * 5 + (second - 5)), second, 1])


def test_qrc_corrects_the_best_next_action_by_its_estimate_of_the_error():
    run = Learning("rule=qrc", Q).online(move(0, 1, 1), move(0, 1, 1))
    first, second = 1 + 0.9 * 5 - 1, 1 + 0.9 * 5 - 1.45
    h = 0.1 * first
    assert run.weights[:2] == pytest.approx(np.array([[1.45 + 0.1 * second, 2], [3, 5 - 0.1 * 0.9 * h]]))
    assert run.state.rule[0]["table"][0, 0] == pytest.approx(h + 0.1 * (second - h - h))


def test_gtd2_moves_both_values_by_its_estimate():
    run = Learning("rule=gtd2", [2, 4, 0, 0, 0], secondary_ratio=5).online(move(0, 1, 1), move(0, 1, 1))
    assert run.weights[:2] == pytest.approx([2 + 0.1 * 1.3, 4 - 0.1 * 0.9 * 1.3])


def test_one_td_error_trains_the_critic_and_the_policy():
    table = np.zeros((5, 3))
    table[:2] = [[2, math.log(3), 0], [4, 9, 9]]
    run = Learning("rule=actor_critic", table, actor_ratio=0.5).online(move(0, 1, 1, action=1))
    assert run.weights[0] - table[0] == pytest.approx(0.1 * 2.6 * np.array([1, 0.5 * -0.75, 0.5 * 0.75]))


def test_huber_caps_the_step_but_not_the_reported_error():
    run = Learning("rule=td", [2, 4, 0, 0, 0], huber=0.5).online(move(0, 1, 1))
    assert (run.errors[0], run.weights[0]) == pytest.approx((2.6, 2.05))


def test_emphasis_follows_the_ratios_and_starts_over_with_an_episode():
    steps = move(0, 1, 1, action=0), move(1, 1, END, action=1), move(2, 1, END, action=0)
    run = Learning("rule=emphatic data=off_policy", [0] * 5).online(*steps)
    assert run.weights[:3] == pytest.approx([0.15, 0.1 * 0.5 * (1 + 0.9 * 1.5), 0.15])


@pytest.mark.parametrize(("replacing", "trace"), [(False, 1 + 0.45), (True, 1)])
def test_sarsa_lambda_credits_a_pair_visited_twice(replacing, trace):
    steps = move(0, 0, 0, action=1), move(0, 0, 1, action=1), move(1, 1, END)
    run = Learning("rule=sarsa_lambda", np.zeros((5, 2)), lam=0.5, replacing=replacing).online(*steps)
    assert run.weights[:2] == pytest.approx(np.array([[0, 0.1 * 0.45 * trace], [0.1, 0]]))
