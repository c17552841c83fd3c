"""Seaquest on a 10 x 10 screen."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from td_deep.core.random import Random
from td_deep.problems.pixels import (
    EAST,
    LANES,
    LAST,
    SIZE,
    WEST,
    PixelGame,
    cell,
    entrance,
    grid,
    on_screen,
    pack,
    roam,
)

SHOOT = 5
RELOAD_STEPS = 5
FULL_TANK = 200
FULL_CREW = 6
FIRST_ENEMY_PERIOD, DIVER_PERIOD = 20, 30  # steps between arrivals
FIRST_PAUSE, SHORTEST_PAUSE, DIVER_PAUSE = 5, 2, 5  # steps of rest between two moves
TORPEDO_PAUSE = 10
TOP_LEVEL = FIRST_ENEMY_PERIOD - 1
ENEMY_SLOTS, DIVER_SLOTS, SHOT_SLOTS = 32, 2, 2


class Movers(NamedTuple):
    """Things that cross the screen, a slot each and the newest first. Age settles who is hit or picked up."""

    present: Tensor
    row: Tensor
    column: Tensor
    heading: Tensor  # 1 is right, -1 is left
    until_move: Tensor


class Arrival(NamedTuple):
    row: Tensor
    heading: Tensor


class Sea(NamedTuple):
    row: Tensor  # of the player's bow
    column: Tensor
    heading: Tensor
    oxygen: Tensor
    crew: Tensor  # the divers on board
    shots: Movers  # the player's
    divers: Movers
    enemies: Movers
    armed: Tensor  # for each enemy, whether it is a submarine and not a fish
    until_torpedo: Tensor  # for each enemy
    leftward: Tensor  # [10, 10], bool: the enemies' torpedoes, of which two in a cell are as good as one
    rightward: Tensor
    level: Tensor
    until_enemy: Tensor
    until_diver: Tensor
    until_reloaded: Tensor
    last_action: Tensor


def draw_arrivals(random: Random) -> tuple[Arrival, Tensor, Arrival]:
    """An enemy, whether it is a submarine, and a diver."""
    enemy, diver = (Arrival(1 + random.integers(LANES), 2 * random.integers(2) - 1) for _ in range(2))
    return enemy, random.integers(3) == 0, diver


def _nobody(zero: Tensor, slots: int) -> Movers:
    return Movers(zero.new_zeros(slots, dtype=torch.bool), *(zero.new_zeros(slots) for _ in range(4)))


def _pushed(slots: Tensor, new: Tensor | int, when: Tensor) -> Tensor:
    """With `new` in the first slot, and without what was in the last."""
    first = torch.arange(len(slots), device=slots.device) == 0
    return torch.where(when, torch.where(first, new, slots.roll(1, 0)), slots)


def _joined(movers: Movers, when: Tensor, *fields: Tensor | int) -> Movers:
    """With one more, whose fields are given from its row on."""
    return Movers(*(_pushed(slots, new, when) for slots, new in zip(movers, (when, *fields), strict=True)))


def _advanced(movers: Movers, pause: Tensor | int) -> tuple[Movers, Tensor]:
    """The movers a step later, and which of them have moved."""
    moves = movers.present & (movers.until_move == 0)
    column = torch.where(moves, movers.column + movers.heading, movers.column)
    until_move = torch.where(moves, pause, movers.until_move - movers.present.long())
    return Movers(movers.present & on_screen(column), movers.row, column, movers.heading, until_move), moves


def _without(movers: Movers, gone: Tensor) -> Movers:
    return movers._replace(present=movers.present & ~gone)


def _at(movers: Movers, row: Tensor, column: Tensor) -> Tensor:
    return movers.present & (movers.row == row) & (movers.column == column)


def _struck(shots: Movers, enemies: Movers, claims: Tensor) -> tuple[Movers, Movers, Tensor]:
    """Each shot takes the enemy in its cell with the highest positive claim. Gives the rest, and the score.

    A shot never catches up with another, so no two of them compete for an enemy.
    """
    together = _at(enemies, shots.row[:, None], shots.column[:, None]) & shots.present[:, None]
    bids = torch.where(together, claims, 0)
    best = bids.amax(1)
    sunk = ((bids == best[:, None]) & (bids > 0)).any(0)
    return _without(shots, best > 0), _without(enemies, sunk), (best > 0).sum()


def _lit(row: Tensor, column: Tensor, shown: Tensor) -> Tensor:
    """A screen with these cells lit. It costs a write a slot, where comparing would cost a screen a slot."""
    spare = SIZE * SIZE  # takes what is not shown
    places = torch.where(shown & on_screen(column), row * SIZE + column, spare)
    return shown.new_zeros(spare + 1).scatter(0, places, torch.ones_like(shown))[:spare].reshape(SIZE, SIZE)


def _trails(movers: Movers) -> Tensor:
    return _lit(movers.row, movers.column - movers.heading, movers.present)


@dataclass(frozen=True)
class Seaquest(PixelGame):
    """A submarine shoots fish and enemy submarines, for 1 each, and brings divers to the surface.

    Surfacing refills the oxygen and costs a diver. With six on board it pays 1 for each cell of the oxygen
    gauge, and leaves a count of -1, as in MinAtar. With `ramping` it also makes enemies faster and more
    frequent. The episode ends on touching an enemy or a torpedo, when the oxygen is used up, or on
    surfacing with a count of exactly 0.

    The state has slots for 32 enemies, 2 divers and 2 shots, and play never needs more. At the top level an
    enemy arrives at every step and stays for 30. A diver stays for 60 steps, and one comes every 30. A shot
    flies for less than 10 steps, and reloading takes 5.

    Actions: wait, left, up, right, down, fire.
    Channels: bow, stern, shots, trails, torpedoes, fish, submarines, oxygen gauge, diver gauge, divers.
    """

    ramping: bool = True

    actions = 6
    channels = 10
    max_reward = 11.0  # a dive leaves at most 9 cells of oxygen, and both shots can hit on the same step

    def reset(self, random: Random) -> Sea:
        zero = random.integers(1)  # nothing here is random, but a draw is on the run's device
        return Sea(
            row=torch.zeros_like(zero),
            column=zero + 5,
            heading=zero - 1,
            oxygen=zero + FULL_TANK,
            crew=torch.zeros_like(zero),
            shots=_nobody(zero, SHOT_SLOTS),
            divers=_nobody(zero, DIVER_SLOTS),
            enemies=_nobody(zero, ENEMY_SLOTS),
            armed=zero.new_zeros(ENEMY_SLOTS, dtype=torch.bool),
            until_torpedo=zero.new_zeros(ENEMY_SLOTS),
            leftward=zero.new_zeros((SIZE, SIZE), dtype=torch.bool),
            rightward=zero.new_zeros((SIZE, SIZE), dtype=torch.bool),
            level=torch.zeros_like(zero),
            until_enemy=zero + FIRST_ENEMY_PERIOD,
            until_diver=zero + DIVER_PERIOD,
            until_reloaded=torch.zeros_like(zero),
            last_action=zero,
        )

    def step(self, state: Sea, action: Tensor, random: Random) -> tuple[Sea, Tensor, Tensor]:
        action = self.executed(action, state.last_action, random)
        enemy, is_armed, diver = draw_arrivals(random)
        state = _with_enemy(state, enemy, is_armed)
        state, was_under = _with_diver(state, diver), state.row > 0
        state = _piloted(state, action)
        state = _rescued(state)
        state, sunk, wrecked = _fought(state)

        surfaces = was_under & (state.row == 0)
        lost = wrecked | (state.oxygen <= 0) | (surfaces & (state.crew == 0))
        unloads, delivers = surfaces & (state.crew != 0), surfaces & (state.crew == FULL_CREW)
        bonus = torch.where(delivers, _gauge(state.oxygen), 0)
        harder = unloads.long() if self.ramping else 0
        state = state._replace(
            oxygen=torch.where(unloads, FULL_TANK, state.oxygen - (state.row > 0).long()),
            crew=torch.where(delivers, 0, state.crew) - unloads.long(),
            level=(state.level + harder).clamp(max=TOP_LEVEL),
            last_action=action,
        )
        return state, (sunk + bonus).to(random.dtype), lost

    def observe(self, state: Sea) -> Tensor:
        rows, columns = grid(state.row.device)
        shots, divers, enemies = state.shots, state.divers, state.enemies
        return pack(
            cell(state.row, state.column),
            cell(state.row, state.column - state.heading),
            _lit(shots.row, shots.column, shots.present),
            _trails(enemies) | _trails(divers),
            state.leftward | state.rightward,
            _lit(enemies.row, enemies.column, enemies.present & ~state.armed),
            _lit(enemies.row, enemies.column, enemies.present & state.armed),
            (rows == LAST) & (columns < _gauge(state.oxygen)),
            (rows == LAST) & (columns >= LAST - state.crew) & (columns < LAST),
            _lit(divers.row, divers.column, divers.present),
        )


def _gauge(oxygen: Tensor) -> Tensor:
    return oxygen // (FULL_TANK // SIZE)


def _pause(level: Tensor) -> Tensor:
    return (FIRST_PAUSE - level // 2).clamp(min=SHORTEST_PAUSE)


def _with_enemy(state: Sea, new: Arrival, is_armed: Tensor) -> Sea:
    """An enemy that is due stays away if its lane has oncoming traffic."""
    enemies, due = state.enemies, state.until_enemy == 0
    comes = due & ~(enemies.present & (enemies.row == new.row) & (enemies.heading != new.heading)).any()
    return state._replace(
        enemies=_joined(enemies, comes, new.row, entrance(new.heading), new.heading, _pause(state.level)),
        armed=_pushed(state.armed, is_armed, comes),
        until_torpedo=_pushed(state.until_torpedo, TORPEDO_PAUSE, comes),
        until_enemy=torch.where(due, FIRST_ENEMY_PERIOD - state.level, state.until_enemy) - 1,
    )


def _with_diver(state: Sea, new: Arrival) -> Sea:
    due = state.until_diver == 0
    return state._replace(
        divers=_joined(state.divers, due, new.row, entrance(new.heading), new.heading, DIVER_PAUSE),
        until_diver=torch.where(due, DIVER_PERIOD, state.until_diver) - 1,
    )


def _piloted(state: Sea, action: Tensor) -> Sea:
    fires = (action == SHOOT) & (state.until_reloaded == 0)
    row, column = roam(state.row, state.column, action, top=0)
    return state._replace(
        row=row,
        column=column,
        heading=torch.where(action == WEST, -1, torch.where(action == EAST, 1, state.heading)),
        shots=_joined(state.shots, fires, row, column, state.heading, 0),
        until_reloaded=(torch.where(fires, RELOAD_STEPS, state.until_reloaded) - 1).clamp(min=0),
    )


def _rescued(state: Sea) -> Sea:
    """The divers swim on, or come on board. Of two who reach the last seat together, the newer gets it."""
    divers, _ = _advanced(state.divers, DIVER_PAUSE)
    met = _at(state.divers, state.row, state.column) | _at(divers, state.row, state.column)
    boards = met & (state.crew + met.cumsum(0) <= FULL_CREW)
    return state._replace(divers=_without(divers, boards), crew=state.crew + boards.sum())


def _fought(state: Sea) -> tuple[Sea, Tensor, Tensor]:
    """Shots, enemies and torpedoes move in turn. Gives the enemies sunk, and whether the player was hit."""
    _, columns = grid(state.row.device)
    # A shot that flies into a crowd takes a fish before a submarine, and the oldest of its kind. Of a crowd
    # that moves into a shot, it takes the very last by that order.
    claims = 1 + torch.arange(ENEMY_SLOTS, device=state.row.device) + ENEMY_SLOTS * (~state.armed).long()
    shots, _ = _advanced(state.shots, 0)
    shots, waiting, flown_into = _struck(shots, state.enemies, claims)
    moved, moves = _advanced(waiting, _pause(state.level))
    rams = _at(waiting, state.row, state.column) | _at(moved, state.row, state.column)
    shots, enemies, run_into = _struck(shots, moved, torch.where(moves, 2 * ENEMY_SLOTS + 1 - claims, 0))

    # A submarine that has just run into a shot still fires.
    ready = state.until_torpedo == 0
    fires = moved.present & state.armed & ready
    leftward = state.leftward | _lit(moved.row, moved.column, fires & (moved.heading < 0))
    rightward = state.rightward | _lit(moved.row, moved.column, fires & (moved.heading > 0))
    state = state._replace(
        shots=shots,
        enemies=enemies,
        until_torpedo=torch.where(ready, TORPEDO_PAUSE, state.until_torpedo - 1),
        leftward=leftward.roll(-1, 1) & (columns < LAST),
        rightward=rightward.roll(1, 1) & (columns > 0),
    )
    swept = leftward | rightward | state.leftward | state.rightward
    return state, flown_into + run_into, rams.any() | (swept & cell(state.row, state.column)).any()
