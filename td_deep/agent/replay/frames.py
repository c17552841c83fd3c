"""A ring for observations that are stacks of frames. It stores each frame once."""

import functools
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from td_deep.agent.replay.ring import Contents, Ring, windows
from td_deep.core.records import Batch, Transition
from td_deep.core.trees import tree_map

USUAL_EPISODE, SPARE_EPISODES = 128, 8  # steps; with shorter ones, the oldest lose their first steps early


@dataclass(frozen=True)
class FrameRing(Ring):
    """An episode's first stack repeats one frame, and each step adds one.

    The table of frames holds a spare one, then each environment's latest first frames, then those of the
    steps. That last part reaches a stack further back than the steps do.
    """

    stack: int = 4
    episodes: int = SPARE_EPISODES  # of each environment, whose first frames are kept

    @property
    def _steps_from(self) -> int:
        return 1 + self.episodes * self.envs

    @property
    def _length(self) -> int:
        return self.capacity + self.stack * self.envs

    def frames_after(self, steps: int) -> int:
        """How much of the table so many steps have written to."""
        return self._steps_from + min(steps, self._length)

    def init(self, example: Transition) -> Contents:
        """The table is one zero, spread out, so that it takes no memory before an engine holds it."""
        frame = example.observation[0]
        blank = frame.new_zeros(()).expand(self._steps_from + self._length, *frame.shape)
        return super().init(_without_observations(example))._replace(frames=blank)

    def store(self, contents: Contents, transition: Transition) -> Contents:
        assert contents.frames is not None
        each: Any = transition if self.envs > 1 else tree_map(lambda field: field[None], transition)
        positions = contents.written + torch.arange(self.envs, device=contents.written.device)
        firsts = torch.where(each.recall.age == 0, self._first(each.recall.episode, positions), 0)
        contents.frames.index_put_((firsts,), each.observation[:, -1])
        contents.frames.index_put_(
            (self._steps_from + positions % self._length,), each.next_observation[:, -1]
        )
        return super().store(contents, _without_observations(transition))

    def windows(
        self,
        contents: Contents,
        starts: Tensor,
        width: int,
        gamma: Tensor,
        weight: Tensor,
        written: int | None = None,
    ) -> Batch:
        count, recall = contents.written if written is None else written, contents.steps.recall
        observe = functools.partial(self._observed, contents, shift=contents.written - count)
        batch = windows(contents.steps, starts, count, width, gamma, weight, self.envs, self.context, observe)
        assert recall is not None
        assert recall.episode is not None
        newest = recall.episode[(count - self.envs + starts % self.envs) % self.capacity]
        age, episode = (field[starts % self.capacity] for field in (recall.age, recall.episode))
        has_lost_a_frame = (age < self.stack + self.context) & (newest - episode >= self.episodes)
        return batch._replace(weight=torch.where(has_lost_a_frame[:, None], 0, batch.weight))

    def stored(self, contents: Contents, positions: Tensor) -> Transition:
        seen, following = self._observed(contents, positions)
        return super().stored(contents, positions)._replace(observation=seen, next_observation=following)

    def _first(self, episode: Tensor, positions: Tensor) -> Tensor:
        return 1 + episode % self.episodes * self.envs + positions % self.envs

    def _observed(self, contents: Contents, positions: Tensor, shift: Any = 0) -> tuple[Tensor, Tensor]:
        recall: Any = contents.steps.recall
        assert contents.frames is not None
        age, episode = (field[positions % self.capacity][..., None] for field in (recall.age, recall.episode))
        back, at = torch.arange(self.stack, -1, -1, device=positions.device), (positions + shift)[..., None]
        later = self._steps_from + (at - back * self.envs) % self._length
        places = torch.where(back <= age, later, self._first(episode, at))
        return contents.frames[places[..., :-1]], contents.frames[places[..., 1:]]


def _without_observations(transition: Transition) -> Transition:
    nothing: Any = None
    return transition._replace(observation=nothing, next_observation=nothing)
