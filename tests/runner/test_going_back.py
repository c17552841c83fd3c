"""Any run at any step, its branches, and runs made longer: all to the bit."""

import shutil

import numpy as np
import pandas as pd
import pytest

import td_deep
from td_deep.runner.loop import Runner
from tests.support import assert_same_results, blueprint, run_into, slow

DQN = "problem=cartpole network.width=8 batch_size=4 rule.n=2 target.period=50 diagnostics.snapshots=0"
GYMNASIUM = "problem=gymnasium problem.id=CartPole-v1 network=linear diagnostics.snapshots=0"


@pytest.fixture
def starts(monkeypatch):
    """The step at which each session first advanced."""
    advance, first = Runner.advance_toward, {}
    monkeypatch.setattr(Runner, "advance_toward", lambda s, *a: (first.setdefault(s, s.step), advance(s, *a)))
    return first.values()


@pytest.mark.parametrize("config", [DQN, slow(f"{DQN} replay=prioritized"), slow(GYMNASIUM)])
@pytest.mark.ci
def test_the_agent_at_a_step_is_the_run_of_that_many_steps(train, config):
    long, short = train(f"{config} steps=600 seeds=2"), train(f"{config} steps=237 seed=1")
    agent, ended = long.agent(long.runs["run_id"][1], 237), short.agent(short.runs["run_id"][0])
    np.testing.assert_equal(agent.weights, short.parameters(short.runs["run_id"][0]))
    for part in ("target_weights", "optimizer", "replay", "step", "updates"):
        np.testing.assert_equal(getattr(agent, part), getattr(ended, part))
    replay = agent.replay
    going_on = ~(replay["terminated"] | replay["truncated"])[:-1]
    assert len(replay["reward"]) == 237
    np.testing.assert_equal(replay["next_observation"][:-1][going_on], replay["observation"][1:][going_on])
    assert (
        agent.greedy(replay["observation"]).tolist() == agent.values(replay["observation"]).argmax(1).tolist()
    )


def test_values_and_target_values_are_those_of_hand_arithmetic(train):
    results = train("problem=w_2w target=hard target.period=10 steps=40 dtype=float64 follow_up=2")
    agent = results.agent(results.runs["run_id"][0], 13)
    period = 1.8 - 0.8 * 0.9**10
    assert agent.values([0, 1], target=True)[:, 0] == pytest.approx([period, 2 * period])
    assert agent.values(0).item() == pytest.approx(period * (1.8 - 0.8 * 0.9**3))
    for bad in ([7], [0.5]):
        with pytest.raises(td_deep.InputError, match=r"^observations"):
            agent.values(bad)
    with pytest.raises(td_deep.InputError, match=r"^step: .* from 0 to"):
        results.agent(results.runs["run_id"][0], 81)


@pytest.mark.ci
def test_a_datasets_scaling_is_applied_to_raw_observations(train, tmp_path):
    rows = [f"{5000 + 100 * (row % 2)},{row % 2},0,1" for row in range(20)]
    (tmp_path / "log.csv").write_text("\n".join(["obs,reward,next_obs,terminated", *rows]))
    results = train(f"replay.path={tmp_path / 'log.csv'} rule=td network=mlp network.width=8 steps=1500")
    assert results.agent(results.runs["run_id"][0]).values([[5000], [5100]])[:, 0] == pytest.approx(
        [0, 1], abs=0.01
    )


def test_a_run_that_does_not_repeat_is_not_passed_off(train):
    results = train("problem=w_2w steps=40 keep_gb=0")
    [run] = results.select()
    run.pack.array("curves", "weight_norm")[0, 20] *= 1.001
    with pytest.raises(td_deep.InputError, match="does not repeat: at step 20 its weight_norm"):
        results.agent(run.id, 20)
    assert results.agent(run.id, 20, check=False).weights["weight"].item() == pytest.approx(1.08**20)


@pytest.mark.parametrize("config", [DQN, slow(f"{DQN} replay=prioritized"), GYMNASIUM])
@pytest.mark.ci
def test_a_run_made_longer_goes_on_and_equals_one_that_went_straight_through(tmp_path, starts, config):
    config += " diagnostics.log_every=100"
    run_into(tmp_path / "a", f"{config} steps=300 seeds=2")
    longer = run_into(tmp_path / "a", f"{config} steps=700 seeds=2")
    assert list(starts) == [0, 300]
    assert_same_results(longer, run_into(tmp_path / "b", f"{config} steps=700 seeds=2"))


