"""Undecided runs go on, and get the verdict that a longer run would."""

import shlex

import numpy as np
import pandas as pd
import pytest

import td_deep
from td_deep.results.records import FOLLOWED, FOLLOWED_AS
from td_deep.runner.follow_ups import horizons
from td_deep.runner.loop import Runner
from td_deep.views.unfinished import Unfinished
from tests.support import assert_same_results, run_into, slow

PROBLEMS = "problem=random_mdp problem.seed=range(0,12) gamma=0.8 steps=500"
REPLAYED = f"{PROBLEMS} replay=prioritized replay.capacity=3000 batch_size=2"


def test_horizons_double_up_to_the_limit():
    assert [horizons(1, 32), horizons(1, 30), horizons(30, 64)] == [
        [2, 4, 8, 16, 32],
        [2, 4, 8, 16, 30],
        [32, 64],
    ]
    assert horizons(4, 4) == []


@pytest.mark.parametrize("config", [PROBLEMS, slow(REPLAYED), f"{PROBLEMS} keep_gb=0"])
@pytest.mark.ci
def test_a_followed_run_has_the_verdict_of_the_first_longer_run_that_is_decided(train, config):
    followed = train(f"{config} follow_up=8").runs.set_index("problem.seed")
    straight = train(f"{config} steps=500,1000,2000,4000").runs
    short = straight[straight["steps"] == 500].set_index("problem.seed")
    ends = straight[(straight["verdict"] != "undecided") | (straight["steps"] == 4000)]
    expected = (
        ends.sort_values("steps").drop_duplicates("problem.seed").set_index("problem.seed").sort_index()
    )
    assert followed["followed_to"].nunique() > 1
    revised = [FOLLOWED_AS.get(name, name) for name in FOLLOWED]
    pd.testing.assert_frame_equal(followed[revised], expected[revised], check_exact=True)
    others = [name for name in followed if name not in revised]
    pd.testing.assert_frame_equal(followed[others], short[others], check_exact=True)


def test_a_follow_up_logs_the_curves_of_a_longer_run(train):
    followed = train(f"{PROBLEMS} steps=512 follow_up=4")
    run = followed.runs.query("followed_to == 2048").iloc[0]
    longer = train(f"{PROBLEMS} problem.seed={run['problem.seed']} steps=2048 diagnostics.log_every=16")
    curves = followed.followed_curves.query("run_id == @run.run_id").set_index("step")
    assert curves.index.tolist() == [*range(528, 1024, 16), *range(1024, 2049, 32)]
    for name in ("value_ratio", "value_error", "weight_norm"):
        np.testing.assert_array_equal(curves[name], longer.curves.set_index("step")[name][curves.index])
    assert followed.curves["step"].max() == 512


def test_the_console_gives_the_command_and_only_the_undecided_go_on(td):
    _, out, _ = td(*PROBLEMS.split(), "out=o")
    before = td_deep.load("o").runs
    [hint] = [line for line in out.splitlines() if line.startswith("To train the")]
    undecided = before["verdict"] == "undecided"
    assert f" {undecided.sum()} undecided" in hint
    status, _, err = td(*shlex.split(hint.partition(": td-deep ")[2]))
    assert (status, f"Following up {undecided.sum()} undecided runs, for" in err) == (0, True)
    assert ((td_deep.load("o").runs["followed_to"] > 500) == undecided).all()
    assert pd.read_csv("o/runs.csv")["followed_to"].max() > 500


@pytest.mark.ci
def test_a_follow_up_goes_on_from_where_it_was_stopped_or_left(tmp_path, monkeypatch):
    whole = run_into(tmp_path / "whole", f"{PROBLEMS} follow_up=32")
    advance, starts = Runner.advance_toward, []

    def advance_until_interrupted(session, *arguments):
        starts.append(session.step)
        if 4000 < session.step < 8000 and starts.count(session.step) == 1:
            raise KeyboardInterrupt
        session.slice_steps = min(session.slice_steps, 2500)
        advance(session, *arguments)

    run_into(tmp_path / "pieces", f"{PROBLEMS} follow_up=4")
    monkeypatch.setattr(Runner, "advance_toward", advance_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_into(tmp_path / "pieces", f"{PROBLEMS} follow_up=32")
    assert td_deep.load(tmp_path / "pieces").runs["followed_to"].max() == 4000
    assert "is unfinished, with the follow-up of" in Unfinished.read(tmp_path / "pieces").sentence
    monkeypatch.setattr(Runner, "advance_toward", lambda s, *a: (starts.append(s.step), advance(s, *a)))
    pieces = run_into(tmp_path / "pieces", f"{PROBLEMS} follow_up=32")
    assert_same_results(whole, pieces)
    pd.testing.assert_frame_equal(whole.followed_curves, pieces.followed_curves, check_exact=True)
    assert not Unfinished.read(pieces.path).sentence
    assert starts[0] == 2000
    assert starts == sorted(starts)
    assert not list((tmp_path / "pieces" / "checkpoints").iterdir())


@pytest.mark.slow
def test_a_lockstep_route_packs_the_undecided_anew(train):
    config = "problem=w_2w gamma=0.52,0.8,0.9,0.99 optimizer.lr=0.02 steps=20 follow_up=16 dtype=float64"
    eager, native = (train(f"{config} route={route}") for route in ("eager", "native"))
    for column in ("verdict", "followed_to"):
        assert eager.runs[column].tolist() == native.runs[column].tolist()
    assert len({run.followed_by.id for run in eager.select()}) > 1


def test_runs_that_end_with_their_episodes_are_followed_in_episodes(train):
    config = "problem=random_walk optimizer.lr=0.05 steps=2000 seeds=8"
    followed = train(f"{config} episodes=20 follow_up=4")
    longest = train(f"{config} episodes=80 steps=8000").runs
    all_the_way = followed.runs["followed_to"] == 8000
    assert all_the_way.any()
    for column in ("verdict", "followed_peak_ratio"):
        np.testing.assert_array_equal(followed.runs[column][all_the_way], longest[column][all_the_way])
    assert followed.episodes["episode"].max() == 20
    assert followed.curves["step"].max() < followed.followed_curves["step"].max() < 2000  # where they ended


def test_a_follow_up_that_cannot_fit_is_refused_before_training(tmp_path):
    with pytest.raises(td_deep.InputError, match=r"^memory_gb"):
        run_into(tmp_path / "o", "problem=cartpole replay.capacity=1e9 steps=1e6 follow_up=1000")
    assert not (tmp_path / "o").exists()
