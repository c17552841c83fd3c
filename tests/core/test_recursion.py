import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from td_deep.core.recursion import discounted_sum


@given(st.lists(st.tuples(st.floats(-9, 9), st.sampled_from([0, 0.5, 1, 2])), min_size=1, max_size=9))
def test_the_sum_is_the_backward_recursion_whatever_follows_a_zero_carry(steps):
    due = 0
    for term, carry in reversed(steps):
        due = term + carry * due
    terms, carries = torch.tensor([*steps, (0, 0), (math.nan, math.nan)], dtype=torch.float64).T
    assert discounted_sum(terms, carries).item() == pytest.approx(due, abs=1e-9)
