"""Tensors on cuda:N without any of CUDA."""

import contextlib
import ctypes
import functools
import threading
from pathlib import Path

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from td_deep.engines.base import Engine
from tests.stand_in.device import meanwhile

aten = torch.ops.aten
FACTORIES = (
    *(aten.empty.memory_format, aten.empty_strided.default, aten.linspace.default),
    *(aten.arange.default, aten.arange.start, aten.arange.start_step, aten.eye.default, aten.eye.m),
)
INDEXING = (aten.index, aten.index_put, aten.index_put_, aten._index_put_impl_)
TAKE_HOST_NUMBERS = (*INDEXING, aten.fill_, aten.masked_fill, aten.masked_fill_)
ANSWER_THE_HOST = (aten._local_scalar_dense, aten.nonzero, aten.equal)
CUDA, META = 1, 14  # PyTorch's numbers for these devices
STAGED_BYTES = 2**16  # a larger upload may make the driver wait for its stream


class OnGpu(torch.Tensor):
    __torch_function__ = torch._C._disabled_torch_function_impl
    stand_in = None

    def __new__(cls, held, device, history):
        layout = held.shape, held.stride(), held.storage_offset()
        size = held.untyped_storage().nbytes()
        tensor = cls._make_wrapper_subclass(cls, *layout, dtype=held.dtype, device=device, storage_size=size)
        tensor.held, tensor.history = held, history  # its views share the stream and work that last wrote it
        return tensor

    def __repr__(self):
        return f"{self.held} on {self.device}"

    def data_ptr(self):
        return self.held.data_ptr()

    def tolist(self):
        return self.cpu().tolist()

    def numpy(self, *, force=False):
        if not force:
            raise TypeError(f"can't convert {self.device} device type tensor to numpy")
        return self.detach().cpu().numpy()

    @classmethod
    def __torch_dispatch__(cls, op, types, args=(), kwargs=None):
        return perform(op, *args, **kwargs or {})


def refuse_mixed_devices(op, args, on_gpu, on_host):
    kind = op.overloadpacket
    if kind in INDEXING and isinstance(args[0], OnGpu):
        on_host = [tensor for tensor in on_host if all(tensor is not index for index in args[1])]
    takes_numbers = torch.Tag.pointwise in op.tags or kind in TAKE_HOST_NUMBERS
    stray = [t for t in on_host if t.ndim or not takes_numbers or (op._schema.is_mutable and t is args[0])]
    if kind is not aten.copy_ and (stray or len({tensor.device for tensor in on_gpu}) > 1):
        raise RuntimeError(f"Expected all tensors to be on the same device, but {op} found two")


def account(op, args, kwargs, on_gpu, on_host, target):
    """Put the operation in its stream, and count what it costs the host."""
    stand_in, kind = OnGpu.stand_in, op.overloadpacket
    index = on_gpu[0].device.index if on_gpu else target.index
    stand_in.use(index)
    stream = stand_in.stream(index)
    if not all(stream.sees(*tensor.history) for tensor in on_gpu if tensor.history):
        raise RuntimeError(f"{op} reads what another stream may still be writing")
    is_read = kind in ANSWER_THE_HOST or target.type == "cpu"
    unhurried = kwargs.get("non_blocking") or (kind is aten.copy_ and args[2:] == (True,))
    sent = [tensor for tensor in on_host if tensor.ndim or kind is aten.copy_]
    if is_read:
        stand_in.counts["read_bytes"] += on_gpu[0].nbytes
    if is_read or any(not unhurried or tensor.nbytes > STAGED_BYTES for tensor in sent):
        stream.synchronize()
    elif on_gpu and not sent:
        stream.given += 1
    return [stream, stream.given]


def on_host_alone(tree):
    return tree_map_only(OnGpu, lambda tensor: tensor.held, tree)


