"""Put a condition together. What conditions have in common is built once."""

import contextlib
import functools
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor

from td_deep.agent.policies.exploration import Exploration
from td_deep.agent.replay.choices import Replay
from td_deep.agent.rules.base import Rule
from td_deep.agent.rules.data_actions import ContinuousDataActions, DataActions
from td_deep.agent.step import Agent, AgentState
from td_deep.assembly import identity, loading, monitoring
from td_deep.assembly.bounds import scope_of
from td_deep.assembly.cautions import cautions
from td_deep.assembly.checks import check_combination, check_networks, check_rule, check_source
from td_deep.assembly.computation import Hasher
from td_deep.assembly.networks import InitialWeights, Networks, build_networks, once_in
from td_deep.assembly.outside import is_own_environment
from td_deep.assembly.own_code import own_parts, source_files
from td_deep.assembly.rehearsal import rehearse
from td_deep.assembly.sampling import choose_sampling
from td_deep.assembly.settings import GROUPS, Diagnostics, Settings, Training
from td_deep.assembly.task import Task, prepare_task, task_key
from td_deep.assembly.wiring import wire
from td_deep.core.errors import InputError
from td_deep.core.random import Random
from td_deep.core.trees import skeleton
from td_deep.engines.phases import Run, Timetable
from td_deep.metrics.verdicts import Trust
from td_deep.results.formats import current_config
from td_deep.results.records import Condition

SECTIONS: dict[str, Any] = {"exploration": Exploration, "diagnostics": Diagnostics}


@dataclass(frozen=True, eq=False)
class Blueprint:
    """A condition, ready to train with any seed."""

    condition: Condition
    settings: Settings
    task: Task
    run: Run
    timetable: Timetable
    weights: InitialWeights
    deterministic: bool
    trust: Trust
    notes: list[str]
    computation: Callable[[], str]  # a hash, which takes a moment the first time
    has_own_parts: bool  # that are traced with the step
    own_metrics: tuple[str, ...]  # that it logs beside td_deep's
    metrics_hash: Callable[[], str]  # of what the functions of `diagnostics.metrics` compute
    parent: "Blueprint | None" = None  # of a branch


def _rule_for(settings: Settings, task: Task) -> Rule:
    scope = scope_of(settings, task)
    rule = settings.rule.for_problem(scope)
    if settings.training.next_action == "rule":
        return rule
    return (ContinuousDataActions if rule.continuous else DataActions)(rule, scope.actions)


