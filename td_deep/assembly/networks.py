"""Build the networks that a rule asks for, and each seed's initial weights."""

import functools
from collections.abc import Callable
from dataclasses import is_dataclass, replace
from typing import Any, NamedTuple

import torch
from torch import nn

from td_deep.agent.networks.base import Network, Sizes
from td_deep.agent.networks.call import ModuleCall, split_weights
from td_deep.agent.networks.function import ValueFunction
from td_deep.agent.networks.initial import Initializer, seeded
from td_deep.agent.networks.inspection import examine, linear_head
from td_deep.agent.networks.linear import Linear, Tabular
from td_deep.agent.networks.scalar import Scalar
from td_deep.agent.networks.spiral import Spiral
from td_deep.agent.optimizers.base import Optimizer
from td_deep.agent.rules.base import Extra
from td_deep.agent.state import joined
from td_deep.agent.trainable import Trainable
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.core.actions import size_of
from td_deep.core.errors import InputError
from td_deep.core.trees import Weights, tree_map

Once = Callable[[Any, Callable[[], Any]], Any]  # makes what a key stands for, the first time only
InitialWeights = Callable[[int], tuple[Weights, Weights]]  # the learned and the other ones, for a seed

UNSEEDED = (Tabular, Linear, Spiral, Scalar)  # not their subclasses, which may draw
MOST_COPIES = 64


class Networks(NamedTuple):
    values: ValueFunction
    extras: dict[str, Trainable]
    seeded: bool  # whether the initial weights depend on the seed

    @property
    def functions(self) -> list[ValueFunction]:
        return [self.values, *(extra.network for extra in self.extras.values())]

    @property
    def hidden_size(self) -> int:
        return sum(function.call.hidden_size for function in self.functions)


class _Plan(NamedTuple):
    network: Network
    sizes: Sizes
    copies: int = 1
    reads_action: bool = False

    @property
    def key(self) -> Any:
        """Plans with equal keys make modules that are alike, but for their initial weights."""
        states = self.network.reads_state_index and self.sizes.states
        return type(self.network), self.network, self.sizes.inputs, self.sizes.outputs, self.copies, states


def once_in(made: dict[str, Any]) -> Once:
    def once(key: Any, make: Callable[[], Any]) -> Any:
        if (text := repr(key)) not in made:
            made[text] = make()
        return made[text]

    return once


def build_networks(settings: Settings, task: Task, once: Once) -> tuple[Networks, InitialWeights]:
    actions, dtype = size_of(task.environment.actions), settings.dtype
    extras = _checked_extras(settings.rule.extra_networks(actions))
    sizes = Sizes(task.input_shape, 0, task.model, task.states)
    plans = {"": _value_plan(settings, sizes, actions)} | {
        name: _Plan(
            _of_width(extra.network or settings.network, extra.width), replace(sizes, outputs=extra.outputs)
        )
        for name, extra in extras.items()
    }
    functions: dict[str, ValueFunction] = {}
    for name, plan in plans.items():
        functions[name] = function = _function(plan, task, once)
        if function.call.hidden_size:
            start = sum(each.call.hidden_size for each in functions.values()) - function.call.hidden_size
            functions[name] = function = replace(
                function, hidden_start=start, burn_in=settings.replay.burn_in
            )
        if settings.intervention.is_active:
            find = functools.partial(Initializer.of, functools.partial(plan.network.build, plan.sizes), dtype)
            functions[name] = replace(function, initializer=once(("laws", plan.key, id(task), dtype), find))
    plain = replace(settings.optimizer, ridge=0.0, weight_decay=0.0) if extras else settings.optimizer
    trainables = {
        name: Trainable(functions[name], extra.optimizer or plain) for name, extra in extras.items()
    }
    drawn = any(type(plan.network) not in UNSEEDED for plan in plans.values())

    def weights(seed: int) -> tuple[Weights, Weights]:
        if drawn:
            return _initial_weights(plans, seed, dtype)
        key = [(name, plan.key) for name, plan in plans.items()], id(task), dtype
        return once(key, lambda: _initial_weights(plans, 0, dtype))

    return Networks(functions[""], trainables, drawn), weights


def _of_width(network: Any, width: int | None) -> Network:
    if width is not None and (not hasattr(network, "width") or getattr(network, "layers", None)):
        raise InputError(
            "rule.actor_width: needs a network that has a width, and no list of layers; set it to null"
        )
    return network if width is None else replace(network, width=width)


def _checked_extras(extras: Any) -> dict[str, Extra]:
    named = isinstance(extras, dict) and all(isinstance(name, str) and name.isidentifier() for name in extras)
    if not (named and all(isinstance(extra, Extra) for extra in extras.values())):
        raise InputError('rule: extra_networks must return a dict such as {"actor": Extra(outputs)}')
    for name, extra in extras.items():
        for part, kind in ((extra.network, Network), (extra.optimizer, Optimizer)):
            if part is not None and not (isinstance(part, kind) and is_dataclass(part)):
                raise InputError(f"rule: the {kind.__name__} of {name} must be a dataclass of that kind")
    return extras


def _value_plan(settings: Settings, sizes: Sizes, actions: int) -> _Plan:
    rule = settings.rule
    copies, outputs = rule.network_copies(), rule.outputs(actions)
    if not 1 <= copies <= MOST_COPIES or outputs % copies:
        raise InputError(f"rule: network_copies must be from 1 to {MOST_COPIES}, and divide the outputs")
    if rule.continuous and settings.network.reads_state_index:
        raise InputError("network: a critic of continuous actions needs features, such as network=mlp")
    *others, last = sizes.inputs
    inputs = (*others, last + actions * rule.continuous)
    return _Plan(
        settings.network, replace(sizes, inputs=inputs, outputs=outputs // copies), copies, rule.continuous
    )


def _function(plan: _Plan, task: Task, once: Once) -> ValueFunction:
    network, sizes, dtype = plan.network, plan.sizes, task.dtype

    def inputs() -> Any:
        return torch.arange(sizes.states) if network.reads_state_index and sizes.states else task.features

    def tried() -> tuple[ModuleCall, tuple[str, ...]]:
        module = seeded(functools.partial(network.build, sizes), 0, dtype)
        trial = torch.randn(5, *sizes.inputs, dtype=dtype, generator=torch.Generator().manual_seed(0))
        trial = torch.arange(5) % len(inputs()) if network.reads_state_index else trial
        call = examine(module, trial, sizes.outputs, plan.copies)
        return call, linear_head(call, trial)

    call, head = once((plan.key, dtype), tried)
    table = once((id(task), network.reads_state_index), inputs)
    return ValueFunction(call, table, task.observation.ndim, head, network.deep, plan.reads_action)


def _initial_weights(plans: dict[str, _Plan], seed: int, dtype: torch.dtype) -> tuple[Weights, Weights]:
    """All from one stream, the value network's first."""
    wanted = [plan for plan in plans.values() for _ in range(plan.copies)]
    modules = seeded(lambda: nn.ModuleList(plan.network.build(plan.sizes) for plan in wanted), seed, dtype)
    parts = map(split_weights, modules.children())
    learned, fixed = {}, {}
    for name, plan in plans.items():
        each = [next(parts) for _ in range(plan.copies)]
        learned[name], fixed[name] = (
            each[0] if plan.copies == 1 else tree_map(lambda *copies: torch.stack(copies), *each)
        )
    return joined(learned), joined(fixed)
