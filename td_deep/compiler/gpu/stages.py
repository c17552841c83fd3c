"""Share a phase's loops among a block's warps, in stages with a barrier after each.

Most loops are too small for the whole block. So those that do not depend on each other run side by side, and
what no one waits for, such as the diagnostics, fills the warps that the large loops leave idle.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import torch

from td_deep.compiler.arrays import Buffer, Home
from td_deep.compiler.gpu.costs import FAR_READ, Cost
from td_deep.compiler.loops import Loop, Phase
from td_deep.compiler.passes import followers_of, fused, lifetimes, unfused

BARRIER = 60  # cycles, with the round trip through memory
TRIVIAL = 100  # cycles; such loops keep to one warp, since each hand-over takes a stage
GOOD_ENOUGH = 1.4  # times the cycles on the best number of warps
STRETCH = 1.15  # of a stage, by a loop that is not urgent but would have to lengthen a later one
LARGE = 1024  # bytes of a temporary that is worth waiting for room for

Spans = dict[Buffer, tuple[int, int]]


class Team(NamedTuple):
    first: int
    warps: int


Stage = dict[Team, list[Loop]]


@dataclass
class Staged:
    """A single number stays in a register, and also gets a slot in `board` if another team needs it."""

    phase: Phase
    stages: list[Stage]
    spans: Spans
    board: Buffer | None = None
    slots: dict[Buffer, int] = field(default_factory=dict)


@dataclass(eq=False)
class _Task:
    loop: Loop
    cost: Cost
    warps: int
    after: list["_Task"] = field(default_factory=list)
    urgency: float = 0  # cycles from its start to the phase's end, at least
    stage: int = -1
    team: Team = field(init=False)

    def __post_init__(self) -> None:
        touched = self.loop.read_buffers | self.loop.written_buffers
        self.large = {buffer for buffer in touched if buffer.home is Home.SCRATCH and buffer.bytes >= LARGE}
        self.cycles = self.cost.cycles(self.warps)


def in_one_warp(phase: Phase) -> Staged:
    return Staged(phase, [{Team(0, 1): phase.body}], lifetimes(phase))


def staged(phase: Phase, warps: int, tf32: bool, room: int) -> Staged:
    """Its large temporaries take no more than `room` bytes, or than they do in the phase's own order."""
    lifetimes(phase)  # finds those that need none
    loops = [part for loop in phase.body for part in (unfused(loop) if loop.size == 1 else [loop])]
    costs = [Cost.of(loop, tf32) for loop in loops]
    stages = _Scheduler(phase, _tasks(loops, costs, warps), warps, room).stages()
    stages = [{team: fused(own) for team, own in stage.items()} for stage in stages]
    result = Staged(phase, stages, _spans(phase, stages))
    teams: dict[Buffer, set[tuple[int, Team]]] = defaultdict(set)
    for number, stage in enumerate(stages):
        for team, own in stage.items():
            for buffer in (b for loop in own for b in loop.read_buffers | loop.written_buffers):
                teams[buffer].add((number, team))
    everyones = {buffer for loop in phase.opening for buffer in loop.written_buffers}
    passed = [b for b in teams.keys() - everyones if b.home is Home.REGISTER and len(teams[b]) > 1]
    if passed:
        passed.sort(key=lambda buffer: (-buffer.dtype.itemsize, buffer.number))
        end = 0
        for buffer in passed:
            result.slots[buffer], end = end, end + buffer.dtype.itemsize
        result.board = Buffer(torch.uint8, end, Home.SCRATCH)
        result.spans[result.board] = len(phase.opening), len(phase.opening) + len(stages)
    return result


def _spans(phase: Phase, stages: Sequence[Stage]) -> Spans:
    timed = [(loop, time) for time, stage in enumerate(stages) for own in stage.values() for loop in own]
    times = [*range(len(phase.opening)), *(len(phase.opening) + time for _, time in timed)]
    return lifetimes(Phase(phase.opening, phase.guard, [loop for loop, _ in timed]), times)


def _tasks(loops: Sequence[Loop], costs: Sequence[Cost], warps: int) -> list[_Task]:
    tasks = []
    for loop, cost in zip(loops, costs, strict=True):
        choices = [1] if loop.in_registers else [2**power for power in range(warps.bit_length())]
        enough = GOOD_ENOUGH * min(map(cost.cycles, choices)) + BARRIER
        tasks.append(_Task(loop, cost, next(count for count in choices if cost.cycles(count) <= enough)))
    for task, later in reversed(list(zip(tasks, followers_of(loops), strict=True))):
        task.urgency = task.cycles
        for other in (tasks[place] for place in sorted(later)):
            other.after.append(task)
            task.urgency = max(
                task.urgency, task.cycles + BARRIER * (task.warps + other.warps > 2) + other.urgency
            )
    return tasks