class Assembler:
    def __init__(self) -> None:
        self.once = once_in({})
        self._hasher, self._source_files = Hasher(), functools.cache(source_files)
        self._rehearsed: set[Hashable] = set()
        self._own_metrics: dict[Hashable, monitoring.OwnMetrics] = {}

    def read(self, config: Mapping[str, Any]) -> tuple[Settings, Task, list[str]]:
        """Checked settings, with those that have no effect set aside; their task; and notes for the user."""
        config = current_config(config)
        parts = {
            group: self.once(
                (group, config.get(group)),
                functools.partial(loading.component, group, config.get(group), kinds),
            )
            for group, kinds in GROUPS.items()
        }
        for name, kind in SECTIONS.items():
            if not isinstance(config.get(name) or {}, Mapping):
                raise InputError(
                    f"{name}: is a section; set its keys, such as {name}.{loading.settable(kind)[0]}"
                )
            parts[name] = loading.validated(kind, config.get(name) or {}, f"{name}.")
        training = loading.validated(
            Training, {k: v for k, v in config.items() if k not in parts and k != "variant"}
        )
        settings = Settings(training=training, **parts)
        task = self.once(task_key(settings), lambda: prepare_task(settings))
        notes = list(task.notes)
        if task.model is not None and task.model.gamma not in (None, training.gamma):
            training = replace(training, gamma=task.model.gamma)
            notes.append(f"gamma is {task.model.gamma}, as the problem's file says.")
        if settings.rule.average_reward_horizon() is not None and training.gamma != 1:
            training = replace(training, gamma=1.0)
            notes.append("gamma is 1, since the rule is one of average reward.")
        if settings.expected or settings.offline:
            training = replace(training, envs=1)
        if not settings.draws_batches:
            training = replace(training, batch_size=None)
        exploration = settings.exploration if settings.rule.control else Exploration()
        normalize = settings.normalize
        if not (normalize.is_active or own_parts(normalize)):
            normalize = type(normalize)()
        return replace(settings, training=training, exploration=exploration, normalize=normalize), task, notes

    def build(self, config: Mapping[str, Any]) -> Blueprint:
        config = current_config(config)
        written, task, notes = self.read(config)
        check_combination(written, task)
        settings = replace(written, rule=_rule_for(written, task))
        sampling = choose_sampling(settings, task)
        networks, weights = self.network(settings, task)
        check_rule(settings, task, sampling, bool(networks.values.head), networks.values.has_features)
        check_networks(settings, task, networks)
        if not (networks.hidden_size or own_parts(written.replay)):  # these have no effect then
            written = replace(written, replay=replace(written.replay, burn_in=0, unroll=Replay.unroll))
        run, timetable = wire(settings, task, sampling, networks)
        check_source(settings, networks, run.agent.source)
        parts = own_parts(settings)
        traced = (*parts, *run.monitor.functions)
        sources = dict(self._source_files(traced, task))
        if traced and (kind := skeleton(run)) not in self._rehearsed:
            rehearse(run, timetable, weights, traced)
            self._rehearsed.add(kind)
        resolved = self._resolved(config, written, sources)
        agent = run.agent
        owners = skeleton(
            (agent.rule, agent.optimizer, agent.normalizer, agent.intervention, run.monitor.functions)
        )
        if owners not in self._own_metrics:
            self._own_metrics[owners] = monitoring.own_metrics(run, *weights(0), resolved)
        run = monitoring.logging_also(run, self._own_metrics[owners].of_updates)

        def usually_wired() -> Run:
            training = replace(settings.training, episodes=settings.training.episodes and 1)
            usual = replace(settings, training=training, diagnostics=Diagnostics())
            return monitoring.logging_also(wire(usual, task, sampling, networks)[0], run.monitor.rule_metrics)

        name = None if parts or is_own_environment(task) else identity.condition_id(resolved, sources)
        computation = functools.cache(
            lambda: self._hasher.of((settings, task, run, timetable, weights(0)), usually_wired, name)
        )
        if name is None:
            sources[identity.COMPUTATION] = computation()
        fixed_data = settings.expected or (task.dataset is not None and not settings.draws_batches)
        return Blueprint(
            condition=Condition(name or identity.condition_id(resolved, sources), resolved, sources),
            settings=settings,
            task=task,
            run=run,
            timetable=timetable,
            weights=weights,
            deterministic=fixed_data and not networks.seeded and not self._draws(agent, weights),
            trust=monitoring.trust_in(settings, task, sampling),
            notes=notes + cautions(settings, task, run, weights, self.once),
            computation=computation,
            has_own_parts=bool(traced),
            own_metrics=sum(self._own_metrics[owners], ()),
            metrics_hash=functools.cache(lambda: self._hasher.of_metrics(run, timetable, weights(0))),
        )

    def network(self, settings: Settings, task: Task) -> tuple[Networks, InitialWeights]:
        return build_networks(settings, task, self.once)

    def _draws(self, agent: Agent, weights: InitialWeights) -> bool:
        """Whether an update takes from the rule's random streams, found by one that is thrown away."""

        def tried() -> bool:
            asked = []

            class Listening(Agent):
                def random(self, state: AgentState, purpose: str, counter: Tensor) -> Random:
                    asked.append(purpose)
                    return super().random(state, purpose, counter)

            listening = Listening(**vars(agent))
            with contextlib.suppress(Exception):  # it comes again in training, and is then the runs' verdict
                listening.learn(listening.init(torch.tensor(0), *weights(0)))
            return asked != ["replay"] or agent.intervention is not None

        return self.once(("draws", skeleton((agent.rule, agent.optimizer, agent.intervention))), tried)

    def _resolved(
        self, config: Mapping[str, Any], settings: Settings, sources: dict[str, str]
    ) -> dict[str, Any]:
        """Every setting as plain data. The hashes of data files are added to `sources`."""
        resolved: dict[str, Any] = {"variant": config.get("variant")}
        for group in GROUPS:
            part = getattr(settings, group)
            names = {
                "name": config[group].get("name", type(part).__name__),
                "_target_": config[group]["_target_"],
            }
            resolved[group] = names | loading.as_data(part)
        resolved |= loading.as_data(settings.training)
        resolved |= {name: loading.as_data(getattr(settings, name)) for name in SECTIONS}
        for group, key in identity.DATA_KEYS:
            if isinstance(path := resolved[group].get(key), str):
                sources[f"data:{path}"] = self.once(
                    ("data", path), functools.partial(identity.data_hash, path)
                )
        return resolved
