"""The benchmarks that come as extras, beside Gymnasium's own."""

import signal
import sys

import gymnasium
import numpy as np
import pytest
import torch

import td_deep
from td_deep.problems.atari import Atari, shrunk
from td_deep.results.grid import flatten
from td_deep.runner import memory, routes
from td_deep.runner.loop import Runner
from td_deep.runner.options import Options
from td_deep.sweep.app import read_sweep
from tests.support import CPU, assert_same_results, blueprint, run_into

SMALL = "problem=atari network.channels=2 network.width=4 batch_size=2 replay.warmup=0"
SMALL += " diagnostics.evaluation_cap=20"
INVADERS = f"{SMALL} problem.game=space_invaders problem.life_ends=true diagnostics.log_every=100"


@pytest.mark.parametrize("game", ["breakout", pytest.param("boxing", marks=pytest.mark.ci)])
def test_frames_rewards_lives_and_endings_are_those_of_gymnasiums_wrappers(game):
    ours, generator, met = Atari(game, sticky_actions=0).make(0), np.random.default_rng(0), set()
    raw = gymnasium.make(f"ALE/{game.title()}-v5", frameskip=1, repeat_action_probability=0)
    theirs = gymnasium.wrappers.FrameStackObservation(
        gymnasium.wrappers.AtariPreprocessing(raw, noop_max=0), 4
    )
    seen, (due, info) = ours.reset(0), theirs.reset(seed=0)
    for _ in range(2000):
        assert np.abs(seen.astype(int) - due).max() <= 1  # OpenCV rounds otherwise
        action, lives = ours.sample_action(generator), info["lives"]
        (seen, *outcome), (due, *expected, info) = ours.step(action), theirs.step(action)
        assert (outcome, ours.lost_life) == (expected, info["lives"] < lives)
        met |= {"paid"} if outcome[0] else set()
        if outcome[1]:
            break
    assert met
    assert outcome[1]


def test_shrinking_keeps_the_mean_of_each_area():
    screen = np.random.default_rng(0).integers(256, size=(210, 160), dtype=np.uint8)
    fine = screen.repeat(2, 0).repeat(21, 1).reshape(84, 5, 84, 40)
    np.testing.assert_array_equal(shrunk(screen), np.rint(fine.mean((1, 3))))


def test_an_action_sticks_at_each_frame_with_the_stated_chance():
    game, taken = Atari(sticky_actions=0.25).make(0), []
    game.reset(0)
    real, game.actions = (
        game.actions,
        type("Noting", (), {"__getitem__": lambda _, n: (taken.append(n), real[n])[1]})(),
    )
    for step in range(600):
        game.step(step % 2)
    late = (np.arange(600) % 2 != np.reshape(taken, (600, 4)).T).mean(1)
    assert late[:2] == pytest.approx([0.25, 0.0625], abs=0.05)


