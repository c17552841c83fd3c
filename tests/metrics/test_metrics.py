"""Numbers that a rule logs, and those that stand in for a return where there is only a dataset."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch

import td_deep
from td_deep.agent.rules.prediction import TD
from td_deep.sweep.app import read_sweep
from td_deep.sweep.from_python import as_overrides
from tests.support import run_into


@dataclass(frozen=True)
class Talkative(TD):
    says: str = "signed_error"

    def update(self, learner, batch, state):
        update = super().update(learner, batch, state)
        return update._replace(metrics={self.says: update.td_error})


def test_a_rules_metric_reaches_every_view(td, tmp_path):
    settings = {
        "problem": "w_2w",
        "rule": Talkative,
        "gamma": [0.4, 0.9],
        "steps": 20,
        "metric": "signed_error",
    }
    results = td_deep.run(settings | {"out": tmp_path / "o", "quiet": True, "diagnostics": {"log_every": 10}})
    steps, logged = results.series("signed_error")
    assert steps.tolist() == [0, 10, 20]
    for gamma, means in zip((0.4, 0.9), logged, strict=True):
        errors = (2 * gamma - 1) * (1 + 0.1 * (2 * gamma - 1)) ** np.arange(20)
        assert means[1:] == pytest.approx(errors.reshape(2, 10).mean(1), rel=1e-5)
    assert pd.read_csv("o/runs.csv")["signed_error"].tolist() == pytest.approx(logged[:, -1])
    assert any(b"signed_error" in file.read_bytes() for file in (tmp_path / "o").rglob("*tfevents*"))
    assert td("bundle", "o", "b.json")[0] == 0
    assert "signed_error" in (tmp_path / "b.json").read_text()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rule": Talkative(says="verdict")}, "one of td_deep's own columns"),
        ({"rule": Talkative(says="gamma")}, "one of td_deep's own columns"),
        ({"rule": Talkative(says="a/b")}, "letters, digits and underscores"),
        ({"rule": Talkative, "metric": "signed"}, "^metric: should be one of .* signed_error"),
    ],
)
def test_a_name_that_cannot_be_a_column_is_refused(tmp_path, settings, message):
    with pytest.raises(td_deep.InputError, match=message):
        td_deep.run({"problem": "w_2w", "out": tmp_path / "o"} | settings)


def test_a_dict_means_what_it_holds(tmp_path):
    @dataclass(frozen=True)
    class Halved(TD):
        def update(self, learner, batch, state):
            update = super().update(learner, batch, state)
            return update._replace(direction={name: part / 2 for name, part in update.direction.items()})

    out = tmp_path / "a, 'b' (1)"
    settings = {
        "problem": "w_2w",
        "rule": [Halved, "td"],
        "optimizer.lr": np.array([0.1, 0.2]),
        "seed": range(2),
    }
    runs = td_deep.run(settings | {"steps": 10, "out": out, "quiet": True, "episodes": None}).runs
    assert (out / "runs.csv").exists()
    assert runs["rule"].tolist() == ["Halved"] * 4 + ["td"] * 4
    assert runs["max_value"].tolist() == pytest.approx(2 * np.repeat([1.04, 1.08, 1.08, 1.16], 2) ** 10)


def test_a_tuple_is_one_value_and_a_module_is_a_network():
    words = as_overrides(
        {"problem": "cartpole", "network": ["mlp", torch.nn.Linear], "network.layers": [(3, 4)]}
    )
    mlp, module = (request.config["network"] for request in read_sweep(list(words)).requests)
    assert (mlp["layers"], module["module"]) == ([3, 4], "torch.nn.modules.linear.Linear")


def forks(path, episodes):
    """From 0, action 0 ends with 1, and action 1 leads to 1. There, the actions end with 0 and 10 ± 1."""
    rows = ["obs,action,reward,next_obs,terminated"]
    for episode in range(episodes):
        last = ["1,0,0,0,1", "1,1,9,0,1", "1,1,11,0,1", None][episode % 4]
        rows += ["0,0,1,0,1"] if last is None else ["0,1,0,1,0", last]
    path.write_text("\n".join(rows))
    return path


@pytest.mark.ci
def test_fitted_q_gives_the_greedy_policys_value_whatever_the_run_believes(tmp_path):
    config = f"replay.path={forks(tmp_path / 'log.csv', 40)} rule=q_learning network.width=8 gamma=0.9"
    results = run_into(tmp_path / "o", f"{config} optimizer.lr=0.01,1e-9 steps=600 seeds=3")
    worth = {(0, 0): 1, (0, 1): 1, (1, 0): 0, (1, 1): 9}
    policies = [tuple(results.agent(run_id).greedy([[0], [1]])) for run_id in results.runs["run_id"]]
    assert set(policies[:3]) == {(1, 1)} != set(policies)
    assert results.runs["fitted_q_value"].tolist() == pytest.approx([worth[policy] for policy in policies])


@pytest.mark.ci
def test_the_held_out_error_is_on_episodes_that_were_never_learned_from(tmp_path):
    rows = [f"{episode},{episode % 2},{episode},1" for episode in range(10)]
    (tmp_path / "log.csv").write_text("\n".join(["obs,reward,next_obs,terminated", *rows]))
    config = f"replay.path={tmp_path / 'log.csv'} replay.held_out=0.3 rule=td network.width=8 steps=200"
    results = run_into(tmp_path / "o", config)
    agent = results.agent(results.runs["run_id"][0])
    unseen = np.setdiff1d(np.arange(10), agent.replay["observation"])
    assert len(unseen) == 3
    expected = np.abs(unseen % 2 - agent.values(unseen[:, None])[:, 0]).mean()
    assert results.runs["held_out_td_error"].item() == pytest.approx(expected, rel=1e-5)


def test_a_run_is_looked_at_around_its_crossing_whatever_its_neighbors_do(train):
    config = "problem=w_2w network=mlp network.width=4 network.depth=1 optimizer.lr=0.02 steps=400"
    together = train(f"{config} seeds=8")
    crossing = together.runs.dropna(subset="diverged_at").iloc[0]
    steps, ranks = together.series("coadaptation", [crossing["run_id"]])
    assert 3 <= len(steps) <= 5
    assert (np.abs(steps - crossing["diverged_at"]) < 8).sum() >= 2
    np.testing.assert_allclose(
        (steps, ranks[0]),
        np.vstack(train(f"{config} seed={crossing['seed']}").series("coadaptation")),
        rtol=1e-5,
    )
    calm = together.runs["run_id"][together.runs["peak_ratio"] < 3]
    assert together.series("coadaptation", calm)[0].tolist() == [400]
