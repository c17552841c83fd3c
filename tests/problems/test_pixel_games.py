"""Breakout and Space Invaders, held frame for frame against the minatar package."""

import numpy as np
import pytest
import torch
from torch.func import vmap

from td_deep.core.random import Random, key_from_seed
from td_deep.problems.breakout import Breakout
from td_deep.problems.pixels import FIRE, LEFT, RIGHT
from td_deep.problems.space_invaders import SpaceInvaders

COPIES = 32
SEEDS = torch.arange(COPIES)


def draws(seed, step, dtype=torch.float32):
    return Random(key_from_seed(seed), "test", torch.tensor(step), dtype)


def start(game, seeds=SEEDS):
    return vmap(lambda seed: game.reset(draws(seed, 0)))(seeds)


def advance(game, states, actions, step, seeds=SEEDS):
    return vmap(lambda seed, *both: game.step(*both, draws(seed, step)))(seeds, states, actions)


def references(name, **settings):
    """Without sticky actions of their own: they are told the action that the game executed."""
    minatar = pytest.importorskip("minatar")
    return [minatar.Environment(name, sticky_action_prob=0, **settings) for _ in range(COPIES)]


def frames(game, states):
    return game.encode(vmap(game.observe)(states), torch.float32).numpy()


def play_both(game, states, others, policy, steps):
    """Compare every frame, reward and ending. Gives the scores, who is still playing, and the last states."""
    scores, playing = np.zeros(COPIES), np.ones(COPIES, bool)
    for step in range(1, steps):
        states, rewards, ended = advance(game, states, policy(states), step)
        screens = frames(game, states)
        for i in np.flatnonzero(playing):
            reward, end = others[i].act(others[i].minimal_action_set()[states.last_action[i]])
            assert (rewards[i].item(), ended[i].item()) == (reward, end), (step, i)
            assert np.array_equal(screens[i], others[i].state()), (step, i)
            scores[i] += reward
            playing[i] = not end
    return scores, playing, states


def random_policy(game):
    generator = torch.Generator().manual_seed(0)
    return lambda _: torch.randint(game.actions, (COPIES,), generator=generator)


def follow_the_ball(states):
    return torch.where(
        states.column < states.paddle, LEFT, torch.where(states.column > states.paddle, RIGHT, 0)
    )


def breakout_starts(game):
    states, others = start(game), references("breakout")
    for other, screen in zip(others, frames(game, states), strict=True):
        for _ in range(64):  # until it serves from the same side
            if np.array_equal(other.state(), screen):
                break
            other.reset()
        assert np.array_equal(other.state(), screen)
    assert set(states.column.tolist()) == {0, 9}
    return states, others


def test_breakout_under_random_play():
    game = Breakout()
    scores, playing, _ = play_both(game, *breakout_starts(game), random_policy(game), 60)
    assert scores.any()
    assert not playing.any()


def test_breakout_through_long_rallies_and_new_walls():
    game = Breakout(sticky_actions=0.02)
    states, others = breakout_starts(game)
    shares = torch.linspace(0, 1, COPIES)[:, None, None] ** 2
    bricks = states.bricks & (torch.rand(COPIES, 10, 10, generator=torch.Generator().manual_seed(0)) < shares)
    for other, wall in zip(others, bricks.numpy(), strict=True):
        other.env.brick_map[:] = wall
    scores, _, _ = play_both(game, states._replace(bricks=bricks), others, follow_the_ball, 300)
    assert (scores > bricks.sum((1, 2)).numpy()).any()  # a wall was rebuilt


def test_space_invaders_under_random_play():
    game = SpaceInvaders()
    states, others = start(game), references("space_invaders")
    assert np.array_equal(frames(game, states)[0], others[0].state())
    scores, playing, _ = play_both(game, states, others, random_policy(game), 120)
    assert scores.any()
    assert not playing.all()


@pytest.mark.parametrize("ramping", [True, False])
def test_space_invaders_through_landings_and_new_waves(ramping):
    game = SpaceInvaders(ramping=ramping)
    states, others = start(game), references("space_invaders", difficulty_ramping=ramping)
    generator = torch.Generator().manual_seed(0)
    aliens = states.aliens & (torch.rand(COPIES, 10, 10, generator=generator) < 0.05)
    aliens[:, 3, 6] = True
    aliens = torch.stack([wave.roll(i % 6, 0) for i, wave in enumerate(aliens)])
    periods = 6 + SEEDS % 7
    for other, wave, period in zip(others, aliens.numpy(), periods.tolist(), strict=True):
        other.env.alien_map[:], other.env.enemy_move_interval = wave, period
    wander = random_policy(game)

    def fire_when_loaded(states):
        return torch.where(states.until_reloaded == 0, FIRE, wander(states))

    states = states._replace(aliens=aliens, march_period=periods)
    scores, playing, _ = play_both(game, states, others, fire_when_loaded, 120)
    assert (scores > aliens.sum((1, 2)).numpy()).sum() >= 3  # new waves were met
    assert not playing.all()


@pytest.mark.parametrize("kind", [Breakout, SpaceInvaders])
@pytest.mark.parametrize("chance", [0, 0.1, 1])
def test_actions_stick_at_the_stated_rate(kind, chance):
    game, seeds = kind(sticky_actions=chance), torch.arange(4000)
    states = start(game, seeds)._replace(last_action=torch.full_like(seeds, LEFT))
    moved, _, _ = advance(game, states, torch.full_like(seeds, RIGHT), 1, seeds)
    stuck = moved[0] < states[0]
    assert torch.equal(stuck, moved.last_action == LEFT)
    assert stuck.double().mean().item() == pytest.approx(
        chance, abs=4 * (chance * (1 - chance) / 4000) ** 0.5
    )


@pytest.mark.parametrize(("game", "channels"), [(Breakout(), 4), (SpaceInvaders(), 6)])
def test_one_copy_keeps_its_shapes_and_types(game, channels):
    random = draws(torch.tensor(0), 0, torch.float64)
    first = game.reset(random)
    second, reward, ended = game.step(first, torch.tensor(LEFT), random)
    assert [(x.shape, x.dtype) for x in first] == [(x.shape, x.dtype) for x in second]
    assert (reward.dtype, ended.dtype) == (torch.float64, torch.bool)
    frame = game.observe(second)
    assert (frame.shape, frame.dtype) == ((10, 10), torch.uint8)
    inputs = game.encode(frame[None], torch.float64)
    assert (inputs.shape, inputs.dtype) == ((1, 10, 10, channels), torch.float64)
