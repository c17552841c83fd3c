"""A hash of what a run's step does to tensors, whatever Python it took to get there."""

import functools
import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode

from td_deep.compiler.graph import substitute
from td_deep.core.trees import Weights, flatten
from td_deep.engines.base import Leaves, changes
from td_deep.engines.lockstep import EagerEngine
from td_deep.engines.phases import Run, RunState, Timetable

Around = Callable[[Run], AbstractContextManager[Any]]  # each call into a run's code


def content_hash(tensor: Tensor) -> str:
    content = hashlib.sha256(repr((tensor.shape, tensor.dtype)).encode())
    flat = tensor.detach().to_dense().clone(memory_format=torch.contiguous_format).view(-1)
    content.update(flat.view(torch.uint8).numpy().data)
    return content.hexdigest()


def weights_hash(weights: tuple[Weights, Weights]) -> str:
    hashes = [(path, content_hash(leaf)) for path, leaf in flatten(weights).items()]
    return hashlib.sha256(repr(hashes).encode()).hexdigest()[:12]


class _Transcript(TorchDispatchMode):
    """An input or a result goes by its number, and any other tensor by its contents."""

    def __init__(self, inputs: Leaves) -> None:
        super().__init__()
        self.hash = hashlib.sha256()
        self.storages: dict[int, tuple[int, Tensor]] = {}  # with a tensor, so that no address is used twice
        self.write(substitute(Tensor, self.define, inputs))

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the guard against Dynamo would import it

    def write(self, *parts: Any) -> None:
        self.hash.update(repr(parts).encode())

    def define(self, tensor: Tensor) -> Any:
        if tensor.layout != torch.strided:
            return content_hash(tensor)
        number, _ = self.storages.setdefault(tensor.untyped_storage()._cdata, (len(self.storages), tensor))
        return number, tuple(tensor.shape), tensor.stride(), tensor.storage_offset(), tensor.dtype

    def name(self, tensor: Tensor) -> Any:
        if tensor.layout != torch.strided or tensor.untyped_storage()._cdata in self.storages:
            return self.define(tensor)
        storage = torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage())
        return content_hash(storage), self.define(tensor)

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        named = substitute(Tensor, self.name, (args, kwargs))
        result = op(*args, **kwargs or {})
        self.write(str(op), named, substitute(Tensor, self.define, result))
        return result


def _phase(name: str, run: Run, run_state: RunState) -> Any:
    return run.applies(name, run_state), changes(run_state, getattr(run, name)(run_state))


def _greedy(run: Run, run_state: RunState) -> Tensor:
    return run.agent.greedy(run_state.agent, run.monitor.probes(run.agent, run_state.agent))


def _own(leaves: Leaves) -> Leaves:
    return {path: leaf.clone(memory_format=torch.contiguous_format) for path, leaf in leaves.items()}


def transcript(
    run: Run, timetable: Timetable, weights: tuple[Weights, Weights], around: Around = nullcontext
) -> tuple[str, Exception | None]:
    """Of all that a run can be asked to do, with the exception that cut it short, if any.

    It is the same for every run of a cohort: settings, seeds and weights are inputs.
    """
    engine = EagerEngine([run], [0], lambda _: weights, torch.device("cpu"))
    phases = *timetable.phases(), *run.snapshot_phases()
    functions: list[Callable[[Run, RunState], Any]] = [functools.partial(_phase, name) for name in phases]
    functions += [Run.look] * run.agent.network.deep + [_greedy] * run.agent.rule.control
    leaves, failure = engine.settings | _own(engine.origins(range(1))), None
    recorder = _Transcript(leaves)

    def call(function: Callable[[Run, RunState], Any], run: Run, run_state: RunState) -> Any:
        with around(run):
            return function(run, run_state)

    try:
        with recorder:
            first = _own(engine.first_state(leaves))
            results = [
                first,
                *(engine.batched(functools.partial(call, each), leaves | first) for each in functions),
            ]
        recorder.write(substitute(Tensor, recorder.name, flatten(results)))
    except Exception as error:
        failure = error
    return recorder.hash.hexdigest(), failure
