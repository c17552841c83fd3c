"""The console, TensorBoard, the tab, the page and the LaTeX say the same of real runs."""

import html
import io
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from rich.console import Console

import td_deep
from td_deep.results.comparison import compare
from td_deep.results.curves import gather
from td_deep.results.results import load
from td_deep.runner.loop import Runner
from td_deep.sweep.objective import objective
from td_deep.views.console import print_summary
from td_deep.views.publishing import PublishedFolder
from td_deep.views.report.page import write_report
from td_deep.views.tensorboard.answers import Answers
from tests.results.synthetic import condition, filled, followed_up, grid, overview, pack, under_way
from tests.support import run_into
from tests.views.test_tensorboard import read

FOLLOWED = "problem=baird gamma=0.9,0.99 optimizer.lr=0.003 seeds=4 follow_up=8"


def on_the_console(out):
    file = io.StringIO()
    print_summary(td_deep.load(out), Console(file=file, width=200))
    return " ".join(file.getvalue().split())


def in_tensorboard(out):
    events = read(out, "! unfinished" if overview(out).warnings else "summary")
    return " ".join(events.Tensors("0_summary")[0].tensor_proto.string_val[0].decode().split())


def in_the_tab(out):
    grid = Answers(out).grid()
    rows = (" ".join(filter(None, row)) for row in zip(*(cells for _, cells in grid["table"]), strict=True))
    return " ".join([grid["headline"], *grid["warnings"], grid["follow_up"], *rows])


def on_the_page(out):
    page = write_report(out).read_text(encoding="utf-8")
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", page)).split())


def compiled(report):
    if not (shutil.which("pdflatex") and shutil.which("pdftotext")):
        pytest.skip("needs pdflatex and pdftotext")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "report.tex"]
    done = subprocess.run(command, cwd=report, capture_output=True, check=False)
    assert done.returncode == 0, done.stdout[-2000:]
    text = subprocess.check_output(["pdftotext", "-layout", "report.pdf", "-"], cwd=report, text=True)
    return " ".join(re.sub(r"-\n\s*", "", text).split())


def in_the_latex(out):
    return compiled(write_report(out).parent)


VIEWS = pytest.mark.parametrize(
    "view",
    [
        on_the_console,
        in_tensorboard,
        in_the_tab,
        pytest.param(on_the_page, marks=pytest.mark.slow),
        pytest.param(in_the_latex, marks=pytest.mark.slow),
    ],
)


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    return run_into(tmp_path_factory.mktemp("followed"), FOLLOWED)


@VIEWS
def test_each_leads_with_the_outcome_at_one_horizon_and_says_that_runs_were_followed_up(followed, view):
    text, runs = view(followed.path), followed.runs
    soon, late = (runs[runs["gamma"] == gamma] for gamma in (0.99, 0.9))
    assert (soon["diverged_at"].max() <= 2000, late["diverged_at"].isna().all()) == (True, True)
    assert "4 of 8 runs blew up within 2,000 steps, and 4 are still out of range" in text
    step, peak = sorted(soon["diverged_at"])[1], soon["peak_ratio"].median()
    assert re.search(rf"4/4 (\S+% )?4 {step:,.0f} {peak:.3g} ", text)
    assert re.search(rf"0/4 (\S+% )?{late['peak_ratio'].median():.3g} ", text)
    later = sorted(late["followed_diverged_at"].dropna())
    assert f"16,000 {len(later)}/4 at {later[(len(later) - 1) // 2]:,.0f}" in text
    assert f"followed up, as far as step 16,000, and {len(later)} more blew up" in text


def test_the_tab_draws_a_follow_up_as_far_as_its_crossing(followed):
    run = followed.runs.query("gamma == 0.9").dropna(subset="followed_diverged_at").iloc[0]
    chart = Answers(followed.path).run(run["run_id"], "")["charts"][0]
    line = chart["lines"][0]
    assert (line["steps"][0], line["steps"][-1]) == (0, run["followed_to"])
    assert max(line["values"]) == pytest.approx(run["followed_peak_ratio"], rel=0.1)
    assert chart["moments"] == [["follow-up", 2000]]


def test_a_sweeper_can_be_given_the_share_that_blew_up(tmp_path):
    filled(tmp_path, [condition()], range(4), points=[0, 1, 2], curve=lambda _, seed, __: [1, 8 * seed, 1])
    assert [objective(td_deep.load(tmp_path), name) for name in ("share_blew_up", "share_diverged")] == [
        0.5,
        0,
    ]


@VIEWS
def test_each_marks_a_return_that_is_no_better_than_random_play(tmp_path, view):
    returns = {"greedy_return": [-500.0, -90.0], "random_return": -499.0}
    filled(tmp_path, grid({"gamma": [0.5, 0.6]}), [0], **returns).publish()
    text = view(tmp_path).replace("−", "-")
    assert ("-500* " in text, "-90 " in text) == (True, True)
    assert td_deep.load(tmp_path).summary()["no_better_than_random"].tolist() == [True, False]


