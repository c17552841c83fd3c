"""What one run is made of, and the ways to read its state without changing it."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from td_deep.agent.actor import Actor, Episode
from td_deep.agent.interventions.base import Intervention
from td_deep.agent.networks.call import Head
from td_deep.agent.networks.function import Preprocessing, ValueFunction
from td_deep.agent.normalizers.base import Normalizer
from td_deep.agent.optimizers.base import Optimizer
from td_deep.agent.optimizers.schedules import Schedule
from td_deep.agent.optimizers.targets import Target
from td_deep.agent.policies.behavior import Behavior, Correction
from td_deep.agent.policies.exploration import Exploration, or_uniform
from td_deep.agent.replay.base import Source
from td_deep.agent.rules.base import Rule
from td_deep.agent.rules.learner import Learner
from td_deep.agent.state import AgentState
from td_deep.agent.trainable import NetworkState, Trainable
from td_deep.core.actions import Box
from td_deep.core.random import Random
from td_deep.core.records import Batch
from td_deep.core.settings import PerRun
from td_deep.core.shapes import conform
from td_deep.core.trees import Weights


@dataclass(frozen=True)
class Components:
    actor: Actor
    network: ValueFunction
    extras: dict[str, Trainable]  # the rule's other networks
    rule: Rule
    source: Source
    behavior: Behavior | None  # None: the rule's own policy acts
    correction: Correction | None
    exploration: Exploration
    optimizer: Optimizer
    schedule: Schedule
    target: Target
    normalizer: Normalizer
    intervention: Intervention | None
    gamma: PerRun[float]

    @property
    def value_network(self) -> Trainable:
        return Trainable(self.network, self.optimizer)

    @property
    def trainables(self) -> dict[str, Trainable]:
        """By name, as in `AgentState.networks`."""
        return {"": self.value_network} | self.extras

    @property
    def weight_count(self) -> int:
        return sum(each.network.weight_count for each in self.trainables.values())

    def random(self, state: AgentState, purpose: str, counter: Tensor) -> Random:
        return Random(state.key, purpose, counter, self.gamma.dtype)

    def streams(self, state: AgentState, occasion: str = "") -> Callable[[str], Random]:
        """The coming update's streams, by purpose."""
        return lambda purpose: self.random(state, occasion + purpose, state.updates)

    def encode(self, observations: Tensor) -> Tensor:
        return self.actor.environment.encode(observations, self.gamma.dtype)

    def presented(self, state: AgentState, batch: Batch) -> Batch:
        """Stored steps as a rule gets them: with their importance ratios, and their rewards scaled."""
        if self.correction is not None:
            batch = batch._replace(ratio=self.correction.ratio(batch))
        if (scale := self.reward_scale(state)) is not None:
            batch = batch._replace(reward=batch.reward / torch.where(scale > 0, scale, 1))
        return batch

    def sample(self, state: AgentState, purpose: str, count: int) -> Batch:
        """Single steps that stand for what is stored."""
        random = self.random(state, purpose, state.updates)
        return self.presented(state, self.source.sample(state.memory, random, self.gamma, count)).first

    def learner(
        self, state: AgentState, factor: Tensor | float = 1.0, streams: Callable[[str], Random] | None = None
    ) -> Learner:
        """What the rule sees at the coming update, where the schedule gives this factor.

        Without `streams` it is for judging values, and noisy layers give their means.
        """
        draw = streams or self.streams(state)
        factor = factor.to(self.gamma.dtype) if isinstance(factor, Tensor) else factor
        count, epsilon = state.updates + 1, self.exploration.epsilon(state.step)

        def normalize(inputs: Tensor) -> Tensor:
            if not self.normalizer.observations:
                return inputs
            return conform(
                "normalize: the result of normalized",
                self.normalizer.normalized(state.normalizer, inputs),
                inputs,
            )

        def view(name: str, trainable: Trainable, held: NetworkState) -> Learner:
            return Learner(
                function=trainable.network,
                preprocessing=Preprocessing(self.encode, normalize),
                weights=held.weights,
                target_weights=held.target_weights,
                buffers=held.buffers,
                optimizer=trainable.optimizer,
                step_size=trainable.optimizer.lr * factor,
                count=count,
                epsilon=epsilon,
                streams=lambda purpose: draw(name + purpose),
                state=state.rule,
                is_judging=streams is None,
            )

        learner = view("", self.value_network, state.value_network)
        learner.extras = {name: view(name, extra, state.extras[name]) for name, extra in self.extras.items()}
        return learner

    def policy(self, state: AgentState, observations: Tensor, random: Random | None = None) -> Tensor:
        """The rule's probabilities, or its continuous actions on [-1, 1]. With `random`, it explores."""
        learner = self.learner(state, streams=None if random is None else lambda _: random)
        chosen = self.rule.choose_action(learner, observations, explore=random is not None)
        if random is None or not self.rule.continuous:
            return chosen
        # An actor that has learned nothing would keep to a narrow band of actions.
        return or_uniform(chosen, torch.where(state.updates == 0, 1, learner.epsilon), random)

    def remember(self, state: AgentState, episode: Episode) -> Episode:
        """Once its action is chosen, recurrent networks see the episode's present step."""
        if episode.hidden is None:
            return episode
        space, learner = self.actor.environment.actions, self.learner(state)
        action = space.to_unit(episode.action) if isinstance(space, Box) else episode.action
        recurrent = (each for each in learner.networks.values() if each.function.call.hidden_size)
        return episode._replace(
            next_hidden=torch.cat([each.next_hidden(episode.seen, action) for each in recurrent], -1)
        )

    def greedy(self, state: AgentState, observations: Tensor) -> Tensor:
        """The best actions, as the problem takes them."""
        policy, space = self.policy(state, observations), self.actor.environment.actions
        return space.from_unit(policy) if isinstance(space, Box) else policy.argmax(-1)

    def head(self, state: AgentState, weights: Weights, observations: Tensor, actions: Tensor | None) -> Head:
        """In evaluation mode. A critic reads `actions`, as a batch holds them, or else the greedy ones."""
        if actions is None and self.network.reads_action:
            actions = self.policy(state, observations)
        return self.learner(state).evaluate(weights, observations, actions)

    def outputs(
        self, state: AgentState, weights: Weights, observations: Tensor, actions: Tensor | None = None
    ) -> Tensor:
        return self.head(state, weights, observations, actions).outputs

    def features(
        self, state: AgentState, observations: Tensor, actions: Tensor | None = None
    ) -> Tensor | None:
        return self.head(state, state.weights, observations, actions).features

    def values(self, state: AgentState, observations: Tensor, actions: Tensor | None = None) -> Tensor:
        """[..., actions], or [..., 1], in the problem's units. So are continuous `actions`."""
        space = self.actor.environment.actions
        unit = space.to_unit(actions) if actions is not None and isinstance(space, Box) else None
        outputs = self.outputs(state, state.weights, observations, unit)
        return self.in_reward_units(state, self.rule.values(outputs))

    def reward_scale(self, state: AgentState) -> Tensor | None:
        """What the normalizer divides rewards by, if it does."""
        if not self.normalizer.rewards:
            return None
        return conform(
            "normalize: the result of reward_scale",
            self.normalizer.reward_scale(state.normalizer),
            self.gamma,
        )

    def value_scale(self, state: AgentState) -> Tensor | None:
        """What rewards are divided by in all, if by anything."""
        outer, own = self.reward_scale(state), self.rule.value_scale(self.learner(state), state.rule)
        if own is None:
            return outer
        scale: Tensor = conform("rule: the result of value_scale", own, self.gamma)
        return scale if outer is None else scale * outer

    def metrics(self, state: AgentState) -> dict[str, Tensor]:
        """Those that the components give of their own states. Of several networks, the value network's."""
        found = dict(self.optimizer.metrics(state.optimizer))
        found |= self.normalizer.metrics(state.normalizer) if self.normalizer.is_active else {}
        return found | dict(self.intervention.metrics(state.intervention[""]) if self.intervention else {})

    def in_reward_units(self, state: AgentState, values: Tensor) -> Tensor:
        return values if (scale := self.value_scale(state)) is None else scale * values
