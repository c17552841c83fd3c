"""Space Invaders on a 10 x 10 screen."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from td_deep.core.random import Random
from td_deep.problems.pixels import FIRE, LAST, SIZE, PixelGame, cell, grid, pack, steer

RELOAD_STEPS = 5
BOMB_PERIOD = 10
SLOWEST_MARCH, FASTEST_MARCH = 12, 6  # steps between the moves of a full wave


class Battle(NamedTuple):
    cannon: Tensor  # its column
    aliens: Tensor  # [10, 10], bool, as are the next two
    shots: Tensor  # the cannon's
    bombs: Tensor  # the aliens'
    heading: Tensor  # of the aliens: 1 is right, -1 is left
    march_period: Tensor
    until_march: Tensor
    until_bomb: Tensor
    until_reloaded: Tensor
    last_action: Tensor


def _full_wave(device: torch.device) -> Tensor:
    rows, columns = grid(device)
    return (rows < 4) & (columns >= 2) & (columns < 8)


def _march(aliens: Tensor, heading: Tensor) -> tuple[Tensor, Tensor]:
    """The wave after one move, and whether it met a wall, where it drops a row instead."""
    at_wall = torch.where(heading > 0, aliens[:, LAST], aliens[:, 0]).any()
    sideways = torch.where(heading > 0, aliens.roll(1, 1), aliens.roll(-1, 1))
    return torch.where(at_wall, aliens.roll(1, 0), sideways), at_wall


def _bomber(aliens: Tensor, cannon: Tensor) -> Tensor:
    """The lowest alien of the column nearest the cannon; of two columns as near, the left one."""
    rows, columns = grid(cannon.device)
    remoteness = 2 * (columns - cannon).abs() + (columns > cannon).long()
    claim = torch.where(aliens, (2 * SIZE - remoteness) * SIZE + rows, -1)
    return aliens & (claim == claim.amax())


@dataclass(frozen=True)
class SpaceInvaders(PixelGame):
    """Each alien shot pays 1. The episode ends when a bomb or an alien hits the cannon, or the wave lands.

    A wave speeds up as it thins out, and with `ramping` each new wave is faster than the last.
    Actions: wait, left, right, fire.
    Channels: cannon, aliens, aliens heading left, aliens heading right, shots, bombs.
    """

    ramping: bool = True

    actions = 4
    channels = 6

    def reset(self, random: Random) -> Battle:
        zero = random.integers(1)  # nothing here is random, but a draw is on the run's device
        aliens = _full_wave(zero.device)
        return Battle(
            cannon=zero + 5,
            aliens=aliens,
            shots=torch.zeros_like(aliens),
            bombs=torch.zeros_like(aliens),
            heading=zero - 1,
            march_period=zero + SLOWEST_MARCH,
            until_march=zero + SLOWEST_MARCH,
            until_bomb=zero + BOMB_PERIOD,
            until_reloaded=torch.zeros_like(zero),
            last_action=zero,
        )

    def step(self, state: Battle, action: Tensor, random: Random) -> tuple[Battle, Tensor, Tensor]:
        action = self.executed(action, state.last_action, random)
        rows, _ = grid(action.device)
        cannon = steer(state.cannon, action)
        at_cannon = cell(LAST, cannon)

        fires = (action == FIRE) & (state.until_reloaded == 0)
        shots = (state.shots | (at_cannon & fires)).roll(-1, 0) & (rows < LAST)
        bombs = state.bombs.roll(1, 0) & (rows > 0)

        marches = state.until_march == 0
        marched, at_wall = _march(state.aliens, state.heading)
        aliens = torch.where(marches, marched, state.aliens)
        turns = marches & at_wall
        lost = (at_cannon & (bombs | state.aliens | aliens)).any() | (turns & state.aliens[LAST].any())
        pause = torch.minimum(aliens.sum(), state.march_period)

        drops_bomb = state.until_bomb == 0
        bombs = bombs | (_bomber(aliens, cannon) & drops_bomb)

        hits = aliens & shots
        aliens = aliens & ~hits
        cleared = ~aliens.any()
        speedup = cleared.long() if self.ramping else 0

        battle = Battle(
            cannon=cannon,
            aliens=aliens | (_full_wave(action.device) & cleared),
            shots=shots & ~hits,
            bombs=bombs,
            heading=torch.where(turns, -state.heading, state.heading),
            march_period=(state.march_period - speedup).clamp(min=FASTEST_MARCH),
            until_march=torch.where(marches, pause, state.until_march) - 1,
            until_bomb=torch.where(drops_bomb, BOMB_PERIOD, state.until_bomb) - 1,
            until_reloaded=(torch.where(fires, RELOAD_STEPS, state.until_reloaded) - 1).clamp(min=0),
            last_action=action,
        )
        # Shots fly five rows apart and a wave is four rows deep, so at most one of them hits.
        return battle, hits.any().to(random.dtype), lost

    def observe(self, state: Battle) -> Tensor:
        left, right = state.aliens & (state.heading < 0), state.aliens & (state.heading > 0)
        return pack(cell(LAST, state.cannon), state.aliens, left, right, state.shots, state.bombs)
