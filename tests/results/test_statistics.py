import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from td_deep.results import statistics
from td_deep.results.statistics import kaplan_meier, known_quantiles, median, quantiles, wilson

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


def test_a_means_interval_is_students():
    sample = np.random.default_rng(0).normal(size=5)
    assert statistics.mean_interval(sample) == pytest.approx(
        stats.ttest_1samp(sample, 0).confidence_interval()
    )
    assert np.isnan(statistics.mean_interval([3.0])).all()
    assert np.isnan(statistics.mean_interval([3.0, 1.0, np.inf])).all()


def test_a_published_figure_brings_its_own_uncertainty():
    ours = [1.0, 2.0, 3.0]
    low, high = statistics.gap_to_published(ours, mean=1.5, deviation=1.0, count=3)
    assert (low, high) == pytest.approx(0.5 + np.array([-1, 1]) * 2.776445 * (2 / 3) ** 0.5)


def test_the_interquartile_mean_and_the_chance_of_improvement_agree_with_scipy():
    scores, others = np.random.default_rng(0).normal(size=(2, 8, 3))
    assert statistics.interquartile_mean(scores)[0] == pytest.approx(stats.trim_mean(scores, 0.25, axis=None))
    chance, _ = statistics.probability_of_improvement(
        list(zip(scores.T.round(), others.T.round(), strict=True))
    )
    assert chance == pytest.approx(stats.mannwhitneyu(scores.round(), others.round()).statistic.mean() / 64)


DRAWS = {
    "normal": lambda random, shape: random.normal(size=shape),
    "skewed": lambda random, shape: random.lognormal(size=shape),
    "some blow up": lambda random, shape: random.normal(size=shape) + 12 * (random.random(shape) < 0.3),
}
# Each takes two sets of scores [seeds, tasks], and gives an interval for an effect.
INTERVALS = {
    "mean": lambda a, b: statistics.mean_interval(a[:, 0] - b[:, 0]),
    "share": lambda a, b: statistics.share_gap(a[:, 0] > 0.7, b[:, 0] > 0.7),
    "published": lambda a, b: statistics.gap_to_published(
        a[:, 0], b[:, 0].mean(), b[:, 0].std(ddof=1), len(b)
    ),
    "interquartile mean": lambda a, b: statistics.interquartile_mean(a - b)[1],
    "interquartile mean of one task": lambda a, b: statistics.interquartile_mean((a - b)[:, :1])[1],
    "improvement": lambda a, b: (
        np.array(statistics.probability_of_improvement([*zip(a.T, b.T, strict=True)])[1]) - 0.5
    ),
    "improvement in one task": lambda a, b: (
        np.array(statistics.probability_of_improvement([(a[:, 0], b[:, 0])])[1]) - 0.5
    ),
}


def false_alarms(interval, draw, seeds, trials, effect=0.0):
    pairs = DRAWS[draw](np.random.default_rng(0), (trials, 2, seeds, 4))
    low, high = np.transpose([INTERVALS[interval](first + effect, second) for first, second in pairs])
    return np.mean((low > 0) | (high < 0))


@pytest.mark.parametrize("seeds", [3, 6, 16])
@pytest.mark.parametrize(
    "draw",
    [
        "normal",
        pytest.param("skewed", marks=pytest.mark.slow),
        pytest.param("some blow up", marks=pytest.mark.slow),
    ],
)
@pytest.mark.parametrize(
    "interval",
    [pytest.param(name, marks=[] if name in ("mean", "share") else pytest.mark.slow) for name in INTERVALS],
)
def test_with_no_effect_an_interval_seldom_excludes_zero(interval, draw, seeds):
    assert false_alarms(interval, draw, seeds, 2000) <= 0.07


@pytest.mark.parametrize("interval", INTERVALS)
def test_an_interval_finds_a_large_effect(interval):
    assert false_alarms(interval, "normal", 16, 30, effect=2.0) > 0.8


def test_kaplan_meier_drops_a_censored_run_from_those_at_risk():
    steps, shares = kaplan_meier([10, np.nan, 30, np.nan], [100, 20, 100, 100])
    assert list(steps) == [10, 30]
    assert list(shares) == pytest.approx([1 / 4, 1 - 3 / 4 * 1 / 2])
