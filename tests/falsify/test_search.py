"""Findings are held against exact theory, and against the command that they print."""

import shlex
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from td_deep.core.errors import InputError
from td_deep.inputs.problem_file import read_problem
from td_deep.testing import check_no_counterexample, falsify

slow = pytest.mark.slow
WRONG_SIGN = """
from dataclasses import dataclass
from td_deep.extend import Rule, Update, backup

@dataclass(frozen=True)
class Residual(Rule):
    def update(self, learner, batch, state):
        step = batch.first
        value, gradient = learner.predict(step.observation)
        later, later_gradient = learner.predict(step.next_observation)
        error = backup(step, later) - value
        share = step.weight * step.ratio * error
        ahead, behind = later_gradient(share * step.discount), gradient(share)
        return Update({name: behind[name] + ahead[name] for name in behind}, error, state)
"""


@slow
def test_the_command_finds_the_smallest_for_td_writes_it_up_and_repeats(td, tmp_path):
    (tmp_path / "it's.tex").write_text("mine")
    status, text, _ = td("falsify", "gamma=0.9", "--no-known", "--sampling", "weights", "--file", "it's.json")
    assert (status, "2 states, 1 action and 1 feature;" in text, "deadly triad" in text) == (1, True, True)
    assert sorted(path.suffix for path in tmp_path.glob("it's-2.*")) == [".json", ".pdf", ".png", ".tex"]
    assert (tmp_path / "it's.tex").read_text() == "mine"
    assert r"$\gamma = 0.9$" in (tmp_path / "it's-2.tex").read_text()
    assert td(*shlex.split(text.splitlines()[-1])[1:])[0] == 0
    assert set(pd.read_csv("outputs/file/runs.csv")["verdict"]) == {"diverged"}

    report = falsify(["gamma=0.9", "quiet=true"], "it's.json", known=False, sampling="weights")
    assert report.files[0] == Path("it's-2.json")  # the same bytes, or it would be a third
    model = report.problem
    steps = np.eye(model.states) - 0.9 * model.transitions[:, 0]
    assert (model.features.T * model.state_weights @ steps @ model.features).item() < 0


def test_a_known_counterexample_is_tried_first():
    report = falsify(["quiet=true", "steps=500"], sampling="weights")
    assert (report.tried, report.predicted, report.cause, report.files) == (4, "diverges", "triad", ())
    assert "a known problem, w to 2w" in report.text


def test_too_large_a_step_is_no_counterexample_and_leaves_no_file(td, tmp_path):
    status, text, _ = td("falsify", "data=on_policy", "optimizer.lr=4", "steps=400", "--problems", "200")
    assert (status, list(tmp_path.iterdir())) == (0, [])
    for words in (
        "No counterexample in 257 problems",
        "on-policy: 1 known, 256 random",
        "up to 4 states, 1 action and 3 features",
        "lengths 0.3, 1, 10, 100",
        "runs of 400 steps at step size 4",
        "Set aside",
        "no proof",
    ):
        assert words in text


@slow
def test_a_penalty_is_no_cure_once_the_features_are_long_and_each_method_keeps_its_files(td, tmp_path):
    status, text, _ = td("falsify", "optimizer.ridge=30", "--no-known", "--sampling", "weights")
    assert (status, "deadly triad" in text) == (1, True)
    model = read_problem(tmp_path / "counterexample.json")
    steps = np.eye(model.states) - 0.99 * model.transitions[:, 0]
    assert np.linalg.eigvals(model.features.T * model.state_weights @ steps @ model.features).real.min() < -30
    assert td(*shlex.split(text.splitlines()[-1])[1:])[0] == 0
    assert set(pd.read_csv("outputs/file/runs.csv")["verdict"]) == {"diverged"}

    limits = {"known": False, "sampling": "weights", "problems": 512, "feature_length": 3}
    report = falsify(["optimizer.ridge=30", "optimizer.lr=0.01"], **limits)
    assert (report.found, "lengths 0.3, 1, 3\n" in report.text) == (False, True)
    assert 0.05 < report.unstable_for_td < 0.5


@slow
def test_a_fast_second_vector_is_outgrown():
    report = falsify(["rule=tdc", "rule.secondary_ratio=10"], sampling="weights", problems=4)
    assert (report.predicted, report.cause) == ("diverges", "secondary_step_size")


