"""A ring of the latest transitions, and the windows that rules read from it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from td_deep.core.indexing import get, put
from td_deep.core.records import Batch, History, Transition
from td_deep.core.settings import PerRun
from td_deep.core.trees import tree_map


class Contents(NamedTuple):
    """An item is a step that an update may start at. Steps and items are numbered from the run's start."""

    steps: Transition
    starts: Tensor | None  # each item's step, where not every step is an item
    written: Tensor  # steps
    items: Tensor
    oldest: Tensor  # items from here
    complete: Tensor  # up to here are intact, and followed by all the steps that their return needs
    frames: Tensor | None = None  # in place of the steps' observations, where those are stacks


Observe = Callable[[Tensor], tuple[Tensor, Tensor]]  # the observations at some steps, and their successors


def windows(
    steps: Transition,
    starts: Tensor,
    written: Tensor | int,
    width: int,
    gamma: Tensor,
    weight: Tensor,
    envs: int = 1,
    context: int = 0,
    observe: Observe | None = None,
) -> Batch:
    """The `width` steps from each start. The steps of several environments lie in turn.

    With a `context`, each observation comes as a history that reaches so many steps back.
    """
    columns = torch.arange(width, device=starts.device)
    positions = starts[:, None] + columns * envs
    capacity = len(steps.reward)
    rows = tree_map(lambda field: field[positions % capacity], steps)
    ends = rows.terminated | rows.truncated
    seen, following = (rows.observation, rows.next_observation) if observe is None else observe(positions)
    if context:
        observe = observe or (
            lambda at: (steps.observation[at % capacity], steps.next_observation[at % capacity])
        )
        seen, following = _histories(steps, positions, written, envs, context, observe)
    return Batch(
        observation=seen,
        action=rows.action,
        reward=rows.reward,
        next_observation=following,
        next_action=rows.action.roll(-1, 1),
        discount=torch.where(rows.terminated, 0, gamma),
        ends=ends,
        continues=~ends & (positions + envs < written) & (columns + 1 < width),
        probability=rows.probability,
        ratio=torch.ones_like(rows.reward),
        weight=weight[:, None] * rows.first_visit,
    )


def _histories(
    steps: Transition, positions: Tensor, written: Tensor | int, envs: int, context: int, observe: Observe
) -> Any:
    """Of the steps and of their successors. None reaches past its episode's start, or the oldest step."""
    assert steps.recall is not None
    capacity, (hidden, ages, _) = len(steps.reward), steps.recall
    assert hidden is not None
    stored = (positions - written + capacity).minimum(positions).clamp(min=0) // envs
    depth = ages[positions % capacity].minimum(stored).clamp(max=context)
    back = torch.arange(context, -1, -1, device=positions.device).minimum(depth[..., None])
    earlier, axis = positions[..., None] - back * envs, positions.ndim
    places, seen, successor = earlier % capacity, observe(earlier)[0], observe(positions)[1].unsqueeze(axis)
    taken = steps.action[places]
    shifted = torch.cat([seen.narrow(axis, 1, context), successor], axis)
    return (
        History(seen, taken, depth, hidden[places[..., 0]]),
        History(shifted, taken.roll(-1, axis), (depth + 1).clamp(max=context), hidden[places[..., 1]]),
    )


def equal_shares(like: Tensor, count: int) -> Tensor:
    return like.new_full((count,), 1 / count)


@dataclass(frozen=True)
class Ring:
    capacity: int
    width: int  # of a window: at least `span`, and shared by a batch's runs
    span: PerRun[int]  # the steps that a return needs, unless the episode ends first
    first_steps_only: bool = False  # updates start at an episode's first step only
    envs: int = 1  # above 1, a transition holds one step of each
    context: int = 0  # the earlier steps that a recurrent network is given

    def init(self, example: Transition) -> Contents:
        steps = tree_map(lambda field: field.new_zeros(self.capacity, *field.shape), example)
        zero = torch.zeros_like(example.terminated, dtype=torch.int64)
        return Contents(
            steps, zero.new_zeros(self.capacity) if self.first_steps_only else None, zero, zero, zero, zero
        )

    def position(self, contents: Contents, item: Tensor) -> Tensor:
        return item if contents.starts is None else get(contents.starts, item % self.capacity)

    def store(self, contents: Contents, transition: Transition) -> Contents:
        if self.envs > 1:
            return self._store_round(contents, transition)
        steps, starts, written, items, oldest, complete, frames = contents
        overwritten = (oldest < items) & (self.position(contents, oldest) + self.capacity <= written)
        if starts is None:
            items = items + 1
        else:
            is_item = complete == items  # the last episode is over, as none outlasts its span
            kept = get(starts, items % self.capacity)
            put(starts, items % self.capacity, torch.where(is_item, written, kept))
            items = items + is_item
        tree_map(lambda buffer, field: put(buffer, written % self.capacity, field), steps, transition)
        ripe = (complete < items) & (self.position(contents, complete) + self.span <= written + 1)
        complete = torch.where(transition.terminated | transition.truncated, items, complete + ripe)
        return Contents(steps, starts, written + 1, items, oldest + overwritten, complete, frames)

    def _store_round(self, contents: Contents, transition: Transition) -> Contents:
        """A round's steps are complete together, when the longest return that they can need is stored."""
        rows = (contents.written + torch.arange(self.envs, device=contents.written.device)) % self.capacity
        tree_map(lambda buffer, field: buffer.index_put_((rows,), field), contents.steps, transition)
        written = contents.written + self.envs
        oldest = (written - self.capacity).clamp(min=0)
        complete = (written - (self.span.clamp(max=self.width) - 1) * self.envs).clamp(min=0)
        return contents._replace(written=written, items=written, oldest=oldest, complete=complete)

    def batch(self, contents: Contents, items: Tensor, gamma: Tensor, weight: Tensor) -> Batch:
        starts = self.position(contents, items)
        return self.windows(contents, starts, self.width, gamma, weight)

    def windows(
        self,
        contents: Contents,
        starts: Tensor,
        width: int,
        gamma: Tensor,
        weight: Tensor,
        written: int | None = None,
    ) -> Batch:
        """With `written`, the steps are numbered as if only so many had been."""
        count = contents.written if written is None else written
        return windows(contents.steps, starts, count, width, gamma, weight, self.envs, self.context)

    def stored(self, contents: Contents, positions: Tensor) -> Transition:
        return tree_map(lambda field: field[positions % self.capacity], contents.steps)