def as_one_operation(function):
    """For code that needs autograd, which this build has only for the CPU.

    That a step keeps its tensors on their device is tested on the meta device instead.
    """

    def call(*args, **kwargs):
        on_gpu, thread = [t for t in tree_leaves(args) if isinstance(t, OnGpu)], OnGpu.stand_in.thread
        if not on_gpu:
            return function(*args, **kwargs)
        history = account(aten.clone.default, args, {}, on_gpu, [], device := on_gpu[0].device)
        with meanwhile(thread, "is_inside", True):
            result = function(*on_host_alone(args), **kwargs)
        return tree_map_only(torch.Tensor, lambda held: OnGpu(held, device, list(history)), result)

    return call


def perform(op, *args, **kwargs):
    waits = op.overloadpacket in ANSWER_THE_HOST or str(kwargs.get("device")) == "cpu"
    with contextlib.nullcontext() if waits else OnGpu.stand_in.working():
        return _perform(op, *args, **kwargs)


def _perform(op, *args, **kwargs):
    if OnGpu.stand_in.thread.is_inside:
        return op(*on_host_alone(args), **on_host_alone(kwargs))
    tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
    on_gpu = [tensor for tensor in tensors if isinstance(tensor, OnGpu)]
    on_host = [tensor for tensor in tensors if not isinstance(tensor, OnGpu)]
    refuse_mixed_devices(op, args, on_gpu, on_host)
    writes, thread = op._schema.is_mutable, OnGpu.stand_in.thread
    target = torch.device(kwargs.get("device") or (tensors if writes else on_gpu)[0].device)
    if target.type == "cuda" and target.index is None:
        target = torch.device("cuda", thread.device)
    is_view = op.is_view or op is aten._unsafe_view.default or torch.Tag.inplace_view in op.tags
    history = on_gpu[0].history if is_view else account(op, args, kwargs, on_gpu, on_host, target)
    inner, options = on_host_alone((args, kwargs))
    if op is aten.div.Tensor and args[0].is_floating_point() and not isinstance(args[1], OnGpu):
        op, inner = (
            aten.mul.Tensor,
            (inner[0], 1 / torch.as_tensor(inner[1]).to(inner[0].dtype)),
        )  # as CUDA does
    result = op(*inner, **options | ({"device": "cpu"} if kwargs.get("device") else {}))
    if not writes:
        wrap = functools.partial(OnGpu, device=target, history=history)
        return tree_map_only(torch.Tensor, wrap, result) if target.type == "cuda" else result
    if torch.Tag.inplace_view in op.tags:
        with (
            torch.utils._mode_utils.no_dispatch(),
            torch._subclasses.fake_tensor.in_kernel_invocation_manager(_Meta),
        ):
            op(*args, **kwargs)
    elif isinstance(args[0], OnGpu):
        args[0].history[:] = history
    outer = {id(getattr(tensor, "held", tensor)): tensor for tensor in tensors}
    return tree_map(lambda part: outer.get(id(part), part), result)


class _Meta:
    in_kernel_invocation = False


@contextlib.contextmanager
def _idle_device_guard():
    """Indexing asks for a guard. That of the meta device does nothing, which is right here too."""
    library = ctypes.CDLL(str(Path(torch.__file__).parent / "lib" / "libc10.so"))
    guards = (ctypes.c_void_p * (META + 1)).in_dll(library, "_ZN3c104impl26device_guard_impl_registryE")
    own, guards[CUDA] = guards[CUDA], guards[META]
    try:
        yield
    finally:
        guards[CUDA] = own


def _ready_this_thread():
    torch._C._set_only_lift_cpu_tensors(True)
    torch.autograd.set_multithreading_enabled(False)


@contextlib.contextmanager
def installed(stand_in, patch):
    run = threading.Thread.run
    patch.setattr(threading.Thread, "run", lambda thread: (_ready_this_thread(), run(thread))[1])
    patch.setattr(OnGpu, "stand_in", stand_in)
    patch.setattr(Engine, "batched", as_one_operation(Engine.batched))
    with _idle_device_guard(), torch.library._scoped_library("aten", "IMPL") as library:
        for op in FACTORIES:
            library.impl(op, functools.partial(perform, op), "CUDA")
        _ready_this_thread()
        try:
            yield
        finally:
            torch._C._set_only_lift_cpu_tensors(False)
            torch.autograd.set_multithreading_enabled(True)
