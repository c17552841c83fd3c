"""Group runs into cohorts, which can share a batch, and those into packs, which fit in memory."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch

from td_deep.assembly import identity
from td_deep.assembly.assembler import Assembler, Blueprint
from td_deep.core.errors import InputError
from td_deep.core.trees import flatten, skeleton
from td_deep.training import routes
from td_deep.training.options import Options, Request

Member = tuple[Blueprint, int]  # a condition and a seed

LARGE_TABLE = 2**18  # bytes; runs share a batch only if they share such a table, which is then held once
CPU_PACK_GB = 4.0
GPU_SHARE = 0.6


@dataclass(frozen=True, eq=False)
class Pack:
    members: Sequence[Member]
    device: torch.device
    route: str

    @property
    def first(self) -> Blueprint:
        return self.members[0][0]

    @cached_property
    def run_ids(self) -> list[str]:
        return [identity.run_id(blueprint.condition.id, seed) for blueprint, seed in self.members]

    @cached_property
    def id(self) -> str:
        """A checkpoint holds the curves so far, so it serves only a pack that is logged alike."""
        return identity.digest("p", [self.run_ids, self.first.condition.config["diagnostics"]])

    @property
    def bytes(self) -> int:
        return len(self.members) * bytes_per_run(self.first, self.route)


def assemble(requests: Iterable[Request]) -> dict[str, Member]:
    """Every distinct run, by id. All bad input is found here, before anything is written."""
    assembler = Assembler()
    blueprints: dict[str, Blueprint] = {}
    runs: dict[str, Member] = {}
    for config, seeds, _ in requests:
        blueprint = assembler.build(config)
        blueprint = blueprints.setdefault(blueprint.condition.id, blueprint)
        runs |= {identity.run_id(blueprint.condition.id, seed): (blueprint, seed) for seed in seeds}
    return runs


def cohort_key(blueprint: Blueprint) -> Hashable:
    large = tuple(id(leaf) for leaf in flatten(blueprint.run).values() if leaf.nbytes > LARGE_TABLE)
    return skeleton(blueprint.run), blueprint.timetable, blueprint.settings.training.precision, large


def bytes_per_run(blueprint: Blueprint, route: str) -> int:
    """An estimate: replay, weights and optimizer state, logs, and a lockstep route's working memory."""
    settings, source, timetable = blueprint.settings, blueprint.run.agent.source, blueprint.timetable
    number = settings.dtype.itemsize
    transition = 2 * blueprint.task.observation.nbytes + 3 * number + 19
    weights = routes.weight_count(blueprint) * number
    logs = 2 * 8 * (16 + (64 if blueprint.task.model else 0)) * (timetable.steps // timetable.log_every + 2)
    total = source.stored_steps() * transition + 6 * weights + logs + 16 * (settings.training.episodes or 0)
    if route != "native":
        widest = max(max(weight.shape, default=1) for weight in routes.module_of(blueprint.run).parameters())
        rows, width = source.batch_shape()
        total += 6 * weights + rows * (4 * width * transition + 16 * widest * number)
    return total


def make_packs(
    runs: Mapping[str, Member], options: Options, checkpoints: Mapping[str, list[str]]
) -> tuple[list[Pack], int]:
    """The packs, and the number of cohorts. Runs that have a checkpoint together stay together."""
    keys = {
        blueprint: cohort_key(blueprint) for blueprint in dict.fromkeys(member[0] for member in runs.values())
    }
    numbers = {key: number for number, key in enumerate(dict.fromkeys(keys.values()))}
    cohort_of = {blueprint: numbers[key] for blueprint, key in keys.items()}
    waiting = dict(runs)
    packs: list[Pack] = []
    for pack_id, run_ids in checkpoints.items():
        if all(name in waiting for name in run_ids):
            members = [waiting[name] for name in run_ids]
            pack = Pack(members, *routes.choose(members[0][0], len(members), options, len(packs)))
            if pack.id == pack_id:
                packs.append(pack)
                for name in run_ids:
                    del waiting[name]
    cohorts: dict[int, list[Member]] = defaultdict(list)
    for member in waiting.values():
        cohorts[cohort_of[member[0]]].append(member)
    for members in cohorts.values():
        size = _pack_size(members, options)
        for start in range(0, len(members), size):
            packs.append(
                Pack(
                    members[start : start + size],
                    *routes.choose(members[0][0], len(members), options, len(packs)),
                )
            )
    return packs, len(numbers)


def _pack_size(members: Sequence[Member], options: Options) -> int:
    device, route = routes.choose(members[0][0], len(members), options)
    default = GPU_SHARE * torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else CPU_PACK_GB * 1e9
    limit, each = (
        options.memory_gb * 1e9 if options.memory_gb else default,
        bytes_per_run(members[0][0], route),
    )
    if each > limit:
        raise InputError(
            f"memory_gb: one run needs about {each / 1e9:.3g} GB, and the limit is {limit / 1e9:.3g}; "
            "raise it, or shrink the replay, the batch or the network"
        )
    packs = -(-len(members) // int(limit // each))
    return min(-(-len(members) // packs), options.pack_size or len(members))
