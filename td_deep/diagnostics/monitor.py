"""Watches one run without touching it: its draws come from streams of its own."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from td_deep.core.indexing import put
from td_deep.core.records import Transition
from td_deep.core.settings import PerRun
from td_deep.core.trees import Weights, norm, zeros_like
from td_deep.diagnostics.tracking import BINS, Totals, Track
from td_deep.step import Agent, Lesson, State

PROBES = 64  # stored observations that stand in for a state space too large to list
RECENT_EPISODES = 10
LISTED_STATES = 64  # up to here, every state's value is logged


class Truth(NamedTuple):
    """What is known of a finite problem."""

    states: Tensor  # those that are not terminal
    values: Tensor  # [states, columns]
    weights: Tensor  # [states, columns], for the value error


class Watch(NamedTuple):
    track: Track
    totals: Totals
    returns: Tensor  # of the latest episodes
    episode_returns: Tensor | None  # of every episode, where `episodes` is set
    episode_errors: Tensor | None
    episodes_logged: Tensor
    metrics: dict[str, Tensor]  # as last measured


@dataclass(frozen=True)
class Monitor:
    truth: Truth | None
    allowed: PerRun[float]  # the largest |value| that the rewards allow
    horizon: PerRun[float] | None  # where that is unknown: the rewards seen allow this many times their size
    factor: PerRun[float]
    steps: int
    episodes: int | None
    follows_every_state: bool  # at each update; otherwise the batch's values stand in between logged points
    has_returns: bool

    def init(self, agent: Agent, state: State) -> Watch:
        zero, nothing = state.step, torch.zeros_like(agent.gamma)
        magnitude = self.values(agent, state, state.weights).abs().amax()
        log = None if self.episodes is None else nothing.new_zeros(self.episodes + 1)
        totals = Totals(*[zero.double()] * 3)
        watch = Watch(
            Track.begin(magnitude, self.allowed, zero),
            totals,
            nothing.new_zeros(RECENT_EPISODES),
            log,
            log,
            zero,
            {},
        )
        return self.measure(agent, state, watch)

    def probes(self, agent: Agent, state: State) -> Tensor:
        if self.truth is not None:
            return self.truth.states
        stored = agent.source.sample(
            state.memory, agent.random(state, "probes", state.updates), agent.gamma, PROBES
        )
        nothing_stored = (state.episode.steps == 0) & (agent.source.stored_steps() > 0)
        return torch.where(nothing_stored, state.episode.observation, stored.first.observation)

    def values(self, agent: Agent, state: State, weights: Weights) -> Tensor:
        return agent.rule.values(agent.outputs(state, weights, self.probes(agent, state)))

    def value_error(self, values: Tensor) -> Tensor:
        assert self.truth is not None
        errors = values.double() - self.truth.values
        scale = errors.abs().amax().clamp(min=1e-300)  # so that a huge error does not overflow when squared
        return scale * (self.truth.weights * (errors / scale) ** 2).sum().sqrt()

    def is_active(self, watch: Watch) -> Tensor:
        """A run is frozen once it overflows, or has learned from all its episodes."""
        finite = watch.track.magnitude < torch.inf
        return finite if self.episodes is None else finite & (watch.episodes_logged < self.episodes)

    def after_step(self, before: State, transition: Transition, watch: Watch) -> Watch:
        episode_return, number = before.episode.reward_sum + transition.reward, before.episode.number
        if watch.episode_returns is not None:
            put(watch.episode_returns, number.clamp(max=self.episodes), episode_return)
        if self.horizon is not None:
            bound = watch.track.bound.maximum(self.horizon * transition.reward.abs())
            watch = watch._replace(track=watch.track._replace(bound=bound))
        slot = torch.arange(RECENT_EPISODES, device=number.device) == number % RECENT_EPISODES
        over = transition.terminated | transition.truncated
        return watch._replace(returns=torch.where(slot & over, episode_return, watch.returns))

    def after_update(self, agent: Agent, state: State, lesson: Lesson, watch: Watch) -> Watch:
        track = watch.track
        if self.follows_every_state:
            magnitude = self.values(agent, state, state.weights).abs().amax()
        else:
            magnitude = torch.stack([agent.rule.values(seen).abs().amax() for seen in lesson.outputs]).amax()
            if self.truth is None:
                track = track.widen(torch.where(state.updates == 1, magnitude, 0))
        part = (state.step - 1) * BINS // self.steps
        if self.episodes is not None:
            part = part.maximum(watch.episodes_logged * BINS // self.episodes)
        weight = lesson.batch.first.weight
        td_error = (weight * lesson.update.td_error.abs()).sum() / weight.sum().clamp(min=1e-30)
        updates, td_errors, gradient_norms = watch.totals
        return watch._replace(
            track=track.observe(magnitude, self.factor, state.step, state.updates, part),
            totals=Totals(updates + 1, td_errors + td_error, gradient_norms + norm(lesson.update.direction)),
        )

    def episode_is_due(self, agent: Agent, state: State, watch: Watch) -> Tensor:
        return watch.episodes_logged < agent.source.episodes_learned(state.memory, state.episode.number)

    def log_episode(self, agent: Agent, state: State, watch: Watch) -> Watch:
        if self.truth is not None and watch.episode_errors is not None:
            error = self.value_error(self.values(agent, state, state.weights))
            put(watch.episode_errors, watch.episodes_logged, error.to(watch.episode_errors.dtype))
        return watch._replace(episodes_logged=watch.episodes_logged + 1)

    def measure_gap(self, agent: Agent, state: State, watch: Watch) -> Watch:
        online, target = (
            self.values(agent, state, weights) for weights in (state.weights, state.target_weights)
        )
        return watch._replace(metrics=watch.metrics | {"target_gap": (online - target).abs().amax()})

    def measure(self, agent: Agent, state: State, watch: Watch) -> Watch:
        track, totals = watch.track, watch.totals
        values = self.values(agent, state, state.weights)
        magnitude = values.abs().amax()
        if self.truth is None:
            magnitude = magnitude.maximum(track.magnitude)
        magnitude = torch.where(magnitude.isnan() | (track.magnitude == torch.inf), torch.inf, magnitude)
        ratio, idle = magnitude / track.bound, totals.updates == 0
        metrics = {
            "max_value": magnitude,
            "value_ratio": ratio,
            "peak_ratio": track.peak.maximum(magnitude) / track.bound,
            "diverged": (ratio > self.factor).to(ratio.dtype),
            "weight_norm": norm(state.weights),
            "target_gap": watch.metrics.get("target_gap", torch.zeros_like(magnitude)),
        }
        for name, total in (("td_error", totals.td_error), ("gradient_norm", totals.gradient_norm)):
            metrics[name] = torch.where(idle, watch.metrics.get(name, 0), total / totals.updates)
        if self.truth is not None:
            metrics["value_error"] = torch.where(magnitude < torch.inf, self.value_error(values), torch.inf)
            if len(self.truth.states) <= LISTED_STATES:
                metrics["values"] = values.amax(-1)
        if self.has_returns:
            metrics["episode_return"] = watch.returns.sum() / state.episode.number.clamp(max=RECENT_EPISODES)
        if agent.behavior is None:
            metrics["epsilon"] = agent.exploration.epsilon(state.step)
        return watch._replace(totals=zeros_like(totals), metrics=metrics)
