"""The five suspects, and for each the config that is without it and otherwise the same."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from td_deep.agent.optimizers.targets import Hard, TargetSync
from td_deep.agent.policies.behavior import OnPolicy
from td_deep.agent.replay.choices import PrioritizedReplay, UniformReplay
from td_deep.assembly.bounds import horizon_of
from td_deep.tools.explain.pacing import Config, changed, in_smaller_steps, longer
from td_deep.tools.explain.subject import Subject
from td_deep.tools.explain.tally import OVERSHOOT

SHORTEST_LAG = 100  # updates, of a target that counts as slow
RECENT_STEPS = 200
SHORTEST_HORIZON = 100  # a discount with a shorter one would also cure much else


class Absent(Exception):
    """The run's settings rule the suspect out."""


class Untestable(Exception):
    """No trial removes this suspect alone."""


class Removal(NamedTuple):
    change: str  # in words
    config: Config
    rising_above: float = OVERSHOOT


class Case(NamedTuple):
    subject: Subject
    config: Config  # the subject's, for as many steps as the trials have
    has_every_action: bool  # in every state, as far as is known
    spare_runs: float  # how many times the run's own cost each seed of a trial can have cheaply


def _choice(name: str, kind: type, **settings: object) -> Config:
    return {"name": name, "_target_": f"{kind.__module__}.{kind.__name__}", **settings}


def step_size(case: Case) -> Iterator[Removal]:
    settings = case.subject.settings
    can_replay = settings.draws_batches and not settings.offline
    for times, share in ((10, "a tenth"), (100, "a hundredth")):
        if times <= max(10, case.spare_runs):
            config = in_smaller_steps(case.config, times, can_replay, settings.target.lags())
            yield Removal(f"{share} of the step size and {times} times the updates", config)


def unseen_actions(case: Case) -> Iterator[Removal]:
    subject, data = case.subject, case.subject.task.dataset
    if not subject.settings.rule.control:
        raise Absent("the rule bootstraps from states, not from actions")
    if case.config["next_action"] == "data":
        raise Absent("the run already bootstraps from the data's actions")
    if case.has_every_action:
        raise Absent("the data has every action in every state")
    if data is not None and data.truncated.mean() > 0.5:
        raise Untestable("most rows of the dataset are not followed by their next step")
    yield Removal("bootstraps from the action that the data took next", case.config | {"next_action": "data"})


def state_weighting(case: Case) -> Iterator[Removal]:
    subject = case.subject
    settings, config, control = subject.settings, case.config, subject.settings.rule.control
    if settings.network.is_table:
        raise Absent("a table's states share no weights")
    on_policy = config | {"data": _choice("on_policy", OnPolicy)}
    follows_another = settings.data.is_off_policy and subject.sampling.policy is not None
    if settings.offline:
        yield _without_fixed_data(case, on_policy)
    elif follows_another and control and settings.expected:
        sampled = on_policy | {"updates": "sampled"}  # a learned policy has no expected update
        yield Removal("states sampled as its own policy visits them", sampled)
    elif isinstance(settings.replay, PrioritizedReplay) and settings.replay.exponent > 0:
        words = (
            "on-policy states, replayed without priorities" if follows_another else "no priorities in replay"
        )
        yield Removal(words, changed(on_policy, "replay", exponent=0.0))
    elif follows_another:
        yield Removal("states weighted as its own policy visits them", on_policy)
    elif control and isinstance(settings.replay, UniformReplay):
        recent = max(RECENT_STEPS, 4 * settings.rule.span() * settings.training.envs)
        if min(settings.replay.capacity, config["steps"]) <= recent:
            raise Absent("its replay holds only its own latest steps")
        yield Removal(f"replay of only the last {recent:,} steps", changed(config, "replay", capacity=recent))
    else:
        raise Absent("states come as its own policy visits them")


def _without_fixed_data(case: Case, on_policy: Config) -> Removal:
    subject = case.subject
    if subject.settings.rule.control and not case.has_every_action:
        raise Untestable("other data would also bring the actions that this data lacks")
    if not subject.task.environment.steppable:
        raise Untestable("there is no simulator to give other data")
    fresh = {"replay": _choice("uniform", UniformReplay), "batch_size": on_policy["batch_size"] or 32}
    return Removal("fresh steps of its own policy in place of the fixed data", on_policy | fresh)


def moving_target(case: Case) -> Iterator[Removal]:
    """A slower target also slows the learning, so the run gets longer, and its values must level off."""
    sync = case.subject.settings.target.sync()
    lag = sync.period / sync.tau if isinstance(sync, TargetSync) else SHORTEST_LAG
    first = max(SHORTEST_LAG, round(10 * lag))
    for period in (first, 10 * first)[: 1 + (case.spare_runs >= 100)]:
        least = 10 if lag >= 10 else 3
        times = int(min(period / lag, max(least, case.spare_runs)))
        config = longer(case.config, times) | {"target": _choice("hard", Hard, period=period)}
        yield Removal(f"a target held for {period:,} updates, in {times:,} times the steps", config, 0.0)


def bounded_discount(subject: Subject) -> float:
    """Its horizon is an episode's length, so that the bound on the values stays where it was."""
    return round(1 - 1 / max(horizon_of(subject.settings, subject.task), SHORTEST_HORIZON), 8)


def unbounded_returns(case: Case) -> Iterator[Removal]:
    subject, settings = case.subject, case.subject.settings
    if settings.training.gamma < 1:
        raise Absent("the discount is below 1")
    if settings.rule.average_reward_horizon() is not None:
        raise Untestable("a rule of average reward takes no discount")
    # Data that is fixed, or left uncorrected, may lack the endings that the problem's own values count on.
    is_faithful = not settings.offline and (subject.sampling.corrected or not subject.sampling.off_policy)
    if subject.blueprint.run.monitor.truth is not None and is_faithful and not settings.rule.control:
        raise Absent("the true values are known, and finite")
    gamma = bounded_discount(subject)
    yield Removal(f"a discount of {gamma}", case.config | {"gamma": gamma})


def policy_takes_every_action(subject: Subject) -> bool:
    """On a finite problem, with fresh steps of a fixed policy."""
    model, policy = subject.task.model, subject.sampling.policy
    if model is None or policy is None or subject.settings.offline:
        return False
    return bool(np.all(policy[~model.terminal] > 0))


SUSPECTS: dict[str, Callable[[Case], Iterator[Removal]]] = {
    each.__name__: each
    for each in (step_size, unseen_actions, state_weighting, moving_target, unbounded_returns)
}
