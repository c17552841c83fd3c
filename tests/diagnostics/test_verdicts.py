import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from td_deep.diagnostics.verdicts import growth_rate, is_growing, verdict

TIME = np.linspace(0, 1, 64)


@pytest.mark.parametrize(
    ("history", "growing"),
    [
        (np.exp(TIME), True),
        (1 + TIME, True),
        (1 + np.sqrt(TIME), True),
        (1.8 ** np.floor(3 * TIME), True),  # the stairs of a slow target network
        (np.maximum(1, 8 * TIME - 6), True),  # late onset
        (5 - 4 * np.exp(-8 * TIME), False),  # settles on a poor fixed point
        (np.where(TIME < 0.7, 1.2, 1.5), False),  # one jump
        (TIME, False),  # on its way to the true level
        (150 * np.exp(-TIME), False),
        (3 + np.sin(40 * TIME), False),
        (np.array([]), False),
    ],
)
def test_growth_is_a_rise_past_the_true_level_that_does_not_level_off(history, growing):
    assert is_growing(history, bound=1, level=1) == growing


def test_within_the_bound_only_quickening_growth_past_the_true_values_counts():
    assert is_growing(0.1 * np.exp(2 * TIME), bound=1, level=0.1)
    assert not is_growing(0.1 * np.exp(2 * TIME), bound=1, level=0.9)
    assert not is_growing(0.1 + 0.5 * np.sqrt(TIME), bound=1, level=0.1)


@pytest.mark.parametrize(
    ("final", "peak", "growing", "expected"),
    [
        (np.nan, np.nan, False, "diverged"),
        (np.inf, np.inf, False, "diverged"),
        (10.1, 10.1, True, "diverged"),
        (1, 11, False, "recovered"),
        (1, 11, True, "growing"),
        (9, 10, False, "stable"),
    ],
)
def test_the_order_of_verdicts(final, peak, growing, expected):
    assert verdict(final_ratio=final, peak_ratio=peak, factor=10, growing=growing) == expected


@given(st.floats(-0.05, 0.05), st.integers(1, 64))
def test_the_growth_rate_of_an_exponential_is_its_exponent(rate, bins):
    updates = 10 * np.arange(1, bins + 1)
    assert growth_rate(3 * np.exp(rate * updates), updates, 3.0) == pytest.approx(rate, abs=1e-12)


def test_a_slow_target_network_is_not_stable_with_or_without_theory(train):
    # A clip too wide to act takes exact theory away, and leaves the measured growth to decide.
    results = train("problem=w_2w target=hard target.period=1000 steps=3000 optimizer.clip=null,1e9")
    assert results.runs["verdict"].tolist() == ["growing", "growing"]
    assert results.runs["predicted_growth_rate"].isna().tolist() == [False, True]
    assert results.runs["max_value"].tolist() == pytest.approx([2 * 1.8**3] * 2, rel=1e-4)


def test_values_that_decay_from_150_or_climb_to_their_true_level_are_stable(train):
    runs = train(
        "problem=random_walk problem.initial_value=150,0 optimizer.lr=0.002 steps=2000 seeds=8 "
        "optimizer.clip=1e9"
    ).runs
    assert set(runs["verdict"]) == {"stable"}
    assert runs["bound"].unique().tolist() == [150, 1]
    assert (runs["value_error"] > 0.1).all()  # neither is there yet


def test_a_poor_fixed_point_is_stable_even_while_it_is_approached(train):
    [run] = train("problem=kolter problem.p=0.71 optimizer.lr=1 steps=40000 dtype=float64").runs.itertuples()
    assert (run.verdict, run.peak_ratio > 1.2, run.growth_rate > 0) == ("stable", True, True)


def test_the_peak_and_first_crossing_are_exact_however_seldom_a_run_is_logged(train):
    config = "problem=w_2w gamma=0.9 optimizer.lr=0.1 steps=5000 dtype=float64"
    dense, sparse = (train(f"{config} diagnostics.log_every={every}") for every in (1, 5000))
    assert (len(dense.curves), len(sparse.curves)) == (5001, 2)
    for run in (dense.runs.iloc[0], sparse.runs.iloc[0]):
        assert run["diverged_at"] == 30  # 1.08 ** 29 = 9.3, and 1.08 ** 30 = 10.06
        assert run["peak_ratio"] == pytest.approx(1.08**5000, rel=1e-9)
        assert run["growth_rate"] == pytest.approx(np.log(1.08)) == run["predicted_growth_rate"]


def test_an_overflow_is_a_result_and_keeps_its_growth_rate(train):
    [run] = train("problem=w_2w gamma=0.9 optimizer.lr=0.1 steps=200000").runs.itertuples()
    assert (run.verdict, run.max_value, run.value_error, run.diverged_at) == ("diverged", np.inf, np.inf, 30)
    assert run.growth_rate == pytest.approx(np.log(1.08), rel=1e-4)


def test_tabular_sarsa_is_stable_though_its_values_wander_past_the_bound(train):
    runs = train("problem=cliff rule=sarsa seeds=100").runs
    assert runs["peak_ratio"].median() > 1.1
    assert set(runs["verdict"]) == {"stable"}
