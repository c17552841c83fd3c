"""Take one small step with a user's own code, so that a broken contract is found before anything trains."""

import traceback
from collections.abc import Callable
from dataclasses import replace

import torch

from td_deep.assembly.identity import is_installed
from td_deep.core.errors import InputError
from td_deep.core.trees import Weights
from td_deep.experience.logged import Logged
from td_deep.experience.ring import Ring
from td_deep.experience.streams import Uniform
from td_deep.population.batched import EagerEngine
from td_deep.population.phases import Run, Timetable

MOST_WINDOWS = 7


def rehearse(run: Run, timetable: Timetable, weights: Callable[[int], tuple[Weights, Weights]]) -> None:
    source = run.agent.source
    windows, width = source.batch_shape()
    if isinstance(source, Uniform):
        source = Uniform(Ring(width + 1, width, source.ring.span), min(windows, MOST_WINDOWS))
    elif isinstance(source, Logged):
        source = replace(source, batch_size=min(windows, MOST_WINDOWS))
    try:
        engine = EagerEngine(
            [replace(run, agent=replace(run.agent, source=source))], [0], weights, torch.device("cpu")
        )
        engine.prepare(())
        engine.advance([*timetable.between(-min(timetable.offline_steps, 1), 0), timetable.step(learns=True)])
    except InputError:
        raise
    except Exception as error:
        # Any other exception may belong to this condition alone, and becomes its runs' verdict.
        if str(error).startswith("vmap:") or "Cannot access data pointer" in str(error):
            raise InputError(f"{_place(error)}: {_advice(str(error))}") from error


def _place(error: Exception) -> str:
    frames = traceback.extract_tb(error.__traceback__)
    frame = next((frame for frame in reversed(frames) if not is_installed(frame.filename)), frames[-1])
    return f"{frame.filename}, line {frame.lineno}"


def _advice(message: str) -> str:
    if "random" in message:
        return "PyTorch's generator would tie a run to its neighbors; an environment draws from `random`"
    if "inplace" in message or "in-place" in message:
        return "runs train as a batch, so build a new tensor instead of writing into this one"
    return (
        "runs train as a batch, so Python cannot read a tensor's or a PerRun setting's value here; "
        "use torch.where instead of `if`, `and`, `or`, max(), .item() or NumPy"
    )
