import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from td_deep.results.statistics import bootstrap, kaplan_meier, known_quantiles, median, quantiles, wilson

quick = settings(derandomize=True, deadline=None, max_examples=40)


def test_wilson_intervals_of_thirty_seeds():
    assert wilson(0, 30) == pytest.approx((0, 0.1135), abs=5e-5)
    assert wilson(15, 30) == pytest.approx((0.3315, 0.6685), abs=5e-5)
    assert wilson(30, 30)[1] == 1
    assert np.isnan(wilson(0, 0)).all()


@quick
@given(st.integers(0, 200), st.integers(1, 200))
def test_wilson_agrees_with_scipy(k, extra):
    assert wilson(k, k + extra) == pytest.approx(stats.binomtest(k, k + extra).proportion_ci(method="wilson"))


def test_nan_ranks_worst():
    assert median([1, 2, 3, np.nan]) == 2.5
    assert median([1, 2, 3, np.nan], worst=-np.inf) == 1.5
    assert list(quantiles([1, np.nan, np.inf], [0, 0.25, 0.5, 1])) == [1, np.inf, np.inf, np.inf]
    assert median([1.5e308, 1.7e308]) == pytest.approx(1.6e308)


@quick
@given(st.lists(st.floats(-1e6, 1e6), min_size=1, max_size=20), st.floats(0, 1))
def test_known_quantiles_agree_with_numpy(values, level):
    columns = np.transpose([[*values, np.nan], [0, *values]])
    assert known_quantiles(columns, level) == pytest.approx(np.nanquantile(columns, level, axis=0), abs=1e-6)


def test_bootstrap_repeats_and_matches_the_normal_interval():
    sample = np.random.default_rng(0).normal(size=900)
    half_width = 1.96 * sample.std() / 30
    assert bootstrap(sample) == bootstrap(sample) != bootstrap(sample, seed=1)
    assert bootstrap(sample) == pytest.approx(sample.mean() + half_width * np.array([-1, 1]), abs=0.008)
    assert np.isnan(bootstrap([3.0])).all()


def test_kaplan_meier_drops_a_censored_run_from_those_at_risk():
    steps, shares = kaplan_meier([10, np.nan, 30, np.nan], [100, 20, 100, 100])
    assert list(steps) == [10, 30]
    assert list(shares) == pytest.approx([1 / 4, 1 - 3 / 4 * 1 / 2])
