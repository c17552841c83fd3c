"""NVIDIA's driver as cuda-bindings presents it, and machines that load their code through it."""

import ctypes
import threading
from dataclasses import dataclass, replace
from types import SimpleNamespace

import torch
from cuda.bindings import driver as real

from td_deep.compiler.cpu.machine import Processor
from td_deep.compiler.gpu import driver
from td_deep.compiler.gpu.machine import Gpu
from td_deep.core import python_lock
from td_deep.runner import engines
from tests.compiler import emulator

Status, Attribute = real.CUresult, real.CUdevice_attribute
DEFAULT_SHARED_BYTES = 49_152
KERNELS = {}  # what a launch runs, by the text that stands for its PTX
ONE_LAUNCH = threading.Lock()


class Refusal(Exception):
    pass


def require(condition, status):
    if not condition:
        raise Refusal(Status[f"CUDA_ERROR_{status}"])


def memory_at(address, size):
    return torch.frombuffer((ctypes.c_uint8 * size).from_address(address), dtype=torch.uint8)


class Api:
    def __init__(self, stand_in):
        self.stand_in, self.chip, self.is_ready = stand_in, getattr(emulator, stand_in.chip), False

    def __getattr__(self, name):
        if not name.startswith("cu"):
            return getattr(real, name)

        def call(*arguments):
            try:
                require(self.is_ready or name in ("cuInit", "cuDriverGetVersion"), "NOT_INITIALIZED")
                return Status.CUDA_SUCCESS, getattr(Api, f"_{name}")(self, *arguments)
            except Refusal as refusal:
                return refusal.args[0], None

        return call

    def context(self):
        index = self.stand_in.thread.context
        require(index is not None, "INVALID_CONTEXT")
        require(index not in self.stand_in.spoiled, "ILLEGAL_ADDRESS")
        return index

    def _cuInit(self, flags):
        self.is_ready = True

    def _cuDriverGetVersion(self):
        return 13_000

    def _cuDeviceGet(self, index):
        require(index < self.stand_in.gpus, "INVALID_DEVICE")
        return index

    def _cuDeviceGetAttribute(self, attribute, device):
        return {
            "COMPUTE_CAPABILITY_MAJOR": self.chip.architecture // 10,
            "COMPUTE_CAPABILITY_MINOR": self.chip.architecture % 10,
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN": self.chip.block_bytes,
            "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR": self.chip.multiprocessor_bytes,
            "RESERVED_SHARED_MEMORY_PER_BLOCK": self.chip.reserved_bytes,
            "MULTIPROCESSOR_COUNT": self.stand_in.multiprocessors,
        }[attribute.name.removeprefix("CU_DEVICE_ATTRIBUTE_")]

    def _cuModuleLoadData(self, image):
        require(image.endswith(b"\0") and image[:-1] in KERNELS, "INVALID_PTX")
        self.stand_in.counts["modules"] += 1
        return SimpleNamespace(**KERNELS[image[:-1]], gpu=self.context(), shared_bytes=DEFAULT_SHARED_BYTES)

    def _cuModuleGetFunction(self, module, name):
        require(name == b"drive", "NOT_FOUND")
        return module

    def _cuFuncSetAttribute(self, function, attribute, size):
        require("MAX_DYNAMIC_SHARED" in attribute.name and size <= self.chip.block_bytes, "INVALID_VALUE")
        function.shared_bytes = size

    def _cuLaunchKernel(self, function, blocks, *rest):
        *_, shared_bytes, handle, (values, kinds), _ = rest
        stand_in, stream = self.stand_in, self.stand_in.stream()
        require(function.gpu == self.context() == stream.index, "INVALID_HANDLE")
        require(blocks and shared_bytes <= function.shared_bytes, "INVALID_VALUE")
        assert handle == stream.cuda_stream, "launched outside the stream that its tensors are used in"
        rows, tables, order, length, stride = (kind(v).value for kind, v in zip(kinds, values, strict=True))
        rows, order = memory_at(rows, blocks * stride).view(blocks, stride), ctypes.string_at(order, length)
        made, seconds = stand_in.now(), 0
        with python_lock.waiting(), ONE_LAUNCH, stand_in.working():
            if stand_in.step_seconds is None:
                function.run(memory_at(tables, 8), rows, order)
            else:
                seconds = stand_in.step_seconds * _pretend(function, memory_at(tables, 8), rows, order)
        stream.given += 1
        stand_in.counts["busy_seconds"] += seconds
        stream.free_at = max(stream.free_at, stand_in.now()) + seconds
        stand_in.launches.append((stream.index, made, stream.free_at))


def _pretend(function, tables, rows, order):
    """Only the first run does anything. The others get its results where the host has work to do on them."""
    function.run(tables, rows[:1], order)
    is_training = function.plan.row_bytes > function.plan.short_row_bytes
    if not is_training or order == b"\0":
        rows[1:, : function.plan.short_row_bytes] = rows[0, : function.plan.short_row_bytes]
    return order.count(1) if is_training else 0  # a step begins with the first phase after `begin`


def _through_the_driver(run, code, plan, shared_bytes):
    name = f"kernel {hash(code)}".encode()
    KERNELS[name] = {"run": run, "plan": plan}
    return driver.Kernel(name, replace(plan, scratch_bytes=shared_bytes)).launch


@dataclass(frozen=True, repr=False)
class Emulated(emulator.Emulated):
    def load(self, code, plan):
        return _through_the_driver(super().load(code, plan), code, plan, plan.scratch_bytes)


@dataclass(frozen=True, repr=False)
class Quick(Gpu):
    """Shares the CPU's compiled code."""

    processor = Processor.here()
    fetches_early = False
    transposes, target, padding, generate = True, processor.target, processor.padding, processor.generate

    def __repr__(self):
        return repr(self.processor)

    def load(self, code, plan):
        return _through_the_driver(self.processor.load(code, plan), code, plan, 0)


def install(stand_in, patch):
    api = Api(stand_in)
    patch.setattr(driver, "_api", lambda: api)
    patch.setattr(engines, "Gpu", Emulated if stand_in.emulated else Quick)
    driver._function.cache_clear()
