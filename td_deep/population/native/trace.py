"""Record what a function does to tensors, as a flat list of ATen operations."""

from collections.abc import Callable, Container, Hashable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decomposition_table
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only


class Unsupported(Exception):
    """The function does something that no code can be generated for. Another route can run it."""


@dataclass(frozen=True, eq=False)
class Ref:
    shape: tuple[int, ...]
    dtype: torch.dtype

    @property
    def size(self) -> int:
        return torch.Size(self.shape).numel()


@dataclass(frozen=True, eq=False)
class Node:
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    inputs: list[Ref]
    result: Ref
    writes_input: bool


@dataclass
class Graph:
    inputs: dict[str, Ref] = field(default_factory=dict)
    constants: dict[Ref, Tensor] = field(default_factory=dict)
    nodes: list[Node] = field(default_factory=list)
    outputs: dict[str, Ref] = field(default_factory=dict)


def _storage(tensor: Tensor) -> int:
    return tensor.untyped_storage().data_ptr()


def _view(tensor: Tensor) -> Hashable:
    return tensor.storage_offset(), tensor.shape, tensor.stride(), tensor.dtype


class _Recorder(TorchDispatchMode):
    """Tensors are told apart by their memory, which is held so that no address is used twice."""

    def __init__(self, known: Container[str], inputs: dict[str, Tensor]) -> None:
        super().__init__()
        self.known = known
        self.graph = Graph()
        self.views: dict[int, dict[Hashable, Ref]] = {}
        self.held: list[Tensor] = []
        self.graph.inputs = {path: self.define(tensor) for path, tensor in inputs.items()}
        self.input_storages = {_storage(tensor) for tensor in inputs.values()}

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # the guard against Dynamo would import it

    def define(self, tensor: Tensor) -> Ref:
        self.held.append(tensor)
        ref = self.views.setdefault(_storage(tensor), {})[_view(tensor)] = Ref(
            tuple(tensor.shape), tensor.dtype
        )
        return ref

    def find(self, tensor: Tensor) -> Ref:
        views = self.views.get(_storage(tensor))
        if views is not None and _view(tensor) in views:
            return views[_view(tensor)]
        if views is not None and tensor.numel():
            raise Unsupported("an in-place change to a view")
        ref = self.define(tensor)
        self.graph.constants[ref] = tensor.detach().contiguous()
        return ref

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        full_name = op.overloadpacket.__name__
        in_place = op._schema.is_mutable
        name = full_name.removesuffix("_") if in_place and not full_name.startswith("__") else full_name
        if name not in self.known:
            with self:
                result = op.decompose(*args, **kwargs)
                if result is NotImplemented and op in decomposition_table:
                    result = decomposition_table[op](*args, **kwargs)
            if result is NotImplemented:
                raise Unsupported(str(op))
            return result

        ref_args, ref_kwargs = tree_map_only(Tensor, self.find, (args, kwargs))
        if name in ("eq", "ne", "lt", "le", "gt", "ge"):
            ref_kwargs["dtype"] = torch.result_type(*args)
        result = op(*args, **kwargs)
        changes_data = in_place and torch.Tag.inplace_view not in op.tags
        writes_input = changes_data and _storage(result) in self.input_storages
        if writes_input and name != "index_put":
            raise Unsupported(f"{op} on the state")
        if changes_data and not writes_input:
            self.views[_storage(result)].clear()  # its other views are now out of date
        elif not writes_input and _view(result) in self.views.get(_storage(result), ()):
            return result  # an alias of a tensor already known
        inputs = [leaf for leaf in tree_leaves((ref_args, ref_kwargs)) if isinstance(leaf, Ref)]
        ref = ref_args[0] if writes_input else self.define(result)
        self.graph.nodes.append(Node(name, ref_args, ref_kwargs, inputs, ref, writes_input))
        return result


def trace(
    function: Callable[[dict[str, Tensor]], dict[str, Tensor]],
    examples: dict[str, Tensor],
    known: Container[str],
) -> Graph:
    """Operations that are not `known` are broken into simpler ones; those with no effect are dropped."""
    inputs = {path: tensor.clone(memory_format=torch.contiguous_format) for path, tensor in examples.items()}
    with _Recorder(known, inputs) as recorder:
        outputs = function(inputs)
    graph = recorder.graph
    graph.outputs = {path: recorder.find(tensor) for path, tensor in outputs.items()}
    needed, kept = set(graph.outputs.values()), []
    for node in reversed(graph.nodes):
        if node.writes_input or node.result in needed:
            needed.update(node.inputs)
            kept.append(node)
    graph.nodes = kept[::-1]
    return graph
