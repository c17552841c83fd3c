"""Sequences of what users do. After each, every number that is shown is that of a fresh run.

A failure prints its steps, and its seed repeats them.
"""

import importlib
import random
import shutil
import signal
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import td_deep
from td_deep.runner.engines import started
from td_deep.runner.loop import Runner
from tests.support import slow

RULE = """
from dataclasses import dataclass
import torch
from td_deep.extend import NStep

SQUASH = torch.{squash}
{comment}

@dataclass(frozen=True)
class Mine(NStep):
    control = True

    def bootstrap(self, learner, step):
        return {gain} * SQUASH(learner.target(step.next_observation)).amax(-1)
"""
PROBLEM = """
start: [1, 0]
terminal: []
transitions: [[[1, 0], [0.5, 0.5]], [[0, 1], [1, 0]]]
rewards: [[0, 0], [{reward}, 0]]
"""
EXPERIMENT = """# @package _global_
defaults:
  - override /problem: file
  - override /rule: q_learning
problem:
  path: problem.yaml
diagnostics:
  evaluation_cap: 8
gamma: 0.9
grid:
  ours: optimizer.lr={ours}
  baseline: optimizer.lr={baseline}
"""
CHOICES = {
    "rates": [(0.1, 0.5), (0.5, 0.1), (0.3, 0.1)],
    "own_rule": [True, False],
    "gain": [1.0, 0.5],
    "squash": ["clone", "tanh"],
    "comment": ["", "# a note"],
    "reward": [1, 2],
    "seeds": [2, 1, 3],
    "steps": [24, 48],
    "diagnostics.evaluation_episodes": [3, 5],
    "diagnostics.log_every": [12, 6],
    "follow_up": [1, 4],
    "train_every": [1, 2],
}
MEASURED = ["outcome", "peak_ratio", "max_value", "value_error", "episode_return", "greedy_return", "bound"]
FOLLOWED = ["verdict", "followed_to", "followed_peak_ratio"]

fresh_runs = {}  # by all that decides them


