"""How counts become findings, and how trials are made, without training."""

import numpy as np
import pytest
from scipy.stats import fisher_exact

from td_deep.runner.building import Builder
from td_deep.tools.explain.causes import fisher, judge
from td_deep.tools.explain.pacing import in_smaller_steps, longer
from td_deep.tools.explain.tally import Tally, is_rising, quarters
from tests.support import blueprint


def lost(count, seeds=8, rising=0, failed=0):
    return Tally(seeds, count, rising, 0, failed, 100, [])


def test_the_chance_is_fishers():
    for control, trial, seeds in [(8, 0, 8), (5, 1, 8), (6, 0, 4), (2, 3, 4), (0, 0, 8)]:
        due = fisher_exact([[control, 8 - control], [trial, seeds - trial]], "greater").pvalue
        assert fisher(lost(control), lost(trial, seeds)) == pytest.approx(due)


@pytest.mark.parametrize(
    ("control", "trial", "finding"),
    [
        (lost(8), lost(0), "cause"),
        (lost(8), lost(0, seeds=4), "cause"),
        (lost(8), lost(4), "not_a_cause"),
        (lost(8), lost(1, rising=7), "delays"),
        (lost(3), lost(0), "unclear"),  # chance would give this one time in ten
        (lost(0), lost(0), "unclear"),
        (lost(8), lost(0, failed=8), "untested"),
    ],
)
def test_a_cause_needs_a_large_drop_that_is_beyond_chance(control, trial, finding):
    assert judge(control, trial, is_exact=False) == finding


def test_one_exact_run_is_enough():
    assert judge(lost(1, 1), lost(0, 1), is_exact=True) == "cause"
    assert judge(lost(1, 1), lost(1, 1), is_exact=True) == "not_a_cause"


def test_rising_is_told_from_closing_in():
    time = np.linspace(0, 1, 50)
    curves = [np.exp(time), 5 * time, 5 * (1 - np.exp(-4 * time)), 5 + np.sin(40 * time), time]
    assert [is_rising(quarters(time, curve), 1.5) for curve in curves] == [True, True, False, False, False]
    assert is_rising(quarters(time, time), 0)


@pytest.mark.parametrize("can_replay", [True, False])
def test_smaller_steps_learn_as_much_at_the_same_pace(can_replay):
    run = blueprint("problem=baird replay=uniform target=polyak schedule=linear")
    small = Builder().build(in_smaller_steps(run.condition.config, 10, can_replay, has_lag=True))

    def paces(made):
        settings, updates = made.settings, made.timetable.updates
        lag = settings.target.every / settings.target.tau
        return updates * settings.optimizer.lr, updates / lag, settings.schedule.steps / made.timetable.steps

    assert small.timetable.updates == 10 * run.timetable.updates
    assert paces(small) == pytest.approx(paces(run))
    assert longer(run.condition.config, 3)["schedule"]["steps"] == 3 * run.timetable.steps
