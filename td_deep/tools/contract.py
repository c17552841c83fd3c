"""The contract that every rule meets, which `td_deep.testing` offers for users' own."""

import functools
import itertools
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from td_deep.agent.networks.linear import Linear
from td_deep.agent.networks.mlp import MLP
from td_deep.agent.optimizers.methods import SGD
from td_deep.agent.optimizers.schedules import Constant
from td_deep.agent.optimizers.targets import NoTarget, Polyak
from td_deep.agent.policies.behavior import OnPolicy
from td_deep.agent.policies.exploration import Exploration
from td_deep.agent.replay.choices import NoReplay, Rollout, UniformReplay
from td_deep.agent.replay.ring import windows
from td_deep.agent.rules.base import (
    Rule,
    Scope,
    Setup,
    checked_directions,
    checked_preparation,
    checked_update,
)
from td_deep.agent.step import Agent, AgentState
from td_deep.assembly.assembler import Assembler
from td_deep.assembly.own_code import own_parts
from td_deep.assembly.rehearsal import rehearse
from td_deep.assembly.sampling import choose_sampling
from td_deep.assembly.settings import Diagnostics, Settings, Training
from td_deep.assembly.task import Task
from td_deep.assembly.wiring import wire
from td_deep.compiler.trace import Unsupported
from td_deep.core.actions import Actions, Box, size_of
from td_deep.core.errors import InputError
from td_deep.core.random import Random
from td_deep.core.records import Batch, Transition
from td_deep.core.trees import flatten, tree_map
from td_deep.engines.lockstep import EagerEngine
from td_deep.engines.native import NativeEngine
from td_deep.engines.phases import INTERACT
from td_deep.problems.base import Environment

LONGEST, WINDOWS, UPDATES = 5, 4, 3
REPEATS = 37  # of each window, so that a draw with one row per window is known by its shape


@dataclass(frozen=True)
class _Noise(Environment):
    actions: Actions

    max_reward = 1.0
    time_limit = LONGEST

    def reset(self, random: Random) -> Tensor:
        return random.uniform(2)

    def step(self, state: Tensor, action: Tensor, random: Random) -> tuple[Tensor, Tensor, Tensor]:
        return random.uniform(2), random.uniform(), random.uniform() < 0.3


class _AlikeForWindows(Random):
    """Gives every window the same noise, so that moving windows about changes nothing."""

    def uniform(self, *shape: int) -> Tensor:
        return self._alike(super().uniform, shape)

    def integers(self, count: int | Tensor, *shape: int) -> Tensor:
        return self._alike(functools.partial(super().integers, count), shape)

    @staticmethod
    def _alike(draw: Callable[..., Tensor], shape: tuple[int, ...]) -> Tensor:
        return draw(*(1 if size % REPEATS == 0 else size for size in shape)).expand(shape)


def check_rule(rule: Rule) -> None:
    """Raise AssertionError, or InputError for a wrong shape, with the part of the contract that is broken.

    Warn if no native code can be generated for the rule, which then trains on a slower route.
    """
    problem = _Noise(Box((-1.0, 0.0), (1.0, 3.0)) if rule.continuous else 3)
    settings = _settings_for(rule.for_problem(Scope(size_of(problem.actions), 10.0, 10.0)), problem)
    task = Task(problem, None, None, settings.dtype)
    network, weights = Assembler().network(settings, task)
    run, timetable = wire(settings, task, choose_sampling(settings, task), network)
    rehearse(run, timetable, weights, own_parts(rule))

    learning = (*("prepare",) * timetable.prepares, *("learn",) * UPDATES)

    def engine(kind: Any) -> Any:
        made = kind([run, run], [0, 1], weights, torch.device("cpu"))
        made.prepare(list(dict.fromkeys(learning)))
        return made

    eager = engine(EagerEngine)
    eager.advance([INTERACT] * (LONGEST + UPDATES))
    start = {path: leaf.clone() for path, leaf in eager.state.items()}

    def learned(made: Any, neighbor: float) -> AgentState:
        for path, leaf in start.items():
            made.state[path].copy_(leaf)
        tree_map(lambda weight: weight[1].add_(neighbor), made.run_state.agent.weights)
        made.advance([learning])
        return tree_map(lambda leaf: leaf[0].clone(), made.run_state.agent)

    state = learned(eager, 0.0)
    _check_updates(run.agent, state)
    _same(state, learned(eager, torch.nan), "a run must not depend on its neighbors in a batch")
    try:
        native = engine(NativeEngine)
    except Unsupported as reason:
        warnings.warn(f"no native code can be generated for {reason}", stacklevel=2)
    else:
        _same(state, learned(native, torch.nan), "native code must agree with eager PyTorch")


