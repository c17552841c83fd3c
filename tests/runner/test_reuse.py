"""A finished run is reused only where this code would give the same result."""

import shutil
import signal

import pandas as pd
import pytest

import td_deep
from td_deep.agent.optimizers.methods import SGD
from td_deep.assembly import computation
from td_deep.results import provenance
from td_deep.results.folder import Folder
from td_deep.runner import basis, local
from tests.support import members, run_into

CONFIG = "problem=baird steps=300 gamma=0.5,0.99 out=o"
DQN = "problem=cartpole network.width=8 batch_size=4 replay.capacity=200 steps=200"


@pytest.fixture
def upgrade(monkeypatch, tmp_path):
    def to(code):
        collected = provenance.collect() | {"code": f"{code} {tmp_path}"}
        monkeypatch.setattr(provenance, "code_fingerprint", lambda: collected["code"])
        monkeypatch.setattr(provenance, "collect", lambda: collected)
        return collected["code"]

    return to


def test_runs_of_other_code_are_kept_and_go_on_where_it_computes_the_same(td, upgrade):
    td(*CONFIG.split(), "seeds=4")
    upgrade("new")
    errors = td(*CONFIG.split(), "seeds=4")[2]
    assert ("Already finished there: 8 runs." in errors, "To watch" in errors) == (True, False)
    assert "Going on from step 300" in td(*CONFIG.split(), "seeds=4", "steps=400")[2]


def test_runs_that_other_code_computed_differently_train_again_and_are_not_lost(td, upgrade, monkeypatch):
    old_code = upgrade("old")
    with monkeypatch.context() as patch:
        step = SGD.step
        patch.setattr(SGD, "step", lambda *arguments: step(*arguments[:-1], 1.001 * arguments[-1]))
        td(*CONFIG.split(), "seeds=3")
    old = td_deep.load("o").runs
    upgrade("new")
    assert "kept unchecked, as reuse=any asks: 6 runs." in td(*CONFIG.split(), "seeds=3", "reuse=any")[2]
    errors = td(*CONFIG.split(), "seeds=1")[2]
    assert ("computes something else, so training again: 2 runs" in errors, "alike: 4 runs" in errors) == (
        True,
        True,
    )
    new = td_deep.load("o").runs
    assert new.equals(run_into("fresh", CONFIG.replace("out=o", "seeds=3")).runs)
    assert (new["value_error"] != old["value_error"]).all()
    assert td_deep.load("o", code=old_code).runs.equals(old)


@pytest.mark.parametrize(
    ("file", "old", "new", "counts"),
    [
        ("metrics/representation.py", "RANK_TOLERANCE = ", "RANK_TOLERANCE = 2 * ", True),
        ("compiler/functions.py", "\nimport ", "\nX = 1\nimport ", True),
        ("metrics/verdicts.py", '"""', '# a comment\n"""Other words. ', False),
        ("exact/words.py", "\nimport ", "\nX = 1\nimport ", False),
        ("agent/rules/continuous.py", "\nimport ", "\nX = 1\nimport ", False),
    ],
)
def test_which_edits_of_td_deep_count_beside_the_traced_step(
    tmp_path, monkeypatch, upgrade, file, old, new, counts
):
    before = computation.host_code_hash()
    package = shutil.copytree(
        provenance.PACKAGE, tmp_path / "td_deep", ignore=shutil.ignore_patterns("*.pyc")
    )
    text = (package / file).read_text()
    assert old in text
    (package / file).write_text(text.replace(old, new, 1))
    monkeypatch.setattr(provenance, "PACKAGE", package)
    upgrade("edited")
    assert (computation.host_code_hash.__wrapped__() != before) == counts


def test_other_measuring_code_trains_every_seed_again(td, upgrade, monkeypatch):
    td(*CONFIG.split(), "seeds=2")
    code = upgrade("new")
    monkeypatch.setattr(basis, "host_code_hash", lambda: "other")
    td(*CONFIG.split(), "seeds=1")
    assert td_deep.load("o").runs["code"].tolist() == [code] * 4


