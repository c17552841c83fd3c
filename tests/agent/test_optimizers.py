"""Optimizers against torch.optim, and schedules and target networks against hand arithmetic."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from td_deep.agent.optimizers.methods import SGD, Adagrad, Adam, RMSProp
from td_deep.core.trees import tensorize, tree_map, zeros_like
from tests.agent.harness import END, Learning, move
from tests.support import assert_same_state, blueprint, stepped

PAIRS = {
    "sgd": (SGD, {}, torch.optim.SGD, {}),
    "adam": (Adam, {}, torch.optim.Adam, {}),
    "tuned adam": (
        Adam,
        {"beta1": 0.5, "beta2": 0.9, "eps": 0.1},
        torch.optim.Adam,
        {"betas": (0.5, 0.9), "eps": 0.1},
    ),
    "rmsprop": (RMSProp, {}, torch.optim.RMSprop, {}),
    "tuned rmsprop": (RMSProp, {"alpha": 0.5, "eps": 0.1}, torch.optim.RMSprop, {"alpha": 0.5, "eps": 0.1}),
    "adagrad": (Adagrad, {}, torch.optim.Adagrad, {}),
}


def assert_same_path(ours, make_theirs, seed):
    generator = torch.Generator().manual_seed(seed)

    def draw():
        return {
            name: torch.randn(size, generator=generator, dtype=torch.float64)
            for name, size in (("a", 3), ("b", 2))
        }

    weights, optimizer = draw(), tensorize(ours, torch.float64)
    parameters = {name: weight.clone().requires_grad_() for name, weight in weights.items()}
    state, theirs = optimizer.init(weights), make_theirs(parameters.values())
    for count in range(1, 7):
        direction = draw()
        weights, state = optimizer.step(weights, direction, state, torch.tensor(count), optimizer.lr)
        for name, parameter in parameters.items():
            parameter.grad = -direction[name]
        if ours.clip is not None:
            torch.nn.utils.clip_grad_norm_(parameters.values(), ours.clip)
        theirs.step()
    # PyTorch adds 1e-6 to the norm that it clips by.
    assert_same_state(weights, tree_map(torch.detach, parameters), 1e-12 if ours.clip is None else 1e-5)


@pytest.mark.parametrize("name", PAIRS)
@settings(max_examples=8)
@given(st.integers(0, 99), st.sampled_from([0, 0.3]), st.sampled_from([None, 0.5, 2.0]))
def test_ridge_is_torchs_weight_decay_and_clipping_comes_first(name, seed, ridge, clip):
    ours, our_settings, theirs, their_settings = PAIRS[name]
    optimizer = ours(lr=0.05, ridge=ridge, clip=clip, **our_settings)
    assert_same_path(
        optimizer, lambda weights: theirs(weights, 0.05, weight_decay=ridge, **their_settings), seed
    )


def test_weight_decay_is_adamws():
    assert_same_path(
        Adam(lr=0.05, weight_decay=0.3), lambda w: torch.optim.AdamW(w, 0.05, weight_decay=0.3), 0
    )


def test_clipping_leaves_a_direction_of_zero_alone():
    optimizer, weights = tensorize(SGD(clip=1.0), torch.float32), {"a": torch.ones(2)}
    assert optimizer.step(weights, zeros_like(weights), (), 1, 0.1)[0]["a"].tolist() == [1, 1]


def test_decaying_step_sizes():
    run = Learning("schedule=decaying schedule.power=1 schedule.scale=2", [0] * 5)
    assert run.online(*(move(state, 1, END) for state in range(3))).weights[:3] == pytest.approx(
        [0.1, 0.1 / 1.5, 0.05]
    )


def test_step_sizes_are_counted_for_each_state_and_action():
    run = Learning("rule=q_learning schedule=per_state schedule.power=1", [[0, 0]] * 5)
    run.online(move(0, 1, END), move(0, 1, END, action=1), move(0, 1, END))
    assert run.weights[0] == pytest.approx([0.1 + 0.05 * 0.9, 0.1])


def test_the_target_period_counts_updates_not_steps():
    config = "problem=w_2w train_every=4 target=hard target.period=3"
    engine, copies = stepped(config, steps=1), []
    for step in range(1, 40):
        before = engine.run_state.agent.target_weights["weight"].item()
        engine.advance(blueprint(config).timetable.between(step, step + 1))
        state = engine.run_state.agent
        if state.target_weights["weight"] != before:
            assert state.target_weights["weight"] == state.weights["weight"]
            copies.append((step + 1, state.updates.item()))
    assert copies == [(12, 3), (24, 6), (36, 9)]


def test_period_one_and_tau_one_are_no_target_network():
    engine = stepped("problem=w_2w target=none,hard,polyak target.period=1,2 target.tau=1 steps=20")
    none, every_update, every_other, polyak = engine.run_state.agent.weights["weight"].tolist()
    assert none == every_update == polyak != every_other


def test_polyak_averaging_reaches_every_weight_and_layer_norm_gain():
    made = blueprint(
        "problem=baird network=mlp network.layer_norm=true target=polyak target.tau=0.1 optimizer.lr=0"
    )
    agent, ones = made.run.agent, tree_map(torch.ones_like, made.weights(0)[0])
    state = agent.init(torch.tensor(0), ones, {})._replace(target_weights=zeros_like(ones))
    for _ in range(3):
        state, _ = agent.learn(agent.collect(agent.act(state))[0])
    assert "norms.0.weight" in ones
    assert_same_state(state.target_weights, tree_map(lambda one: 0.271 * one, ones), 1e-6)


def test_a_linear_schedule_falls_to_its_end_and_stays():
    schedule = blueprint("schedule=linear schedule.end=0.2 steps=100").run.agent.schedule
    factors = [schedule.factor(None, torch.tensor(step)).item() for step in (1, 51, 101, 500)]
    assert factors == pytest.approx([1, 0.6, 0.2, 0.2])
