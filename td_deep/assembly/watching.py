"""Set up what watches a run, and the bound that its values are held against."""

from td_deep.assembly.sampling import Sampling
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.assembly.theory import truth_of
from td_deep.diagnostics.monitor import Monitor
from td_deep.population.phases import Timetable
from td_deep.problems.hosted import Hosted


def monitor_for(settings: Settings, task: Task, sampling: Sampling, timetable: Timetable) -> Monitor:
    training, environment = settings.training, task.environment
    horizon = 1 / (1 - training.gamma) if training.gamma < 1 else float(environment.time_limit or 0)
    truth, followed = None, False
    if task.model is None:
        allowed = environment.max_reward * horizon
    else:
        truth = truth_of(settings, task.model, sampling, task.dataset)
        allowed = float(truth.values.abs().max())
        # Where looking at every state would cost far more than the update, the batch stands in.
        followed = len(truth.states) <= (32 if settings.network.deep else 128)
    rewards_unknown = isinstance(environment, Hosted) and truth is None and not environment.max_reward
    return Monitor(
        truth=truth,
        allowed=allowed,
        horizon=horizon if rewards_unknown else None,
        factor=training.divergence_factor,
        steps=training.steps,
        episodes=training.episodes,
        follows_every_state=followed,
        has_returns=timetable.interacts and not sampling.drawn,
    )