@VIEWS
@pytest.mark.parametrize("stopped_in", ["training", "a follow-up"])
def test_each_says_that_work_is_unfinished(tmp_path, view, stopped_in):
    one = condition()
    folder = filled(tmp_path, [one], range(2), verdict="undecided")
    assert not overview(tmp_path).warnings
    if stopped_in == "training":
        folder.save_progress(under_way(pack("p1", [one], [2, 3, 4])))
    else:
        folder.expect_follow_ups((run, 800) for run in folder.runs().values())
        folder.save(followed_up("f0", [one], range(2), points=[200], verdict=["undecided", "stable"]))
    folder.publish()
    missing = "3 runs" if stopped_in == "training" else "the follow-up of 1 run"
    assert f"is unfinished, with {missing} still to come" in view(tmp_path)


def test_a_later_command_says_how_far_a_follow_up_is_to_go(tmp_path):
    one = condition()
    folder = filled(tmp_path, [one], range(2), verdict="undecided")
    folder.expect_follow_ups((run, 800) for run in folder.runs().values())
    folder.prepare([one], [], {one.id: [0]})
    assert "the follow-up of 1 run " in overview(tmp_path).warnings[0]


def test_a_sweep_with_no_finished_run_has_a_report_of_how_it_stood(tmp_path):
    folder = PublishedFolder(tmp_path)
    folder.prepare([condition()], [])
    folder.save_progress(under_way(pack("p0", [condition()], range(2), curve=lambda *_: np.full(11, 99))))
    assert "2 of 2 runs blew up so far" in on_the_page(tmp_path)
    assert "unfinished" in (tmp_path / "report/tables/outcomes.tex").read_text()


@pytest.mark.slow
def test_an_interrupted_follow_up_is_unfinished_in_every_caption_and_in_its_bundle(td, tmp_path, monkeypatch):
    measure = Runner.measure

    def measure_until_interrupted(session):
        if session.step > 5000:
            raise KeyboardInterrupt
        measure(session)

    monkeypatch.setattr(Runner, "measure", measure_until_interrupted)
    assert td(*FOLLOWED.split(), "out=o")[0] == 130
    assert "is unfinished, with the follow-up of" in td("bundle", "o", "o.json")[1]
    text = in_the_latex(tmp_path / "o")
    assert text.count("The sweep is unfinished.") >= len(list(Path("o/report/figures").glob("*.pdf")))


@pytest.mark.slow
def test_a_run_that_overflowed_before_it_had_a_score_has_the_same_one_everywhere(train):
    results = train(
        "problem=cartpole optimizer=sgd optimizer.lr=1e-5,1e6 target=none replay=none steps=200 seeds=2"
    )
    lost = results.runs[results.runs["optimizer.lr"] == 1e6]
    assert lost["episode_return"].isna().all()
    runs = results.select(lost["run_id"])
    found = [
        results.summary()["episode_return"][1],
        compare(results, "optimizer.lr", metric="episode_return").table()["score"][1],
        gather(runs, "episode_return")[1][0, -1],
        objective(load(results.path, lost["run_id"]), "episode_return"),
    ]
    assert found == [-np.inf] * 4
    assert all(
        "-inf*" in view(results.path) for view in (on_the_console, in_tensorboard, in_the_tab, on_the_page)
    )
    write_report(results.path, compare="optimizer.lr", metric="episode_return")
    assert pd.read_csv(results.path / "report/tables/conditions.csv")["episode_return"][1] == -np.inf


def test_overflow_gives_no_return_to_a_fixed_policy_that_never_ends_an_episode(train):
    results = train("problem=baird optimizer.lr=10 steps=1000 seeds=2")
    assert np.isinf(results.runs["max_value"]).all()
    assert results.summary()["episode_return"].isna().all()


def test_a_run_with_no_target_network_has_no_chart_of_the_gap_to_it(train):
    results = train("problem=w_2w optimizer.lr=10 steps=200 target=none,hard target.period=3")
    assert np.isinf(results.runs["max_value"]).all()
    for run, target in zip(results.runs["run_id"], results.runs["target"], strict=True):
        drawn = [
            chart for chart in Answers(results.path).run(run, "")["charts"] if chart["name"] == "target_gap"
        ]
        tags = read(results.path, f"target={target}").Tags()["scalars"]
        assert [bool(drawn), "3_learning/log10_target_gap" in tags] == [target == "hard"] * 2


@pytest.mark.slow
def test_a_study_says_which_runs_it_covers_and_is_in_the_latex(td, tmp_path):
    assert td("experiment=w_2w", "out=o")[0] == 0
    first = len(td_deep.load("o").runs)
    assert "The study covers" not in on_the_page(tmp_path / "o")
    assert td("experiment=w_2w", "steps=77", "out=o")[0] == 0
    sentence = f"The study covers {first} of the {2 * first} runs here: those with steps=77."
    assert sentence in on_the_page(tmp_path / "o")
    text = compiled(tmp_path / "o/report")
    assert all(part in text for part in (sentence, "Claim.", "Contradicted."))
    assert "figures/study" in Path("o/report/report.tex").read_text()
    assert "U+" not in text


@pytest.mark.slow
def test_the_latex_compiles_whatever_the_names_and_has_a_comparisons_warnings(tmp_path):
    odd = '=a_b 5%|<b>$^$\\x λ "日" --- ≤ ~#&{'
    filled(tmp_path, grid({"variant": [odd, "[plain]"], "optimizer.lr": [0.0, 1000.0]}), range(5), failed=[4])
    text = compiled(write_report(tmp_path, compare="variant", tune=["optimizer.lr"]).parent)
    assert "Warning. [plain]: its best optimizer.lr, 0, is the lowest" in text
    assert "RuntimeError: no luck" in text
