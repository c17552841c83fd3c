"""Watches one run without touching it: its draws come from streams of its own."""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from td_deep.agent.rules.learner import Learner
from td_deep.agent.state import learned_weights
from td_deep.agent.step import Agent, AgentState, UpdateInfo
from td_deep.core.errors import InputError
from td_deep.core.indexing import put
from td_deep.core.records import Batch, History, Transition, latest
from td_deep.core.settings import PerRun
from td_deep.core.shapes import as_state
from td_deep.core.trees import Weights, norm, zeros_like
from td_deep.metrics.tracking import Totals, Track

PROBES = 64  # stored observations that stand in for a state space too large to list
RECENT_EPISODES = 10
LISTED_STATES = 64  # up to here, every state's value is logged

MetricFunction = Callable[[Learner, Batch], Tensor]


class Truth(NamedTuple):
    """What is known of a finite problem."""

    states: Tensor  # those that are not terminal
    values: Tensor  # [states, columns]
    weights: Tensor  # [states, columns], for the value error


class RunStats(NamedTuple):
    track: Track
    totals: Totals
    returns: Tensor  # of the latest episodes
    episode_returns: Tensor | None  # of every episode, where `episodes` is set
    episode_errors: Tensor | None
    episodes_logged: Tensor
    rewards_met: Tensor  # the discounted sum of their sizes, back to the last ending
    first_norm: Tensor  # of the weights
    grad_norm: Tensor  # the norm of the latest update's direction
    stopped: Tensor  # from outside, once the run is decided
    metrics: dict[str, Tensor]  # as last measured


