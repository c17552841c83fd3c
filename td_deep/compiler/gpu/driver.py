"""NVIDIA's driver: a chip's limits, and launching a kernel. PyTorch owns the context and the memory."""

import ctypes
import functools
from typing import Any, NamedTuple

import torch
from torch import Tensor

from td_deep.compiler.machine import Plan
from td_deep.compiler.transfers import upload
from td_deep.core import python_lock

OLDEST = 70
GRANULE = 256  # in which shared memory is given out, at most


class DriverError(Exception):
    """The GPU cannot run generated code."""


class Chip(NamedTuple):
    architecture: int  # 90 for sm_90
    block_bytes: int  # of shared memory, for one block
    multiprocessor_bytes: int
    reserved_bytes: int  # of those, for each block

    def blocks(self, shared_bytes: int) -> int:
        """That fit on one multiprocessor."""
        return max(
            1, self.multiprocessor_bytes // (-(-shared_bytes // GRANULE) * GRANULE + self.reserved_bytes)
        )

    def room(self, blocks: int) -> int:
        """For each of so many."""
        return min(
            self.block_bytes, (self.multiprocessor_bytes // blocks - self.reserved_bytes) // GRANULE * GRANULE
        )


def _api() -> Any:
    try:
        from cuda.bindings import driver
    except ImportError as error:
        raise DriverError("the package cuda-bindings is not installed") from error
    return driver


def _call(name: str, *arguments: Any) -> Any:
    try:
        status, *results = getattr(_api(), name)(*arguments)
    except RuntimeError as error:  # the driver's library, or this function of it, is missing
        raise DriverError(f"{name}: {error}") from error
    if int(status):
        raise DriverError(f"{name} gave {status.name}")
    return results[0] if results else None


def describe(device: torch.device) -> tuple[Chip, int]:
    """A GPU's limits, and its number of multiprocessors."""
    _call("cuInit", 0)
    handle, attributes = _call("cuDeviceGet", device.index or 0), _api().CUdevice_attribute
    major, minor, *limits, count = (
        _call("cuDeviceGetAttribute", getattr(attributes, f"CU_DEVICE_ATTRIBUTE_{name}"), handle)
        for name in (
            "COMPUTE_CAPABILITY_MAJOR",
            "COMPUTE_CAPABILITY_MINOR",
            "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN",
            "MAX_SHARED_MEMORY_PER_MULTIPROCESSOR",
            "RESERVED_SHARED_MEMORY_PER_BLOCK",
            "MULTIPROCESSOR_COUNT",
        )
    )
    if 10 * major + minor < OLDEST:
        raise DriverError(f"it is sm_{major}{minor}, and generated code needs sm_{OLDEST}")
    return Chip(10 * major + minor, *limits), count


def identity(device: torch.device) -> tuple[str, int]:
    """What a kernel is checked once for."""
    return torch.cuda.get_device_name(device), _call("cuDriverGetVersion")


@functools.cache
def _function(ptx: bytes, shared_bytes: int, device: int) -> Any:
    """Never unloaded, since that would wait for every pack's work."""
    with python_lock.waiting():  # the driver assembles it
        module = _call("cuModuleLoadData", ptx + b"\0")
    function = _call("cuModuleGetFunction", module, b"drive")
    attribute = _api().CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
    _call("cuFuncSetAttribute", function, attribute, shared_bytes)
    return function


class Kernel:
    """On PyTorch's current device and stream."""

    def __init__(self, ptx: bytes, plan: Plan) -> None:
        self.plan = plan
        torch.cuda.current_stream().query()  # which makes the device's context current in this thread
        with python_lock.one_at_a_time(ptx):
            self.function = _function(ptx, plan.scratch_bytes, torch.cuda.current_device())

    def launch(self, tables: Tensor, rows: Tensor, order: bytes) -> None:
        phases = upload(torch.frombuffer(bytearray(order), dtype=torch.uint8), rows.device)
        values = rows.data_ptr(), tables.data_ptr(), phases.data_ptr(), len(order), rows.stride(0)
        types = *[ctypes.c_void_p] * 3, ctypes.c_int, ctypes.c_longlong
        sizes = len(rows), 1, 1, self.plan.threads, 1, 1, self.plan.scratch_bytes
        _call(
            "cuLaunchKernel",
            self.function,
            *sizes,
            torch.cuda.current_stream().cuda_stream,
            (values, types),
            0,
        )
