"""A network as a function of observations of any leading shape, or of their histories."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import torch
from torch import Tensor

from td_deep.agent.networks.call import JUDGING, Mode, ModuleCall, Output
from td_deep.agent.networks.initial import Initializer
from td_deep.core.errors import InputError
from td_deep.core.records import History
from td_deep.core.trees import Weights, tree_map


class Preprocessing(NamedTuple):
    encode: Callable[[Tensor], Tensor]  # a batch of observations as inputs
    normalize: Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class ValueFunction:
    call: ModuleCall
    inputs: Tensor | None  # of each state, on a finite problem
    observation_dims: int
    head: tuple[str, ...]  # the weights that the outputs are linear in, if any
    deep: bool
    reads_action: bool = False  # a critic of continuous actions
    hidden_start: int = 0  # where its part lies in the hidden state of all the run's networks
    burn_in: int = 0  # the first steps of a history, through which no gradient is taken
    initializer: Initializer | None = None  # where the run draws weights anew

    @property
    def has_features(self) -> bool:
        return self.call.has_features

    @property
    def weight_count(self) -> int:
        return self.call.copies * sum(weight.numel() for weight in self.call.module.parameters())

    def member(self, index: int) -> Self:
        call = replace(self.call, copies=1)
        return replace(self, call=call, hidden_start=self.hidden_start + index * call.hidden_size)

    def encoded(self, observations: Tensor, encode: Callable[[Tensor], Tensor]) -> Tensor:
        """[batch, *inputs], for observations of any leading shape."""
        flat = observations.reshape(-1, *observations.shape[observations.ndim - self.observation_dims :])
        return encode(flat) if self.inputs is None else self.inputs[flat]

    def __call__(
        self,
        weights: Weights,
        observations: Tensor | History,
        actions: Tensor | None,
        preprocessing: Preprocessing,
        mode: Mode = JUDGING,
    ) -> Output:
        """A recurrent network takes a plain observation for the first of an episode."""
        hidden = None
        if isinstance(observations, History):
            hidden = self._unrolled(weights, observations, preprocessing) if self.call.hidden_size else None
            observations = observations.observations.select(observations.depth.ndim, -1)
        leading = observations.shape[: observations.ndim - self.observation_dims]
        rows_matter = mode.random is not None or hidden is not None
        if self.inputs is not None and leading.numel() > len(self.inputs) and not rows_matter:
            # More queries than states: evaluate each state once.
            every = self.call(weights, preprocessing.normalize(self.inputs))
            return tree_map(lambda part: part[observations], every)
        head, buffers, hidden = self.call(
            weights, self._rows(observations, actions, preprocessing), mode, hidden
        )
        head, hidden = tree_map(lambda part: part.reshape(*leading, -1), (head, hidden))
        return Output(head, buffers, hidden)

    def _rows(self, observations: Tensor, actions: Tensor | None, preprocessing: Preprocessing) -> Tensor:
        """An action goes along the last axis, so an image gets each of its numbers as one more channel."""
        inputs = preprocessing.normalize(self.encoded(observations, preprocessing.encode))
        if not self.reads_action:
            return inputs
        leading = observations.shape[: observations.ndim - self.observation_dims]
        if actions is None or actions.shape[:-1] != leading:
            raise InputError(
                "rule: with continuous actions, the critic needs one action for each observation"
            )
        rows = actions.reshape(len(inputs), *[1] * (inputs.ndim - 2), -1)
        return torch.cat([inputs, rows.expand(*inputs.shape[:-1], -1)], -1)

    def _unrolled(self, weights: Weights, history: History, preprocessing: Preprocessing) -> Tensor:
        """The hidden state [batch, size] before the latest observation."""
        axis, depth = history.depth.ndim, history.depth.reshape(-1, 1)
        hidden = history.hidden.narrow(-1, self.hidden_start, self.call.hidden_size).reshape(len(depth), -1)
        earlier = history.observations.shape[axis] - 1
        for place in range(earlier):
            seen, taken = (field.select(axis, place) for field in history[:2])
            after = self.call(weights, self._rows(seen, taken, preprocessing), JUDGING, hidden).hidden
            assert after is not None
            hidden = torch.where(earlier - place <= depth, after, hidden)
            hidden = hidden.detach() if place < self.burn_in else hidden
        return hidden
