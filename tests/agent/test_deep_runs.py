"""The deep rules as whole runs: in generated code, repeatably, and well enough to learn."""

import numpy as np
import pytest

from td_deep.runner.loop import Runner
from tests.support import assert_same_results, run_into

SMALL = "network.width=8 steps=300 diagnostics.snapshots=1 diagnostics.log_every=50 checkpoint_seconds=0"
QUICK = [
    "problem=cartpole rule=pqn envs=4 replay.length=8 replay.minibatches=2 replay.epochs=2",
    "problem=pendulum rule=crossq batch_size=8",
]
OTHERS = [
    *(
        f"problem=cartpole rule={rule}"
        for rule in ("c51", "hl_gauss", "cql", "munchausen", "cross_q_learning")
    ),
    "problem=cartpole rule.dr3=0.1 network.dropout=0.1 envs=3 replay=prioritized",
    "problem=cartpole rule=maxmin rule.members=3 rule.subset=2",
    "problem=baird rule=cross_td network=mlp replay=uniform",
    "problem=pendulum rule=td3 replay=offline replay.size=200 replay.policy=expert rule.cloning=2.5",
    "problem=mountain_car_continuous rule=sac envs=2 rule.n=2 rule.dr3=0.01",
]


@pytest.mark.parametrize("config", [*QUICK, *(pytest.param(c, marks=pytest.mark.slow) for c in OTHERS)])
@pytest.mark.ci
def test_the_same_bits_alone_in_a_pack_and_after_an_interruption(tmp_path, monkeypatch, config):
    config = f"{config} {SMALL}"
    alone, packed = (
        run_into(tmp_path / "alone", f"{config} seed=1"),
        run_into(tmp_path / "pack", f"{config} seeds=3"),
    )
    assert [pack["route"] for pack in alone.provenance + packed.provenance] == ["native"] * 2
    [run_id] = alone.runs["run_id"]
    np.testing.assert_equal(alone.parameters(run_id), packed.parameters(run_id))
    assert alone.curves["weight_norm"].nunique() > 3

    advance, starts = Runner.advance_toward, []

    def advance_until_interrupted(session, *arguments):
        starts.append(session.step)
        if session.step >= 150 and sum(start >= 150 for start in starts) == 1:
            raise KeyboardInterrupt
        advance(session, *arguments)

    monkeypatch.setattr(Runner, "advance_toward", advance_until_interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_into(tmp_path / "broken", f"{config} seeds=3")
    broken_at = len(starts)
    assert_same_results(packed, run_into(tmp_path / "broken", f"{config} seeds=3"))
    assert starts[broken_at] > 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "least"),
    [
        *((f"problem=pendulum rule={rule}", -200) for rule in ("td3", "sac", "crossq")),
        ("problem=cartpole rule=pqn", 450),
        *((f"problem=cartpole rule={rule}", 150) for rule in ("c51", "hl_gauss")),  # random play gets 22
    ],
)
def test_it_learns_with_its_defaults(train, config, least):
    results = train(f"{config} seeds=10 diagnostics.snapshots=1 diagnostics.evaluation_episodes=20")
    assert results.runs["greedy_return"].median() > least