def test_no_state_is_kept_beyond_the_limit_on_disk(tmp_path, starts):
    for steps in (50, 90):
        run_into(tmp_path, f"problem=baird steps={steps} keep_gb=1e-6")
    assert (list(starts), (tmp_path / "states").exists()) == ([0, 0], False)


@pytest.mark.ci
def test_branches_share_their_parents_past_and_can_be_cited(td, starts):
    parent = run_into("parent", f"{DQN} steps=400 seeds=2")
    run_id = parent.runs["run_id"][1]
    status, _, errors = td("branch", "parent", run_id, "--at", 150, "optimizer.lr=0.001,0.1", "out=branches")
    assert status == 0, errors
    assert list(starts) == [0, 0, 150]  # the parent once for both
    branches = td_deep.load("branches")
    same, other = branches.runs["run_id"]
    assert branches.runs[["parent.run", "parent.step", "seed"]].drop_duplicates().values.tolist() == [
        [run_id, 150, 1]
    ]
    np.testing.assert_equal(branches.parameters(same), parent.parameters(run_id))
    pd.testing.assert_series_equal(
        branches.runs.loc[0, parent.numbers], parent.runs.loc[1, parent.numbers], check_names=False
    )
    steps, [unchanged, changed] = branches.series("weight_norm")
    np.testing.assert_equal(unchanged, parent.series("weight_norm", [run_id])[1][0])
    assert ((changed == unchanged) == (steps <= 150)).all()

    np.testing.assert_equal(branches.agent(other, 150).weights, parent.agent(run_id, 150).weights)
    assert td("branch", "branches", other, "--at", 300, "steps=500", "out=twigs")[0] == 0
    assert td("bundle", "twigs", "twigs.json")[0] == 0
    for folder in ("parent", "branches", "twigs"):
        shutil.rmtree(folder)
    status, out, errors = td("verify", "twigs.json")
    assert (status, "identical" in out) == (0, True), out + errors


def test_a_branch_changes_what_is_asked_from_its_step_on_and_keeps_the_rest(td):
    parent = run_into(
        "parent", "problem=w_2w target=hard target.period=7 optimizer.lr=0.05 steps=30 dtype=float64"
    )
    run_id = parent.runs["run_id"][0]
    assert (
        td("branch", "parent", run_id, "--at", 10, "gamma=0.4", "target=none", "out=b", "follow_up=4")[0] == 0
    )
    branch = td_deep.load("b")
    at_ten = parent.agent(run_id, 10).weights["weight"].item()
    assert branch.parameters(branch.runs["run_id"][0])["weight"].item() == pytest.approx(at_ten * 0.99**20)


@pytest.mark.parametrize(
    ("command", "overrides", "said"),
    [
        ("problem=baird steps=50", "schedule=linear", "schedule from constant to linear; schedule.steps=50;"),
        ("problem=baird steps=50 schedule=linear", "steps=80", "schedule.steps from 50 to 80; steps from 50"),
        ("problem=w_2w steps=30 optimizer=adam optimizer.lr=0.001", "optimizer=sgd", "from adam to sgd."),
        ("problem=baird steps=30 optimizer=adam", "optimizer=sgd", "optimizer from adam to sgd."),
        (f"{DQN} steps=30 rule.n=2 target.period=7", "rule=double_q", "rule.pick_online from false to true."),
        ("problem=w_2w steps=30", "gamma=0.9", "parent: nothing."),
    ],
)
@pytest.mark.ci
def test_a_branch_has_the_config_that_its_parents_command_would_give(td, command, overrides, said):
    run_id = run_into("parent", command).runs["run_id"][0]
    status, _, errors = td("branch", "parent", run_id, "--at", 10, *overrides.split(), "out=b")
    assert (status, said in errors) == (0, True), errors
    [branch] = td_deep.load("b").conditions.values()
    assert branch.config | {"parent": None} == blueprint(f"{command} {overrides}").condition.config | {
        "parent": None
    }


