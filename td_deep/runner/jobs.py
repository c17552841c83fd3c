"""A pack as plain data, for a launcher to take to another process."""

import itertools
from collections.abc import Mapping
from typing import Any

from td_deep.core.errors import InputError
from td_deep.runner import routes
from td_deep.runner.building import Builder
from td_deep.runner.options import Options, Request
from td_deep.runner.plan import Pack


def describe(pack: Pack) -> dict[str, Any]:
    by_condition = itertools.groupby(pack.members, key=lambda member: member[0])
    requests = [[blueprint.condition.config, [seed for _, seed in own]] for blueprint, own in by_condition]
    return {"run_ids": pack.run_ids, "requests": requests, "after": pack.after, "follow_up": pack.follow_up}


def rebuild(job: Mapping[str, Any], options: Options, number: int) -> Pack:
    """`number` is the pack's among those launched together."""
    builder = Builder()
    runs = builder.read(Request(*request) for request in job["requests"]).runs
    if list(runs) != job["run_ids"]:
        raise InputError("job: your code or data has changed since it was launched")
    members = list(runs.values())
    if (times := job["follow_up"]) > 1:
        members = [(builder.longer(blueprint.condition, times), seed) for blueprint, seed in members]
    return Pack(members, *routes.choose(members[0][0], len(members), options, number), job["after"], times)
