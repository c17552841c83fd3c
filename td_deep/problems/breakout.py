"""Breakout on a 10 x 10 screen."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from td_deep.core.random import Random
from td_deep.problems.pixels import LAST, SIZE, PixelGame, cell, grid, pack, steer


class Court(NamedTuple):
    paddle: Tensor  # its column
    row: Tensor  # of the ball
    column: Tensor
    down: Tensor  # the ball's velocity, 1 or -1 each way
    right: Tensor
    trail_row: Tensor  # where the ball was a step ago
    trail_column: Tensor
    bricks: Tensor  # [10, 10], bool
    touching: Tensor  # whether the ball ran into a brick on the last step
    last_action: Tensor


def _full_wall(device: torch.device) -> Tensor:
    rows, _ = grid(device)
    return ((rows >= 1) & (rows <= 3)).expand(SIZE, SIZE)


@dataclass(frozen=True)
class Breakout(PixelGame):
    """The ball moves diagonally, and each brick it breaks pays 1. The episode ends when the paddle misses.

    Actions: wait, left, right. Channels: paddle, ball, the ball's trail, bricks.
    """

    actions = 3
    channels = 4

    def reset(self, random: Random) -> Court:
        side = random.integers(2)
        zero = torch.zeros_like(side)
        return Court(
            paddle=zero + 4,
            row=zero + 3,
            column=side * LAST,
            down=zero + 1,
            right=1 - 2 * side,
            trail_row=zero + 3,
            trail_column=side * LAST,
            bricks=_full_wall(side.device).contiguous(),
            touching=zero.bool(),
            last_action=torch.zeros_like(side),
        )

    def step(self, state: Court, action: Tensor, random: Random) -> tuple[Court, Tensor, Tensor]:
        action = self.executed(action, state.last_action, random)
        paddle = steer(state.paddle, action)

        # At a side wall or the ceiling, the ball slides along it for one step and turns around.
        row = (state.row + state.down).clamp(0, LAST)
        column = (state.column + state.right).clamp(0, LAST)
        at_ceiling, at_side, at_floor = row == state.row, column == state.column, row == LAST

        # A ball that goes from brick to brick breaks only the first, and passes through the rest.
        brick = state.bricks & cell(row, column)
        touching = brick.any()
        broke = touching & ~state.touching
        bricks = (state.bricks & ~(brick & broke)) | (_full_wall(row.device) & at_floor & ~state.bricks.any())

        # The paddle's top reflects the ball, and its corner sends the ball back the way it came.
        on_top = at_floor & (paddle == state.column)
        on_corner = at_floor & (paddle == column) & ~on_top
        bounced = broke | on_top | on_corner

        court = Court(
            paddle=paddle,
            row=torch.where(bounced, state.row, row),
            column=column,
            down=torch.where(bounced | at_ceiling, -state.down, state.down),
            right=torch.where(at_side | on_corner, -state.right, state.right),
            trail_row=state.row,
            trail_column=state.column,
            bricks=bricks,
            touching=touching,
            last_action=action,
        )
        return court, broke.to(random.dtype), at_floor & ~bounced

    def observe(self, state: Court) -> Tensor:
        ball, trail = cell(state.row, state.column), cell(state.trail_row, state.trail_column)
        return pack(cell(LAST, state.paddle), ball, trail, state.bricks)
