"""PyTorch's recurrent layers as plain arithmetic, with a state that is carried from step to step.

A module is called once for each step of an episode. A layer remembers if it is called once, on one step,
and with no state of the module's own making. Any other use is over a sequence within the observation.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

State = list[Tensor]  # h, and for an LSTM c


class Use(NamedTuple):
    """One call of a recurrent layer."""

    size: int  # of the state that it carries for one row; 0 if it carries none
    reads_rows_as_time: bool = False  # as nn.GRU does when it is given [batch, features]


def _gru(fed: Tensor, back: Tensor, state: State) -> State:
    (fed_reset, fed_keep, fed_new), (reset, keep, new) = fed.chunk(3, -1), back.chunk(3, -1)
    proposed = (fed_new + (fed_reset + reset).sigmoid() * new).tanh()
    return [proposed + (fed_keep + keep).sigmoid() * (state[0] - proposed)]


def _lstm(fed: Tensor, back: Tensor, state: State) -> State:
    write, keep, proposed, show = (fed + back).chunk(4, -1)
    cell = keep.sigmoid() * state[1] + write.sigmoid() * proposed.tanh()
    return [show.sigmoid() * cell.tanh(), cell]


Gates = Callable[[Tensor, Tensor, State], State]
_GATES: dict[str, Gates] = {
    "gru": _gru,
    "lstm": _lstm,
    "rnn_tanh": lambda fed, back, _: [(fed + back).tanh()],
    "rnn_relu": lambda fed, back, _: [(fed + back).relu()],
}


def _step(gates: Gates, inputs: Tensor, state: State, weights: Sequence[Any], biased: bool) -> State:
    biases, projection = (weights[2:4], weights[4:]) if biased else ((None, None), weights[2:])
    fed, back = map(functional.linear, (inputs, state[0]), weights[:2], biases)
    hidden, *rest = gates(fed, back, state)
    return [functional.linear(hidden, *projection) if projection else hidden, *rest]


class Carry:
    """For one pass through a module. Without `uses` nothing is carried, and `found` says what could be."""

    def __init__(self, dropout: Callable[..., Tensor], uses: Sequence[Use] = (), hidden: Any = None) -> None:
        self.dropout, self.uses, self.hidden = dropout, list(uses), hidden
        self.carried: list[Tensor] = []
        self.seen: list[tuple[Tensor, Tensor, State]] = []  # each call's first weight, inputs and given state

    def forms(self) -> dict[Callable[..., Any], Callable[..., Any]]:
        return {
            getattr(torch, name + suffix): functools.partial(form, gates)
            for name, gates in _GATES.items()
            for suffix, form in (("_cell", self._cell), ("", self._layers))
        }

    def found(self, rows: int) -> tuple[Use, ...]:
        """After a pass on so many rows, which were all different."""
        uses = []
        for weight, inputs, given in self.seen:
            is_once = sum(other is weight for other, _, _ in self.seen) == 1
            is_one_step = inputs.shape[:2] in ((1, rows), (rows, 1))
            is_blank = not any(part.requires_grad or part.any() for part in given)
            if is_once and is_one_step and not is_blank and all((p == p[:, :1]).all() for p in given):
                raise ValueError(
                    "give its recurrent layer no first state, or zeros; td_deep carries the state"
                )
            size = sum(part[:, 0].numel() for part in given) if is_once and is_one_step and is_blank else 0
            uses.append(Use(size, size > 0 and len(inputs) == rows))
        return tuple(uses)

    def _cell(self, gates: Gates, inputs: Tensor, given: Any, *weights: Any) -> Any:
        state = [part[None] for part in ([given] if isinstance(given, Tensor) else given)]
        _, *after = self._layers(gates, inputs[None], state, weights, True, 1, 0.0, False, False, False)
        return after[0][0] if isinstance(given, Tensor) else tuple(part[0] for part in after)

    def _layers(
        self,
        gates: Gates,
        inputs: Tensor,
        given: Any,
        weights: Sequence[Tensor],
        biased: bool,
        depth: int,
        dropout: float,
        training: bool,
        both_ways: bool,
        batch_first: bool,
    ) -> tuple[Tensor, ...]:
        """The arguments are those of `torch.gru`. Each part of a state is [layers, batch, width]."""
        inputs = inputs.transpose(0, 1) if batch_first else inputs
        first: State = [given] if isinstance(given, Tensor) else list(given)
        self.seen.append((weights[0], inputs, first))
        use = self.uses.pop(0) if self.uses else Use(0)
        inputs = inputs.transpose(0, 1) if use.reads_rows_as_time else inputs
        if use.size:
            first = [self._recalled(part, inputs.shape[1]) for part in first]
        last, count = list[State](), len(weights) // len(first[0])
        for layer in range(depth):
            sides = []
            for order in (1, -1)[: 1 + both_ways]:
                state, own, steps = [part[len(last)] for part in first], weights[len(last) * count :], []
                for step in inputs.unbind()[::order]:
                    state = _step(gates, step, state, own[:count], biased)
                    steps.append(state[0])
                last.append(state)
                sides.append(torch.stack(steps[::order]))
            inputs = self.dropout(torch.cat(sides, -1), dropout, training and layer + 1 < depth)
        after = [torch.stack(parts) for parts in zip(*last, strict=True)]
        if use.size:
            self.carried += [part.transpose(0, 1).flatten(1) for part in after]
        return inputs.transpose(0, 1) if batch_first != use.reads_rows_as_time else inputs, *after

    def _recalled(self, like: Tensor, rows: int) -> Tensor:
        layers, _, width = like.shape
        if self.hidden is None:
            return like.new_zeros(layers, rows, width)
        own, self.hidden = self.hidden[:, : layers * width], self.hidden[:, layers * width :]
        return own.unflatten(1, (layers, width)).transpose(0, 1)
