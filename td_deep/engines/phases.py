"""A run as a few phases, each with a condition, and the order in which they come."""

import functools
from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from td_deep.agent.step import Agent, AgentState
from td_deep.core.records import Batch
from td_deep.core.trees import Weights, zeros_like
from td_deep.metrics import representation
from td_deep.metrics.evaluation import EvaluationState, Evaluator
from td_deep.metrics.monitor import Monitor, RunStats

Step = tuple[str, ...]  # names of phases, in order


class RunState(NamedTuple):
    """All that phases change."""

    agent: AgentState
    stats: RunStats
    evaluation: EvaluationState | None
    sample: Batch | None  # of experience, for a look inside a network


@dataclass(frozen=True)
class Run:
    """Each phase is a method from `RunState` to `RunState`, which counts only where `applies` says so."""

    agent: Agent
    monitor: Monitor
    evaluator: Evaluator | None

    def snapshot_phases(self) -> Step:
        return SAMPLE * self.agent.network.deep + (BEGIN_EVALUATION + EVALUATION_STEP) * (
            self.evaluator is not None
        )

    def init(self, seed: Tensor, weights: Weights, buffers: Weights) -> RunState:
        state = self.agent.init(seed, weights, buffers)
        evaluation = None if self.evaluator is None else self.evaluator.begin(self.agent, state)
        sample = zeros_like(representation.sample(self.agent, state)) if self.agent.network.deep else None
        return RunState(state, self.monitor.init(self.agent, state), evaluation, sample)

    def applies(self, phase: str, run_state: RunState) -> Tensor:
        state, stats, evaluation, _ = run_state
        active = self.monitor.is_active(stats)
        match phase:
            case "act" | "collect":
                return active & self.agent.source.wants_more(state.episode.number.sum())
            case "prepare" | "learn":
                return active & self.agent.source.is_ready(state.memory, state.step)
            case "intervene":
                return self.applies("learn", run_state) & self.agent.intervention_is_due(state)
            case "log_episode":
                return active & self.monitor.episode_is_due(self.agent, state, stats)
            case "evaluation_act" | "evaluation_step" if self.evaluator and evaluation:
                return self.evaluator.is_running(evaluation)
            case "tick":
                return active
        return torch.ones_like(active)

    def tick(self, run_state: RunState) -> RunState:
        return run_state._replace(
            agent=run_state.agent._replace(step=run_state.agent.step + self.agent.actor.envs)
        )

    def act(self, run_state: RunState) -> RunState:
        return run_state._replace(agent=self.agent.act(run_state.agent))

    def collect(self, run_state: RunState) -> RunState:
        state, transition = self.agent.collect(run_state.agent)
        return run_state._replace(
            agent=state,
            stats=self.monitor.after_step(self.agent, run_state.agent, transition, run_state.stats),
        )

    def prepare(self, run_state: RunState) -> RunState:
        return run_state._replace(agent=self.agent.prepare(run_state.agent))

    def intervene(self, run_state: RunState) -> RunState:
        return run_state._replace(agent=self.agent.intervene(run_state.agent))

    def learn(self, run_state: RunState) -> RunState:
        state, info = self.agent.learn(run_state.agent)
        return run_state._replace(
            agent=state, stats=self.monitor.after_update(self.agent, state, info, run_state.stats)
        )

    def log_episode(self, run_state: RunState) -> RunState:
        return run_state._replace(
            stats=self.monitor.log_episode(self.agent, run_state.agent, run_state.stats)
        )

    def measure(self, run_state: RunState) -> RunState:
        return run_state._replace(stats=self.monitor.measure(self.agent, run_state.agent, run_state.stats))

    def measure_gap(self, run_state: RunState) -> RunState:
        return run_state._replace(
            stats=self.monitor.measure_gap(self.agent, run_state.agent, run_state.stats)
        )

    def sample(self, run_state: RunState) -> RunState:
        return run_state._replace(sample=representation.sample(self.agent, run_state.agent))

    def look(self, run_state: RunState) -> dict[str, Tensor]:
        """Not a phase, as it changes nothing."""
        assert run_state.sample is not None
        return representation.measure(self.agent, run_state.agent, run_state.sample)

    def begin_evaluation(self, run_state: RunState) -> RunState:
        assert self.evaluator is not None
        return run_state._replace(evaluation=self.evaluator.begin(self.agent, run_state.agent))

    def evaluation_act(self, run_state: RunState) -> RunState:
        assert self.evaluator is not None
        assert run_state.evaluation is not None
        return run_state._replace(
            evaluation=self.evaluator.act(self.agent, run_state.agent, run_state.evaluation)
        )

    def evaluation_step(self, run_state: RunState) -> RunState:
        assert self.evaluator is not None
        assert run_state.evaluation is not None
        return run_state._replace(
            evaluation=self.evaluator.step(self.agent, run_state.agent, run_state.evaluation)
        )


INTERACT: Step = ("act", "collect")
MEASURE: Step = ("measure",)
# One step before a logged point, since logging tends to fall on the very steps that copy the target.
MEASURE_GAP: Step = ("measure_gap",)
SAMPLE: Step = ("sample",)
BEGIN_EVALUATION: Step = ("begin_evaluation",)
EVALUATION_STEP: Step = ("evaluation_act", "evaluation_step")


@dataclass(frozen=True)
class Timetable:
    """What all the runs of a batch do at each step. Steps before 0 generate offline data."""

    steps: int
    interacts: bool
    train_every: int
    updates_per_step: int
    offline_steps: int
    logs_episodes: bool
    log_every: int
    snapshots: int
    envs: int = 1  # a Step takes this many steps of the run, one in each environment
    prepares: bool = False  # a rollout, before the updates on it
    intervenes: bool = False  # before an update, if that is due

    @property
    def updates(self) -> int:
        """At most."""
        return self.steps // self.envs * self.envs // self.train_every * self.updates_per_step

    def step(self, learns: int) -> Step:
        """With so many turns of learning, of `updates_per_step` each."""
        update = (*("intervene",) * self.intervenes, "learn")
        learning = (*("prepare",) * self.prepares, *update * self.updates_per_step) * learns
        return ("tick", *INTERACT * self.interacts, *learning, *("log_episode",) * self.logs_episodes)

    def between(self, start: int, stop: int) -> list[Step]:
        """What is done after step `start`, up to and with `stop`."""
        envs, every, kinds = self.envs, self.train_every, functools.cache(self.step)
        ends = range((max(start, 0) // envs + 1) * envs, stop + 1, envs)
        offline = [INTERACT] * (min(stop, 0) - start)
        return offline + [kinds(end // every - (end - envs) // every) for end in ends]

    def rehearsal(self) -> list[Step]:
        """Each phase of training, once."""
        return [*[INTERACT] * bool(self.offline_steps), tuple(dict.fromkeys(self.step(learns=1)))]

    def phases(self) -> list[str]:
        offline = INTERACT * bool(self.offline_steps)
        return list(dict.fromkeys([*self.step(learns=1), *offline, *MEASURE, *MEASURE_GAP]))

    def log_points(self) -> list[int]:
        return [*range(0, self.steps, self.log_every), self.steps]

    def snapshot_points(self) -> set[int]:
        points, count = self.log_points(), self.snapshots
        return {points[-(-(len(points) - 1) * i // count)] for i in range(1, count + 1)}
