"""A network with its optimizer, and their state. Its components see one member of an ensemble at a time."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch
from torch import Tensor

from td_deep.agent.interventions.base import Change, Intervention, NetworkView
from td_deep.agent.networks.function import ValueFunction
from td_deep.agent.optimizers.base import Optimizer
from td_deep.agent.optimizers.parts import Clip
from td_deep.agent.optimizers.targets import Target
from td_deep.agent.rules.learner import Learner
from td_deep.core.errors import InputError
from td_deep.core.random import Random
from td_deep.core.shapes import as_state, conform
from td_deep.core.trees import Weights, children, for_each, with_children

T = TypeVar("T")


class NetworkState(NamedTuple):
    weights: Weights
    target_weights: Weights  # with its own copy of the statistics that training changes
    buffers: Weights  # never learned by gradient; the target shares those that it has no copy of
    optimizer: Any
    optimizer_start: Tensor  # the run's updates when the optimizer last started over

    @property
    def tensors(self) -> tuple[Weights, Weights, Weights]:
        return self.weights, self.target_weights, self.buffers


@dataclass(frozen=True)
class Trainable:
    network: ValueFunction
    optimizer: Optimizer

    def init(self, weights: Weights, buffers: Weights, zero: Tensor) -> NetworkState:
        moments = self.first_state("optimizer", self.optimizer.init, weights)
        return NetworkState(weights, self.followed(weights, buffers), buffers, moments, zero)

    def first_state(self, owner: str, init: Callable[[Weights], Any], weights: Weights) -> Any:
        def one(own: Weights) -> tuple[Weights, Any]:
            return own, as_state(f"{owner}: the state from init", init(own), self.optimizer.lr)

        return self._each_member(one, weights)[1]

    def followed(self, weights: Weights, buffers: Weights) -> Weights:
        changing = self.network.call.changing
        return weights | {name: buffers[name] for name in changing if buffers[name].is_floating_point()}

    def step(
        self, state: NetworkState, direction: Weights, learner: Learner, td_error: Tensor, period: int = 1
    ) -> NetworkState:
        """`td_error` is the batch's mean size of it. The network learns once in `period` updates."""
        optimizer, count = self.optimizer, learner.count - state.optimizer_start
        count = count if period == 1 else learner.count // period - state.optimizer_start // period
        if self.network.call.copies > 1 and optimizer.clip is not None:
            # One norm for the whole ensemble, as `clip_grad_norm_` takes it over both of SAC's critics.
            direction, _ = Clip(optimizer.clip).change(direction, state.weights, (), count)
            optimizer = with_children(optimizer, {"clip": None})
        wanted = inspect.signature(optimizer.step).parameters
        keys = [self._keys(learner.streams("optimizer"))] if "random" in wanted else []

        def one(weights: Weights, direction: Weights, moments: Any, *key: Tensor) -> tuple[Weights, Any]:
            given: dict[str, Any] = {"random": _stream(key[0], td_error)} if key else {}
            given |= {"td_error": td_error} if "td_error" in wanted else {}
            new_weights, new_moments = optimizer.step(
                weights, direction, moments, count, learner.step_size, **given
            )
            return (
                conform("optimizer: the new weights", new_weights, weights),
                conform("optimizer: the new state", new_moments, moments),
            )

        weights, moments = self._each_member(one, state.weights, direction, state.optimizer, *keys)
        return state._replace(weights=weights, buffers=learner.buffers, optimizer=moments)

    def follow(self, state: NetworkState, target: Target, updates: Tensor) -> NetworkState:
        def one(lagging: Weights, online: Weights) -> Weights:
            return conform("target: the new weights", target.follow(lagging, online, updates), lagging)

        online = self.followed(state.weights, state.buffers)
        return state._replace(target_weights=self._each_member(one, state.target_weights, online))

    def intervene(
        self, state: NetworkState, intervention: Intervention, own: Any, activity: Weights, learner: Learner
    ) -> tuple[NetworkState, Any]:
        """`own` is the intervention's state. The target changes too, or it would teach the old values."""
        initializer, call = self.network.initializer, self.network.call
        assert initializer is not None

        def applied(weights: Weights, own: Any, activity: Weights, key: Tensor) -> Change:
            random = _stream(key, learner.epsilon)
            view = NetworkView(call.layers, initializer.draw(weights, random), activity, random)
            if not isinstance(change := intervention.apply(weights, own, view), Change):
                raise InputError(
                    f"intervention: apply returns a {type(change).__name__}, not Change(weights)"
                )
            checked = conform("intervention: the change", change[:2], (weights, own))
            return Change(*checked, *change[2:])

        def one(member: NetworkState, own: Any, activity: Weights, key: Tensor) -> tuple[NetworkState, Any]:
            weights, after, forgotten, restarts = applied(member.weights, own, activity, key)
            lagging = applied({name: member.target_weights[name] for name in weights}, own, activity, key)[0]
            moments = as_state(
                "optimizer: the state from init", self.optimizer.init(weights), learner.epsilon
            )
            if not restarts:
                moments, target = _forgetting(member.optimizer, moments, forgotten), member.target_weights
                return member._replace(
                    weights=weights, target_weights=target | lagging, optimizer=moments
                ), after
            buffers = member.buffers | {name: initializer.examples[name] for name in call.changing}
            return NetworkState(
                weights, self.followed(lagging, buffers), buffers, moments, learner.count - 1
            ), after

        start, keys = state.optimizer_start, self._keys(learner.streams("intervention"))
        state = state._replace(optimizer_start=start.expand(keys.shape))
        state, own = self._each_member(one, state, own, activity, keys)
        return state._replace(optimizer_start=state.optimizer_start.flatten()[0]), own

    def _keys(self, random: Random) -> Tensor:
        """One for each member."""
        copies = self.network.call.copies
        return random.integers(2**62, *[copies] * (copies > 1))

    def _each_member(self, function: Callable[..., T], *trees: Any) -> T:
        return function(*trees) if self.network.call.copies == 1 else for_each(function, *trees)


def _stream(key: Tensor, like: Tensor) -> Random:
    return Random(key, "member", torch.zeros_like(key), like.dtype)


def _forgetting(moments: Any, first: Any, masks: Mapping[str, Tensor | bool], name: str = "") -> Any:
    """An optimizer's state, in which whatever goes by the name of a masked weight is as at first."""
    if (parts := children(moments)) is not None:
        firsts: Any = children(first)
        return with_children(
            moments,
            {k: _forgetting(v, firsts[k], masks, k if k in masks else name) for k, v in parts.items()},
        )
    if not isinstance(mask := masks.get(name, False), Tensor):
        return first if mask else moments
    return torch.where(mask, first, moments) if mask.ndim in (0, moments.ndim) else moments
