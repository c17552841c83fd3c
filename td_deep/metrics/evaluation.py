"""Greedy episodes, played apart from training: what the values promise, and what they deliver.

Each is an episode that training could begin now, so a task that changes over time is met as it stands.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from td_deep.agent.actor import Actor, Episode
from td_deep.agent.step import Agent, AgentState
from td_deep.core.random import Random
from td_deep.core.trees import tree_map


class EvaluationState(NamedTuple):
    """Sums over an evaluation's episodes."""

    episode: Episode
    rewards: Tensor
    discounted_rewards: Tensor
    predictions: Tensor
    discount: Tensor  # gamma to the power of the episode's age


@dataclass(frozen=True)
class Evaluator:
    actor: Actor
    episodes: int
    cap: int  # on an episode's length

    def random(self, agent: Agent, state: AgentState, purpose: str, counter: Tensor) -> Random:
        return agent.random(
            state, f"evaluation {purpose}", state.updates * self.episodes * self.cap + counter
        )

    def begin(self, agent: Agent, state: AgentState) -> EvaluationState:
        zero = torch.zeros_like(state.step)
        episode = self.actor.begin(
            self.random(agent, state, "start", zero), zero, self._standing(agent, state)
        )
        return EvaluationState(episode, *[episode.reward_sum] * 4)

    def _standing(self, agent: Agent, state: AgentState) -> Any:
        """The state of training's first environment. Where that is outside the run, its host copies it."""
        if self.actor.environment.on_host:
            return None
        world = state.episode.env_state
        return tree_map(lambda field: field[0], world) if agent.actor.envs > 1 else world

    def is_running(self, evaluation: EvaluationState) -> Tensor:
        return evaluation.episode.number < self.episodes

    def act(self, agent: Agent, state: AgentState, evaluation: EvaluationState) -> EvaluationState:
        episode = evaluation.episode
        random = self.random(agent, state, "step", episode.steps)
        promised = torch.where(episode.age == 0, agent.values(state, episode.seen).amax(), 0)
        episode = self.actor.choose(episode, agent.policy(state, episode.seen), random)
        return evaluation._replace(
            episode=agent.remember(state, episode), predictions=evaluation.predictions + promised
        )

    def step(self, agent: Agent, state: AgentState, evaluation: EvaluationState) -> EvaluationState:
        random = self.random(agent, state, "step", evaluation.episode.steps)
        random.uniform()  # the stream's first number chose the action
        episode, transition = self.actor.advance(
            evaluation.episode, random, self.cap, self._standing(agent, state)
        )
        discount = torch.where(evaluation.episode.age == 0, 1, evaluation.discount * agent.gamma)
        return evaluation._replace(
            episode=episode,
            rewards=evaluation.rewards + transition.score.reward,
            discounted_rewards=evaluation.discounted_rewards + discount * transition.reward,
            discount=torch.where(transition.terminated, 0, discount),
        )

    def metrics(self, evaluation: EvaluationState) -> dict[str, Tensor]:
        count = torch.full_like(
            evaluation.rewards, self.episodes
        )  # a GPU divides by a plain number inexactly
        return {
            "greedy_return": evaluation.rewards / count,
            "predicted_value": evaluation.predictions / count,
            "realized_return": evaluation.discounted_rewards / count,
        }
