"""Group runs into cohorts, which can share a batch, and those into packs, which fit in memory."""

import functools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import torch

from td_deep.assembly import identity
from td_deep.assembly.assembler import Blueprint
from td_deep.core.errors import InputError
from td_deep.core.trees import flatten, skeleton
from td_deep.results import provenance
from td_deep.results.records import Basis
from td_deep.runner import gpus, memory, routes
from td_deep.runner.basis import basis_of
from td_deep.runner.building import Builder, Member
from td_deep.runner.options import Options, Request

LARGE_TABLE = 2**18  # bytes; runs share a batch only if they share such a table, which is then held once
CPU_PACK_GB = 4.0
CPU_SHARE, GPU_SHARE = 0.8, 0.6  # of the memory


@dataclass(frozen=True, eq=False)
class Pack:
    members: Sequence[Member]
    device: torch.device
    route: str
    after: int = 0  # the number of the folder's latest pack when this one was planned
    follow_up: int = 1  # above 1, its runs are undecided, and go on for up to so many times their steps

    @property
    def first(self) -> Blueprint:
        return self.members[0][0]

    @cached_property
    def run_ids(self) -> list[str]:
        return [identity.run_id(blueprint.condition.id, seed) for blueprint, seed in self.members]

    @cached_property
    def id(self) -> str:
        logging = self.first.condition.config["diagnostics"]
        return identity.digest("p", [self.run_ids, logging, self.follow_up, provenance.code_fingerprint()])

    @cached_property
    def bases(self) -> list[Basis]:
        return [basis_of(member, self.route) for member in self.members]

    @cached_property
    def bytes(self) -> int:
        return memory.need(self.first, self.device, self.route).of(len(self.members))


def halves(pack: Pack) -> list[Pack]:
    middle = len(pack.members) // 2
    return [replace(pack, members=members) for members in (pack.members[:middle], pack.members[middle:])]


def assemble(requests: Iterable[Request]) -> dict[str, Member]:
    """Every distinct run, by id."""
    return Builder().read(requests).runs


def cohort_key(blueprint: Blueprint) -> Hashable:
    large = tuple(id(leaf) for leaf in flatten(blueprint.run).values() if leaf.nbytes > LARGE_TABLE)
    return skeleton(blueprint.run), blueprint.timetable, blueprint.settings.training.precision, large


def make_packs(
    runs: Mapping[str, Member], options: Options, starts: Mapping[str, Hashable], elsewhere: bool = False
) -> tuple[list[Pack], int]:
    """The packs, and the number of cohorts. Runs share a pack only if their `starts` are equal.

    `elsewhere` says that other machines will train them.
    """
    numbers: dict[Hashable, int] = {}
    cohort_of = functools.cache(lambda blueprint: numbers.setdefault(cohort_key(blueprint), len(numbers)))
    groups: dict[Hashable, list[Member]] = defaultdict(list)
    for run_id, member in runs.items():
        groups[cohort_of(member[0]), starts.get(run_id)].append(member)
    packs: list[Pack] = []
    for members in groups.values():
        size = _pack_size(members, options, elsewhere)
        for start in range(0, len(members), size):
            place = routes.choose(members[0][0], len(members), options, len(packs))
            packs.append(Pack(members[start : start + size], *place))
    return packs, len(numbers)


def _pack_size(members: Sequence[Member], options: Options, elsewhere: bool) -> int:
    device, route = routes.choose(members[0][0], len(members), options)
    need = memory.need(members[0][0], device, route)
    if options.memory_gb is not None:
        limit = min(options.memory_gb, 1e9) * 1e9
    elif device.type == "cuda":
        limit = GPU_SHARE * (gpus.UNSEEN if elsewhere else gpus.card(device)).bytes
    else:
        # More only to give each core a run. Another machine's memory is not known.
        wanted = (
            need.of(1)
            if elsewhere
            else min(need.of(torch.get_num_threads()), CPU_SHARE * memory.machine_bytes())
        )
        limit = max(CPU_PACK_GB * 1e9, wanted)
    if not (most := need.most_runs(limit)):
        raise InputError(
            f"memory_gb: one run needs about {need.of(1) / 1e9:.3g} GB, and the limit is {limit / 1e9:.3g}; "
            "raise it, or shrink the replay, the batch or the network"
        )
    packs = max(-(-len(members) // most), routes.fewest_packs(device, len(members), options))
    return min(-(-len(members) // packs), options.pack_size or len(members))
