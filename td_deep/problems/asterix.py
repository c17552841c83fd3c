"""Asterix on a 10 x 10 screen."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from td_deep.core.random import Random
from td_deep.problems.pixels import SIZE, PixelGame, cell, entrance, lanes, on_screen, one_per_row, pack, roam

FIRST_ARRIVAL_PERIOD, FIRST_MOVE_PERIOD = 10, 5  # in steps; both come down to 1
LEVEL_STEPS = 102
TOP_LEVEL = 9
TICKETS = 840  # every number up to 8 divides it, so a ticket picks evenly among any number of free lanes


class Arrival(NamedTuple):
    heading: Tensor
    gold: Tensor
    ticket: Tensor  # picks its lane


class Hunt(NamedTuple):
    row: Tensor  # of the player
    column: Tensor
    occupied: Tensor  # [10], as are the next three: a row holds one enemy or treasure at most
    places: Tensor  # their columns
    headings: Tensor  # 1 is right, -1 is left
    gold: Tensor  # whether each is a treasure
    level: Tensor
    until_level: Tensor
    until_arrival: Tensor
    until_move: Tensor
    last_action: Tensor


def draw_arrival(random: Random) -> Arrival:
    return Arrival(2 * random.integers(2) - 1, random.integers(3) == 0, random.integers(TICKETS))


@dataclass(frozen=True)
class Asterix(PixelGame):
    """Enemies and treasures cross the screen. Each treasure caught pays 1, and an enemy ends the episode.

    With `ramping`, they come more often and move faster as the episode goes on.
    Actions: wait, left, up, right, down. Channels: player, enemies, the trails of both kinds, treasures.
    """

    ramping: bool = True

    actions = 5
    channels = 4

    def reset(self, random: Random) -> Hunt:
        zero = random.integers(1)  # nothing here is random, but a draw is on the run's device
        zeros = zero.new_zeros(SIZE)
        return Hunt(
            row=zero + 5,
            column=zero + 5,
            occupied=zeros.bool(),
            places=zeros,
            headings=zeros + 1,
            gold=zeros.bool(),
            level=torch.zeros_like(zero),
            until_level=zero + LEVEL_STEPS - 1,
            until_arrival=zero + FIRST_ARRIVAL_PERIOD,
            until_move=zero + FIRST_MOVE_PERIOD,
            last_action=zero,
        )

    def step(self, state: Hunt, action: Tensor, random: Random) -> tuple[Hunt, Tensor, Tensor]:
        action = self.executed(action, state.last_action, random)
        rows, is_lane = lanes(action.device)
        row, column = roam(state.row, state.column, action, top=1)

        arrival, arrives = draw_arrival(random), state.until_arrival == 0
        free = is_lane & ~state.occupied
        new = arrives & free & (free.cumsum(0) == 1 + arrival.ticket % free.sum().clamp(min=1))
        occupied = state.occupied | new
        before = torch.where(new, entrance(arrival.heading), state.places)
        headings = torch.where(new, arrival.heading, state.headings)
        gold = torch.where(new, arrival.gold, state.gold)

        # Contact counts both before and after a move, so the player cannot swap places with anything.
        moves = state.until_move == 0
        places = torch.where(moves & occupied, before + headings, before)
        met = occupied & (rows == row) & ((before == column) | (places == column))

        level_ends = state.until_level == 0
        harder = level_ends.long() if self.ramping else 0
        hunt = Hunt(
            row=row,
            column=column,
            occupied=occupied & on_screen(places) & ~(met & gold),
            places=places,
            headings=headings,
            gold=gold,
            level=(state.level + harder).clamp(max=TOP_LEVEL),
            until_level=torch.where(level_ends, LEVEL_STEPS, state.until_level) - 1,
            until_arrival=torch.where(arrives, FIRST_ARRIVAL_PERIOD - state.level, state.until_arrival) - 1,
            until_move=torch.where(moves, FIRST_MOVE_PERIOD - state.level // 2, state.until_move) - 1,
            last_action=action,
        )
        return hunt, (met & gold).any().to(random.dtype), (met & ~gold).any()

    def observe(self, state: Hunt) -> Tensor:
        enemies = one_per_row(state.places, state.occupied & ~state.gold)
        treasures = one_per_row(state.places, state.occupied & state.gold)
        trails = one_per_row(state.places - state.headings, state.occupied)
        return pack(cell(state.row, state.column), enemies, trails, treasures)
