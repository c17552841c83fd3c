import numpy as np
import pytest

from td_deep.metrics import verdicts
from td_deep.sweep.studies import load_study

STUDY = load_study("calibration")


def test_a_fate_is_clear_only_if_the_long_run_shows_it():
    time = np.linspace(0, 1, 101)
    curves = {
        "diverges": [np.exp(9 * time), 40 * time, np.where(time < 0.3, 1, np.inf)],
        "bounded": [1 - np.exp(-20 * time), 1 + 99 * (time < 0.1)],
        "unclear": [5 * time, 1 + 99 * (time == time[80]), np.full(101, 30.0)],
    }
    for fate, each in curves.items():
        assert set(STUDY.fates(time, np.array(each), 10)) == {fate}


def test_dense_early_points_do_not_change_a_fate():
    time = np.union1d(np.linspace(0, 0.03, 200), np.linspace(0, 1, 101))
    curves = np.array([np.exp(9 * time), 1 - np.exp(-20 * time)])
    assert STUDY.fates(time, curves, 10).tolist() == ["diverges", "bounded"]


@pytest.fixture
def linear(train, tmp_path):
    """The study's first family alone, on a few problems of its own."""
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/linear.yaml").write_text(
        "# @package _global_\ndefaults: [override /problem: random_mdp]\n"
        "grid: {linear: follow_up=32, 'linear, long': steps=150000}\n"
    )
    return lambda more: train(
        f"experiment=linear problem.seed=range(200,230) gamma=0.8,0.9 {more}", config_dir=tmp_path
    )


@pytest.mark.slow
def test_a_verdict_that_is_always_stable_is_found_out(linear, monkeypatch):
    honest = linear("")
    assert "contradicted" not in [finding.outcome for finding in STUDY.check(honest)[:4]]
    assert STUDY.flags(STUDY.paired(honest))["right"].mean() > 0.9
    assert list(STUDY.table(honest).index) == ["linear", "all"]
    STUDY.figure(honest)
    monkeypatch.setattr(verdicts, "verdicts", lambda _, ratio, *rest: np.full(len(ratio), "stable"))
    assert STUDY.check(linear(""))[0].outcome == "contradicted"


@pytest.mark.slow
def test_a_blow_up_that_comes_back_is_a_miss_too(train, tmp_path, monkeypatch):
    """Without a target network, DQN's values pass the threshold early and return."""
    (tmp_path / "experiment").mkdir()
    (tmp_path / "experiment/deep.yaml").write_text(
        "# @package _global_\ndefaults: [override /problem: cartpole]\n"
        "grid: {DQN: steps=100, 'DQN, long': steps=20000}\n"
    )
    monkeypatch.setattr(verdicts, "verdicts", lambda _, ratio, *rest: np.full(len(ratio), "stable"))
    results = train("experiment=deep target=none,hard seeds=4 diagnostics.snapshots=0", config_dir=tmp_path)
    long = results.runs[results.runs["steps"] == 20000]
    assert {"came_back", "in_range"} <= set(long["outcome"])
    assert STUDY.flags(STUDY.paired(results))["missed"].tolist() == (long["outcome"] != "in_range").tolist()


def test_nothing_is_supported_where_nothing_is_learned(linear):
    assert {finding.outcome for finding in STUDY.check(linear("optimizer.lr=1e-12 problem.seed=0,1"))} == {
        "undecided"
    }
