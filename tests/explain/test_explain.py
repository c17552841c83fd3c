"""`td-deep explain` on runs whose cause is known."""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import td_deep
from td_deep.results.folder import Folder
from td_deep.runner.plan import assemble
from td_deep.sweep.app import read_sweep
from td_deep.sweep.branches import overrides_for
from td_deep.tools import past_agents
from tests.support import members, run_into, slow
from tests.views.test_divergence_tab import ask

EXAMPLES = Path(__file__).parents[2] / "examples"
W_2W = "problem=w_2w updates=expected"


def only_run(out, overrides):
    results = run_into(out, overrides)
    [run_id] = results.stored
    return results, run_id


def findings(found):
    return {suspect.name: suspect.finding for suspect in found.suspects}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A run that stays in range, and one that blows up."""
    results = run_into(tmp_path_factory.mktemp("explain") / "out", f"{W_2W} gamma=0.3,0.9")
    return results.path, *results.runs["run_id"]


def test_a_healthy_run_has_no_cause_and_costs_nothing(td, folder):
    out, healthy, _ = folder
    status, printed, _ = td("explain", out, healthy, "--json")
    found = json.loads(printed)
    assert (status, found["causes"], found["cure"], found["page"]) == (0, [], None, None)
    assert "did not blow up" in found["sentences"][0]
    assert not (out / "explanations").exists()


def test_the_tab_offers_it_only_for_a_run_that_blew_up(folder):
    out, healthy, blown = folder
    offered = [ask(out, "/run", folder=out.name, id=each).json["explain"] for each in (healthy, blown)]
    assert offered == [None, shlex.join(["td-deep", "explain", str(out), blown])]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--budget 0", "budget: should be"),
        ("--budget nan", "budget: should be"),
        ("--budget 0.01", "budget: the fewest trials"),
        ("--device tpu", "device: should be"),
        ("-cd nowhere", "config_dir: no folder"),
        ("--to .", "to: . holds files"),
    ],
)
def test_bad_input_gets_one_line_before_any_training(td, tmp_path, folder, arguments, message):
    out, _, blown = folder
    (tmp_path / "index.html").write_text("mine")
    status, _, errors = td("explain", out, blown, *arguments.split())
    assert (status, errors.count("\n"), message in errors) == (2, 1, True)
    assert not (out / "explanations").exists()
    assert [path.name for path in tmp_path.iterdir()] == ["index.html"]


@pytest.mark.ci
def test_from_the_command_to_the_cure(td, tmp_path):
    _, run_id = only_run(tmp_path / "first", W_2W)
    out = (tmp_path / "first").rename(tmp_path / "it's <b>mine")
    status, printed, progress = td("explain", out, run_id, "--json")
    found = json.loads(printed)
    assert (status, found["causes"]) == (0, ["state_weighting"])  # no target period rescues it
    assert (found["theory"]["cause"], found["where"]["places"][0]["state"]) == ("triad", 1)
    assert "Trying cures" in progress
    assert len(td_deep.load(out / "explanations" / run_id / "trials").runs) > 3

    confirmed = [cure["confirmation"]["score"] for cure in found["cures"] if cure["confirmation"]]
    assert confirmed[0] == min(confirmed) < max(confirmed)
    page = Path(found["page"]).read_text()
    assert ("&lt;b&gt;mine" in page, "<b>" in page, page.count("<img")) == (True, False, 4)

    assert 0 < found["last_step"] < found["blew_up_at"]
    for key in ("command", "command_from_start"):
        assert td(*shlex.split(found[key])[1:], "steps=600", f"out={key}")[0] == 0
        [cured] = td_deep.load(key).runs.to_dict("records")
        assert cured["outcome"] == "in_range"
    branch = found["cures"][0]["branches"][str(found["last_step"])]
    assert branch["tally"]["run_ids"] == [*td_deep.load("command").stored]  # the very run that was tried

    packs = sorted(out.rglob("packs/*"))
    assert td_deep.load(out).explain(run_id, quiet=True).sentences == found["sentences"]
    assert sorted(out.rglob("packs/*")) == packs


@pytest.mark.parametrize(
    ("overrides", "causes"),
    [
        slow("problem=random_mdp network=tabular data=on_policy optimizer.lr=3 steps=1000", ["step_size"]),
        slow("problem=baird updates=expected", ["state_weighting", "moving_target"]),
        slow(f"{W_2W} steps=15 follow_up=8", ["state_weighting"]),
        slow("problem=spiral", []),  # on-policy, and none of the five
        slow(
            "problem=pendulum rule=td data=on_policy target=none network.width=16 network.depth=1 gamma=1 "
            "problem.time_limit=100 optimizer.lr=0.05 steps=15000",
            ["unbounded_returns"],
        ),
        slow(
            "problem=cartpole network.width=32 network.depth=1 replay=offline replay.policy=expert "
            "replay.size=3000 replay.epsilon=0.05 target.period=20 optimizer.lr=0.003 steps=8000 gamma=0.95",
            ["unseen_actions"],
        ),
    ],
)
def test_known_causes(tmp_path, overrides, causes):
    results, run_id = only_run(tmp_path / "out", overrides)
    found = results.explain(run_id, quiet=True)
    assert found.blew_up_at is not None
    assert found.causes == causes
    assert ("support no cause" in found.text) == (not causes)


@pytest.mark.ci
def test_a_budget_is_kept_and_what_it_left_out_is_said(tmp_path):
    results, run_id = only_run(tmp_path / "out", W_2W)
    found = results.explain(run_id, budget=2, quiet=True)
    assert 0 < found.cost.estimated_seconds <= 2
    assert findings(found)["moving_target"] == "untested"
    assert "The budget left out" in found.text


@pytest.mark.ci
def test_a_run_that_does_not_repeat_still_gets_its_trials(tmp_path, monkeypatch):
    def refuse(run, *_):
        raise td_deep.InputError(f"{run.id}: does not repeat: it differs. Advice.")

    results, run_id = only_run(tmp_path / "out", W_2W)
    monkeypatch.setattr(past_agents, "require_as_logged", refuse)
    found = results.explain(run_id, budget=6, quiet=True)
    assert (found.where, found.last_step, found.causes) == (None, None, ["state_weighting"])
    assert "since the run does not repeat: it differs." in found.text
    assert not Folder(found.page.parent / "branches").conditions()


@pytest.mark.ci
def test_the_command_from_the_start_leaves_an_experiment_behind():
    request = read_sweep(["experiment=deep_triad"]).requests[-1]
    [(made, _)] = assemble([request._replace(seeds=[0])]).values()
    [(again, _)] = members(" ".join(overrides_for(made.condition, None)))
    assert again.condition.id == made.condition.id


@pytest.mark.slow
def test_a_rule_of_ones_own_needs_trust_and_is_kept_in_the_cure(td, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    shutil.copytree(EXAMPLES / "rule", tmp_path, dirs_exist_ok=True)
    own = "-cd conf rule=centered problem=random_mdp network=tabular data=on_policy optimizer.lr=3 steps=500"
    assert td(*own.split(), "out=out")[0] == 0
    [run_id] = td_deep.load("out").stored
    status, _, errors = td("explain", "out", run_id)
    assert (status, "--allow-code" in errors) == (2, True)
    found = json.loads(td("explain", "out", run_id, "--allow-code", "--json")[1])
    assert found["causes"] == ["step_size"]
    for key in ("command", "command_from_start"):
        assert td(*shlex.split(found[key])[1:], f"out={key}")[0] == 0
        cured = td_deep.load(key)
        assert [each.config["rule"]["_target_"] for each in cured.conditions.values()] == [
            "centered.CenteredTD"
        ]
        assert cured.runs["outcome"][0] == "in_range"
    del sys.modules["centered"]
