"""Action values, state values or a critic's, read in one form."""

import inspect
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from td_deep.core.errors import InputError, one_line
from td_deep.core.model import Array
from td_deep.core.trees import Weights
from td_deep.tools.watcher.batches import Steps, each_part, on_host
from td_deep.tools.watcher.settings import shown

MASKED = -1e7  # networks rule an action out with -inf, or with a number such as -1e8


def require_module(key: str, network: Any) -> nn.Module:
    """Without its wrappers: a compiled one would compile again, and a distributed one wait for its peers."""
    if not isinstance(network, nn.Module):
        raise InputError(f"{key}: should be a torch.nn.Module, not {type(network).__name__}")
    if isinstance(network, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return require_module(key, network.module)
    inner = getattr(network, "_orig_mod", None)
    return network if inner is None else require_module(key, inner)


class ValueFunction(nn.Module):
    """Gives [rows, columns]: a column for each action, for each of a critic's heads, or one for a state."""

    def __init__(self, network: nn.Module, values: Callable[..., Any] | None) -> None:
        super().__init__()
        self.network, self.values = network, values
        self.takes_action = _takes_two(network.forward) if values is None else _takes_two(values, after=1)

    def forward(self, observation: Any, action: Tensor | None, rows: int) -> Tensor:
        inputs = (observation, action) if self.takes_action else (observation,)
        outputs = self.network(*inputs) if self.values is None else self.values(self.network, *inputs)
        if self.takes_action and isinstance(outputs, tuple | list):
            outputs = torch.stack([each.reshape(rows) for each in outputs], 1)
        if isinstance(outputs, Tensor):
            found = outputs[..., 0] if outputs.ndim == 3 and outputs.shape[2] == 1 else outputs
            if self.takes_action and found.ndim == 2 and len(found) != rows:
                found = found.T  # an ensemble, heads first
            if found.ndim <= 2 and (found.shape[:1] == (rows,) or found.numel() == rows == 1):
                return found.reshape(rows, -1)
        what = f"the shape {list(outputs.shape)}" if isinstance(outputs, Tensor) else type(outputs).__name__
        raise InputError(
            f"network: gives {what} for {rows:,} observations; pass values=, a function of the network "
            "and observations that gives [observations, actions] or [observations]"
        )

    def under(self, weights: Weights | None, *inputs: Any) -> Tensor:
        return self(*inputs) if weights is None else torch.func.functional_call(self, weights, inputs)


def _takes_two(function: Any, after: int = 0) -> bool:
    if (schema := getattr(function, "schema", None)) is not None:  # TorchScript's, which counts self
        return sum(not each.has_default_value() for each in schema.arguments) - 1 - after >= 2
    parameters = inspect.signature(function).parameters.values()
    needed = [p for p in parameters if p.default is p.empty and p.kind <= p.POSITIONAL_OR_KEYWORD]
    return len(needed) - after >= 2


class Reading(NamedTuple):
    """A network's values on a batch."""

    in_view: Array  # all that count toward the largest |value|
    taken: Array  # [steps]: of the actions that were taken
    following: Array  # [steps, choices]: the values of the next observation that a target might use
    next_action: Tensor | None  # a critic's


class Reader:
    def __init__(self, network: Any, target_network: Any, values: Any, policy: Any) -> None:
        for key, function in (("values", values), ("policy", policy)):
            if function is not None and not callable(function):
                raise InputError(f"{key}: should be a function, not {shown(function)}")
        self.online, self.target = ValueFunction(require_module("network", network), values), None
        if target_network is not None:
            self.target = ValueFunction(require_module("target_network", target_network), values)
        if not self.weights():
            raise InputError("network: has no weights")
        if policy is not None and not self.is_critic:
            raise InputError("policy: is for a critic, and this network takes no action")
        self.policy = require_module("policy", policy) if isinstance(policy, nn.Module) else policy

    @property
    def is_critic(self) -> bool:
        return self.online.takes_action

    @property
    def knows_next_value(self) -> bool:
        """Without a critic's policy, the action that was just taken stands in for the next."""
        return self.policy is not None or not self.is_critic

    def modules(self) -> list[nn.Module]:
        found = self.online, self.target, self.policy, getattr(self.policy, "__self__", None)
        return [each for each in found if isinstance(each, nn.Module)]

    def weights(self) -> Weights:
        return dict(self.online.named_parameters())

    def copy_of_weights(self) -> Weights | None:
        """None while a lazy module has yet to make them."""
        weights = self.weights()
        if any(map(nn.parameter.is_lazy, weights.values())):
            return None
        return {name: weight.detach().clone() for name, weight in weights.items()}

    def read(self, steps: Steps, weights: Weights | None = None, of_target: bool = False) -> Reading:
        """In one pass, on copies: a network may scale its input in place."""
        count, function = len(steps), self.target if of_target and self.target else self.online
        if weights is not None:  # the network may have moved since they were copied
            weights = {name: weights[name].to(now) for name, now in self.weights().items()}
        next_action = self._next_action(steps) if self.is_critic else None
        try:
            both = each_part(lambda *each: torch.cat(each), steps.observation, steps.next_observation)
            actions = None if next_action is None else torch.cat([steps.action, next_action])  # type: ignore[list-item]
            values = on_host(function.under(weights, both, actions, 2 * count))
        except InputError:
            raise
        except Exception as error:
            key = "target_network" if of_target else "network"
            raise InputError(f"{key}: fails on this batch: {one_line(error)}") from error
        here, there = values[:count], values[count:]
        # What follows an ending is never learned from, and may be anything.
        in_view = np.concatenate([here, there[~steps.terminated]]) if self.knows_next_value else here
        if self.is_critic:
            return Reading(in_view, here.mean(1), there.min(1, keepdims=True), next_action)
        taken = np.arange(count), columns_of(steps, here.shape[1])
        is_masked = in_view <= MASKED
        is_masked[taken] = False  # so values that run away downward still show
        in_view = np.where(is_masked, in_view.max(1, keepdims=True), in_view)
        return Reading(in_view, here[taken], there, None)

    def _next_action(self, steps: Steps) -> Tensor:
        if steps.action is None:
            raise InputError("action: is None, and this network takes one")
        if self.policy is None:
            return steps.action
        try:
            chosen = self.policy(each_part(torch.clone, steps.next_observation))
            return chosen.to(steps.action).reshape(steps.action.shape)
        except Exception as error:
            raise InputError(f"policy: should give an action for each step: {one_line(error)}") from error


def columns_of(steps: Steps, columns: int) -> Array:
    """Checked on the host, since a bad index on a GPU would stop the loop too."""
    if columns == 1:
        return np.zeros(len(steps), int)
    action = np.empty(0) if steps.action is None else on_host(steps.action).ravel()
    if len(action) != len(steps) or not ((action >= 0) & (action < columns) & (action % 1 == 0)).all():
        raise InputError(f"action: should be a whole number from 0 to {columns - 1} for each step")
    return action.astype(int)
