"""Record what a function does to tensors, as a graph in which only the state is ever written in place."""

from collections.abc import Callable, Container, Hashable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode

from td_deep.compiler.decompositions import DECOMPOSITIONS
from td_deep.compiler.graph import Graph, Node, Ref, Unsupported, substitute

RELATIONS = ("eq", "ne", "lt", "le", "gt", "ge")
PUTS = ("aten.index_put_.default", "aten._index_put_impl_.default")


@dataclass
class _Memory:
    """One storage, and what the graph calls each view of it."""

    base: Tensor  # held, so that no address is used twice
    kind: str  # input, outside (the function closed over it) or own
    views: dict[Hashable, Ref] = field(default_factory=dict)
    whole: Ref | None = None  # as a flat array, once a part of it has been written


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage()._cdata


def _view(tensor: Tensor) -> tuple[Any, ...]:
    strides = tuple(
        0 if size == 1 else step for size, step in zip(tensor.shape, tensor.stride(), strict=True)
    )
    return tuple(tensor.shape), strides, tensor.storage_offset(), tensor.dtype


class _Recorder(TorchDispatchMode):
    def __init__(self, known: Container[str], inputs: dict[str, Tensor], name: str) -> None:
        super().__init__()
        self.known, self.name = known, name
        self.graph = Graph()
        self.memories: dict[int, _Memory] = {}
        self.graph.inputs = {path: self.define(tensor, "input") for path, tensor in inputs.items()}
        self.varying = set(self.graph.inputs.values())

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the guard against Dynamo would import it

    def define(self, tensor: Tensor, kind: str = "own") -> Ref:
        memory = self.memories.setdefault(_storage(tensor), _Memory(tensor, kind))
        ref = memory.views[_view(tensor)] = Ref(tuple(tensor.shape), tensor.dtype)
        return ref

    def constant(self, tensor: Tensor, kind: str) -> Ref:
        path = f"{self.name}/{len(self.graph.constants)}"
        self.graph.constants[path] = tensor.detach().clone(memory_format=torch.contiguous_format)
        ref = self.graph.inputs[path] = self.define(tensor, kind)
        return ref

    def add(self, name: str, args: Any, kwargs: Any, result: Ref, writes_input: bool = False) -> Ref:
        inputs: list[Ref] = []
        substitute(Ref, inputs.append, (args, kwargs))
        self.graph.nodes.append(Node(name, args, kwargs, inputs, result, writes_input))
        if not self.varying.isdisjoint(inputs):
            self.varying.add(result)
        return result

    def find(self, tensor: Tensor) -> Ref:
        memory = self.memories.get(_storage(tensor))
        if memory is not None and (ref := memory.views.get(_view(tensor))) is not None:
            return ref
        if memory is None or memory.kind == "outside":
            return self.constant(tensor, "outside")
        where = self.whole(memory, tensor), *_view(tensor)[:3]
        return self.add("memory.read.default", where, {}, self.define(tensor))

    def whole(self, memory: _Memory, like: Tensor) -> Ref:
        base = memory.base
        if like.dtype != base.dtype:
            raise Unsupported("a view as another dtype")
        if memory.whole is None:
            flat = Ref((base.untyped_storage().nbytes() // base.itemsize,), base.dtype)
            memory.whole = self.add(
                "memory.write.default", (None, self.find(base), *_view(base)[:3]), {}, flat
            )
        return memory.whole

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = str(op), kwargs or {}
        if torch.Tag.nondeterministic_seeded in op.tags:
            raise Unsupported(name)
        if name == "aten.lift_fresh.default":
            self.constant(args[0], "own")
            return args[0]
        if name == "aten.as_strided.default":  # `find` makes it from the whole storage, if it is ever read
            self.find(args[0])
            return op(*args, **kwargs)
        if name in self.known:
            return self.record(op, name, args, kwargs)
        if op._schema.is_mutable and op.namespace == "aten" and (pure := _without_writing(op)):
            return self.mutate(op, pure, args, kwargs)
        try:
            return self.decompose(op, name, args, kwargs)
        except Unsupported:
            refs: list[Ref] = []
            substitute(Tensor, lambda tensor: refs.append(self.find(tensor)), (args, kwargs))
            if op.namespace != "aten" or op._schema.is_mutable or not self.varying.isdisjoint(refs):
                raise
        result = op(*args, **kwargs)  # of constants alone, so it is one
        substitute(Tensor, lambda tensor: self.constant(tensor, "own"), result)
        return result

    def decompose(self, op: Any, name: str, args: Any, kwargs: Any) -> Any:
        with self:
            try:
                result = DECOMPOSITIONS.get(name, op.decompose)(*args, **kwargs)
            except IndexError as error:  # if PyTorch itself objects, it says so on the next route
                raise Unsupported(f"{name} on a tensor with no dimensions or elements") from error
            if result is NotImplemented and op in decomposition_table:
                result = decomposition_table[op](*args, **kwargs)
        if result is NotImplemented:
            raise Unsupported(name)
        return result

    def record(self, op: Any, name: str, args: Any, kwargs: Any) -> Tensor:
        ref_args, ref_kwargs = substitute(Tensor, self.find, (args, kwargs))
        if op.overloadpacket.__name__ in RELATIONS:
            ref_kwargs["dtype"] = torch.result_type(*args)
        result = op(*args, **kwargs)
        memory = self.memories.get(_storage(result))
        if memory is None or _view(result) not in memory.views:  # else an alias of a tensor already known
            self.add(name, ref_args, ref_kwargs, self.define(result))
        return result

    def mutate(self, op: Any, pure: Any, args: Any, kwargs: Any) -> Tensor:
        target = args[0]
        old = self.find(target)
        memory = self.memories[_storage(target)]
        if torch.Tag.inplace_view in op.tags:
            before = target.detach()
            with self:
                pure(before, *args[1:], **kwargs)
            memory.base = before if memory.base is target else memory.base
            return op(*args, **kwargs)
        if memory.kind == "outside":
            raise Unsupported(f"{op} on a tensor that outlives the step")
        if memory.kind == "input":
            if str(op) not in PUTS:
                raise Unsupported(f"{op} on the state")
            memory.whole = None
            self.add("aten.index_put.default", substitute(Tensor, self.find, args), {}, old, True)
            return op(*args, **kwargs)
        with self:
            changed = torch.ops.aten._to_copy(pure(*args, **kwargs), dtype=target.dtype)
        new = self.find(changed)
        if target.nbytes == target.untyped_storage().nbytes() and target.is_contiguous():
            memory.base, memory.whole = target, None
        else:
            whole = self.whole(memory, target)
            memory.whole = self.add(
                "memory.write.default", (whole, new, *_view(target)[:3]), {}, Ref(whole.shape, whole.dtype)
            )
        memory.views = {_view(target): new}  # its other views are out of date
        return target.copy_(changed)


def _without_writing(op: Any) -> Any:
    """The overload that takes the same arguments, and returns what this one would write to the first."""
    name = op.overloadpacket.__name__
    name = f"__{name[3:]}" if name.startswith("__i") else name.removesuffix("_")

    def signature(overload: Any) -> list[str]:
        return [str(argument.type) for argument in overload._schema.arguments]

    packet = getattr(torch.ops.aten, name, None)
    overloads = [getattr(packet, overload) for overload in packet.overloads()] if packet else []
    return next((o for o in overloads if not o._schema.is_mutable and signature(o) == signature(op)), None)


def trace(
    function: Callable[[dict[str, Tensor]], dict[str, Tensor]],
    examples: dict[str, Tensor],
    known: Container[str],
    name: str = "constant",
) -> Graph:
    """Operations that are not `known` are broken into simpler ones; those with no effect are dropped.

    The function really runs, and may write to the examples, which must not share memory.
    """
    with _Recorder(known, examples, name) as recorder:
        outputs = function(examples)
    graph = recorder.graph
    graph.outputs = {path: recorder.find(tensor) for path, tensor in outputs.items()}
    needed, kept = set(graph.outputs.values()), []
    for node in reversed(graph.nodes):
        if node.writes_input or node.result in needed:
            needed.update(node.inputs)
            kept.append(node)
    graph.nodes = kept[::-1]
    graph.inputs = {path: ref for path, ref in graph.inputs.items() if ref in needed}
    graph.constants = {path: tensor for path, tensor in graph.constants.items() if path in graph.inputs}
    return graph
