"""The diagnostics that cost too much to take at every logged point. None of them changes a run."""

from dataclasses import replace

from td_deep.diagnostics import representation
from td_deep.population.engine import Leaves
from td_deep.population.phases import BEGIN_TRIAL, PLAY, Run, Whole
from td_deep.training import interrupts, routes
from td_deep.training.session import Session

PLAY_STEPS = 100  # between looks at whether an evaluation is over


def take_snapshot(session: Session) -> Leaves:
    metrics = _evaluate(session)
    agent = session.run.agent
    if agent.network.deep:

        def look_inside(run: Run, whole: Whole) -> Leaves:
            """Through the plain module: the fused kernels have no gradient per sample."""
            network = replace(run.agent.network, call=agent.network.call)
            return representation.look_inside(replace(run.agent, network=network), whole.state)

        gradients = 3 * representation.KERNEL_SAMPLES * routes.weight_count(session.pack.first)
        metrics |= representation.summarize(
            session.engine.inspect(look_inside, gradients * agent.gamma.itemsize)
        )
    return metrics


def _evaluate(session: Session) -> Leaves:
    evaluator, trial = session.run.evaluator, session.views.trial
    if evaluator is None or trial is None:
        return {}
    session.take([BEGIN_TRIAL])
    for _ in range(0, evaluator.episodes * evaluator.cap, PLAY_STEPS):
        if not evaluator.is_running(trial).any():
            break
        with interrupts.held():
            session.take([PLAY] * PLAY_STEPS)
    return evaluator.metrics(trial)
