"""What a release stored opens in every later one. Never regenerate these files; add a folder per format.

In each, `folder` and its bundle hold FINISHED, and `interrupted` holds STOPPED at step 100.
Format 2 also has `followed`, with its bundle: FINISHED at gamma=0.4,0.6 with follow_up=8.
Its `revised.json` calls Baird's counterexample stable under `schedule=linear`.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import td_deep
from td_deep.results.provenance import code_fingerprint
from td_deep.runner.plan import assemble
from td_deep.sweep.app import read_sweep

FINISHED = "problem=w_2w gamma=0.4,0.9 steps=40 diagnostics.log_every=20 dtype=float64"
STOPPED = (
    "problem=w_2w gamma=0.4,0.9 steps=200 optimizer.lr=0.05 replay=uniform replay.capacity=8 batch_size=2 "
    "diagnostics.log_every=50 dtype=float64"
)
HERE = Path(__file__).parent


@pytest.fixture(params=sorted(HERE.glob("format-*")), ids=lambda path: path.name)
def stored(request, tmp_path):
    shutil.copytree(request.param, tmp_path, dirs_exist_ok=True)


def test_a_folder_opens_and_reports_and_its_bundle_verifies(td, stored):
    results = td_deep.load("folder")
    assert results.runs["verdict"].tolist() == ["stable", "diverged"]
    assert results.runs["outcome"].tolist() == ["in_range", "out_of_range"]
    assert results.summary()["share_blew_up"].tolist() == [0, 1]
    assert results.runs["predicted"].tolist() == ["stable", "diverges"]
    assert results.runs["followed_to"].tolist() == [40, 40]
    weights = [results.parameters(run_id)["weight"].item() for run_id in results.runs["run_id"]]
    assert weights == pytest.approx([0.98**40, 1.08**40])
    assert results.curves["max_value"].tolist()[3:] == pytest.approx([2, 2 * 1.08**20, 2 * 1.08**40])
    assert results.agent(results.runs["run_id"][1], 7).values([0]).item() == pytest.approx(1.08**7)
    assert td("verify", "bundle.json")[0] == 0


def test_a_follow_up_of_format_2_gets_its_own_columns_and_its_bundle_verifies(td):
    runs = td_deep.load(HERE / "format-2/followed").runs
    assert runs[["outcome", "verdict", "followed_to"]].to_numpy()[1].tolist() == ["in_range", "growing", 80]
    assert runs["peak_ratio"][1] == pytest.approx(1.02**40)
    assert runs["followed_peak_ratio"][1] == pytest.approx(1.02**80)
    assert td("verify", str(HERE / "format-2/followed.json"))[0] == 0


def test_a_bundle_of_format_2_has_all_confirmed_but_the_verdicts_that_are_others_today(td):
    status, out, _ = td("verify", str(HERE / "format-2/revised.json"), "--out", "again")
    assert (status, "but stable in the bundle" in out, "max_value is" in out) == (3, True, False)
    assert "stable" not in set(td_deep.load("again").runs["verdict"])


@pytest.mark.ci
def test_a_folder_takes_more_seeds_and_its_report_says_whose_runs_are_whose(td, stored):
    before = td_deep.load("folder").runs
    [old] = set(before["code"])
    assert td(*FINISHED.split(), "seed=1", "reuse=any", "out=folder")[0] == 0
    runs = pd.read_csv("folder/runs.csv", dtype={"code": str})
    assert runs["condition"].nunique() == 2
    assert runs["code"].tolist() == [old, code_fingerprint()] * 2
    if old != code_fingerprint():
        assert td("report", "folder")[0] == 0
        page = Path("folder/report/index.html").read_text()
        assert (old in page, code_fingerprint() in page) == (True, True)
        assert td(*FINISHED.split(), "seed=1", "out=folder")[0] == 0
        assert len({run.basis.computation for run in td_deep.load("folder").select()}) == 2  # one a condition
        pd.testing.assert_frame_equal(td_deep.load("folder", code=old).runs, before)


def test_old_runs_that_are_kept_on_request_are_still_not_mixed_with_other_diagnostics(td, stored):
    assert td(*FINISHED.split(), "diagnostics.log_every=10", "reuse=any", "out=folder")[0] == 0
    assert td_deep.load("folder").series("max_value")[0].tolist() == [0, 10, 20, 30, 40]


@pytest.mark.parametrize("reuse", ["any", "same"])
def test_a_checkpoint_is_taken_up_on_request_and_marks_its_runs(td, stored, reuse):
    status, _, errors = td(*STOPPED.split(), f"reuse={reuse}", "out=interrupted")
    assert status == 0
    results = td_deep.load("interrupted")
    if reuse == "any":
        assert "Going on from step 100: 2 runs." in errors
        assert all(code.endswith(code_fingerprint()) for code in results.runs["code"])
    else:
        assert ("Going on" in errors) != (
            "Begun by code that computes something else, so starting over: 2 runs." in errors
        )
        assert set(results.runs["code"]) == {code_fingerprint()}
    steps, sizes = results.series("max_value")
    assert sizes[1] == pytest.approx(2 * 1.04**steps)
    assert results.runs["verdict"].tolist() == ["stable", "diverged"]
    assert results.runs["diverged_at"][1] == 59  # 1.04 ** 58 = 9.7
    assert not list(Path("interrupted/checkpoints").iterdir())


@pytest.mark.parametrize("every", [11, pytest.param(1, marks=pytest.mark.slow)])
def test_released_commands_keep_their_run_ids(every):
    """Else an old folder's conditions could take no more seeds. A new setting needs `LATER_SETTINGS`."""
    released = dict(list(json.loads((HERE / "format-1/run_ids.json").read_text()).items())[::every])
    assert {
        command: next(iter(assemble(read_sweep(command.split()).requests))) for command in released
    } == released
