"""Connect checked components into a run and its timetable."""

from dataclasses import replace

import torch

from td_deep.agent.actor import Actor, VectorActor
from td_deep.agent.interventions.base import Intervention
from td_deep.agent.normalizers.base import Normalizer
from td_deep.agent.policies.behavior import Behavior, Correction, FixedPolicy, NoisyExpert, UniformActions
from td_deep.agent.step import Agent
from td_deep.assembly.expectation import expected_source
from td_deep.assembly.monitoring import monitor_for
from td_deep.assembly.networks import Networks
from td_deep.assembly.sampling import Sampling, state_weights
from td_deep.assembly.settings import Settings
from td_deep.assembly.sources import sampled_source
from td_deep.assembly.task import Task
from td_deep.core.actions import Box
from td_deep.core.trees import tensorize
from td_deep.engines.phases import Run, Timetable
from td_deep.metrics.evaluation import Evaluator
from td_deep.problems.simulator import Simulator

DEFAULT_POINTS = 100
UPDATES_PER_SNAPSHOT, MOST_SNAPSHOTS = 2500, 20


def wire(settings: Settings, task: Task, sampling: Sampling, networks: Networks) -> tuple[Run, Timetable]:
    timetable = _timetable(settings, task)
    # First, since it refuses values that do not exist.
    monitor = monitor_for(settings, task, sampling, timetable, networks.hidden_size > 0)
    evaluator = _evaluator(settings, task, timetable, networks.hidden_size)
    run = Run(agent_for(settings, task, sampling, networks), monitor, evaluator)
    return tensorize(run, settings.dtype), timetable


def agent_for(settings: Settings, task: Task, sampling: Sampling, networks: Networks) -> Agent:
    model, environment, rule, dtype = task.model, task.environment, settings.rule, settings.dtype
    if settings.expected:
        source, rule = expected_source(settings, task, sampling)
    else:
        source = sampled_source(settings, task, sampling, networks.hidden_size > 0)
    if sampling.drawn and model is not None and isinstance(environment, Simulator):
        # Each episode starts at a drawn state, and lasts no longer than one return needs.
        start = torch.tensor(state_weights(model, sampling).cumsum(), dtype=dtype)
        environment = replace(environment, start=start, time_limit=torch.tensor(rule.span()))
    envs, space = settings.training.envs, environment.actions
    behavior: Behavior | None = None
    if sampling.policy is not None and isinstance(space, Box):
        behavior = UniformActions((envs, space.size) if envs > 1 else (space.size,))
    elif sampling.policy is not None:
        behavior = FixedPolicy(torch.tensor(sampling.policy, dtype=dtype))
    elif settings.offline:
        behavior = NoisyExpert(settings.offline.epsilon)
    correction = None
    if model is not None and model.actions > 1 and not rule.control and not settings.expected:
        correction = Correction(torch.tensor(model.target_policy, dtype=dtype), sampling.corrected)
    marked_states = model.states if model and rule.marks_first_visits() else 0
    return Agent(
        actor=(VectorActor if envs > 1 else Actor)(environment, marked_states, envs, networks.hidden_size),
        network=networks.values,
        extras=networks.extras,
        rule=rule,
        source=source,
        behavior=behavior,
        correction=correction,
        exploration=settings.exploration,
        optimizer=settings.optimizer,
        schedule=settings.schedule,
        target=settings.target.sync(),
        normalizer=settings.normalize if settings.normalize.is_active else Normalizer(),
        intervention=settings.intervention if isinstance(settings.intervention, Intervention) else None,
        gamma=settings.training.gamma,
    )


def _timetable(settings: Settings, task: Task) -> Timetable:
    training, diagnostics, offline = settings.training, settings.diagnostics, settings.offline
    rhythm = settings.replay.rhythm(training.envs)
    train_every, updates_per_step = rhythm or (training.train_every, training.updates_per_step)
    updates = training.steps // train_every * updates_per_step
    snapshots = min(max(updates // UPDATES_PER_SNAPSHOT, 1), MOST_SNAPSHOTS)
    return Timetable(
        steps=training.steps,
        interacts=not (settings.expected or offline),
        train_every=train_every,
        updates_per_step=updates_per_step,
        offline_steps=offline.size if offline and task.dataset is None else 0,
        logs_episodes=training.episodes is not None,
        log_every=diagnostics.log_every or -(-training.steps // DEFAULT_POINTS),
        snapshots=snapshots if diagnostics.snapshots is None else diagnostics.snapshots,
        envs=training.envs,
        prepares=rhythm is not None,
        intervenes=settings.intervention.is_active,
    )


def _evaluator(settings: Settings, task: Task, timetable: Timetable, hidden_size: int) -> Evaluator | None:
    diagnostics, environment = settings.diagnostics, task.environment
    wanted = settings.rule.control and timetable.snapshots and diagnostics.evaluation_episodes
    if not wanted or not environment.steppable:
        return None
    cap = min(diagnostics.evaluation_cap, int(environment.time_limit or diagnostics.evaluation_cap))
    return Evaluator(Actor(environment, hidden_size=hidden_size), diagnostics.evaluation_episodes, cap)
