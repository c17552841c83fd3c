"""What the pixel games share: a 10 x 10 screen, a player on its bottom row, and sticky actions."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor

from td_deep.core.random import Random
from td_deep.core.settings import Count, Fraction
from td_deep.problems.base import Environment

SIZE = 10
LAST = SIZE - 1
LEFT, RIGHT, FIRE = 1, 2, 3  # action 0 does nothing


def grid(device: torch.device) -> tuple[Tensor, Tensor]:
    """Every cell's row, counted from the top, and column. They broadcast to the screen."""
    line = torch.arange(SIZE, device=device)
    return line[:, None], line[None, :]


def cell(row: Tensor | int, column: Tensor) -> Tensor:
    """A screen with one cell lit."""
    rows, columns = grid(column.device)
    return (rows == row) & (columns == column)


def steer(column: Tensor, action: Tensor) -> Tensor:
    return (column + (action == RIGHT).long() - (action == LEFT).long()).clamp(0, LAST)


def pack(*channels: Tensor) -> Tensor:
    """One byte per cell and one bit per channel, so that replay stores a frame in 100 bytes."""
    frame = channels[0].to(torch.uint8)
    for bit, channel in enumerate(channels[1:], start=1):
        frame = frame | (channel.to(torch.uint8) << bit)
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
        bits = torch.arange(self.channels, dtype=torch.uint8, device=observations.device)
        return ((observations[..., None] >> bits) & 1).to(dtype)