@slow
def test_two_methods_that_fail_on_one_problem_each_keep_their_table(tmp_path):
    hard, plain = (
        falsify([target], tmp_path / "c.json", sampling="weights").files
        for target in ("target=hard", "target=none")
    )
    assert hard[0].read_text() == plain[0].read_text()
    assert ("target hard" in hard[3].read_text(), "target none" in plain[3].read_text()) == (True, True)
    assert (b"/Type3" in hard[1].read_bytes(), b"/FontFile2" in hard[1].read_bytes()) == (False, True)


@slow
@pytest.mark.parametrize(
    ("overrides", "words"),
    [("gamma=0", "Even plain linear TD(0) is stable on all"), ("rule=c51", "no search could find one")],
)
def test_a_search_that_could_not_have_succeeded_says_so(overrides, words):
    assert words in falsify([overrides, "steps=200"], problems=200, known=False).text


def test_a_crash_is_not_taken_for_a_finding(td, monkeypatch):
    monkeypatch.setattr("td_deep.cli.falsify.falsify", lambda **_: 1 / 0)
    status, _, error = td("falsify")
    assert (status, "ZeroDivisionError" in error) == (70, True)


@slow
@pytest.mark.parametrize(
    "overrides",
    ["rule.n=3", "rule=td_lambda rule.lam=0.5", "target=hard", "target=polyak", "rule=q_learning"],
)
def test_theory_confirms_what_is_found_unaided(overrides):
    assert falsify(overrides.split(), known=False, problems=4000).predicted == "diverges"


@slow
@pytest.mark.parametrize(
    "overrides",
    ["data=on_policy", "rule=q_learning network=tabular", "rule=mc", "rule=residual", "rule=gtd2"],
)
def test_none_is_found_where_theorems_say_so(overrides):
    check_no_counterexample(overrides.split(), problems=3000)


@slow
def test_what_is_held_fixed_holds():
    model = falsify(max_ratio=2, unit_features=True, problems=20_000).problem
    assert (model.target_policy <= 2 * model.behavior_policy + 1e-9).all()
    assert np.linalg.norm(model.features[~model.terminal], axis=1) == pytest.approx(1)


@slow
def test_a_planted_sign_error_is_found_and_the_mended_rule_passes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    (tmp_path / "conf/rule").mkdir(parents=True)
    for name, text in (("planted", WRONG_SIGN), ("mended", WRONG_SIGN.replace("] + ahead", "] - ahead"))):
        (tmp_path / f"{name}.py").write_text(text)
        (tmp_path / f"conf/rule/{name}.yaml").write_text(f"_target_: {name}.Residual")
    with pytest.raises(AssertionError, match="Found a counterexample"):
        check_no_counterexample(["rule=planted"], config_dir="conf", problems=1000)
    check_no_counterexample(["rule=mended"], config_dir="conf", problems=1000)


@slow
def test_a_league_has_a_row_for_each_entry(td, tmp_path):
    (tmp_path / "conf/experiment").mkdir(parents=True)
    (tmp_path / "conf/experiment/pair.yaml").write_text(
        "# @package _global_\ndefaults:\n- override /problem: file\n"
        "- override /network: linear\n- override /data: off_policy\n"
        "steps: null\nfalsify: {problems: 9}\ngrid: {plain: rule=td, safe: data=on_policy}"
    )
    status, table, _ = td("-cd", "conf", "experiment=pair", "falsify.problems=200", "optimizer.lr=0.2")
    assert (status, "2 states, 1 action and 1 feature" in table, "none in 257 problems" in table) == (
        0,
        True,
        True,
    )
    assert (
        "rule=td optimizer.lr=0.2 problem.path=outputs/pair/plain.json"
        in Path("outputs/pair/plain.txt").read_text()
    )


@pytest.mark.parametrize(
    ("overrides", "options", "message"),
    [
        ("problem=baird", {}, "problem: the search sets this itself"),
        ("seed=3", {}, "its own seed is --seed"),
        ("gamma=0.5,0.9", {}, "gamma: falsify takes one condition"),
        ("rule=td3", {}, "actions are discrete"),
        ("network=mlp network.width=2048", {}, "memory_gb: a batch of 256"),
        ("optimizer.lr=0", {}, "nothing can diverge"),
        ("rule=td_lambda replay=uniform", {}, "replay shuffles"),
        ("", {"secnds": 1}, "did you mean seconds"),
        ("", {"states": 99}, "states: should be less"),
        ("", {"file": "found.txt"}, "should end in .json"),
        ("rule=q_learning", {"max_ratio": 1.5}, "at least 2"),
    ],
)
@pytest.mark.ci
def test_bad_input_is_refused_before_any_search(overrides, options, message):
    with pytest.raises(InputError, match=message):
        falsify(overrides.split(), **options)
