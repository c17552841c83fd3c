"""A run's result depends on its settings and its seed, and on nothing else."""

import numpy as np
import pandas as pd
import pytest

from tests.support import assert_same_results, stepped

DQN = "problem=cartpole network.width=16 optimizer=sgd steps=300 replay.capacity=100"


def assert_same_weights(first, second, run_id):
    for name, weight in first.parameters(run_id).items():
        np.testing.assert_array_equal(second.parameters(run_id)[name], weight)


@pytest.mark.ci
def test_a_seed_gives_the_same_bits_alone_beside_a_nan_again_and_however_it_is_logged(train):
    alone = train(f"{DQN} optimizer.lr=0.01 seed=3")
    [run_id] = alone.runs["run_id"]
    assert_same_results(alone, train(f"{DQN} optimizer.lr=1e-2 seed=3"))

    packed = train(f"{DQN} optimizer.lr=1e30,0.01 seeds=5")
    assert len(packed.provenance) == 1
    assert np.isinf(packed.runs["max_value"][:5]).all()
    assert_same_weights(alone, packed, run_id)
    pd.testing.assert_frame_equal(
        alone.curves, packed.curves.query("run_id == @run_id").reset_index(drop=True), check_exact=True
    )

    watched = train(f"{DQN} optimizer.lr=0.01 seed=3 diagnostics.log_every=7 diagnostics.snapshots=5")
    assert_same_weights(alone, watched, run_id)
    columns = ["verdict", "peak_ratio", "max_value", "growth_rate", "episode_return"]
    pd.testing.assert_frame_equal(alone.runs[columns], watched.runs[columns], check_exact=True)


@pytest.mark.ci
def test_in_lockstep_a_seed_has_the_same_draws_beside_a_nan_and_weights_within_1e_5():
    alone = stepped(f"{DQN} optimizer.lr=0.01 seed=1 steps=60", "eager").run_state.agent
    packed = stepped(f"{DQN} optimizer.lr=1e30,0.01 seeds=2 steps=60", "eager").run_state.agent
    assert not packed.weights["layers.0.weight"][0].isfinite().all()
    assert alone.memory.contents.steps.action[0].tolist() == packed.memory.contents.steps.action[3].tolist()
    for name, weight in alone.weights.items():
        assert packed.weights[name][3].numpy() == pytest.approx(weight[0].numpy(), abs=1e-5)


def test_splitting_a_cohort_to_fit_in_memory_changes_no_bit(train):
    config = "problem=baird optimizer.lr=0.01,0.02 seeds=5 steps=200"
    whole, split = train(config), train(f"{config} memory_gb=0.0005")
    assert len(whole.provenance) == 1 < len(split.provenance)
    assert_same_results(whole, split)


def test_dqn_learns_cartpole(train):
    results = train("problem=cartpole steps=20000 seeds=4")
    assert results.runs["episode_return"].median() > 100  # random play gets 22
