"""The diagnostics that cost too much to take at every logged point. None of them changes a run."""

import functools

import numpy as np
import torch

from td_deep.assembly.task import Task
from td_deep.core.model import Array
from td_deep.core.trees import tree_map
from td_deep.diagnostics import offline, representation
from td_deep.population.engine import Leaves
from td_deep.population.phases import BEGIN_TRIAL, PLAY, Run, Whole
from td_deep.results.packs import TAKEN
from td_deep.training import interrupts, memory
from td_deep.training.session import Session

PLAY_STEPS = 100  # between looks at whether an evaluation is over
FEW_RUNS = 2  # looking at runs one by one costs about 16 times as much each as looking at all


def near_a_crossing(peak_ratios: list[Array], factors: Array) -> Array:
    """The runs that have passed the threshold, or its square root, in the last two intervals of logging."""
    earlier, now = peak_ratios[-3:][0], peak_ratios[-1]
    return np.any([(earlier <= level) & (level < now) for level in (factors**0.5, factors)], axis=0)


def take_snapshot(session: Session, taken: Array, is_last: bool) -> Leaves:
    """Of the runs that `taken` marks. The others get NaN."""
    metrics = _evaluate(session, taken) | _on_held_out_data(session)
    if is_last:
        metrics |= _fitted_q(session)
    if session.run.agent.network.deep:
        metrics |= _look_inside(session, taken)
    if not metrics:
        return {}
    mask = torch.tensor(taken)
    if not taken.all():
        metrics = {
            name: torch.where(mask.view(-1, *[1] * (values.ndim - 1)), values.cpu(), torch.nan)
            for name, values in metrics.items()
        }
    return metrics | {TAKEN: mask}


def _look_inside(session: Session, taken: Array) -> Leaves:
    if taken.all() or taken.sum() > FEW_RUNS + len(taken) // 16:
        return representation.snapshot(session.engine)
    found = representation.snapshot(session.engine, np.flatnonzero(taken).tolist())
    return {name: values[(taken.cumsum() - 1).clip(0)] for name, values in found.items()}


def _evaluate(session: Session, taken: Array) -> Leaves:
    evaluator, trial = session.run.evaluator, session.views.trial
    if evaluator is None or trial is None:
        return {}
    session.take([BEGIN_TRIAL])
    trial.episode.number[torch.tensor(~taken)] = evaluator.episodes  # as if they had played them all
    for _ in range(0, evaluator.episodes * evaluator.cap, PLAY_STEPS):
        if not evaluator.is_running(trial).any():
            break
        with interrupts.held():
            session.take([PLAY] * PLAY_STEPS)
    return evaluator.metrics(trial)


def _on_held_out_data(session: Session) -> Leaves:
    first = session.pack.first
    if (data := first.task.held_out) is None:
        return {}
    rows = tree_map(
        lambda field: field.to(session.engine.device),
        offline.Rows.of(data, first.task.observation, first.task.dtype),
    )

    def error(run: Run, whole: Whole) -> Leaves:
        return {"held_out_td_error": offline.mean_td_error(run.agent, whole.state, rows)}

    return session.engine.inspect(error, len(rows.reward) * memory.activation_bytes(first))


def _fitted_q(session: Session) -> Leaves:
    first = session.pack.first
    if first.task.environment.steppable or not first.settings.rule.control:
        return {}
    fitted = _fitted_q_of(first.task)
    asked = fitted.asked.to(session.engine.device)

    def greedy(run: Run, whole: Whole) -> Leaves:
        return {"actions": run.agent.greedy(whole.state, asked)}

    actions = session.engine.inspect(greedy, len(asked) * memory.activation_bytes(first))["actions"]
    has_policy = (session.views.watch.track.magnitude < torch.inf).tolist()
    longest = first.task.environment.time_limit or 1
    values = [
        fitted.value(chosen, blueprint.settings.training.gamma, longest) if finite else np.nan
        for chosen, finite, (blueprint, _) in zip(
            actions.numpy(force=True), has_policy, session.pack.members, strict=True
        )
    ]
    return {"fitted_q_value": torch.tensor(values)}


@functools.lru_cache(maxsize=1)
def _fitted_q_of(task: Task) -> offline.FittedQ:
    assert task.dataset is not None
    numbered = getattr(task.environment, "states", None) is not None
    return offline.FittedQ.of(task.dataset, task.observation, task.dtype, numbered)
