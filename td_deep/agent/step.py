"""One run's step. Read this first: nothing here knows that runs come in the plural."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from td_deep.agent.actor import Episode
from td_deep.agent.components import Components
from td_deep.agent.normalizers.base import Experience
from td_deep.agent.rules.base import Update, checked_directions, checked_preparation, checked_update
from td_deep.agent.state import AgentState, owned_by
from td_deep.agent.trainable import NetworkState
from td_deep.core.random import Random, key_from_seed
from td_deep.core.records import Batch, Transition
from td_deep.core.shapes import as_state, conform
from td_deep.core.trees import Weights, select, tree_map

ACTIVITY_SAMPLES = 64


class UpdateInfo(NamedTuple):
    """What an update saw, for the diagnostics."""

    batch: Batch
    update: Update
    td_error: Tensor  # its mean size
    outputs: list[Tensor]


@dataclass(frozen=True)
class Agent(Components):
    def act(self, state: AgentState) -> AgentState:
        episode = state.episode
        random = self.random(state, "action", episode.steps.sum())
        if self.behavior is None:
            policy = self.policy(state, episode.seen, random)
        else:
            policy = self.behavior.policy(episode.observation, self.actor.environment, random)
        return state._replace(episode=self.remember(state, self.actor.choose(episode, policy, random)))

    def collect(self, state: AgentState) -> tuple[AgentState, Transition]:
        random = self.random(state, "environment", state.episode.steps.sum())
        episode, transition = self.actor.advance(state.episode, random)
        state = state._replace(
            episode=episode, memory=self.source.store(state.memory, transition._replace(unclipped=None))
        )
        if self.normalizer.is_active:
            step = self._experience(episode, transition.reward, transition.terminated | transition.truncated)
            updated = self.normalizer.update(state.normalizer, step)
            state = state._replace(normalizer=conform("normalize: the new state", updated, state.normalizer))
        return state, transition

    def prepare(self, state: AgentState) -> AgentState:
        """Between a rollout and its epochs."""
        rollout = self.source.rollout(state.memory, self.gamma)
        assert rollout is not None
        return self._begin_epochs(state, self._prepared(state, rollout))

    def intervention_is_due(self, state: AgentState) -> Tensor:
        assert self.intervention is not None
        return (state.updates > 0) & (state.updates % self.intervention.period == 0)

    def intervene(self, state: AgentState) -> AgentState:
        """Just before an update, on every network."""
        assert self.intervention is not None
        steps, networks, own = self.sample(state, "activity", ACTIVITY_SAMPLES), {}, {}
        for name, learner in self.learner(state).networks.items():
            activity = learner.activity(steps.observation, steps.action)
            networks[name], own[name] = self.trainables[name].intervene(
                state.networks[name], self.intervention, state.intervention[name], activity, learner
            )
        return state.with_networks(networks)._replace(intervention=own)

    def learn(self, state: AgentState) -> tuple[AgentState, UpdateInfo]:
        draw = self.source.draw(state.memory, self.random(state, "replay", state.updates), self.gamma)
        batch = self.presented(state, draw.batch)
        first = batch.first
        entries = first.observation, first.action * self.rule.control
        factor, schedule = self.schedule.advance(
            state.schedule, state.updates, state.step, entries, first.weight > 0
        )
        learner = self.learner(state, factor, self.streams(state))
        update = checked_update(self.rule, learner, batch, state.rule)
        td_error = (first.weight * update.td_error.abs()).sum() / first.weight.sum().clamp(min=1e-30)
        moved = self.value_network.step(state.value_network, update.direction, learner, td_error)
        state = state._replace(**moved._asdict(), schedule=schedule, rule=update.state)
        if self.extras:
            state = state._replace(extras=self._extras_learned(state, batch, factor, td_error))
        followed = {
            name: self.trainables[name].follow(held, self.target, learner.count)
            for name, held in state.networks.items()
        }
        memory = self.source.after_update(state.memory, draw, update.td_error, state.step)
        state = state.with_networks(followed)._replace(updates=learner.count, memory=memory)
        outputs = learner.seen or [learner.online(first.observation, first.action)]
        return state, UpdateInfo(batch, update, td_error, outputs)

    def _extras_learned(
        self, state: AgentState, batch: Batch, factor: Any, td_error: Tensor
    ) -> dict[str, NetworkState]:
        learner = self.learner(state, factor, self.streams(state, "extras' "))
        directions = checked_directions(self.rule, learner, batch, state.rule)
        period = self.rule.extras_period()
        moved = {
            name: self.extras[name].step(state.extras[name], directions[name], view, td_error, period)
            for name, view in learner.extras.items()
        }
        return moved if period == 1 else select(learner.count % period == 0, moved, state.extras)

    def init(self, seed: Tensor, weights: Weights, buffers: Weights) -> AgentState:
        key, zero = key_from_seed(seed), torch.zeros_like(seed)
        episode = self.actor.begin(Random(key, "start", zero, self.gamma.dtype), zero)
        memory = self.source.init(self.actor.example(episode))
        extras, intervention, normalizer = {}, {}, ()
        for name, trainable in self.trainables.items():
            extras[name] = trainable.init(owned_by(name, weights), owned_by(name, buffers), zero)
            if self.intervention is not None:
                intervention[name] = trainable.first_state(
                    "intervention", self.intervention.init, extras[name].weights
                )
        if self.normalizer.is_active:
            example = self._experience(episode, episode.reward_sum, episode.age > 0)
            normalizer = as_state("normalize: the state from init", self.normalizer.init(example), self.gamma)
        values = extras.pop("")
        schedule = self.schedule.init(values.weights)
        state = AgentState(
            key, zero, zero, *values, schedule, (), episode, memory, extras, normalizer, intervention
        )
        first = as_state("rule: the state from init", self.rule.init(self.learner(state)), self.gamma)
        state = state._replace(rule=first)
        if (rollout := self.source.rollout(memory, self.gamma)) is None:
            return state
        # Two steps show what shapes the rule prepares, at little cost.
        few = self._prepared(state, tree_map(lambda field: field[:1, :2], rollout))
        blank = tree_map(lambda part: part.new_zeros(*rollout.reward.shape, *part.shape[2:]), few)
        return self._begin_epochs(state, blank)

    def _prepared(self, state: AgentState, rollout: Batch) -> Any:
        learner = self.learner(state, streams=self.streams(state, "rollout's "))
        return checked_preparation(self.rule, learner, self.presented(state, rollout))

    def _experience(self, episode: Episode, reward: Tensor, ends: Tensor) -> Experience:
        inputs = self.network.encoded(episode.observation, self.encode)
        return Experience(inputs, reward.reshape(-1), ends.reshape(-1), self.gamma)

    def _begin_epochs(self, state: AgentState, prepared: Any) -> AgentState:
        random = self.random(state, "epochs", state.updates)
        return state._replace(memory=self.source.begin_epochs(state.memory, prepared, random))