def test_a_saved_game_goes_on_alike_and_a_seed_forgets_the_past():
    def played(game):
        return [(seen.tobytes(), *rest) for seen, *rest in (game.step(step // 3 % 4) for step in range(150))]

    first, second = (Atari("space_invaders", noops=30).make(0) for _ in range(2))
    first.reset(3)
    opening, saved = played(first), first.saved()
    second.restore(saved)
    assert played(first) == played(second)
    second.reset(3)
    assert played(second) == opening


@pytest.mark.ci
def test_learning_sees_clipped_rewards_and_lost_lives_while_scores_are_of_whole_games(train):
    results = train(f"{INVADERS} steps=1000")
    steps = results.agent(results.runs["run_id"][0]).replay
    game, scores, total = Atari("space_invaders").make(0), [], 0
    seen = game.reset(0)
    for row, action in enumerate(steps["action"]):
        following, reward, is_over, _ = game.step(action)
        assert (steps["observation"][row] == seen).all()
        assert (steps["next_observation"][row] == following).all()
        assert (steps["reward"][row], steps["terminated"][row]) == (min(reward, 1), is_over or game.lost_life)
        seen, total = following, total + reward
        if is_over:
            seen, scores, total = game.reset(), [*scores, total], 0
    assert steps["terminated"].sum() >= 3 * len(scores) > 0
    assert results.runs["episode_return"].item() == pytest.approx(np.mean(scores))
    assert results.runs["bound"].item() == pytest.approx(100)


@pytest.mark.ci
def test_a_stopped_run_goes_on_from_the_emulators_state(train, tmp_path, monkeypatch):
    config = f"{INVADERS} steps=1000 seeds=2"
    due, advance, starts = train(config), Runner.advance_toward, []

    def advance_and_signal(runner, *arguments):
        starts.append(runner.step)
        advance(runner, *arguments)
        if runner.step == 400:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Runner, "advance_toward", advance_and_signal)
    monkeypatch.setattr("td_deep.runner.restoring.LARGE_BYTES", 10**6)
    monkeypatch.setattr("td_deep.results.storage.PIECE_BYTES", 10**5)
    with pytest.raises(KeyboardInterrupt):
        run_into(tmp_path / "o", config)
    [checkpoint] = (tmp_path / "o/checkpoints").iterdir()
    stored = np.load(checkpoint)
    assert "host/actions" not in stored
    assert stored["state/agent/memory/contents/frames"].shape[1] < 400 + 8000  # with the first frames' room
    starts.clear()
    assert_same_results(run_into(tmp_path / "o", config), due)
    assert starts[0] == 400


@pytest.mark.ci
@pytest.mark.parametrize(
    "config", [f"{SMALL} envs=4 steps=80", "problem=mujoco problem.id=Hopper-v5 network.width=4"]
)
def test_a_seeds_result_does_not_depend_on_the_workers(train, config):
    config += " batch_size=2 replay.warmup=0 envs=4 steps=160 diagnostics.evaluation_cap=5" * (
        "mujoco" in config
    )
    before, results = torch.get_num_threads(), []
    try:
        for workers in (1, 2):
            torch.set_num_threads(workers)
            results.append(train(config))
    finally:
        torch.set_num_threads(before)
    assert_same_results(*results)


def test_a_million_steps_of_atari_take_about_seven_gigabytes():
    made = blueprint("problem=atari")
    assert routes.choose(made, 1, Options(device="cpu")) == (CPU, "native")
    assert 7.056e9 < memory.need(made, CPU, "native").of(1) < 7.4e9


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("atari", {"optimizer.lr": 6.25e-5, "target.period": 2000, "rule.huber": 1, "train_every": 4}),
        (
            "atari rule=c51 replay=prioritized",
            {"optimizer.lr": 2.5e-4, "rule.high": 10, "replay.warmup": 20_000},
        ),
        (
            "atari rule=pqn",
            {"envs": 128, "rule.lam": 0.65, "problem.life_ends": True, "network.layer_norm": True},
        ),
        ("mujoco", {"network.width": 256, "batch_size": 256, "optimizer.lr": 3e-4, "target.tau": 0.005}),
        ("mujoco rule=td3", {"replay.warmup": 25_000, "rule.delay": 2}),
        ("mujoco rule=crossq", {"network.width": 2048, "rule.actor_width": 256, "optimizer.beta1": 0.5}),
    ],
)
def test_the_defaults_are_the_published_ones(config, expected):
    [request] = read_sweep(f"problem={config}".split()).requests
    assert flatten(request.config).items() >= expected.items()


@pytest.mark.parametrize(("problem", "module"), [("atari", "ale_py"), ("mujoco", "mujoco")])
def test_a_missing_extra_is_named(monkeypatch, tmp_path, problem, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(td_deep.InputError, match=rf"pip install 'td-deep\[{problem}\]'"):
        run_into(tmp_path, f"problem={problem}")


def test_a_mistyped_game_gets_a_suggestion(tmp_path):
    with pytest.raises(td_deep.InputError, match="did you mean space_invaders"):
        run_into(tmp_path, "problem=atari problem.game=SpaceInvaders")
