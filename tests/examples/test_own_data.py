"""A problem file, a Gymnasium environment and a logged dataset from the user's own folder."""

import json

import gymnasium
import minari
import numpy as np
import pandas as pd
import pytest

import td_deep
from td_deep.cli.commands import run_command
from td_deep.core.errors import InputError
from td_deep.runner.checkpoints import Checkpoints
from tests.support import blueprint, stepped

LADDER = "problem=file problem.path=ladder.yaml"
HEADER = "state,action,reward,next_state,terminated"


def test_a_problem_file_trains_as_analyze_predicts(example, train, capsys):
    example("problem_file")
    config = f"{LADDER} network=linear data=off_policy updates=expected steps=2000"
    run_command("analyze", ["--json", *config.split()])
    predicted, [run] = json.loads(capsys.readouterr().out), train(config).runs.to_dict("records")
    assert predicted["true_values"][:3] == pytest.approx([0.81, 0.9, 1])
    assert (predicted["stable"], run["verdict"]) == (False, "diverged")
    assert run["growth_rate"] == pytest.approx(np.log(predicted["spectral_radius"]), rel=0.02)


def test_a_counting_environment_never_stores_a_step_across_its_reset(example, train, monkeypatch):
    example("gymnasium")
    rings = []
    monkeypatch.setattr(
        Checkpoints, "_keep", lambda self: rings.append(self.runner.views.agent.memory.contents.steps)
    )
    config = "problem=gymnasium problem.id=counting:Counting-v0 network=linear optimizer=sgd"
    results = train(f"{config} steps=300 seeds=2 gamma=0.5 target=none")
    stored = (
        field.flatten().tolist()
        for field in (
            rings[0].observation,
            rings[0].next_observation,
            rings[0].terminated,
        )
    )
    assert set(zip(*stored, strict=True)) == {(0, 1, False), (1, 2, True)}
    assert results.parameters(results.runs["run_id"][0])["weight"] == pytest.approx(
        np.array([[0.5, 0, 0], [1.5, 1, 0]]), abs=0.01
    )
    assert "code:counting" in blueprint(config).condition.sources


@pytest.mark.parametrize(("rule", "values"), [("td", [0.75, 0.75]), ("mc", [0, 0.75])])
def test_the_predictor(example, rule, values):
    """Sutton and Barto, Example 6.4."""
    rows = ["1,0,0,0,1,0", "0,1,0,,,1", *["0,1,1,,,1"] * 6, "0,1,0,,,1"]
    (example("dataset") / "ab.csv").write_text(
        "\n".join(["is_a,is_b,reward,next_is_a,next_is_b,terminated", *rows])
    )
    config = (
        f"replay=batch replay.path=ab.csv network=linear optimizer=sgd problem.standardize=false rule={rule}"
    )
    assert stepped(f"{config} gamma=1 steps=2000").run_state.agent.weights[
        "weight"
    ].flatten() == pytest.approx(values, abs=1e-4)


@pytest.mark.ci
def test_an_analysts_file_needs_no_simulator(example, train):
    data = pd.read_csv(example("dataset") / "executions.csv")
    runs = train("replay.path=executions.csv rule=td,q_learning gamma=1 steps=3000 network.width=16").runs
    assert set(runs["verdict"]) <= {"stable", "undecided"}
    assert runs["max_value"][0] == pytest.approx(data.groupby("episode")["reward"].sum().max(), rel=0.2)


def test_scaled_inputs_leave_a_linear_fit_as_it_was(example):
    data = pd.read_csv(example("dataset") / "executions.csv")
    inputs = data[["inventory", "time_left"]].to_numpy()
    fit = np.linalg.lstsq(inputs, data["reward"], rcond=None)[0]
    engine = stepped(
        "replay=batch replay.path=executions.csv network=linear optimizer=sgd gamma=0 steps=3000"
    )
    scaled = engine.run_state.agent.weights["weight"].flatten().numpy()
    assert scaled / np.sqrt((inputs**2).mean(0)) == pytest.approx(fit, abs=1e-3)


