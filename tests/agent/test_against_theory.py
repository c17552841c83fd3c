"""Training with expected updates, against values that were worked out exactly."""

import numpy as np
import pytest
import torch

from td_deep import exact
from td_deep.assembly.theory import method_of
from td_deep.engines.phases import MEASURE
from tests.support import members, stepped

EXACT = "updates=expected dtype=float64"


def weights_of(engine):
    return engine.run_state.agent.weights["weight"].numpy()[:, 0]


def test_td_on_bairds_problem():
    engine = stepped(f"problem=baird {EXACT} optimizer.lr=0.01", steps=1)
    assert weights_of(engine)[0, 7] == pytest.approx(1.075771, abs=5e-7)
    engine.advance([("tick", "learn")] * 999)
    assert weights_of(engine)[0] == pytest.approx([114.43372] * 6 + [6.85003, 335.00121], abs=5e-6)


def test_tdc_on_bairds_problem():
    engine = stepped(f"problem=baird {EXACT} rule=tdc optimizer.lr=0.005 rule.secondary_ratio=10 steps=1000")
    engine.advance([MEASURE])
    assert weights_of(engine)[0, 7] == pytest.approx(-2.33796, abs=5e-6)
    assert engine.run_state.stats.metrics["value_error"].item() == pytest.approx(1.93546, abs=5e-6)


def test_emphatic_td_on_bairds_problem():
    engine = stepped(f"problem=baird {EXACT} rule=emphatic optimizer.lr=0.03 steps=5000")
    assert weights_of(engine)[0] == pytest.approx(22 / 13 * np.array([1, 1, 1, 1, 1, 1, 4, -2]), abs=1e-8)


@pytest.mark.parametrize(("n", "drift"), [(1, 0.099583), (3, -0.018185)])
def test_the_spiral_turns_outward_with_one_step_and_inward_with_three(n, drift):
    engine = stepped(f"problem=spiral dtype=float64 rule.n={n} optimizer.lr=0.001", "eager", steps=1)
    squared_norm = 600 * np.exp(2 * 0.05 * -7)  # of V₀, shrunk; the rest of the exponential only turns it
    theta = engine.run_state.agent.weights["theta"].item()
    assert (theta + 7) / 0.001 / squared_norm == pytest.approx(drift, abs=5e-7)


@pytest.mark.ci
def test_measured_stability_is_the_predicted_one_on_200_random_problems():
    """Measured is whether the weights travel further in the last 10,000 updates than in those before.

    A rate within the margin changes that distance by less than a factor of e, which a slow rotation can hide.
    """
    config, margin = f"problem=random_mdp problem.seed=range(200) {EXACT} optimizer.lr=0.5", 1e-4
    engine, path = stepped(config, steps=10_000), []
    for _ in range(201):
        path.append(engine.run_state.agent.weights["weight"].clone())
        engine.advance([("tick", "learn")] * 100)
    earlier, later = torch.stack(path).diff(dim=0).abs().reshape(2, 100, 200, -1).sum((1, 3))
    overflowed = engine.run_state.stats.track.magnitude == torch.inf
    grows = (overflowed | (later > earlier + 1e-9)).numpy()

    predictions = [exact.predict(run.task.model, method_of(run.settings)) for run, _ in members(config)]
    clear = np.array([abs(prediction.growth_rate) > margin for prediction in predictions])
    unstable = np.array([not prediction.stable for prediction in predictions])
    assert clear.sum() >= 190
    assert 40 <= unstable.sum() <= 160
    assert grows[clear].tolist() == unstable[clear].tolist()