class User:
    def __init__(self, td, monkeypatch, seed):
        self.td, self.monkeypatch, self.draw = td, monkeypatch, random.Random(seed)
        self.now = {name: self.draw.choice(values) for name, values in CHOICES.items()}
        self.results, self.made = None, 0
        Path("conf/experiment").mkdir(parents=True)
        Path("conf/rule").mkdir()
        Path("conf/rule/mine.yaml").write_text("_target_: seam_rule.Mine")
        self.write()

    def write(self):
        ours, baseline = self.now["rates"]
        Path("conf/experiment/e.yaml").write_text(EXPERIMENT.format(ours=ours, baseline=baseline))
        Path("problem.yaml").write_text(PROBLEM.format(**self.now))
        Path("seam_rule.py").write_text(RULE.format(**self.now))
        sys.modules.pop("seam_rule", None)  # as in a new process
        importlib.invalidate_caches()

    def command(self, **changes):
        now = self.now | changes
        words = [
            f"{key}={now[key]}"
            for key in now
            if key.startswith(("diag", "seeds", "steps", "follow", "train"))
        ]
        return ["experiment=e", *words, *["rule=mine"] * now["own_rule"], "quiet=true", "debug=true"]

    def place(self):
        self.made += 1
        return f"other/{self.made}"

    def fresh(self, **changes):
        unused = {"comment": "", "seeds": 3} | ({} if self.now["own_rule"] else {"gain": 1, "squash": ""})
        key = repr(self.now | changes | unused)
        if key not in fresh_runs:
            results = td_deep.run([*self.command(**changes | {"seeds": 3}), f"out={self.place()}"], "conf")
            fresh_runs[key] = results.runs.set_index("run_id"), results.curves
        return fresh_runs[key]

    def edit(self):
        name = self.draw.choice(list(CHOICES))
        self.now[name] = self.draw.choice([value for value in CHOICES[name] if value != self.now[name]])
        print("edit", name, self.now[name])
        self.write()
        self.sweep()

    def set_a_global(self):
        """As in a notebook, with the file left alone."""
        if self.now["own_rule"]:
            self.now["squash"] = self.draw.choice(CHOICES["squash"])
            module = sys.modules["seam_rule"]
            module.SQUASH = getattr(module.torch, self.now["squash"])
            self.sweep()

    def stop(self):
        """An edited sweep, at some step, and the user then goes on with it or goes back."""
        before, advance, left = dict(self.now), Runner.advance_toward, [self.draw.randrange(1, 8)]
        name = self.draw.choice(list(CHOICES))
        self.now[name] = self.draw.choice(CHOICES[name])
        print("stop", name, self.now[name], left)
        self.write()

        def advance_and_stop(session, *arguments):
            left[0] -= 1
            if not left[0]:
                signal.raise_signal(signal.SIGINT)
            advance(session, *arguments)

        with self.monkeypatch.context() as patch:
            patch.setattr(Runner, "advance_toward", advance_and_stop)
            try:
                td_deep.run(self.command(), "conf")
            except KeyboardInterrupt:
                self.now = self.draw.choice([before, self.now])
        self.write()
        self.sweep()

    def sweep(self):
        self.results = results = td_deep.run(self.command(), "conf")
        asked, (due, curves) = results.runs.set_index("run_id"), self.fresh()
        assert len(asked) == 2 * self.now["seeds"]
        table = pd.read_csv(results.path / "runs.csv", dtype=str)
        shown = td_deep.load(results.path).runs
        assert table["run_id"].tolist() == shown["run_id"].tolist()
        np.testing.assert_allclose(table["greedy_return"].astype(float), shown["greedy_return"])
        shown = shown[shown["condition"].isin(asked["condition"])].set_index("run_id")
        for runs in (asked, shown):
            assert_alike(runs, due, ["variant", *MEASURED])
            for run_id, row in runs.iterrows():  # a run that was followed up stays so
                times = row["followed_to"] // row["steps"]
                followed = self.fresh(
                    follow_up=4 if times > 1 else self.now["follow_up"] if run_id in asked.index else 1
                )[0]
                assert_alike(runs.loc[[run_id]], followed, FOLLOWED)
        for name, rate in zip(("ours", "baseline"), self.now["rates"], strict=True):
            named = [
                c.config
                for c in td_deep.load(results.path).conditions.values()
                if c.config["variant"] == name
            ]
            assert {config["optimizer"]["lr"] for config in named} == {rate}
        keys = ["run_id", "step"]
        expected = curves[curves["run_id"].isin(asked.index)].set_index(keys)["max_value"]
        pd.testing.assert_series_equal(results.curves.set_index(keys)["max_value"], expected)

    def branch(self):
        run_id = self.draw.choice(self.results.runs["run_id"].tolist())
        step, out = self.draw.randrange(self.now["steps"]), self.place()
        words = "branch", self.results.path, run_id, "--at", step, "--allow-code", "-cd", "conf", f"out={out}"
        print(*words)
        status, _, errors = self.td(*words, "steps=72", "schedule=constant,linear")
        assert status == 0, errors
        branches, longer = td_deep.load(out), self.fresh(steps=72, follow_up=1)[0]
        parent = self.results.runs.set_index("run_id").loc[run_id]
        same = longer[(longer["seed"] == parent["seed"]) & (longer["variant"] == parent["variant"])]
        assert_alike(branches.runs.iloc[:1].set_axis(same.index), same, MEASURED)
        assert branches.setting("schedule.steps").tolist()[1] == 72

    def cite(self):
        file, folder = f"{self.place()}.json", self.results.path
        assert self.td("bundle", folder, file)[0] == 0
        conditions = [word for name in self.results.conditions for word in ("--condition", name)]
        status, said, errors = self.td("verify", file, "--allow-code", "--out", self.place(), *conditions)
        assert (status, "identical" in said) == (0, True), said + errors


def assert_alike(runs, due, columns):
    for name in columns:
        np.testing.assert_equal(runs[name].tolist(), due.loc[runs.index, name].tolist(), err_msg=name)


@pytest.mark.parametrize(
    "seed", [0, *(pytest.param(n, marks=pytest.mark.ci) for n in range(1, 8)), *map(slow, range(8, 300))]
)
def test_whatever_was_done_before_a_folder_shows_the_numbers_of_a_fresh_run(td, monkeypatch, tmp_path, seed):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # edits come faster than a file's time changes
    # Two things that take much of the time, and have tests of their own.
    monkeypatch.setattr("td_deep.runner.engines.checked", started)
    monkeypatch.setattr("td_deep.views.tensorboard.views.publish_views", lambda *_: None)
    user = User(td, monkeypatch, seed)
    print(user.now)
    user.sweep()
    actions = [user.edit] * 4 + [user.set_a_global, user.stop, user.stop, user.branch, user.cite]
    for action in user.draw.choices(actions, k=4):
        print(action.__name__)
        action()
    sys.modules.pop("seam_rule", None)
    shutil.rmtree(tmp_path / "outputs")