def _settings_for(rule: Rule, problem: Environment) -> Settings:
    """The most demanding that the rule accepts: batches, a deep network and a target network."""
    refusal = None
    replays = UniformReplay(), NoReplay(), Rollout(LONGEST + UPDATES, 2, 2)
    switches = itertools.product((True, False), repeat=3)
    for replay, (deep, target, off_policy) in itertools.product(replays, switches):
        setup = Setup(
            finite=True,
            linear=not deep,
            binary_features=not deep,
            linear_head=True,
            expected=False,
            replayed=not replay.in_order,
            one_at_a_time=True,
            drawn_states=False,
            off_policy=off_policy,
            action_probabilities=True,
            target_network=target,
            plain_sgd=True,
            rollouts=replay.rhythm(1) is not None,
            features=deep,
        )
        try:
            rule.check_all(setup)
        except InputError as error:
            refusal = error
            continue
        training = Training(
            gamma=0.9,
            steps=100,
            episodes=None,
            updates="sampled",
            train_every=1,
            updates_per_step=1,
            batch_size=WINDOWS if replay.draws_batches() else None,
            dtype="float64",
            precision="float32",
            divergence_factor=10,
            error_weights="updates",
        )
        return Settings(
            problem=problem,
            network=MLP(width=3, depth=1, activation="tanh") if deep else Linear(),
            rule=rule,
            data=OnPolicy(),
            replay=replay,
            target=Polyak() if target else NoTarget(),
            optimizer=SGD(),
            schedule=Constant(),
            exploration=Exploration(),
            training=training,
            diagnostics=Diagnostics(snapshots=0),
        )
    raise AssertionError(f"the rule refuses every setup that the contract can try: {refusal}")


def _check_updates(agent: Agent, state: AgentState) -> None:
    def update(batch: Batch, random: type[Random] = Random) -> tuple[Any, ...]:
        """What counts by weight, and then the errors."""
        learner = agent.learner(state, 1.0, lambda purpose: random(state.key, purpose, state.updates, dtype))
        direction, errors, after, _ = checked_update(agent.rule, learner, batch, state.rule)
        extras = checked_directions(agent.rule, learner, batch, after) if agent.extras else {}
        return direction, extras, after, errors

    (count, width), dtype = agent.source.batch_shape(), agent.gamma.dtype
    steps, starts = _recording(agent.actor.environment.actions), torch.arange(LONGEST)
    rollouts = agent.source.rollout(state.memory, agent.gamma) is not None
    prepared = _checked_rollout(agent, state, steps) if rollouts else ()

    def batch_of(recorded: Transition, rows: Tensor) -> Batch:
        shares = torch.arange(1.0, len(rows) + 1, dtype=dtype)
        batch = windows(recorded, rows, len(recorded.reward), width, agent.gamma, shares / shares.sum())
        places = (rows[:, None] + torch.arange(width)) % len(recorded.reward)
        return batch._replace(prepared=tree_map(lambda part: part[0, places], prepared))

    for rows in [starts] if count > 1 else starts[:, None]:
        batch = batch_of(steps, rows)
        before = tree_map(torch.clone, (batch, state))
        result = update(batch)
        _same(before, (batch, state), "update must not write into its arguments")
        _same(result, update(batch), "update must depend on its arguments alone")
        beyond = (~batch.continues).cumsum(1) - (~batch.continues).long() > 0
        spoiled = tree_map(_spoiler(beyond), batch)
        _same(result, update(spoiled), "nothing past a false `continues` may be used")
        unseen = batch._replace(next_observation=_spoiler(batch.discount == 0)(batch.next_observation))
        _same(result, update(unseen), "the observation after a true ending may not be used")
    if count > 1:
        _check_weighting(lambda batch: update(batch, _AlikeForWindows)[:-1], batch_of(steps, starts))


