"""Refuse combinations of settings that have no meaning."""

import numpy as np

from td_deep.agent.interventions.base import Intervention
from td_deep.agent.optimizers.schedules import Constant
from td_deep.agent.replay.base import Source
from td_deep.agent.rules.base import Setup
from td_deep.agent.rules.data_actions import DataActions
from td_deep.agent.rules.traces import Traces
from td_deep.assembly.modules import is_foreign
from td_deep.assembly.networks import Networks
from td_deep.assembly.sampling import Sampling
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.core.actions import Box, size_of
from td_deep.core.errors import InputError

MOST_POINTS = 100_000  # logged per run

require = Setup.require


def check_combination(settings: Settings, task: Task) -> None:
    training, model, online = settings.training, task.model, settings.replay.in_order
    _check_actions(settings, task)
    _check_envs(settings)
    _check_normalizer(settings, task)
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
    if settings.schedule.per_entry:
        actions = size_of(task.environment.actions)
        require(settings.network.is_table, "schedule: step sizes per state need network=tabular")
        require(
            settings.rule.outputs(actions) in (1, actions) and not settings.rule.extra_networks(actions),
            "schedule: step sizes per state need a rule with one table entry per state or per action",
        )
    undiscounted = training.gamma == 1 and settings.rule.average_reward_horizon() is None
    if undiscounted and task.dataset is not None:
        require(
            bool(task.dataset.terminated.any()),
            f"{task.dataset.source}: gamma=1, but no row is terminated: set gamma below 1",
        )
    if undiscounted and model is None:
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


def _check_actions(settings: Settings, task: Task) -> None:
    rule, name = settings.rule, type(settings.rule).__name__
    if settings.training.next_action == "data":
        require(rule.control, "next_action: a prediction rule bootstraps from states, not from actions")
        require(
            not (settings.expected and isinstance(rule, Traces)),
            "next_action: with traces, it needs updates=sampled",
        )
    if isinstance(task.environment.actions, Box):
        require(
            rule.continuous or not rule.control,
            f"rule: {name} is for discrete actions, and these are continuous; use td3, sac or crossq",
        )
    else:
        require(not rule.continuous, f"rule: {name} is for continuous actions, and these are discrete")


def _check_envs(settings: Settings) -> None:
    training, rule = settings.training, settings.rule
    if settings.replay.rhythm(training.envs) is not None:
        for key in ("train_every", "updates_per_step"):
            require(getattr(training, key) == 1, f"{key}: with rollouts, replay's own settings decide this")
        require(training.episodes is None, "episodes: rollouts do not end with episodes; set steps alone")
    if training.envs > 1:
        require(
            training.envs <= training.steps, "envs: is more than steps, which counts those of all of them"
        )
        require(training.episodes is None, "episodes: needs envs=1, since several episodes run at once")
        require(not rule.marks_first_visits(), "envs: first visits are marked with envs=1 only")


def _check_normalizer(settings: Settings, task: Task) -> None:
    normalize = settings.normalize
    if not normalize.is_active:
        require(
            not is_foreign(type(normalize)),
            "normalize: would do nothing; set normalize.observations=true or normalize.rewards=true",
        )
        return
    require(
        not settings.expected and task.dataset is None,
        "normalize: its statistics are of the steps that a run takes, and with expected updates or a dataset "
        "it takes none",
    )
    require(
        not (normalize.observations and settings.network.reads_state_index),
        "normalize.observations: a table reads the number of a state, which cannot be normalized",
    )


def check_networks(settings: Settings, task: Task, networks: Networks) -> None:
    require(
        not networks.hidden_size or not (settings.expected or task.dataset is not None),
        "network: a recurrent one learns from steps that the run took itself, with the states that it had "
        "then, so not from expected updates or a dataset",
    )
    if isinstance(settings.intervention, Intervention):
        settings.intervention.check(networks.values.call.layers)


def check_source(settings: Settings, networks: Networks, source: Source) -> None:
    if any(function.call.mixes_rows for function in networks.functions):
        require(
            source.batch_shape()[0] > 1 and not settings.expected,
            "network: it mixes a batch's rows (BatchNorm?), so it needs sampled batches of two or more, "
            "such as replay=uniform gives",
        )


def check_rule(
    settings: Settings, task: Task, sampling: Sampling, linear_head: bool, features: bool = False
) -> None:
    model, training, linear = task.model, settings.training, settings.network.linear
    require(
        settings.training.envs == 1 or not sampling.drawn or settings.rule.span() == 1,
        "envs: here states are drawn by weights, so several environments need a one-step rule",
    )
    setup = Setup(
        finite=model is not None,
        linear=linear,
        binary_features=settings.network.is_table
        or (linear and model is not None and bool(np.isin(model.features, (0, 1)).all())),
        linear_head=linear_head,
        expected=settings.expected,
        replayed=not settings.replay.in_order,
        one_at_a_time=training.train_every == training.envs == 1,
        drawn_states=sampling.drawn,
        off_policy=sampling.off_policy,
        action_probabilities=task.dataset is None or task.dataset.probabilities is not None,
        target_network=settings.target.lags(),
        plain_sgd=settings.optimizer.is_plain() and type(settings.schedule) is Constant,
        rollouts=settings.replay.rhythm(training.envs) is not None,
        features=features,
    )
    try:
        settings.rule.check_all(setup)
    except InputError as error:
        name = f"rule: {type(settings.rule).__name__}"
        if isinstance(settings.rule, DataActions):
            name = f"next_action: with data, {type(settings.rule.rule).__name__}"
        raise InputError(f"{name} does not apply: {error}") from None
    data = task.dataset
    if sampling.corrected and data is not None and data.probabilities is None and sampling.policy is not None:
        impossible = sampling.policy[data.observations[:, 0].astype(int), data.actions] == 0
        require(
            not impossible.any(),
            f"{data.source}: row {data.rows[impossible.argmax()]}: "
            "the behavior policy never takes this action",
        )
