"""Branches: runs that take over another run's whole state at some step, and go on with other settings."""

from collections.abc import Sequence
from dataclasses import replace

import torch

from td_deep.assembly.assembler import Blueprint
from td_deep.core.errors import InputError
from td_deep.core.trees import flatten
from td_deep.results.folder import KEPT, Folder
from td_deep.results.records import Series
from td_deep.results.states import StateFile
from td_deep.runner.building import HORIZON, Builder
from td_deep.runner.checkpoints import Checkpoints
from td_deep.runner.loop import Say, open_runner
from td_deep.runner.options import Options
from td_deep.runner.plan import Pack
from td_deep.runner.recorder import Recorder
from td_deep.runner.restoring import fresh_paths


def check_shapes(branch: Blueprint, parent: Blueprint) -> None:
    """The branch may add state, which starts fresh. What it takes over must keep its shape."""
    state, other = (each.run.init(torch.tensor(0), *each.weights(0)) for each in (branch, parent))
    own, inherited = flatten(state), flatten(other)
    shapes = [{path: tuple(leaf.shape) for path, leaf in each.items()} for each in (own, inherited)]
    fresh, unfit = fresh_paths(state, shapes[0], shapes[1], is_branch=True)
    for path, leaf in own.items():
        there = inherited.get(path)
        if path in unfit or (
            path not in fresh and there is not None and _described(there) != _described(leaf)
        ):
            raise InputError(
                f"a branch must leave the shapes of a run's weights and replay alone, but this one needs "
                f"{_described(leaf)} for {path.split('/', 2)[2]}, where its parent has "
                + ("nothing" if there is None else _described(there))
            )
    ours, theirs = (each.settings.normalize for each in (branch, parent))
    if (ours.rewards and type(ours)) != (theirs.rewards and type(theirs)):
        raise InputError(
            "normalize.rewards: a branch cannot change the units that its parent's values are in"
        )
    if parent.timetable.offline_steps and branch.settings.replay != parent.settings.replay:
        raise InputError("replay: the parent has already generated its data, so a branch cannot change it")


def _described(leaf: torch.Tensor) -> str:
    return f"{str(leaf.dtype).removeprefix('torch.')} {list(leaf.shape)}"


def bring_parent(
    pack: Pack, folder: Folder, options: Options, say: Say, states: Sequence[StateFile]
) -> Series:
    """Store the state that a pack's runs branch from, going on from one of `states` if it can.

    Gives the parent's curves up to there.
    """
    first, seed = pack.members[0]
    horizon = {key: getattr(first.settings.training, key) for key in HORIZON}  # a follow-up's is longer
    parent = Builder().parent_of(first.condition.config | horizon)
    alone, step = (
        replace(pack, members=[(parent, seed)], follow_up=1),
        first.condition.config["parent"]["step"],
    )
    with open_runner(alone, options, say) as runner:
        recorder = Recorder(runner)
        checkpoints = Checkpoints(runner, folder, options, recorder)
        take_up(checkpoints, states, step, say)
        recorder.train(step)
        if runner.errors:
            raise RuntimeError(f"its parent failed: {runner.errors[0]}")
        checkpoints.save(KEPT)
    return recorder.curves.series()


def take_up(checkpoints: Checkpoints, states: Sequence[StateFile], until: int, say: Say) -> int | None:
    """Put back the latest state that serves the runs, and give its step. A branch must have one."""
    pack, folder, start = checkpoints.runner.pack, checkpoints.folder, checkpoints.resume(states, until)
    if start is None and (parent := pack.first.condition.config.get("parent")) is not None:
        bring_parent(pack, folder, checkpoints.options, say, states)
        start = checkpoints.resume(folder.states(), parent["step"])
        assert start is not None
    return start and start.step