@pytest.mark.ci
def test_a_branch_keeps_what_its_parents_config_files_gave_it_even_without_them(td, tmp_path):
    (tmp_path / "conf/experiment").mkdir(parents=True)
    (tmp_path / "conf/rule").mkdir()
    (tmp_path / "conf/rule/long.yaml").write_text("_target_: td_deep.agent.rules.prediction.TD\nn: 2\n")
    (tmp_path / "conf/experiment/mine.yaml").write_text(
        "# @package _global_\ndefaults:\n  - override /problem: baird\n  - override /rule: long\n"
        "steps: 30\ngamma: 0.7\ngrid:\n  slow: optimizer.lr=0.002\n"
    )
    parent = td_deep.run(["experiment=mine", "out=parent", "quiet=true"], "conf")
    for number, flags in enumerate([["-cd", "conf"], []]):
        errors = td(
            "branch", "parent", parent.runs["run_id"][0], "--at", 9, "steps=40", f"out={number}", *flags
        )[2]
        assert "Changed from the parent: steps from 30 to 40." in errors


@pytest.mark.ci
def test_a_branch_that_ends_with_its_episodes_is_followed_up_as_its_parent_was(td):
    parent = run_into("parent", "problem=random_walk optimizer.lr=0.02 episodes=10 follow_up=4")
    assert td("branch", "parent", parent.runs["run_id"][0], "--at", 30, "follow_up=4", "out=b")[0] == 0
    assert parent.runs["followed_to"].item() == 4000
    pd.testing.assert_frame_equal(td_deep.load("b").runs[parent.numbers], parent.runs[parent.numbers])


@pytest.mark.ci
def test_a_branch_from_sgd_to_adam_takes_adams_first_step(td):
    run_id = run_into("parent", f"{DQN} optimizer=sgd steps=40").runs["run_id"][0]
    assert td("branch", "parent", run_id, "--at", 30, "optimizer=adam", "optimizer.lr=0.01", "out=b")[0] == 0
    branch = td_deep.load("b")
    before, after = (branch.agent(branch.runs["run_id"][0], step).weights for step in (30, 31))
    np.testing.assert_equal(before, td_deep.load("parent").agent(run_id, 30).weights)
    assert np.abs(after["layers.2.bias"] - before["layers.2.bias"]).max() == pytest.approx(0.01, rel=1e-3)


@pytest.mark.ci
def test_a_branch_may_add_gains_statistics_and_an_intervention(td):
    run_id = run_into("parent", f"{DQN} normalize.rewards=true steps=40").runs["run_id"][0]
    added = "network.layer_norm=true normalize.observations=true intervention=redo intervention.period=5"
    assert td("branch", "parent", run_id, "--at", 30, *added.split(), "out=b")[0] == 0
    branch, parent = td_deep.load("b"), td_deep.load("parent").agent(run_id, 30)
    start, end = (branch.agent(branch.runs["run_id"][0], step) for step in (30, 40))
    np.testing.assert_equal({name: start.weights[name] for name in parent.weights}, parent.weights)
    assert (start.weights["norms.0.weight"] == 1).all()
    assert (end.weights["norms.0.weight"] != 1).any()
    assert [end.state.normalizer[name].samples for name in ("inputs", "returns")] == [10, 40]
    assert np.isnan(branch.series("recycled_units")[1][0, [0, -1]]).tolist() == [True, False]
    assert td("bundle", "b", "b.json")[0] == td("verify", "b.json")[0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--at 10 network.width=9", "shapes of a run's weights"),
        ("--at 10 replay=prioritized", "where its parent has nothing"),
        ("--at 10 network.spectral_norm=true", "where its parent has nothing"),
        ("--at 10 normalize.rewards=true", "cannot change the units"),
        ("--at 40", "steps: must be above 40"),
        ("--at 10 seeds=3", "seeds: a branch takes this"),
        ("--at 10 optimizer.lrr=1", "did you mean optimizer.lr"),
        ("--at 10 problem=acrobot", "keeps its parent's problem"),
        ("--at -1", "parent.step"),
    ],
)
@pytest.mark.ci
def test_a_branch_that_makes_no_sense_is_refused_before_anything_is_written(td, tmp_path, arguments, message):
    run_id = run_into("parent", f"{DQN} steps=40").runs["run_id"][0]
    status, _, errors = td("branch", "parent", run_id, *arguments.split(), "out=b")
    assert (status, message in errors, (tmp_path / "b").exists()) == (2, True, False), errors
