"""Every route computes what plain PyTorch computes."""

import shutil

import pytest
import torch

from td_deep.engines.phases import BEGIN_EVALUATION, EVALUATION_STEP, MEASURE, SAMPLE
from td_deep.runner.routes import start_engine
from tests.support import assert_same_state, members, stepped

SMALL = "network.width=9 replay.capacity=40 batch_size=10"
CONFIGS = [
    "problem=tsitsiklis_van_roy rule=mc network=mlp network.activation=tanh replay=uniform",
    "problem=random_walk rule=mc rule.first_visit=true schedule=per_state episodes=4",
    "problem=random_walk rule=true_online network=linear",
    "problem=random_walk rule=lambda_return replay=batch replay.size=50 replay.episodes=3",
    "problem=baird rule=emphatic optimizer=rmsprop schedule=decaying",
    "problem=baird rule=gtd2 updates=expected optimizer=adagrad",
    "problem=spiral",
    "problem=execution rule=td rule.n=3 train_every=3 target=polyak",
    "problem=cliff rule=sarsa_lambda rule.replacing=true",
    "problem=cliff rule=actor_critic network=mlp network.activation=elu optimizer.lr=0.001",
    f"problem=cartpole rule=double_q rule.n=3 replay=prioritized replay.warmup=9 target.period=3 {SMALL}",
    f"problem=acrobot rule=retrace network.layer_norm=true rule.huber=0.5 optimizer.clip=0.1 {SMALL}",
    f"problem=mountain_car rule=qrc target=none network.activation=gelu updates_per_step=2 {SMALL}",
    f"problem=gridworld rule=sarsa network.activation=silu {SMALL}",
    f"problem=breakout network.channels=3 {SMALL}",
    "problem=space_invaders network=linear replay.capacity=40 batch_size=4",
    "problem=cartpole rule=pqn network.width=9 envs=3 replay.length=4 replay.minibatches=2 replay.epochs=2",
    f"problem=cartpole rule=c51 rule.atoms=9 rule.n=2 {SMALL}",
    "problem=cartpole rule=maxmin rule.members=3 rule.subset=2 rule.dr3=0.1 network.dropout=0.1 "
    f"network.spectral_norm=true envs=2 replay=prioritized {SMALL}",
    f"problem=pendulum rule=crossq replay.warmup=5 optimizer=sgd optimizer.lr=0.001 {SMALL}",
    f"problem=mountain_car_continuous rule=sac envs=2 replay.warmup=5 {SMALL}",
    f"problem=asterix network.channels=3 {SMALL}",
    "problem=freeway network=linear replay.capacity=40 batch_size=4",
    f"problem=seaquest network.channels=3 {SMALL}",
]

CASES = [pytest.param(c, marks=[pytest.mark.slow] * (i > 10 or "mlp" in c)) for i, c in enumerate(CONFIGS)]


def exercised(config, route):
    engine = stepped(f"{config} steps=50 seeds=2 dtype=float64", route)
    engine.advance(
        [MEASURE, *[BEGIN_EVALUATION, *[EVALUATION_STEP] * 12] * (engine.run.evaluator is not None)]
    )
    run_state = engine.run_state
    # Lockstep routes may write to unused slots of the buffers of a run that has stopped.
    return run_state._replace(
        agent=run_state.agent._replace(memory=()),
        stats=run_state.stats._replace(episode_returns=None, episode_errors=None),
    )


@pytest.mark.parametrize("config", CASES)
def test_native_code_agrees_with_eager(config):
    native = exercised(config, "native")
    assert (native.agent.updates > 5).all()
    assert_same_state(native, exercised(config, "eager"), 1e-7)


@pytest.mark.ci
@pytest.mark.parametrize("game", ["asterix", "freeway", "seaquest"])
def test_native_games_agree_with_eager_over_longer_play(game):
    """Rollouts of several environments reach the arrivals, hits and restarts that 50 steps may not."""
    config = (
        f"problem={game} rule=pqn network=linear envs=16 replay.length=50 replay.minibatches=1 "
        "replay.epochs=1 steps=2400 seeds=2 dtype=float64"
    )
    native, eager = (stepped(config, route).run_state.agent for route in ("native", "eager"))
    assert_same_state(native, eager, 1e-7)


@pytest.mark.slow
@pytest.mark.skipif(shutil.which("g++") is None, reason="needs a C++ compiler")
def test_compiled_agrees_with_eager():
    config = f"problem=cartpole rule.n=3 target.period=3 {SMALL}"
    assert_same_state(exercised(config, "compiled"), exercised(config, "eager"), 1e-7)


@pytest.mark.parametrize("config", CASES)
def test_a_step_keeps_every_tensor_on_its_device_and_reads_none(config):
    """The meta device refuses what a GPU or its graph capture would: a CPU tensor, or a look at a value."""
    runs = members(f"{config} steps=50 seeds=2 dtype=float64")
    engine = start_engine(runs, torch.device("meta"), "eager", False, print)
    evaluation = [BEGIN_EVALUATION, EVALUATION_STEP] * (engine.run.evaluator is not None)
    engine.advance([tuple(runs[0][0].timetable.phases()), *evaluation])
    if engine.run.agent.network.deep:
        engine.advance([SAMPLE])
        assert engine.look([0, 1])["kernel"].is_meta
    assert all(leaf.is_meta for leaf in engine.state.values())
