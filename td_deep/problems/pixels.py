"""What the pixel games share: a 10 x 10 screen, a player who moves a cell at a time, and sticky actions."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from td_deep.core.random import Random
from td_deep.core.settings import Count, Fraction
from td_deep.problems.base import Environment

SIZE = 10
LAST = SIZE - 1
LEFT, RIGHT, FIRE = 1, 2, 3  # for a player who keeps to the bottom row. Action 0 does nothing
WEST, NORTH, EAST, SOUTH = 1, 2, 3, 4  # for one who roams the screen
LANES = 8  # the rows between the top and the bottom one, along which things cross the screen


def grid(device: torch.device) -> tuple[Tensor, Tensor]:
    """Every cell's row, counted from the top, and column. They broadcast to the screen."""
    line = torch.arange(SIZE, device=device)
    return line[:, None], line[None, :]


def cell(row: Tensor | int, column: Tensor) -> Tensor:
    """A screen with one cell lit."""
    rows, columns = grid(column.device)
    return (rows == row) & (columns == column)


def lanes(device: torch.device) -> tuple[Tensor, Tensor]:
    """The number of every row, and whether it is a lane."""
    rows = torch.arange(SIZE, device=device)
    return rows, (rows >= 1) & (rows <= LANES)


def one_per_row(column: Tensor, shown: Tensor) -> Tensor:
    """A screen with a cell lit in each row that is `shown`, unless its column is off the screen."""
    _, columns = grid(column.device)
    return (columns == column[:, None]) & shown[:, None]


def steer(column: Tensor, action: Tensor) -> Tensor:
    return (column + (action == RIGHT).long() - (action == LEFT).long()).clamp(0, LAST)


def roam(row: Tensor, column: Tensor, action: Tensor, top: int) -> tuple[Tensor, Tensor]:
    """A player's next row and column, between the row `top` and the lowest lane."""
    down = (action == SOUTH).long() - (action == NORTH).long()
    right = (action == EAST).long() - (action == WEST).long()
    return (row + down).clamp(top, LANES), (column + right).clamp(0, LAST)


def on_screen(column: Tensor) -> Tensor:
    return (column >= 0) & (column <= LAST)


def entrance(heading: Tensor) -> Tensor:
    """The column where something comes on the screen, if it heads right (1) or left (-1)."""
    return (heading < 0).long() * LAST


def pack(*channels: Tensor) -> Tensor:
    """One bit per channel, so that replay stores a frame in 100 bytes, or in 200 beyond eight channels."""
    dtype = torch.uint8 if len(channels) <= 8 else torch.int16
    frame = channels[0].to(dtype)
    for bit, channel in enumerate(channels[1:], start=1):
        frame = frame | (channel.to(dtype) << bit)
    return frame


@dataclass(frozen=True)
class PixelGame(Environment):
    """A game with the rules of MinAtar (Young and Tian 2019), and its minimal set of actions."""

    sticky_actions: Fraction = 0.1  # the chance that the last action is repeated, whatever is chosen
    time_limit: Count | None = 10_000

    channels: ClassVar[int]
    max_reward = 1.0

    def executed(self, chosen: Tensor, last: Tensor, random: Random) -> Tensor:
        return torch.where(random.uniform() < self.sticky_actions, last, chosen)

    def encode(self, observations: Tensor, dtype: torch.dtype) -> Tensor:
        bits = torch.arange(self.channels, dtype=observations.dtype, device=observations.device)
        return ((observations[..., None] >> bits) & 1).to(dtype)
