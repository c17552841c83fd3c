"""How counts become findings, and how trials are made, without training."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy.stats import fisher_exact

from td_deep.runner.building import Builder
from td_deep.tools.explain.causes import Suspect, fisher, judge
from td_deep.tools.explain.cures import Attempt, Cure
from td_deep.tools.explain.explanation import Explanation
from td_deep.tools.explain.pacing import in_smaller_steps, longer
from td_deep.tools.explain.suspects import Absent, Case, state_weighting
from td_deep.tools.explain.tally import Tally, is_rising, quarters
from td_deep.tools.explain.words import sentences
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


def blown(**findings):
    return Explanation("r0", "out_of_range", "diverged", 100.0, blew_up_at=50, control=lost(8), **findings)


@pytest.mark.parametrize("finding", ["not_a_cause", "unclear", "untested"])
def test_other_causes_are_suggested_only_once_every_suspect_is_settled(finding):
    cleared = [Suspect(name, "not_a_cause") for name in ("state_weighting", "moving_target")]
    text = " ".join(sentences(blown(suspects=[Suspect("step_size", finding), *cleared])))
    assert ("none of the five" in text) == (finding == "not_a_cause")


def test_no_note_comes_between_the_cure_and_its_command():
    held = Attempt(lost(0), None)
    cure = Cure("ridge", ["optimizer.ridge=1"], held, held, {10: held})
    lines = sentences(blown(cures=[cure], notes=["A note."]))
    assert "A note." in lines
    assert lines[-1].startswith("It still saves this run")


def test_a_shorter_replay_is_no_trial_if_the_steps_cannot_fill_it():
    made = blueprint("problem=cartpole network.width=8 replay.warmup=20 steps=1000")
    subject = SimpleNamespace(settings=made.settings, sampling=SimpleNamespace(policy=None))

    def trials(steps):
        return list(state_weighting(Case(subject, made.condition.config | {"steps": steps}, False, 1)))

    assert len(trials(1000)) == 1
    with pytest.raises(Absent):
        trials(200)


def test_a_growing_run_is_not_sent_to_a_follow_up_which_takes_only_undecided_ones():
    [line] = sentences(Explanation("r0", "in_range", "growing", 5.0))
    assert "train it for more steps" in line
    assert "follow_up" not in line