def _checked_rollout(agent: Agent, state: AgentState, steps: Transition) -> Any:
    """What the rule prepares for the recording, as one environment's rollout."""

    def prepare(rollout: Batch, stop: int | None = None) -> Any:
        prepared = checked_preparation(agent.rule, agent.learner(state), rollout)
        return tree_map(lambda part: part[:, :stop], prepared)

    length = len(steps.reward)
    rollout = windows(steps, torch.tensor([0]), length, length, agent.gamma, agent.gamma.new_ones(1) / length)
    unseen = rollout._replace(next_observation=_spoiler(rollout.discount == 0)(rollout.next_observation))
    _same(prepare(rollout), prepare(unseen), "the observation after a true ending may not be used")
    later = rollout._replace(reward=_spoiler(torch.arange(length)[None] >= LONGEST)(rollout.reward))
    _same(prepare(rollout, LONGEST), prepare(later, LONGEST), "a rollout's episodes must be kept apart")
    return prepare(rollout)


def _check_weighting(update: Callable[[Batch], Any], batch: Batch) -> None:
    """A batch is a weighted set of windows. Expected updates and prioritized replay rest on that."""

    def effect(rows: list[int], shares: list[float]) -> Any:
        chosen = tree_map(lambda field: field[rows * REPEATS], batch)
        scales = chosen.weight.new_tensor(shares * REPEATS)[:, None] / REPEATS
        return update(chosen._replace(weight=chosen.weight * scales))

    plain = effect([0, 1, 2], [1, 1, 1])
    _same(plain, effect([0, 1, 2, 3], [1, 1, 1, 0]), "a window of weight zero must have no influence")
    _same(plain, effect([2, 0, 1, 0], [1, 0.25, 1, 0.75]), "windows must count by their `weight` alone")


def _recording(actions: Actions) -> Transition:
    """Three steps to a true ending, two to a truncation, and more of another episode."""
    random, place = (
        Random(torch.tensor(0), "contract", torch.tensor(0), torch.float64),
        torch.arange(2 * LONGEST),
    )
    seen = random.uniform(len(place) + 1, 2)
    return Transition(
        observation=seen[:-1],
        action=2 * random.uniform(len(place), actions.size) - 1
        if isinstance(actions, Box)
        else place % actions,
        reward=random.normal(len(place)),
        next_observation=seen[1:],
        terminated=place == 2,
        truncated=place == LONGEST - 1,
        probability=0.2 + 0.5 * random.uniform(len(place)),
        first_visit=place >= 0,
    )


def _spoiler(mask: Tensor) -> Callable[[Tensor], Tensor]:
    def spoil(field: Tensor) -> Tensor:
        other = torch.nan if field.is_floating_point() else (field == 0).to(field.dtype)
        return torch.where(mask.reshape(*mask.shape, *[1] * (field.ndim - 2)), other, field)

    return spoil


def _same(first: Any, second: Any, promise: str) -> None:
    for (path, a), b in zip(flatten(first).items(), flatten(second).values(), strict=True):
        if not a.isfinite().all():
            raise AssertionError(f"an update on ordinary data must be finite, and {path} is not")
        if not torch.allclose(a.double(), b.double(), rtol=1e-8, atol=1e-10):
            raise AssertionError(f"{promise}: {path} differs")