@pytest.mark.ci
def test_a_column_never_mixes_two_counts_of_evaluation_episodes(td, monkeypatch):
    run_into("o", f"{DQN} seeds=3")
    more = f"{DQN} diagnostics.evaluation_episodes=7"
    with monkeypatch.context() as patch:
        train = local.train_pack
        patch.setattr(local, "_is_sociable", lambda _: False)
        patch.setattr(local, "train_pack", lambda *a: train(*a) and signal.raise_signal(signal.SIGINT))
        with pytest.raises(KeyboardInterrupt):
            run_into("o", f"{more} seed=3 pack_size=1")
    assert td_deep.load("o").runs["seed"].tolist() == [3]
    run_into("o", f"{more} seed=3")
    pd.testing.assert_frame_equal(td_deep.load("o").runs, run_into("fresh", f"{more} seeds=4").runs)
    assert (td("bundle", "o", "b.json")[0], td("verify", "b.json")[0]) == (0, 0)


def test_what_a_condition_computes_does_not_depend_on_its_company():
    config = "problem=baird replay=uniform steps=100 updates_per_step="
    together = [blueprint.computation() for blueprint, _ in members(f"{config}1,2")]
    assert together == [members(f"{config}{count}")[0][0].computation() for count in (1, 2)]
    assert len(set(together)) == 2


def test_a_run_that_other_code_began_does_not_pass_for_this_codes(td, upgrade, monkeypatch):
    upgrade("old")
    with monkeypatch.context() as patch:
        step = SGD.step
        patch.setattr(SGD, "step", lambda *arguments: step(*arguments[:-1], 2 * arguments[-1]))
        run_into("o", "problem=baird steps=100")
    upgrade("new")
    mixed = run_into("o", "problem=baird steps=200 reuse=any").runs["max_value"][0]
    again, fresh = (run_into(out, "problem=baird steps=200").runs["max_value"][0] for out in ("o", "fresh"))
    assert mixed != again == fresh


def test_denser_logging_trains_only_the_runs_that_are_asked_for(td):
    run_into("o", "problem=baird steps=300 seeds=3")
    run_into("o", "problem=baird steps=300 diagnostics.log_every=1")
    assert td_deep.load("o").curves.groupby("run_id", sort=False).size().tolist() == [301, 101, 101]


@pytest.mark.ci
def test_a_variants_name_belongs_to_the_overrides_that_it_stands_for_now(td, tmp_path):
    (tmp_path / "conf/experiment").mkdir(parents=True)

    def names_after(ours, baseline, *more):
        grid = f"grid:\n  ours: optimizer.lr={ours}\n  baseline: optimizer.lr={baseline}\n"
        (tmp_path / "conf/experiment/v.yaml").write_text(f"# @package _global_\nsteps: 20\n{grid}")
        assert td("-cd", "conf", "experiment=v", "out=o", *more)[0] == 0
        return [(c.config["optimizer"]["lr"], c.config["variant"]) for c in Folder("o").conditions().values()]

    names_after(0.1, 0.2)
    assert names_after(0.2, 0.1) == [(0.1, "baseline"), (0.2, "ours")]
    assert names_after(0.3, 0.1) == [(0.1, "baseline"), (0.2, None), (0.3, "ours")]
    assert [name for _, name in names_after(0.3, 0.1, "gamma=0.5")] == [
        "baseline",
        None,
        "ours",
        "ours",
        "baseline",
    ]


def test_another_route_trains_again(td):
    config = ["problem=baird", "steps=20", "out=o"]
    td(*config)
    assert "Finished on another route, so training again on eager: 1 run." in td(*config, "route=eager")[2]
    assert [pack["route"] for pack in td_deep.load("o").provenance] == ["eager"]
    assert "Already finished" in td(*config, "route=eager")[2]


def test_a_failure_to_train_again_does_not_show_the_earlier_result(td, monkeypatch):
    config = ["problem=baird", "steps=20", "out=o"]
    td(*config)
    monkeypatch.setattr(SGD, "step", lambda *_: 1 / 0)
    assert td(*config, "route=eager")[0] == 1
    assert td_deep.load("o").runs["verdict"].tolist() == ["failed"]