def test_logged_values_that_diverge_are_told_from_those_that_add_up(example, train):
    """Both at gamma = 1. The second file is one episode of 40 steps that pay 1, with its rows reversed."""
    folder = example("dataset")
    (folder / "doubling.csv").write_text("\n".join([HEADER, *["1,0,1,2,0"] * 9, "2,0,1,0,1"]))
    (folder / "long.csv").write_text(
        "\n".join([HEADER, *(f"{k},0,1,{k - 1},{int(k == 1)}" for k in range(1, 41))])
    )
    runs = train("replay.path=doubling.csv,long.csv network=linear optimizer=sgd gamma=1 steps=4000").runs
    assert runs["verdict"].tolist() == ["diverged", "stable"]
    assert runs["max_value"][1] == pytest.approx(40, rel=1e-3)


def test_a_dataset_on_a_finite_problem_is_held_against_its_truth(example, train):
    """The log slides as often as it climbs, and the ratios recover the values of always climbing."""
    rows = [
        f"{s},{a},{int((s, a) == (2, 0))},{0 if a else s + 1},{int((s, a) == (2, 0))},0.5"
        for s in range(3)
        for a in (0, 1)
    ]
    (example("problem_file") / "log.csv").write_text("\n".join([f"{HEADER},probability", *rows]))
    runs = train(f"{LADDER} replay.path=log.csv data=off_policy,on_policy steps=2000").runs
    assert runs["value_error"][0] < 1e-4
    assert runs["value_error"][1] > 0.2


def test_results_of_other_data_are_never_mixed_in(example):
    file = example("dataset") / "executions.csv"
    overrides = ["replay.path=executions.csv", "network=linear", "steps=2", "route=eager", "quiet=true"]
    first = td_deep.run(overrides)
    file.write_text(file.read_text().replace("0.93", "0.94"))
    second = td_deep.run(overrides)
    assert first.path != second.path
    assert first.runs["run_id"][0] != second.runs["run_id"][0]
    with pytest.raises(InputError, match=r"made with a different data:executions\.csv"):
        td_deep.run([*overrides, f"out={first.path}"])


@pytest.mark.parametrize(
    ("overrides", "row", "message"),
    [
        ("gamma=1", "0,0,1,1,0", "log.csv: gamma=1, but no row is terminated"),
        (LADDER, "0,2,1,1,0", "log.csv: row 2, action: 2 is not a whole number from 0 to 1"),
        (f"{LADDER} data=off_policy", "4,0,1,1,0", "log.csv: row 2, state"),
        ("problem=cliff rule=td data=off_policy", "0,0,1,1,1", "need a probability column"),
        ("rule=retrace", "0,0,1,1,0", "each action's probability"),
    ],
)
def test_a_dataset_that_cannot_serve_is_refused(example, overrides, row, message):
    (example("problem_file") / "log.csv").write_text(f"{HEADER}\n{row}\n")
    with pytest.raises(InputError, match=message):
        blueprint(f"replay.path=log.csv {overrides}")


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_table_learns_from_a_minari_dataset_of_discrete_states(train, tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    steps = {
        "actions": [0, 0],
        "rewards": [1.0, 2.0],
        "terminations": [False, True],
        "truncations": [False] * 2,
    }
    minari.create_dataset_from_buffers(
        "toy/line-v0",
        [minari.data_collector.EpisodeBuffer(observations=[5, 6, 7], **steps)],
        observation_space=gymnasium.spaces.Discrete(4, start=5),
        action_space=gymnasium.spaces.Discrete(1),
    )
    results = train("replay.path=minari:toy/line-v0 network=tabular optimizer=sgd gamma=0.5 steps=600")
    assert results.parameters(results.runs["run_id"][0])["table"][:, 0] == pytest.approx(
        [2, 2, 0, 0], abs=1e-4
    )
