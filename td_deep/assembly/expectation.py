"""What `updates=expected` trains on. It is always the rule's own `update` that runs."""

from td_deep.agent.replay.base import Source
from td_deep.agent.replay.expected import Expected, Paths
from td_deep.agent.rules.base import Rule
from td_deep.agent.rules.expected_traces import ExpectedTraces
from td_deep.agent.rules.prediction import TD, LambdaReturn, MonteCarlo
from td_deep.agent.rules.traces import Traces, TrueOnline
from td_deep.assembly.sampling import Sampling, state_weights
from td_deep.assembly.settings import Settings
from td_deep.assembly.task import Task
from td_deep.core.errors import InputError

MOST_STEPS = 100_000  # in all the paths that an update reads
FEW_STEPS = 2000  # past these, a return that is linear in its steps is summed beforehand


def expected_source(settings: Settings, task: Task, sampling: Sampling) -> tuple[Source, Rule]:
    model, rule, gamma, dtype = task.model, settings.rule, settings.training.gamma, settings.dtype
    assert model is not None
    assert sampling.policy is not None
    weights = state_weights(model, sampling)
    learned = model.target_policy if sampling.corrected else sampling.policy
    paths = Paths(model, weights, sampling.policy, learned, gamma)
    if isinstance(rule, TrueOnline):
        raise InputError(
            "updates: dutch traces are not linear in their past, so they have no expected update; "
            "use updates=sampled"
        )
    if isinstance(rule, Traces):
        return ExpectedTraces.around(rule, paths, dtype)
    form = rule.linear_form() if type(rule) in (TD, MonteCarlo, LambdaReturn) else None
    if form is not None:
        # These weigh each step by its ratio, so a path that the learned policy never takes adds nothing.
        paths = paths._replace(acting=learned)
    source = Expected.every_path(paths, rule.span(), dtype, MOST_STEPS if form is None else FEW_STEPS)
    if source is not None:
        return source, rule
    if form is None:
        raise InputError(
            f"updates: an expected update would read over {MOST_STEPS:,} steps, along every path of "
            f"{rule.span():,}; lower rule.n, or use updates=sampled"
        )
    return Expected.long_steps(paths, form.n, form.lam, dtype), rule
