"""What a run's result rests on beside its id. A stored run with the same basis need not train again."""

import functools
from importlib import metadata

import torch

from td_deep.assembly import identity
from td_deep.assembly.assembler import Blueprint
from td_deep.assembly.computation import host_code_hash
from td_deep.assembly.own_code import has_own_network
from td_deep.assembly.playing import longest_episode
from td_deep.assembly.transcript import weights_hash
from td_deep.results.records import Basis
from td_deep.runner.building import Member


def basis_of(member: Member, route: str) -> Basis:
    blueprint, seed = member
    # A condition's hash has the weights of one seed, and a user's network may treat another differently.
    own = weights_hash(blueprint.weights(seed)) if _draws_its_own_way(blueprint) else ""
    own += "" if route == "native" else f" torch {torch.__version__}"
    return Basis(computation_of(blueprint), *diagnostics_of(blueprint), own)


def computes_alike(stored: Basis | None, member: Member, route: str) -> bool:
    if stored is None:
        return False
    now = basis_of(member, route)
    return (stored.computation, stored.own) == (now.computation, now.own)


@functools.lru_cache(maxsize=16)
def _draws_its_own_way(blueprint: Blueprint) -> bool:
    return blueprint.has_own_parts and has_own_network(blueprint.settings)


@functools.lru_cache(maxsize=16)
def computation_of(blueprint: Blueprint) -> str:
    library = "+".join(map(metadata.version, getattr(blueprint.task.environment, "libraries", ()))) or None
    return identity.digest(
        "", [blueprint.computation(), list(map(float, blueprint.trust)), host_code_hash(), library]
    )


@functools.lru_cache(maxsize=16)
def diagnostics_of(blueprint: Blueprint) -> tuple[str, str]:
    """Hashes of those that change a run's row, and of those that change only its curves."""
    run, timetable, settings = blueprint.run, blueprint.timetable, blueprint.settings
    scoring = [
        run.evaluator and run.evaluator.episodes,
        settings.rule.control and longest_episode(settings, blueprint.task),
        blueprint.task.dataset is not None and timetable.snapshots > 0,
        run.monitor.rule_metrics and timetable.log_every,  # they are means over the last interval
        *filter(None, [blueprint.metrics_hash()]),
    ]
    return identity.digest("", scoring), identity.digest(
        "", [timetable.log_every, settings.diagnostics.snapshots]
    )
