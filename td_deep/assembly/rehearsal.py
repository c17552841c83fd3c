"""Try a step with a user's own code, so that what tracing cannot carry is found before anything trains."""

import contextlib
import random
import traceback
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from td_deep.assembly.modules import is_foreign, is_installed
from td_deep.assembly.networks import InitialWeights
from td_deep.assembly.own_code import components
from td_deep.assembly.reach import Reach
from td_deep.assembly.transcript import transcript, weights_hash
from td_deep.core.errors import InputError
from td_deep.engines.phases import Run, Timetable

MOST_WINDOWS = 7
ONCE = "your code is traced once, so"


def rehearse(run: Run, timetable: Timetable, weights: InitialWeights, parts: Collection[Any]) -> None:
    """`parts` are the user's classes and functions."""
    source = run.agent.source.miniature(MOST_WINDOWS)
    small, initial = replace(run, agent=replace(run.agent, source=source)), weights(0)
    if weights_hash(initial) != weights_hash(weights(0)):
        raise InputError(
            "network: one seed gives different initial weights each time; draw them from the global "
            "generator of PyTorch, NumPy or Python, which td_deep seeds"
        )

    def step() -> str:
        found, error = transcript(small, timetable, initial, _keeping_its_fields)
        if isinstance(error, InputError):
            raise error
        # Any other exception may belong to this condition alone, and becomes its runs' verdict.
        if error and (str(error).startswith("vmap:") or "Cannot access data pointer" in str(error)):
            raise InputError(f"{_place(error)}: {_advice(str(error))}") from error
        return found

    first = step()  # in which the code may fill a cache, or import something
    before, second, after = _python_state(parts), step(), _python_state(parts)
    changed = next((name for name in after if after[name] != before.get(name, after[name])), None)
    who = " or ".join(f"{code.__module__}.{code.__qualname__}" for code in parts) or "your code"
    if changed and changed.endswith("'s generator"):
        raise InputError(
            f"{who}: draws from {changed}; {ONCE} one draw would serve for every step and seed; "
            "use the `random` that td_deep gives"
        )
    if changed:
        raise _changes(who, changed)
    if first != second and second != step():
        raise InputError(
            f"{who}: the same step, taken twice, computes two different things; {ONCE} it must depend on "
            "its arguments alone, and not on a clock, a counter or a generator of its own"
        )


@contextlib.contextmanager
def _keeping_its_fields(run: Run) -> Iterator[None]:
    before = [(part, dict(vars(part))) for part in components(run) if is_foreign(type(part))]
    yield
    for part, fields in before:
        for name, value in vars(part).items():
            is_cache = name not in fields and (name.startswith("_") or hasattr(type(part), name))
            if value is not fields.get(name) and not is_cache:
                raise _changes(type(part).__qualname__, f"self.{name}")


def _changes(who: str, what: str) -> InputError:
    return InputError(
        f"{who}: changes {what}; {ONCE} counters, lists and generators of its own would stand still; "
        "keep what changes in the state that it returns, and draw from td_deep's `random`"
    )


def _python_state(parts: Collection[Any]) -> dict[str, Any]:
    generators = {
        "NumPy's generator": np.random.get_state(legacy=False),
        "Python's generator": hash(random.getstate()),
    }
    return Reach.from_code(parts, generators).values


def _place(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((frame for frame in reversed(frames) if not is_installed(frame.filename)), frames[-1])
    return f"{frame.filename}, line {frame.lineno}"


def _advice(message: str) -> str:
    if "random" in message:
        return "PyTorch's generator would tie a run to its neighbors; use the `random` that td_deep gives"
    if "inplace" in message or "in-place" in message:
        return "runs train as a batch, so build a new tensor instead of writing into this one"
    return (
        "runs train as a batch, so Python cannot read a tensor's or a PerRun setting's value here; "
        "use torch.where instead of `if`, `and`, `or`, max(), .item() or NumPy"
    )
