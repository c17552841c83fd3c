"""A finished run is reused only where this code would give the same result."""

import pytest

import td_deep
from td_deep.optimizers.methods import SGD
from td_deep.results import provenance
from tests.support import run_into

CONFIG = "problem=baird steps=300 gamma=0.5,0.99 out=o"


@pytest.fixture
def upgrade(monkeypatch):
    def to(code):
        collected = provenance.collect() | {"code": code}
        monkeypatch.setattr(provenance, "code_fingerprint", lambda: code)
        monkeypatch.setattr(provenance, "collect", lambda: collected)

    to("old")
    return to


def test_runs_of_other_code_are_kept_where_a_witness_repeats(td, upgrade):
    td(*CONFIG.split(), "seeds=4", "follow_up=2")
    before = td_deep.load("o").runs
    witnesses = len(before.groupby(["condition", "verdict"]))
    upgrade("new")
    _, out, errors = td(*CONFIG.split(), "seeds=5")
    after = td_deep.load("o").runs
    assert f"to see whether the results repeat: {witnesses} runs." in errors
    assert f"since a run like them repeats to the bit: {8 - witnesses} runs." in errors
    assert after["code"].value_counts().to_dict() == {"new": 2 + witnesses, "old": 8 - witnesses}
    assert "Made by different td_deep code" in out
    assert (
        after[after["seed"] < 4]
        .drop(columns="code")
        .reset_index(drop=True)
        .equals(before.drop(columns="code"))
    )
    assert "Pack" not in td(*CONFIG.split(), "seeds=5")[2]


def test_runs_that_other_code_computed_differently_train_again_and_are_not_lost(td, upgrade, monkeypatch):
    with monkeypatch.context() as patch:
        step = SGD.step
        patch.setattr(SGD, "step", lambda *arguments: step(*arguments[:-1], 1.001 * arguments[-1]))
        td(*CONFIG.split(), "seeds=3")
    old = td_deep.load("o").runs
    upgrade("new")
    assert "kept unchecked, as reuse=any asks: 6 runs." in td(*CONFIG.split(), "seeds=3", "reuse=any")[2]
    assert "whose results do not repeat, so training again" in td(*CONFIG.split(), "seeds=3")[2]
    new = td_deep.load("o").runs
    assert new.equals(run_into("fresh", CONFIG.replace("out=o", "seeds=3")).runs)
    assert (new["value_error"] != old["value_error"]).all()
    assert td_deep.load("o", code="old").runs.equals(old)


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
