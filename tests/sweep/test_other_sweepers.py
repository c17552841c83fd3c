"""What a sweeper such as Optuna's is told."""

import numpy as np
import pytest
from omegaconf import OmegaConf

from td_deep.cli import sweeper
from td_deep.core.errors import InputError
from td_deep.sweep import app
from td_deep.sweep.objective import worse_for


@pytest.fixture
def told(td, monkeypatch):
    def sweep(overrides):
        returned = []
        monkeypatch.setattr(sweeper, "task", lambda config: returned.append(app.task(config)))
        _, _, error = td("-m", "hydra/sweeper=basic", "quiet=true", *overrides.split())
        return returned or error

    return sweep


def test_a_plain_job_returns_its_metric(told):
    found = told("problem=w_2w optimizer.lr=0.1,0.2 steps=1 metric=max_value")
    assert found == pytest.approx([2 * 1.08, 2 * 1.16])


@pytest.mark.ci
def test_a_trial_that_diverged_ranks_worst_whatever_it_earned(told):
    walk = "problem=random_walk steps=200 optimizer.lr=0.1,3"
    assert told(f"{walk} metric=share_blew_up") == [0, 1]
    for name, worst in (("episode_return", -np.inf), ("value_error", np.inf)):
        healthy, diverged = told(f"{walk} metric={name}")
        assert (0 < healthy < 1, diverged) == (True, worst)
    never, early = told(f"{walk} metric=diverged_at")
    assert early < 200 < never


@pytest.mark.slow
def test_a_trial_with_no_score_yet_ranks_worst(told):
    assert told("problem=random_walk_19 steps=2 metric=episode_return") == [-np.inf]


def test_a_metric_that_no_trial_would_have_is_refused(told, tmp_path):
    assert "these runs have no value_error; they have peak_ratio" in told(
        "problem=cartpole metric=value_error"
    )
    assert not (tmp_path / "outputs").exists()


def test_the_sweepers_direction():
    def settings(direction, *typed):
        return OmegaConf.create({"sweeper": {"direction": direction}, "overrides": {"hydra": list(typed)}})

    assert [worse_for("my_own", settings(aim)) for aim in ("minimize", "maximize")] == [1, -1]
    assert worse_for("peak_ratio", settings("maximize")) == 1
    assert worse_for("greedy_return", settings("minimize", "hydra.sweeper.direction=minimize")) == -1
    with pytest.raises(InputError, match=r"set hydra.sweeper.direction=maximize"):
        worse_for("greedy_return", settings("minimize"))
