"""Freeway on a 10 x 10 screen."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from td_deep.core.random import Random
from td_deep.problems.pixels import LAST, SIZE, PixelGame, grid, lanes, one_per_row, pack

UP, DOWN = 1, 2
CROSSWALK = 4  # the chicken's column
HOP_PERIOD = 3
LONGEST_PAUSE = 5
EPISODE_STEPS = 2501


class Road(NamedTuple):
    chicken: Tensor  # its row
    cars: Tensor  # [10], as are the next three: each row's car's column. Only the lanes' cars count
    headings: Tensor  # 1 is right, -1 is left
    pauses: Tensor  # the steps for which a car stands between two moves
    until_move: Tensor
    until_hop: Tensor
    steps_left: Tensor
    last_action: Tensor


def draw_traffic(random: Random) -> tuple[Tensor, Tensor]:
    """A heading and a pause for each row."""
    return 2 * random.integers(2, SIZE) - 1, 1 + random.integers(LONGEST_PAUSE, SIZE)


def _wrapped(column: Tensor) -> Tensor:
    """Cheaper than a remainder, for a column that is at most one off the screen."""
    return torch.where(column < 0, LAST, torch.where(column > LAST, 0, column))


@dataclass(frozen=True)
class Freeway(PixelGame):
    """A chicken crosses eight lanes. Reaching the top pays 1, and the cars get new speeds and directions.

    After a crossing or a collision, the chicken starts again from the bottom. The game's own timer runs
    out on step 2,501. As in MinAtar, that is a true ending and not a truncation, though no frame shows it.
    Actions: wait, up, down. Channels: chicken, cars, and five for the cars' trails, from fast to slow.
    """

    actions = 3
    channels = 7
    value_bound = (EPISODE_STEPS - 1) // (LAST * HOP_PERIOD)  # the crossings that an episode has time for

    def reset(self, random: Random) -> Road:
        headings, pauses = draw_traffic(random)
        zero = torch.zeros_like(pauses[0])
        return Road(
            chicken=zero + LAST,
            cars=torch.zeros_like(pauses),
            headings=headings,
            pauses=pauses,
            until_move=pauses.clone(),
            until_hop=zero + HOP_PERIOD,
            steps_left=zero + EPISODE_STEPS,
            last_action=zero,
        )

    def step(self, state: Road, action: Tensor, random: Random) -> tuple[Road, Tensor, Tensor]:
        action = self.executed(action, state.last_action, random)
        rows, is_lane = lanes(action.device)
        hops = (action != 0) & (state.until_hop == 0)
        hop = (action == DOWN).long() - (action == UP).long()
        chicken = torch.where(hops, state.chicken + hop, state.chicken).clamp(max=LAST)

        crossed = chicken == 0
        new_headings, new_pauses = draw_traffic(random)
        headings = torch.where(crossed, new_headings, state.headings)
        pauses = torch.where(crossed, new_pauses, state.pauses)
        until_move = torch.where(crossed, new_pauses, state.until_move)

        moves = until_move == 0
        cars = torch.where(moves, _wrapped(state.cars + headings), state.cars)
        hit = (is_lane & (rows == chicken) & ((state.cars == CROSSWALK) | (cars == CROSSWALK))).any()

        road = Road(
            chicken=torch.where(crossed | hit, LAST, chicken),
            cars=cars,
            headings=headings,
            pauses=pauses,
            until_move=torch.where(moves, pauses, until_move - 1),
            until_hop=(torch.where(hops, HOP_PERIOD, state.until_hop) - 1).clamp(min=0),
            steps_left=state.steps_left - 1,
            last_action=action,
        )
        return road, crossed.to(random.dtype), road.steps_left <= 0

    def observe(self, state: Road) -> Tensor:
        rows, columns = grid(state.cars.device)
        _, is_lane = lanes(state.cars.device)
        behind = one_per_row(_wrapped(state.cars - state.headings), is_lane)
        trails = (behind & (state.pauses[:, None] == pause) for pause in range(1, LONGEST_PAUSE + 1))
        chicken = (rows == state.chicken) & (columns == CROSSWALK)
        return pack(chicken, one_per_row(state.cars, is_lane), *trails)