@dataclass(frozen=True)
class Monitor:
    truth: Truth | None
    allowed: PerRun[float]  # the largest |value| that the rewards allow, as far as is known beforehand
    horizon: PerRun[float] | None  # a reward allows this many times its size; None: the returns met count
    factor: PerRun[float]
    episodes: int | None
    follows_every_state: bool  # at each update; otherwise the batch's values stand in between logged points
    has_returns: bool
    bonus: PerRun[float] | None = None  # what the rule adds to all that the rewards allow
    rule_metrics: tuple[str, ...] = ()  # that its updates give
    functions: tuple[MetricFunction, ...] = ()  # those of `diagnostics.metrics`

    def init(self, agent: Agent, state: AgentState) -> RunStats:
        zero, nothing = state.step, torch.zeros_like(agent.gamma)
        log = None if self.episodes is None else nothing.new_zeros(self.episodes + 1)
        summed = ("td_error", "gradient_norm", *self.rule_metrics)
        stats = RunStats(
            track=Track.begin(
                self.values(agent, state, state.weights), self.with_bonus(agent, state, self.allowed), zero
            ),
            totals=Totals(zero.double(), dict.fromkeys(summed, zero.double())),
            returns=nothing.new_zeros(RECENT_EPISODES),
            episode_returns=log,
            episode_errors=log,
            episodes_logged=zero,
            rewards_met=torch.zeros_like(state.episode.reward_sum),
            first_norm=norm(learned_weights(state)),
            grad_norm=nothing,
            stopped=zero > 0,
            metrics={},
        )
        return self.measure(agent, state, stats)

    def probes(self, agent: Agent, state: AgentState) -> Any:
        if self.truth is not None:
            return self.truth.states
        stored = agent.sample(state, "probes", PROBES).observation
        nothing_stored = (state.episode.steps.sum() == 0) & (agent.source.stored_steps() > 0)
        start = state.episode.observation.reshape(-1, *latest(stored).shape[1:])[0]
        if isinstance(stored, History):
            return stored._replace(observations=torch.where(nothing_stored, start, stored.observations))
        return torch.where(nothing_stored, start, stored)

    def values(self, agent: Agent, state: AgentState, weights: Weights) -> Tensor:
        """In the rewards' units."""
        values = agent.rule.values(agent.outputs(state, weights, self.probes(agent, state)))
        return agent.in_reward_units(state, values)

    def with_bonus(self, agent: Agent, state: AgentState, allowed: Tensor) -> Tensor:
        """The rule adds its bonus to rewards that are already scaled."""
        if self.bonus is None:
            return allowed
        return allowed + (self.bonus if (scale := agent.reward_scale(state)) is None else scale * self.bonus)

    def own_metrics(self, agent: Agent, state: AgentState) -> dict[str, Tensor]:
        """Those of the run's components, and the user's."""
        found = agent.metrics(state)
        for function in self.functions:
            try:
                found[function.__name__] = function(
                    agent.learner(state), agent.sample(state, "probes", PROBES)
                )
            except Exception as error:
                note = "; a recurrent network's observation is a History" * bool(agent.actor.hidden_size)
                error.add_note(f"in {function.__name__}{note}")
                raise
        for name, value in (found := as_state("metrics", found, agent.gamma)).items():
            if not isinstance(value, Tensor):
                raise InputError(f"metric {name}: must be a tensor or a number")
        return {name: value.to(agent.gamma.dtype).mean() for name, value in found.items()}

    def value_error(self, values: Tensor) -> Tensor:
        assert self.truth is not None
        errors = values.double() - self.truth.values
        scale = errors.abs().amax().clamp(min=1e-300)  # so that a huge error does not overflow when squared
        return scale * (self.truth.weights * (errors / scale) ** 2).sum().sqrt()

    def is_active(self, stats: RunStats) -> Tensor:
        """A run is frozen once it overflows, is stopped, or has learned from all its episodes."""
        going = (stats.track.magnitude < torch.inf) & ~stats.stopped
        return going if self.episodes is None else going & (stats.episodes_logged < self.episodes)

    def after_step(
        self, agent: Agent, before: AgentState, transition: Transition, stats: RunStats
    ) -> RunStats:
        if stats.episode_returns is not None:
            episode_return = before.episode.reward_sum + transition.score.reward
            put(stats.episode_returns, before.episode.number.clamp(max=self.episodes), episode_return)
        stats = stats._replace(
            returns=agent.actor.remember_returns(stats.returns, before.episode, transition)
        )
        if self.horizon is not None:
            allowed = self.with_bonus(agent, before, self.horizon * transition.reward.abs().amax())
            return stats._replace(track=stats.track.widen(allowed))
        met = transition.reward.abs() + agent.gamma * stats.rewards_met
        over = transition.terminated | transition.truncated
        ends = torch.where(agent.gamma < 1, transition.terminated, over)  # values reach past a cut
        track = stats.track.widen(self.with_bonus(agent, before, met.amax()))
        return stats._replace(track=track, rewards_met=torch.where(ends, 0, met))

    def after_update(self, agent: Agent, state: AgentState, info: UpdateInfo, stats: RunStats) -> RunStats:
        track, update = stats.track, info.update
        if self.follows_every_state:
            seen = [self.values(agent, state, state.weights)]
        else:
            seen = [agent.in_reward_units(state, agent.rule.values(outputs)) for outputs in info.outputs]
        highest = functools.reduce(torch.maximum, (values.amax() for values in seen))
        lowest = functools.reduce(torch.minimum, (values.amin() for values in seen))
        if self.truth is None:  # the first batch shows more of the initial values than one observation did
            initial = highest.maximum(-lowest)
            track = track.widen(torch.where((state.updates == 1) & (initial < torch.inf), initial, 0))
        terms = {name: update.metrics[name].to(agent.gamma.dtype).mean() for name in self.rule_metrics}
        terms["td_error"] = agent.in_reward_units(state, info.td_error)
        terms["gradient_norm"] = norm(update.direction)
        updates, sums = stats.totals
        return stats._replace(
            track=track.observe(highest, lowest, self.factor, state.step, state.updates),
            grad_norm=terms["gradient_norm"],
            totals=Totals(updates + 1, {name: total + terms[name] for name, total in sums.items()}),
        )

    def episode_is_due(self, agent: Agent, state: AgentState, stats: RunStats) -> Tensor:
        return stats.episodes_logged < agent.source.episodes_learned(state.memory, state.episode.number)

    def log_episode(self, agent: Agent, state: AgentState, stats: RunStats) -> RunStats:
        if self.truth is not None and stats.episode_errors is not None:
            error = self.value_error(self.values(agent, state, state.weights))
            put(stats.episode_errors, stats.episodes_logged, error.to(stats.episode_errors.dtype))
        return stats._replace(episodes_logged=stats.episodes_logged + 1)

    def measure_gap(self, agent: Agent, state: AgentState, stats: RunStats) -> RunStats:
        online, target = (
            self.values(agent, state, weights) for weights in (state.weights, state.target_weights)
        )
        return stats._replace(metrics=stats.metrics | {"target_gap": (online - target).abs().amax()})

    def measure(self, agent: Agent, state: AgentState, stats: RunStats) -> RunStats:
        track, totals = stats.track, stats.totals
        values = self.values(agent, state, state.weights)
        magnitude = values.abs().amax()
        if self.truth is None:
            magnitude = magnitude.maximum(track.magnitude)
        sizes = track.sizes(magnitude, self.factor)
        magnitude, idle = sizes["max_value"], totals.updates == 0
        metrics = {
            **sizes,
            "weight_norm": norm(learned_weights(state)),
            "target_gap": stats.metrics.get("target_gap", torch.zeros_like(magnitude)),
        }
        for name, total in totals.sums.items():
            before = stats.metrics.get(name, torch.nan if name in self.rule_metrics else 0)
            metrics[name] = torch.where(idle, before, total / totals.updates)
        if self.truth is not None:
            metrics["value_error"] = torch.where(magnitude < torch.inf, self.value_error(values), torch.inf)
            if len(self.truth.states) <= LISTED_STATES:
                metrics["values"] = values.amax(-1)
        if self.has_returns:
            episodes = state.episode.number.sum().clamp(max=RECENT_EPISODES)
            metrics["episode_return"] = stats.returns.sum() / episodes
        if agent.behavior is None:
            metrics["epsilon"] = agent.exploration.epsilon(state.step)
        return stats._replace(totals=zeros_like(totals), metrics=metrics | self.own_metrics(agent, state))
