"""Refuse combinations of settings that have no meaning."""

import numpy as np

from td_deep.assembly.sampling import Sampling
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.core.errors import InputError
from td_deep.experience.choices import NoReplay
from td_deep.networks.linear import Linear, Tabular
from td_deep.optimizers.methods import SGD
from td_deep.optimizers.schedules import Constant, PerState
from td_deep.optimizers.targets import TargetSync
from td_deep.rules.base import Setup

MOST_POINTS = 100_000  # logged per run

require = Setup.require


def check_combination(settings: Settings, task: Task) -> None:
    training, model, online = settings.training, task.model, isinstance(settings.replay, NoReplay)
    if settings.expected:
        require(model is not None, "updates: expected updates need a finite problem")
        require(online, "replay: expected updates use every transition, so replay=none")
    if settings.expected or settings.offline:
        without_episodes = "with expected updates or offline data, one step is one update"
        require(training.episodes is None, f"episodes: {without_episodes}; set steps alone")
        require(training.train_every == 1, f"train_every: {without_episodes}")
    elif online:
        require(
            training.updates_per_step == 1, "updates_per_step: without replay a step is learned from once"
        )
    require(
        training.train_every <= training.steps, "train_every: is more than steps, so nothing would be learned"
    )
    require(settings.draws_batches == (training.batch_size is not None), "batch_size: needs a value")
    if isinstance(settings.schedule, PerState):
        require(isinstance(settings.network, Tabular), "schedule: step sizes per state need network=tabular")
        require(
            settings.rule.outputs(task.environment.actions) in (1, task.environment.actions),
            "schedule: step sizes per state need a rule with one table entry per state or per action",
        )
    if training.gamma == 1 and task.dataset is not None:
        require(
            bool(task.dataset.terminated.any()),
            f"{task.dataset.source}: gamma=1, but no row is terminated: set gamma below 1",
        )
    if training.gamma == 1 and model is None:
        require(
            task.environment.time_limit is not None,
            "gamma: at 1, values have no bound unless episodes have one: set problem.time_limit",
        )
    if model is not None and not model.terminal.any() and model.time_limit is None and not settings.expected:
        span = settings.rule.span()
        require(
            span <= (settings.offline.size if settings.offline else training.steps)
            or task.dataset is not None,
            f"rule.n: episodes here never end, and a return of {span:,} steps outlasts the run",
        )
    points = training.steps // (settings.diagnostics.log_every or training.steps)
    require(
        points <= MOST_POINTS, f"diagnostics.log_every: would log more than {MOST_POINTS:,} points per run"
    )


def check_rule(settings: Settings, task: Task, sampling: Sampling, linear_head: bool) -> None:
    model, optimizer = task.model, settings.optimizer
    tabular, linear = isinstance(settings.network, Tabular), isinstance(settings.network, Linear)
    plain = optimizer.clip is None and optimizer.ridge == optimizer.weight_decay == 0
    setup = Setup(
        finite=model is not None,
        linear=tabular or linear,
        binary_features=tabular
        or (linear and model is not None and bool(np.isin(model.features, (0, 1)).all())),
        linear_head=linear_head,
        expected=settings.expected,
        replayed=not isinstance(settings.replay, NoReplay),
        one_at_a_time=settings.training.train_every == 1,
        drawn_states=sampling.drawn,
        off_policy=sampling.off_policy,
        action_probabilities=task.dataset is None or task.dataset.probabilities is not None,
        target_network=settings.target.sync() != TargetSync(),
        plain_sgd=plain and isinstance(optimizer, SGD) and type(settings.schedule) is Constant,
    )
    try:
        settings.rule.check(setup)
    except InputError as error:
        raise InputError(f"rule: {type(settings.rule).__name__} does not apply: {error}") from None
    data = task.dataset
    if sampling.corrected and data is not None and data.probabilities is None and sampling.policy is not None:
        impossible = sampling.policy[data.observations[:, 0].astype(int), data.actions] == 0
        require(
            not impossible.any(),
            f"{data.source}: row {data.rows[impossible.argmax()]}: "
            "the behavior policy never takes this action",
        )
