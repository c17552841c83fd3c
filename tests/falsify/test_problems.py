"""What a search draws, and what shrinking proposes, is always a sound problem within the user's limits."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from td_deep import exact
from td_deep.inputs.problem_file import read_problem
from td_deep.tools.falsify import shrinking, writing
from td_deep.tools.falsify.limits import Limits
from td_deep.tools.falsify.problems import Family

families = st.builds(
    lambda kind, cap, unit, ending: Family(
        *kind[:2], Limits(max_ratio=cap, unit_features=unit), kind[2], ending, 1.0
    ),
    st.sampled_from(
        [("on_policy", 1, False), ("weights", 1, False), ("policy", 2, False), ("policy", 2, True)]
    ),
    st.sampled_from([None, 2.0, 3.5]),
    st.booleans(),
    st.sampled_from([0.0, 0.1]),
)


def drawn(family, seed):
    return family.decode(np.random.default_rng(seed).random(family.genes))


@given(families, st.integers(0, 10**6))
def test_drawn_and_simplified_problems_keep_what_is_held_fixed(family, seed):
    problem = drawn(family, seed)
    assert family.admits(problem)
    for each in filter(family.admits, [problem, *shrinking._simpler(problem, family)][::7]):
        for name in each.tables.keys() & set(shrinking.CHANCES):
            assert each.tables[name].sum(-1) == pytest.approx(1)
        if each.behavior_policy is not None and family.limits.max_ratio:
            greediest = 1 if family.control else each.target_policy
            assert (greediest <= family.limits.max_ratio * each.behavior_policy + 1e-9).all()


@given(families, st.integers(0, 10**6))
def test_neither_a_larger_frame_nor_the_file_changes_a_problem(tmp_path_factory, family, seed):
    problem, file = drawn(family, seed), tmp_path_factory.getbasetemp() / "drawn.yaml"
    file.write_text(writing._document(problem))
    states, actions, features = problem.size
    plain, padded, read = problem.model(), problem.padded((6, actions, 5), True), read_problem(file)
    for model in (padded, read):
        assert exact.state_values(model, 0.9)[:states] == pytest.approx(
            exact.state_values(plain, 0.9)[:states]
        )
        assert model.features[:states, :features] == pytest.approx(problem.features)
        assert model.initial_values[:states] == pytest.approx(problem.features @ problem.initial_weights)
        assert model.start[:states].sum() == pytest.approx(1)
