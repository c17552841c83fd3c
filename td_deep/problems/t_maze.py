"""A maze that cannot be solved without memory."""

from dataclasses import dataclass
from typing import Annotated, NamedTuple

import torch
from annotated_types import Ge, Le
from torch import Tensor

from td_deep.core.random import Random
from td_deep.core.settings import Count, PerRun
from td_deep.problems.base import Environment

NORTH, EAST, SOUTH, WEST = range(4)
PRIZE, PENALTY = 4.0, -0.1


class Maze(NamedTuple):
    position: Tensor  # from 0, the start, to `length`, the junction
    goal: Tensor  # NORTH or SOUTH


@dataclass(frozen=True)
class TMaze(Environment):
    """Bakker (2002). A sign at the start shows which arm pays 4, at the far end of a corridor.

    The other arm and a wall cost 0.1, and either arm ends the episode. So guessing earns 1.95.
    Actions: north, east, south, west. The observation is 110 or 011 at the start, 101 in the corridor,
    and 010 at the junction.
    """

    length: PerRun[Annotated[int, Ge(1), Le(10**4)]] = 5
    time_limit: Count | None = 100

    actions = 4
    max_reward = PRIZE

    def reset(self, random: Random) -> Maze:
        goal = SOUTH * random.integers(2)
        return Maze(torch.zeros_like(goal), goal)

    def step(self, state: Maze, action: Tensor, random: Random) -> tuple[Maze, Tensor, Tensor]:
        turns = (state.position == self.length) & ((action == NORTH) | (action == SOUTH))
        position = (state.position + (action == EAST).long() - (action == WEST).long()).clamp(min=0)
        position = position.minimum(self.length)
        stays = (position == state.position).to(random.dtype)
        reward = torch.where(turns & (action == state.goal), PRIZE, PENALTY * stays)
        return Maze(position, state.goal), reward, turns

    def observe(self, state: Maze) -> Tensor:
        at_start, inside = state.position == 0, (state.position > 0) & (state.position < self.length)
        north, south = (at_start & (state.goal == goal) for goal in (NORTH, SOUTH))
        return torch.stack([north | inside, ~inside, south | inside]).to(torch.uint8)
