"""One run's state and step. Read this first: nothing here knows that runs come in the plural."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from td_deep.actor import Actor, Episode
from td_deep.core.random import Random, key_from_seed
from td_deep.core.records import Batch, Transition
from td_deep.core.settings import PerRun
from td_deep.core.shapes import as_state
from td_deep.core.trees import Weights
from td_deep.experience.base import Source
from td_deep.networks.function import ValueFunction
from td_deep.optimizers.base import Optimizer
from td_deep.optimizers.schedules import Constant
from td_deep.optimizers.targets import TargetSync
from td_deep.policies.behavior import Correction, FixedPolicy, NoisyExpert
from td_deep.policies.exploration import Exploration
from td_deep.rules.base import Rule, Update, checked_update
from td_deep.rules.learner import Learner


class State(NamedTuple):
    key: Tensor
    step: Tensor
    updates: Tensor
    weights: Weights
    target_weights: Weights
    buffers: Weights  # never learned, so the online and target networks share them
    optimizer: Any
    schedule: Any
    rule: Any
    episode: Episode
    memory: Any


class Lesson(NamedTuple):
    """What an update saw, for the diagnostics."""

    batch: Batch
    update: Update
    outputs: list[Tensor]


@dataclass(frozen=True)
class Agent:
    actor: Actor
    network: ValueFunction
    rule: Rule
    source: Source
    behavior: FixedPolicy | NoisyExpert | None  # None: the rule's own policy acts
    correction: Correction | None
    exploration: Exploration
    optimizer: Optimizer
    schedule: Constant
    target: TargetSync
    gamma: PerRun[float]

    def init(self, seed: Tensor, weights: Weights, buffers: Weights) -> State:
        key, zero = key_from_seed(seed), torch.zeros_like(seed)
        episode = self.actor.begin(Random(key, "start", zero, self.gamma.dtype), zero)
        memory = self.source.init(self.actor.example(episode))
        optimizer, schedule = self.optimizer.init(weights), self.schedule.init(weights)
        state = State(key, zero, zero, weights, weights, buffers, optimizer, schedule, (), episode, memory)
        first = self.rule.init(self.learner(state, self.optimizer.lr))
        return state._replace(rule=as_state("rule: the state from init", first, self.gamma))

    def act(self, state: State) -> State:
        observation = state.episode.observation
        if self.behavior is None:
            outputs = self.outputs(state, state.weights, observation)
            probabilities = self.rule.policy(outputs, self.exploration.epsilon(state.step))
        else:
            probabilities = self.behavior.probabilities(observation, self.actor.environment)
        random = self.random(state, "action", state.episode.steps)
        return state._replace(episode=self.actor.choose(state.episode, probabilities, random))

    def collect(self, state: State) -> tuple[State, Transition]:
        random = self.random(state, "environment", state.episode.steps)
        episode, transition = self.actor.advance(state.episode, random)
        return state._replace(episode=episode, memory=self.source.store(state.memory, transition)), transition

    def learn(self, state: State) -> tuple[State, Lesson]:
        draw = self.source.draw(state.memory, self.random(state, "replay", state.updates), self.gamma)
        batch = self.corrected(draw.batch)
        first = batch.first
        entries = first.observation, first.action * self.rule.control
        factor, schedule = self.schedule.factor(state.schedule, state.updates, entries, first.weight > 0)
        learner = self.learner(state, self.optimizer.lr * factor)
        update = checked_update(self.rule, learner, batch, state.rule)
        weights, optimizer = self.optimizer.step(
            state.weights, update.direction, state.optimizer, learner.count, learner.step_size
        )
        state = state._replace(
            updates=learner.count,
            weights=weights,
            target_weights=self.target.follow(state.target_weights, weights, learner.count),
            optimizer=optimizer,
            schedule=schedule,
            rule=update.state,
            memory=self.source.after_update(state.memory, draw, update.td_error, state.step),
        )
        return state, Lesson(batch, update, learner.seen or [learner.online(first.observation)])

    def corrected(self, batch: Batch) -> Batch:
        return batch if self.correction is None else batch._replace(ratio=self.correction.ratio(batch))

    def outputs(self, state: State, weights: Weights, observations: Tensor) -> Tensor:
        def encode(rows: Tensor) -> Tensor:
            return self.actor.environment.encode(rows, self.gamma.dtype)

        return self.network(weights | state.buffers, observations, encode)

    def learner(self, state: State, step_size: Tensor) -> Learner:
        return Learner(
            network=lambda weights, observations: self.outputs(state, weights, observations),
            weights=state.weights,
            target_weights=state.target_weights,
            head=self.network.head,
            optimizer=self.optimizer,
            step_size=step_size,
            count=state.updates + 1,
            epsilon=self.exploration.epsilon(state.step),
        )

    def random(self, state: State, purpose: str, counter: Tensor) -> Random:
        return Random(state.key, purpose, counter, self.gamma.dtype)
