"""Put a condition together. What conditions have in common is built once."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import torch

from td_deep import exact
from td_deep.assembly import identity, loading
from td_deep.assembly.checks import check_combination, check_rule
from td_deep.assembly.own_code import OwnCode
from td_deep.assembly.sampling import choose_sampling
from td_deep.assembly.settings import GROUPS, Diagnostics, Settings, Training
from td_deep.assembly.task import Task, prepare_task, task_key
from td_deep.assembly.theory import prediction_for
from td_deep.assembly.wiring import wire
from td_deep.core.errors import InputError
from td_deep.core.trees import Weights
from td_deep.networks.base import Sizes
from td_deep.networks.function import ModuleCall, ValueFunction, split_weights
from td_deep.networks.initial import seeded
from td_deep.networks.inspection import check_module, linear_head
from td_deep.networks.linear import Linear, Tabular
from td_deep.networks.spiral import Spiral
from td_deep.policies.exploration import Exploration
from td_deep.population.phases import Run, Timetable
from td_deep.results.records import Condition

T = TypeVar("T")
SECTIONS: dict[str, Any] = {"exploration": Exploration, "diagnostics": Diagnostics}
UNSEEDED = (Tabular, Linear, Spiral)


@dataclass(frozen=True, eq=False)
class Blueprint:
    """A condition, ready to train with any seed."""

    condition: Condition
    settings: Settings
    task: Task
    run: Run
    timetable: Timetable
    weights: Callable[[int], tuple[Weights, Weights]]  # the learned and the fixed ones, for a seed
    prediction: exact.Prediction | None
    deterministic: bool
    notes: list[str]


class Assembler:
    def __init__(self) -> None:
        self._made: dict[str, Any] = {}
        self._own = OwnCode()

    def once(self, key: Any, make: Callable[[], T]) -> T:
        text = repr(key)
        if text not in self._made:
            self._made[text] = make()
        return self._made[text]

    def read(self, config: Mapping[str, Any]) -> tuple[Settings, Task, list[str]]:
        """Checked settings, with those that have no effect set aside; their task; and notes for the user."""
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
        if not settings.draws_batches:
            training = replace(training, batch_size=None)
        exploration = settings.exploration if settings.rule.control else Exploration()
        return replace(settings, training=training, exploration=exploration), task, notes

    def build(self, config: Mapping[str, Any]) -> Blueprint:
        settings, task, notes = self.read(config)
        check_combination(settings, task)
        sampling = choose_sampling(settings, task)
        network, weights = self.network(settings, task)
        check_rule(settings, task, sampling, linear_head=bool(network.head))
        run, timetable = wire(settings, task, sampling, network)
        sources = self._own.examine(settings, task, run, timetable, weights)
        whole_dataset = task.dataset is not None and not settings.draws_batches
        return Blueprint(
            condition=self._condition(config, settings, sources),
            settings=settings,
            task=task,
            run=run,
            timetable=timetable,
            weights=weights,
            prediction=prediction_for(settings, task),
            deterministic=(settings.expected or whole_dataset) and type(settings.network) in UNSEEDED,
            notes=notes,
        )

    def network(
        self, settings: Settings, task: Task
    ) -> tuple[ValueFunction, Callable[[int], tuple[Weights, Weights]]]:
        network, dtype = settings.network, settings.dtype
        sizes = Sizes(task.input_shape, settings.rule.outputs(task.environment.actions), task.model)
        build = functools.partial(network.build, sizes)
        unseeded = type(network) in UNSEEDED
        kind = (
            type(network),
            network,
            sizes.inputs,
            sizes.outputs,
            dtype,
            network.reads_state_index and task.model and task.model.states,
        )

        def inputs() -> Any:
            return (
                torch.arange(task.model.states) if network.reads_state_index and task.model else task.features
            )

        def examine() -> tuple[ModuleCall, tuple[str, ...]]:
            module = seeded(build, 0, dtype)
            trial = torch.randn(5, *sizes.inputs, dtype=dtype, generator=torch.Generator().manual_seed(0))
            trial = torch.arange(5) % len(inputs()) if network.reads_state_index else trial
            check_module(module, trial, sizes.outputs)
            return ModuleCall(module), linear_head(module, trial)

        def weights(seed: int) -> tuple[Weights, Weights]:
            if unseeded:
                return self.once((kind, id(task), "weights"), lambda: split_weights(seeded(build, 0, dtype)))
            return split_weights(seeded(build, seed, dtype))

        call, head = self.once(kind, examine)
        table = self.once((id(task), network.reads_state_index), inputs)
        return ValueFunction(call, table, task.observation.ndim, head, network.deep), weights

    def _condition(self, config: Mapping[str, Any], settings: Settings, sources: dict[str, str]) -> Condition:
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
        return Condition(identity.condition_id(resolved, sources), resolved, sources)
