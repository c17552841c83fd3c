from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from td_deep import exact
from td_deep.core.errors import InputError
from td_deep.core.model import FiniteModel
from td_deep.problems.chains import RandomWalk
from td_deep.problems.counterexamples import Baird, TsitsiklisVanRoy
from td_deep.problems.grids import Cliff
from td_deep.problems.random_mdp import RandomMDP


def visits(transitions, **settings):
    model = FiniteModel.build(transitions, np.zeros(len(transitions)), **settings)
    return exact.visits(model, model.target_policy)


def test_visits_restart_at_endings():
    model = RandomWalk().model()
    assert exact.visits(model, model.target_policy) == pytest.approx(np.array([0, 1, 2, 3, 2, 1, 0]) / 9)


def test_visits_of_a_periodic_chain():
    assert visits(np.roll(np.eye(3), 1, axis=1), start=[1, 0, 0]) == pytest.approx([1 / 3] * 3)


def test_visits_split_between_closed_classes_and_leave_transient_states():
    shares = visits([[0.5, 0.1, 0.3, 0.1], *np.eye(4)[1:]], start=[1, 0, 0, 0], terminal=[3])
    assert shares == pytest.approx([0, 0.25, 0.75, 0])
    assert shares[0] == 0


def test_visits_of_a_chain_that_barely_mixes():
    assert visits([[1 - 1e-14, 1e-14], [3e-14, 1 - 3e-14]], start=[0, 1]) == pytest.approx([0.75, 0.25])


@pytest.mark.parametrize("limit", [1, 2, 5, 1000, 10**9])
def test_visits_restart_at_the_time_limit(limit):
    assert visits([[0, 1], [0, 1]], start=[1, 0], time_limit=limit) == pytest.approx(
        [1 / limit, 1 - 1 / limit]
    )


def test_update_weights():
    baird, two_states = Baird().model(), TsitsiklisVanRoy().model()
    assert exact.update_weights(baird, True) == pytest.approx([1 / 7] * 7)
    assert exact.update_weights(baird, False) == pytest.approx([0] * 6 + [1])
    assert exact.update_weights(two_states, True) == pytest.approx([0.5, 0.5, 0])
    assert exact.update_weights(replace(two_states, state_weights=None), True) == pytest.approx(
        [1 / 11, 10 / 11, 0]
    )


@pytest.mark.parametrize("solve", [exact.state_values, exact.action_values])
def test_gamma_one_needs_an_ending(solve):
    with pytest.raises(InputError, match="gamma=1, but state 0 never"):
        solve(Baird().model(), 1.0)


def test_a_loop_that_pays_is_unbounded():
    model = FiniteModel.build([[[1, 0], [0, 1]], [[0, 1], [0, 1]]], [[1, 5], [0, 0]], terminal=[1])
    assert exact.action_values(model, 0.9)[0] == pytest.approx([10, 5])
    with pytest.raises(InputError, match=r"gamma=1 .* forever"):
        exact.action_values(model, 1.0)


def test_the_best_path_along_the_cliff_moves_away_from_it_under_exploration():
    model = Cliff().model()
    best = exact.action_values(model, 1.0)
    assert best[36] == pytest.approx([-13, -113, -14, -14])
    assert best[24].argmax() == 1
    assert exact.action_values(model, 1.0, epsilon=0.1)[24].argmax() == 0


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.integers(0, 10**6), st.floats(0, 0.9), st.floats(0, 1))
def test_action_values_match_value_iteration(seed, gamma, epsilon):
    model = RandomMDP(seed).model()
    q = np.zeros((model.states, model.actions))
    for _ in range(300):
        values = (1 - epsilon) * q.max(1) + epsilon * q.mean(1)
        q = (model.transitions * (model.rewards + gamma * values)).sum(-1)
    assert exact.action_values(model, gamma, epsilon) == pytest.approx(q, abs=1e-8)
