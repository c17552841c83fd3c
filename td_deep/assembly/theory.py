"""What exact theory knows about a condition."""

import functools
from typing import Any

import numpy as np
import torch

from td_deep import exact
from td_deep.agent.networks.linear import Linear, Tabular
from td_deep.agent.optimizers.methods import SGD
from td_deep.agent.optimizers.schedules import Constant, Decaying, PerState
from td_deep.agent.optimizers.targets import TargetSync
from td_deep.agent.replay.choices import NoReplay, UniformReplay
from td_deep.agent.rules.base import LinearForm, trusted_form
from td_deep.agent.rules.control import QLearning
from td_deep.agent.rules.prediction import LambdaReturn
from td_deep.agent.rules.traces import TrueOnline
from td_deep.assembly.sampling import Sampling, optimal_values, state_weights
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.core.model import Array, FiniteModel
from td_deep.exact.method import View
from td_deep.inputs.dataset import Dataset
from td_deep.metrics.monitor import Truth

MOST_WEIGHTS = 512  # beyond this, an eigenvalue problem per condition would outweigh the training


def why_no_theory(settings: Settings, task: Task) -> str | None:
    """Why the expected update of this condition is not a known map, linear at least in pieces."""
    if task.model is None:
        return "problem: exact theory needs a finite problem"
    if type(settings.network) not in (Tabular, Linear):
        return "network: exact theory needs tabular or linear"
    if settings.training.next_action != "rule":
        return "next_action: exact theory needs the rule's own"
    if type(settings.rule) is QLearning:
        if reason := _why_not_q_learning(settings, settings.rule, task.model):
            return reason
    elif trusted_form(settings.rule) is None:
        return "rule: exact theory needs q_learning, or a rule whose expected update is linear, such as td"
    if type(settings.optimizer) is not SGD or settings.optimizer.clip is not None:
        return "optimizer: exact theory needs sgd, without clipping"
    if type(settings.schedule) not in (Constant, Decaying, PerState):
        return "schedule: exact theory needs constant, decaying or per_state"
    if type(settings.target.sync()) is not TargetSync:
        return "target: exact theory needs none, hard or polyak"
    if settings.normalize.is_active or settings.intervention.is_active:
        return f"{'normalize' if settings.normalize.is_active else 'intervention'}: exact theory needs none"
    if settings.training.envs > 1:
        return "envs: exact theory needs one environment"
    if type(settings.replay) not in (NoReplay, UniformReplay):
        return "replay: exact theory needs none or uniform"
    return None


def _why_not_q_learning(settings: Settings, rule: QLearning, model: FiniteModel) -> str | None:
    fixed = model.behavior_policy is not None or model.state_weights is not None
    if not (fixed and settings.data.is_off_policy):
        return "data: exact theory of Q-learning needs off_policy, and a problem with a fixed behavior policy"
    if rule != QLearning() and (settings.target.sync() != TargetSync() or rule.n > 1 or rule.huber):
        return "rule: exact theory of Q-learning needs n=1, no Huber loss, and one network to pick and value"
    return None


def method_of(settings: Settings) -> exact.Method:
    rule, schedule, training = settings.rule, settings.schedule, settings.training
    sync = settings.target.sync()
    assert isinstance(sync, TargetSync)
    form = trusted_form(rule) or LinearForm("q_learning")
    view: View = "traces" if form.n is None else "n_step" if form.lam == 1 else "lambda_return"
    if isinstance(rule, TrueOnline | LambdaReturn):
        view = "dutch_traces" if isinstance(rule, TrueOnline) else "lambda_return"
    decay = {"power": schedule.power, "scale": schedule.scale} if type(schedule) is Decaying else {}
    return exact.Method(
        **form._asdict() | decay,
        gamma=training.gamma,
        lr=settings.optimizer.lr,
        ridge=settings.optimizer.ridge + settings.optimizer.weight_decay,
        period=sync.period,
        tau=sync.tau,
        tabular=isinstance(settings.network, Tabular),
        off_policy=settings.data.is_off_policy,
        ratios=getattr(settings.data, "importance_sampling", True),
        vanishing=isinstance(schedule, PerState) and schedule.power > 0,
        batch=None if settings.expected else training.batch_size or training.train_every,
        replayed=settings.draws_batches,
        view=view,
        updates=training.steps // training.train_every * training.updates_per_step,
    )


def predicted_columns(settings: Settings, task: Task) -> dict[str, Any]:
    """Theory's two columns of runs.csv."""
    model = task.model
    if model is not None and not (why_no_theory(settings, task) or isinstance(settings.schedule, PerState)):
        weights = model.states if isinstance(settings.network, Tabular) else model.features.shape[1]
        if weights <= MOST_WEIGHTS:
            found = exact.fate(model, method_of(settings))
            return {"predicted": found.word, "predicted_growth_rate": found.rate.value}
    return {"predicted": "unknown", "predicted_growth_rate": np.nan}


_state_values = functools.lru_cache(maxsize=256)(exact.state_values)


def true_values(settings: Settings, model: FiniteModel) -> Array:
    """[S, columns]: the target policy's values, or those of the best policy that the rule can reach."""
    rule, gamma = settings.rule, settings.training.gamma
    if not rule.control:
        return _state_values(model, gamma)[:, None]
    values = optimal_values(model, gamma, rule.limit_epsilon(settings.exploration.end))
    columns = rule.values(torch.zeros(rule.outputs(model.actions))).shape[-1]
    return values if columns == model.actions else values.max(1, keepdims=True)


def truth_of(settings: Settings, model: FiniteModel, sampling: Sampling, data: Dataset | None) -> Truth:
    values, live = true_values(settings, model), ~model.terminal
    weights = np.ones_like(values)
    if settings.training.error_weights == "updates" and data is not None:
        weights[:] = 0
        np.add.at(weights, (data.observations[:, 0].astype(int), data.actions * (values.shape[1] > 1)), 1)
    elif settings.training.error_weights == "updates":
        weights = weights * state_weights(model, sampling)[:, None]
        if sampling.policy is not None and values.shape[1] > 1:
            weights = weights * sampling.policy
    return Truth(
        torch.tensor(np.flatnonzero(live)),
        torch.tensor(values[live]),
        torch.tensor(weights[live] / weights[live].sum()),
    )
