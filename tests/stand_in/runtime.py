"""As much of torch.cuda as td_deep may use."""

import contextlib
import types

import torch
from torch.fx.experimental import proxy_tensor

from tests.compiler import emulator
from tests.stand_in.device import Stream, meanwhile
from tests.stand_in.tensors import as_one_operation, on_host_alone


class Event:
    def record(self, stream):
        stream.stand_in.use(stream.index)
        self.stream, self.work = stream, stream.given
        self.time = max(stream.free_at, stream.stand_in.now())

    def synchronize(self):
        self.stream.wait_for(self.work, self.time)

    def elapsed_time(self, later):
        if later.work > later.stream.known_done:
            raise torch.AcceleratorError("CUDA error: device not ready")
        return 1000 * (later.time - self.time)


class Graph:
    """Makes the calls of compiled code that were captured."""

    def __init__(self):
        self.work = []

    def replay(self):
        for call in self.work:
            call()


def install(stand_in, patch):
    thread = stand_in.thread

    def index_of(device):
        return thread.device if device is None or device.index is None else device.index

    def new_stream(device=None, priority=0):
        stand_in.use(index_of(device))
        return Stream(stand_in, index_of(device))

    def properties(device):
        return types.SimpleNamespace(
            multi_processor_count=stand_in.multiprocessors,
            total_memory=int(stand_in.gb * 1e9),
            shared_memory_per_multiprocessor=getattr(emulator, stand_in.chip).multiprocessor_bytes,
        )

    def on_stream(stream):
        return meanwhile(thread, "streams", thread.streams | {stream.index: stream})

    @contextlib.contextmanager
    def capturing(graph, stream, capture_error_mode):
        stand_in.stream().synchronize()
        with on_stream(stream), meanwhile(thread, "graph", graph):
            yield
        stream.synchronize()

    def compile_nothing(graph, **_):
        """The traced step is run as it is, since Triton needs a GPU."""
        run = as_one_operation(graph)

        def call(*tensors):
            return thread.graph.work.append(lambda: run(*tensors)) if thread.graph else run(*tensors)

        return call

    def make_fx(*arguments, make=proxy_tensor.make_fx, **options):
        return lambda *tensors: make(*arguments, **options)(*on_host_alone(tensors))

    patch.setattr(torch, "compile", compile_nothing)
    patch.setattr(proxy_tensor, "make_fx", make_fx)
    functions = {
        "_lazy_init": lambda: None,
        "is_available": lambda: True,
        "device_count": lambda: stand_in.gpus,
        "current_device": lambda: thread.device,
        "device": lambda device: meanwhile(thread, "device", index_of(device)),
        "get_device_name": lambda device=None: "Stand-in GPU",
        "get_device_properties": properties,
        "get_rng_state": lambda device: stand_in.random_state.clone(),
        "set_rng_state": lambda state, device: stand_in.random_state.copy_(state),
        "max_memory_allocated": lambda device: 0,
        "Stream": new_stream,
        "stream": on_stream,
        "current_stream": lambda device=None: stand_in.stream(index_of(device)),
        "Event": lambda **_: Event(),
        "CUDAGraph": Graph,
        "graph": capturing,
    }
    for name, function in functions.items():
        patch.setattr(torch.cuda, name, function)
