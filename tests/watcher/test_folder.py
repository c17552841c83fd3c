"""Watched runs in a results folder: every view shows them, and nothing pretends to repeat them."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from torch import nn

import td_deep
from td_deep import InputError
from td_deep.results.comparison import compare
from td_deep.views.console import print_summary
from td_deep.views.tensorboard.answers import Answers
from tests.watcher.loops import GAMMA, batch, dqn_target, mlp, scripted, train

MARKUP = "<b>no</b> [red]mask"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    def unmasked(online, lagging, action, reward, following, ended):
        return dqn_target(online, lagging, action, reward, following, 0 * ended)

    out = tmp_path_factory.mktemp("watched")
    for seed in range(2):
        train(out=out, name="right", seed=seed)
        train(unmasked, out=out, name=MARKUP, seed=seed)
    return out


@pytest.mark.ci
def test_the_table_and_the_tab(folder, capsys):
    results = td_deep.load(folder)
    assert results.summary()[["label", "in_range"]].to_numpy().tolist() == [["right", 2], [MARKUP, 2]]
    assert len((folder / "runs.csv").read_text().splitlines()) == 5
    assert set(results.parameters(results.runs["run_id"][0])) == {"0.weight", "0.bias", "2.weight", "2.bias"}
    print_summary(results)
    printed, bug = capsys.readouterr().out, f"{MARKUP} has the bug bootstrap_through_ending in 2 runs."
    assert bug in printed
    assert "0 of 4 runs blew up within 40 steps" in printed
    assert "follow_up" not in printed
    answers, run = Answers(folder), results.select()[0]
    assert answers.grid()["warnings"][0].startswith(bug)
    assert len(answers.condition(run.row["condition"], "")["panels"]) == 2
    shown = answers.run(run.id, "")
    assert shown["branch"] is None
    assert "episode_return" in json.dumps(shown["charts"], default=str).replace(" ", "_").lower()


@pytest.mark.ci
def test_nothing_pretends_to_repeat_them(folder, td):
    run_id = td_deep.load(folder).runs["run_id"][0]
    assert "verify cannot repeat the 4 runs" in td("bundle", folder, "paper.json")[1]
    for words in (["rerun", folder, run_id], ["branch", folder, run_id, "--at", 3], ["verify", "paper.json"]):
        status, _, errors = td(*words)
        assert (status, errors.count("\n")) == (2, 1)
        assert "td_deep cannot repeat it" in errors
    with pytest.raises(InputError, match="td_deep cannot repeat it"):
        td_deep.load(folder).agent(run_id)


@pytest.mark.ci
def test_the_report_and_a_comparison(folder, td, tmp_path):
    assert td("report", folder, "--compare", "variant")[0] == 0
    page = (folder / "report" / "index.html").read_text()
    assert "&lt;b&gt;no&lt;/b&gt; [red]mask has the bug" in page
    assert "<b>no" not in page
    for name, lr, seed in [(n, lr, seed) for n in "ab" for lr in (1, 2) for seed in range(3)]:
        options = {"out": tmp_path / "tuned", "name": name, "seed": seed, "settings": {"lr": lr}}
        with td_deep.Watcher(mlp(), GAMMA, quiet=True, **options) as watcher:
            watcher.update(1, *batch())
            watcher.episode(lr * (name == "a") - lr * (name == "b"))
    compared = compare(td_deep.load(tmp_path / "tuned"), "variant", tune=["lr"])
    assert (compared.score.name, compared.table()["score"].tolist()) == ("episode_return", [2, -1])


@pytest.mark.ci
def test_a_later_run_of_a_seed_takes_the_earliers_place(tmp_path, capsys):
    scripted([1.0], out=tmp_path, seed=3)
    scripted([1e3], out=tmp_path, seed=3, quiet=False)
    assert "will replace the stored one of seed 3" in capsys.readouterr().err
    assert scripted([1.0, 2.0], out=tmp_path).seed == 0
    results = td_deep.load(tmp_path)
    assert results.runs["outcome"].tolist() == ["in_range", "out_of_range"]
    print_summary(results)
    assert "lasted from 1 to 2 steps" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("error", "level", "stored"),
    [
        (ValueError("bad"), 1.0, ["failed"]),
        (ValueError("NaN"), 1e9, ["out_of_range"]),
        (SystemExit(0), 1.0, ["in_range"]),
        (KeyboardInterrupt(), 1.0, []),
    ],
)
@pytest.mark.ci
def test_a_loop_that_ends_in_an_exception(tmp_path, error, level, stored):
    network = mlp()
    watcher = td_deep.Watcher(network, GAMMA, out=tmp_path, quiet=True)
    watcher.update(1, *batch())
    watcher.log(mine=4, epsilon=0.1)
    nn.init.constant_(network[2].bias, level)
    with pytest.raises(type(error)), watcher:
        raise error
    assert [run.row["outcome"] for run in td_deep.load(tmp_path).select()] == stored
    assert ("so far" in Answers(tmp_path).grid()["headline"]) == (not stored)


def test_a_loop_that_never_updates_has_failed(tmp_path):
    td_deep.Watcher(mlp(), GAMMA, out=tmp_path).close()
    [run] = td_deep.load(tmp_path).select()
    assert (run.row["outcome"], run.row["error"][:18]) == ("failed", "no update was made")


def test_a_strangers_folder_is_refused_and_a_lost_one_does_not_raise(tmp_path, capsys):
    (tmp_path / "notes.txt").touch()
    with pytest.raises(InputError, match="not td_deep's results"):
        td_deep.Watcher(mlp(), GAMMA, out=tmp_path)
    with td_deep.Watcher(mlp(), GAMMA, out=tmp_path / "out") as watcher:
        watcher.update(1, *batch())
        (tmp_path / "out" / "packs").touch()
    assert "Could not finish writing" in capsys.readouterr().err
    assert watcher.outcome == "in_range"


@pytest.mark.slow
def test_processes_share_a_folder_and_need_not_close(tmp_path):
    code = (
        "import sys, td_deep; from tests.watcher.loops import *\n"
        "for _ in range(3): td_deep.Watcher(mlp(), 0.9, out=sys.argv[1], quiet=True).update(1, *batch())"
    )
    root = Path(__file__).parents[2]
    processes = [subprocess.Popen([sys.executable, "-c", code, tmp_path], cwd=root) for _ in range(3)]
    assert [process.wait() for process in processes] == [0] * 3
    assert td_deep.load(tmp_path).runs["seed"].tolist() == list(range(9))
    assert len((tmp_path / "runs.csv").read_text().splitlines()) == 10


@pytest.mark.ci
def test_they_share_a_folder_with_a_sweep(td, tmp_path):
    watcher = scripted([1.0], out=tmp_path / "out", name="mine")
    assert td("problem=baird", "steps=20", "out=out")[0] == 0
    assert td("report", "out")[0] == 0
    assert watcher.run_id in td_deep.load("out").stored
    assert len(td_deep.load("out").stored) == 2
