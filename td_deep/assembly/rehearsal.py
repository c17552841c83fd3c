"""Take small steps with a user's own code, so that a broken contract is found before anything trains."""

import traceback
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch

from td_deep.assembly.purity import ONCE, refusing_side_effects
from td_deep.core.errors import InputError
from td_deep.core.trees import Weights, flatten
from td_deep.inputs.footprint import is_installed
from td_deep.population.batched import EagerEngine
from td_deep.population.phases import Run, Timetable

MOST_WINDOWS = 7


def rehearse(
    run: Run,
    timetable: Timetable,
    weights: Callable[[int], tuple[Weights, Weights]],
    packages: frozenset[str] = frozenset(),
) -> set[str]:
    """Gives the user's modules that ran. Those of the installed `packages` count as the user's."""
    source = run.agent.source.miniature(MOST_WINDOWS)
    small, initial = replace(run, agent=replace(run.agent, source=source)), weights(0)
    if _difference(initial, weights(0)):
        raise InputError(
            "network: one seed gives different initial weights each time; draw them from the global "
            "generator of PyTorch, NumPy or Python, which td_deep seeds"
        )

    def step() -> Any:
        engine = EagerEngine([small], [0], lambda _: initial, torch.device("cpu"))
        engine.prepare(())
        engine.advance(timetable.rehearsal())
        return engine.state

    try:
        first = step()  # unwatched, so that the code may fill a cache or import something
        with refusing_side_effects(packages) as modules:
            second = step()
    except InputError:
        raise
    except Exception as error:
        # Any other exception may belong to this condition alone, and becomes its runs' verdict.
        if str(error).startswith("vmap:") or "Cannot access data pointer" in str(error):
            raise InputError(f"{_place(error)}: {_advice(str(error))}") from error
        return set()
    if path := _difference(first, second):
        raise InputError(
            f"{min(modules, default='your code')}: the same step, taken twice, gave two values of "
            f"{path.strip('/')}; {ONCE} it must depend on its arguments alone"
        )
    return modules


def _difference(first: Any, second: Any) -> str | None:
    pairs = zip(flatten(first).items(), flatten(second).values(), strict=True)
    return next((path for (path, a), b in pairs if not ((a == b) | ((a != a) & (b != b))).all()), None)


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
