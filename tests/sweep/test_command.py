"""The command as users type it. Start-up is slow, so most of these call it in this process."""

import json
import resource
import shutil
import sys

import pandas as pd
import pytest

import td_deep
from td_deep.cli.commands import COMMANDS
from tests.support import assert_same_results, command

GRID = ["problem=baird", "optimizer.lr=0.01,0.02", "seeds=3", "steps=200"]


def test_help_is_our_own_and_loads_no_torch(tmp_path):
    result = command("--help", cwd=tmp_path, PYTHONPROFILEIMPORTTIME="1")
    assert "td-deep verify FILE" in result.stdout
    assert "q_learning" in result.stdout
    assert "| torch" not in result.stderr


def test_bad_input_gives_one_line_and_status_2(td):
    assert td("rule=td", "gama=3") == (2, "", "td-deep: gama: no such setting; did you mean gamma?\n")


def test_cfg_and_a_dry_run_show_and_write_nothing(td, tmp_path):
    assert "period: 7" in td("problem=cartpole", "target.period=7", "--cfg", "job")[1]
    status, _, plan = td(*GRID, "-m", "dry_run=true", "pack_size=4")
    assert status == 0
    assert "6 runs of 2 conditions" in plan
    assert "1 cohort in 2 packs" in plan
    assert not list(tmp_path.iterdir())


@pytest.mark.ci
def test_analyze_in_words_and_numbers(td):
    assert "deadly triad" in td("analyze", "problem=baird")[1]
    analysis = json.loads(td("analyze", "problem=baird", "--json", "data=on_policy")[1])
    assert (analysis["stable"], analysis["true_values"]) == (True, [0] * 7)
    assert json.loads(td("analyze", "problem=spiral", "--json")[1])["stable"] is False
    assert json.loads(td("analyze", "problem=spiral", "rule.n=3", "--json")[1])["stable"] is True
    assert "No prediction" in td("analyze", "problem=cliff")[1]
    assert td("analyze", "problem=cartpole")[0] == td("analyze", "gamma=0.1,0.2")[0] == 2


def test_from_sweep_to_paper(td, tmp_path):
    status, table, _ = td(*GRID)
    assert (status, "outputs/baird/runs.csv" in table) == (0, True)
    run_id = pd.read_csv("outputs/baird/runs.csv")["run_id"][4]
    assert td("report", "outputs/baird")[0] == td("export", "outputs/baird", run_id)[0] == 0

    assert td("rerun", "outputs/baird", run_id, "--out", "dense")[0] == 0
    dense = td_deep.load("dense")
    assert len(dense.curves) == 201
    assert (
        dense.parameters(run_id)["weight"].tolist()
        == td_deep.load("outputs/baird").parameters(run_id)["weight"].tolist()
    )

    assert "@misc" in td("bundle", "outputs/baird", "paper.json")[1]
    status, text, _ = td("verify", "paper.json")
    assert (status, "identical" in text) == (0, True)
    bundle = tmp_path / "paper.json"
    bundle.write_text(bundle.read_text().replace("0.02", "0.03"))
    status, text, _ = td("verify", "paper.json")
    assert (status, "different" in text) == (1, True)


def test_only_a_failed_run_makes_the_status_nonzero(td):
    assert td("problem=w_2w", "steps=5000")[0] == 0
    status, table, _ = td("problem=random_walk_19", "rule=mc", "steps=3")
    assert (status, "no update was made" in table) == (1, True)


@pytest.mark.ci
def test_1024_runs_need_few_open_files(td):
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, limits[1]))
    try:
        grid = ["optimizer.lr=range(0.01,0.09,0.01)", "gamma=range(0.6,1,0.05)", "target.period=1,10,50,100"]
        assert td("problem=baird", "target=hard", *grid, "seeds=4", "steps=100")[0] == 0
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert len(pd.read_csv("outputs/baird/runs.csv")) == 1024


@pytest.mark.parametrize("launcher", ["joblib", "submitit_local"])
@pytest.mark.ci
def test_launchers_give_the_local_results(tmp_path, launcher):
    pytest.importorskip(f"hydra_plugins.hydra_{launcher.removesuffix('_local')}_launcher")
    grid = [*GRID, "steps=40", "follow_up=4"]
    result = command(*grid, f"hydra/launcher={launcher}", "pack_size=3", "out='far away'", cwd=tmp_path)
    assert result.returncode == 0, result.stderr
    launched = td_deep.load(tmp_path / "far away")
    assert (len(launched.provenance), launched.runs["followed_to"].max() > 40) == (2, True)
    assert_same_results(launched, td_deep.run([*grid, f"out={tmp_path}/near", "quiet=true"]))


@pytest.mark.parametrize("launcher", [[], pytest.param(["hydra/launcher=joblib"], marks=pytest.mark.slow)])
def test_a_typed_value_may_read_hydras_settings_and_a_swept_choices_keys(td, launcher):
    typed = ["out=r/${hydra:runtime.choices.problem}", "target=hard,polyak", "+vars.kind=${target._target_}"]
    assert td("problem=w_2w", "steps=3", *typed, *launcher)[0] == 0
    assert len(td_deep.load("r/w_2w").runs) == 2


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("import not_installed", "No module named 'not_installed'"),
        ("Other = 1", "No module named 'hooks.Mine'"),
        ("def Mine():\n    raise KeyError('token')", "KeyError"),
    ],
)
def test_a_callback_that_cannot_be_made_gets_its_cause(td, tmp_path, monkeypatch, code, cause):
    (tmp_path / "hooks.py").write_text(code)
    monkeypatch.syspath_prepend(tmp_path)
    status, _, error = td("problem=w_2w", "+hydra.callbacks.mine._target_=hooks.Mine")
    sys.modules.pop("hooks", None)
    assert (status, error.count("\n"), cause in error, "HYDRA_FULL_ERROR" in error) == (2, 1, True, False)
    assert error.startswith("td-deep: hydra.callbacks.mine: ")


def test_a_final_state_and_curves_that_cannot_be_written_are_left_out(td, tmp_path):
    assert td("problem=w_2w", "steps=3", "out=o", "keep_gb=0")[0] == 0
    for name in ("states", "tensorboard"):
        shutil.rmtree(tmp_path / "o" / name, ignore_errors=True)
        (tmp_path / "o" / name).symlink_to("nowhere")
    status, said, error = td("problem=w_2w", "steps=3", "out=o", "seeds=2")
    assert (status, "Results: o/runs.csv" in said, len(td_deep.load("o").runs)) == (0, True, 2)
    assert error.count("TensorBoard's curves are out of date") == 1


@pytest.mark.parametrize(
    ("typed", "hint"),
    [("reprot", "did you mean report?"), ("Falsify", "did you mean falsify?"), ("xyz", "analyze, board")],
)
def test_a_slip_in_a_commands_name_gets_a_suggestion(td, typed, hint):
    status, _, errors = td(typed, "outputs")
    assert status == 2
    assert hint in errors


@pytest.mark.parametrize("name", COMMANDS)
def test_each_commands_help_has_an_example_that_it_accepts(td, monkeypatch, name):
    calls = []
    monkeypatch.setitem(COMMANDS, name, lambda **options: calls.append(options))
    example = td(name, "--help")[1].partition("For example:")[2].split()
    assert example[:2] == ["td-deep", name]
    td(*example[1:])
    assert len(calls) == 1