def _bytes(buffers: set[Buffer]) -> int:
    return sum(buffer.bytes for buffer in buffers)


def _peak(live: set[Buffer], tasks: Sequence[_Task]) -> int:
    """Of large temporaries, if these are taken one at a time."""
    last = {buffer: task for task in tasks for buffer in task.large}
    live, peak = live & last.keys(), 0
    for task in (task for task in tasks if task.large):
        live |= task.large
        peak = max(peak, _bytes(live))
        live -= {buffer for buffer in task.large if last[buffer] is task}
    return peak


class _Scheduler:
    """The most urgent loops set a stage's length, and the others fill it up."""

    def __init__(self, phase: Phase, tasks: list[_Task], warps: int, room: int) -> None:
        self.tasks, self.warps = tasks, warps
        self.room = max(room, _peak(set(), tasks))
        self.waiting = sorted(tasks, key=lambda task: -task.urgency)
        # Other warps may still be reading these for the guard.
        self.guarding = {buffer for loop in phase.opening for buffer in loop.read_buffers}
        self.live: set[Buffer] = set()
        self.number, self.busy = 0, [0.0] * warps

    def stages(self) -> list[Stage]:
        stages: list[Stage] = []
        while self.waiting:
            self.number, self.busy = len(stages), [0.0] * self.warps
            self.live &= {buffer for task in self.waiting for buffer in task.large}
            self.fill()
            stages.append(self.widened([task for task in self.tasks if task.stage == self.number]))
        return stages

    def fill(self) -> None:
        is_urgent, lacks_room = True, False
        for task in list(self.waiting):
            if any(other.stage < 0 for other in task.after):
                continue
            if not self.has_room(task):
                lacks_room = True  # so what is urgent is to make some
                continue
            if (team := self.team_for(task)) is None:
                is_urgent = False  # the next stage is waiting
                continue
            members = slice(team.first, team.first + team.warps)
            end = max(self.busy[members]) + task.cycles
            may_lengthen = (is_urgent and (task.large or not lacks_room)) or not any(self.busy)
            if may_lengthen or end <= STRETCH * max(self.busy) + BARRIER:
                task.stage, task.team, self.busy[members] = self.number, team, [end] * team.warps
                self.live |= task.large
                self.waiting.remove(task)

    def has_room(self, task: _Task) -> bool:
        """Now, and afterward for the rest in their own order, so that there is always a way on."""
        if task.large <= self.live:
            return True
        live, rest = self.live | task.large, [t for t in self.tasks if t.stage < 0 and t is not task]
        return max(_bytes(live), _peak(live, rest)) <= self.room

    def team_for(self, task: _Task) -> Team | None:
        """Within a stage, a loop can follow only those of its own warp."""
        if not self.number and not self.guarding.isdisjoint(task.loop.written_buffers):
            return None
        if before := {other.team for other in task.after if other.stage == self.number}:
            team = before.pop()
            # A far read waits for the next stage, where it can be under way beside others.
            may_follow = not before and team.warps == task.warps == 1 and task.cost.latency < FAR_READ
            return team if may_follow else None
        teams = [Team(first, task.warps) for first in range(0, self.warps, task.warps)]
        if (
            task.cycles <= TRIVIAL
            and task.loop.size == 1
            and self.busy[-1] + task.cycles <= max(*self.busy, TRIVIAL)
        ):
            return teams[-1]
        # Large teams begin at the first warp and small ones at the last, so that they seldom meet.
        teams = teams if 2 * task.warps >= self.warps else teams[::-1]
        return min(teams, key=lambda team: max(self.busy[team.first : team.first + team.warps]))

    def widened(self, tasks: list[_Task]) -> Stage:
        """A loop with half of the block takes the other half too, if that ends the stage sooner."""
        stage: Stage = defaultdict(list)
        for task in tasks:
            first, warps = task.team
            if 2 * warps == self.warps:
                own = [warp // warps == first // warps for warp in range(self.warps)]
                shared = task.cost.cycles(self.warps)
                busy = [
                    time + shared - task.cycles * is_own for time, is_own in zip(self.busy, own, strict=True)
                ]
                if max(busy) < max(self.busy):
                    task.team, self.busy = Team(0, self.warps), busy
            stage[task.team].append(task.loop)
        return dict(sorted(stage.items(), key=lambda item: (item[0].warps, item[0].first)))
