"""Trust by checking: a few steps of one run on two engines, which must agree."""

from typing import Any

import torch
from torch import Tensor

from td_deep.engines.base import Engine, Leaves
from td_deep.engines.phases import (
    BEGIN_EVALUATION,
    EVALUATION_STEP,
    MEASURE,
    MEASURE_GAP,
    SAMPLE,
    RunState,
    Timetable,
)

ROUNDS = 8
WARM_UPDATES = 100  # before those, so that the values are no longer all zero
LONGEST_WARMUP = 2**14  # steps
NUDGE = 8  # units in the last place
LARGEST_NUDGE = 1 / 200  # of the tolerance, if that is more, for all tries but the first
NUDGES = 16  # tried before a difference counts, since rounding alone may decide a tie between actions
SENSITIVITY = 30  # times what that nudge does is still rounding
WRONG_CHANGE = 0.5  # as a share of the right one


def difference(engine: Engine, reference: Engine, timetable: Timetable, tolerance: float = 0) -> str | None:
    """Where the engine's first run parts from the reference's, if anywhere. The engine is then begun again.

    With no tolerance every bit counts, from the first step on. With one, the reference holds the same run
    twice: the second has its weights nudged, which shows how much rounding can matter. Each step then starts
    from the engine's state, so that chaos has no time to act.
    """
    found = _differing(engine, reference, tolerance)
    step, rounds = timetable.rehearsal()[-1], min(ROUNDS, timetable.steps // timetable.envs)
    done, stop, most = (
        -timetable.offline_steps,
        0,
        min(LONGEST_WARMUP, timetable.steps - rounds * timetable.envs),
    )
    while done < most and engine.run_state.agent.updates[0] < WARM_UPDATES:
        for each in (engine,) if tolerance else (engine, reference):
            each.advance_first(timetable.between(done, stop))
        done, stop = stop, min(stop + stop // 2 + 8, most)
    if (
        tolerance and not engine.run.monitor.is_active(engine.run_state.stats)[0]
    ):  # over, so nothing would move
        engine.begin()
        engine.advance_first(timetable.between(-timetable.offline_steps, 0))
    snapshot = engine.run.snapshot_phases() * bool(timetable.snapshots)
    watching = (
        (*MEASURE_GAP, *MEASURE),
        *(phases for phases in (SAMPLE, BEGIN_EVALUATION, EVALUATION_STEP) if phases[0] in snapshot),
    )
    learning = _Learning(engine, reference)
    for phases in (*[step] * rounds, *watching):
        before = {path: leaf[:1].clone() for path, leaf in engine.state.items()} if tolerance else {}
        engine.advance_first([phases])
        if found or (tolerance and 0 in engine.errors):  # where eager PyTorch would raise
            break
        for nudge in range(NUDGES if tolerance else 1):
            learning.start_from(before, nudge, tolerance * LARGEST_NUDGE * bool(nudge))
            reference.advance([phases])
            if (0 in engine.errors) != (0 in reference.errors):
                found = "whether an index is in range"
            elif 0 not in engine.errors:
                found = _differing(engine, reference, tolerance)
            if not found:
                break
        if 0 not in engine.errors:
            learning.add()
    found = found or learning.differing()
    if not (found or tolerance or engine.errors) and SAMPLE[0] in snapshot:
        seen, due = engine.look([0]), reference.look([0])
        found = next(
            (name for name in due if "bands" in due and not _same_bits(seen[name].cpu(), due[name])), None
        )
    engine.begin()
    return found


class _Learning:
    """How far the weights move. Beside the weights themselves, a wrong update would pass for rounding."""

    def __init__(self, engine: Engine, reference: Engine) -> None:
        self.engine, self.reference = engine, reference
        self.before: Leaves = {}
        self.weights = engine.paths(_weights)
        self.squares: dict[str, Tensor] = {}  # of the due change, the error, and the effect of the nudge

    def start_from(self, state: Leaves, nudge: int, size: float) -> None:
        generator = torch.Generator().manual_seed(nudge)
        for path, first in state.items():
            leaf = self.reference.state[path].copy_(first)
            if path in self.weights and leaf.is_floating_point():
                signs = 2 * torch.randint(2, leaf[1].shape, generator=generator).to(leaf.dtype) - 1
                leaf[1] *= 1 + max(size, NUDGE * torch.finfo(leaf.dtype).eps) * signs
                self.before[path] = leaf.to(torch.float64, copy=True)

    def add(self) -> None:
        for path, before in self.before.items():
            due, nudged = self.reference.state[path] - before
            found = self.engine.state[path][0].cpu() - before[0]
            rounding = torch.finfo(self.reference.state[path].dtype).eps * before[0]
            squares = torch.stack([due, found - due, (nudged - due).abs() + rounding.abs()]).square()
            if squares.isfinite().all():
                self.squares[path] = self.squares.get(path, 0) + squares.reshape(3, -1).sum(1)

    def differing(self) -> str | None:
        for path, squares in self.squares.items():
            due, error, noise = squares.sqrt()
            if error > WRONG_CHANGE * due + SENSITIVITY * noise:
                return f"the change of {path.removeprefix('/agent/')}"
        return None


def _weights(run_state: RunState) -> Any:
    return [(network.weights, network.target_weights) for network in run_state.agent.networks.values()]


def _written_in_place(run_state: RunState) -> Any:
    """In lockstep, a phase that does not apply may still write to unused slots of these."""
    episodes = [each.episode for each in (run_state.agent, run_state.evaluation) if each is not None]
    return run_state.agent.memory, run_state.stats._replace(metrics={}), [each.last_seen for each in episodes]


def _differing(engine: Engine, reference: Engine, tolerance: float) -> str | None:
    in_place = engine.paths(_written_in_place)
    for path, leaf in reference.state.items():
        found = engine.state[path][0].cpu()
        if not (
            _same_bits(found, leaf[0])
            if not tolerance
            else path in in_place or _close(found, leaf[0], leaf[1], tolerance)
        ):
            return path.removeprefix("/agent").strip("/")
    return None


def _same_bits(found: Tensor, due: Tensor) -> bool:
    """Every NaN is as good as another."""
    return bool((((found == due) & (found.signbit() == due.signbit())) | (found.isnan() & due.isnan())).all())


def _close(found: Tensor, due: Tensor, nudged: Tensor, tolerance: float) -> bool:
    found, due, nudged = found.double(), due.double(), nudged.double()
    if not (due.isfinite().all() and nudged.isfinite().all()):
        return not found.isfinite().all() or not torch.equal(due.isfinite(), nudged.isfinite())
    allowed = SENSITIVITY * (nudged - due).norm() + tolerance * due.norm() + 1e-30
    return bool((found - due).norm() <= allowed)
