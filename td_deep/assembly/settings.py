"""The settings of one condition, checked."""

from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

import torch
from annotated_types import Ge, Gt, Le, Len
from pydantic import BeforeValidator

from td_deep.agent.interventions.base import Intervention, NoIntervention
from td_deep.agent.networks.base import Network
from td_deep.agent.normalizers.base import Normalizer
from td_deep.agent.optimizers.base import Optimizer
from td_deep.agent.optimizers.schedules import Schedule
from td_deep.agent.optimizers.targets import Target
from td_deep.agent.policies.behavior import OffPolicy, OnPolicy
from td_deep.agent.policies.exploration import Exploration
from td_deep.agent.replay.choices import Offline, Replay
from td_deep.agent.rules.base import Rule
from td_deep.core.settings import Count, Fraction
from td_deep.problems.base import Environment, FiniteProblem
from td_deep.problems.hosted import OutsideProblem
from td_deep.problems.recorded import DatasetOnly

GROUPS: dict[str, Any] = {
    "problem": FiniteProblem | Environment | OutsideProblem | DatasetOnly,
    "network": Network,
    "rule": Rule,
    "data": OnPolicy | OffPolicy,
    "replay": Replay,
    "target": Target,
    "optimizer": Optimizer,
    "schedule": Schedule,
    "normalize": Normalizer,
    "intervention": Intervention | NoIntervention,
}


@dataclass(frozen=True)
class Training:
    """The top-level settings that affect a result. None stands for one that has no effect."""

    gamma: Fraction
    steps: Count
    episodes: Annotated[int, Ge(1), Le(10**6)] | None
    updates: Literal["sampled", "expected"]
    train_every: Annotated[int, Ge(1), Le(10**6)]
    updates_per_step: Annotated[int, Ge(1), Le(256)]
    batch_size: Annotated[int, Ge(1), Le(10**6)] | None
    dtype: Literal["float32", "float64"]
    precision: Literal["float32", "tf32"]
    divergence_factor: Annotated[float, Gt(1)]
    error_weights: Literal["updates", "uniform"]
    envs: Annotated[int, Ge(1), Le(4096)] = 1
    next_action: Literal["rule", "data"] = "rule"


def _listed(names: Any) -> Any:
    return [names] if isinstance(names, str) else names or []


@dataclass(frozen=True)
class Diagnostics:
    """How closely a run is watched. None of it affects the run."""

    log_every: Count | None = None
    snapshots: Annotated[int, Ge(0), Le(10**4)] | None = None
    evaluation_episodes: Annotated[int, Ge(0), Le(10**4)] = 3
    evaluation_cap: Annotated[int, Ge(1), Le(10**6)] = 1000
    metrics: Annotated[
        tuple[str, ...], BeforeValidator(_listed), Len(0, 64)
    ] = ()  # functions, by import path


@dataclass(frozen=True)
class Settings:
    problem: Any
    network: Network
    rule: Rule
    data: OnPolicy | OffPolicy
    replay: Replay
    target: Target
    optimizer: Optimizer
    schedule: Schedule
    exploration: Exploration
    training: Training
    diagnostics: Diagnostics
    normalize: Normalizer = field(default_factory=Normalizer)
    intervention: Intervention | NoIntervention = field(default_factory=NoIntervention)

    @property
    def dtype(self) -> torch.dtype:
        return getattr(torch, self.training.dtype)

    @property
    def expected(self) -> bool:
        return self.training.updates == "expected"

    @property
    def offline(self) -> Offline | None:
        return self.replay if isinstance(self.replay, Offline) else None

    @property
    def dataset(self) -> str | None:
        return self.offline.path if self.offline else None

    @property
    def draws_batches(self) -> bool:
        return self.replay.draws_batches()
