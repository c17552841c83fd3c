"""Where a run's memory lies on a processor, the loop over runs, and the threads that call it."""

import ctypes
import functools
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from typing import Any, Self

import llvmlite.binding as llvm
import torch
from torch import Tensor

from td_deep.compiler.arrays import Home
from td_deep.compiler.cpu import teams
from td_deep.compiler.cpu.loops import Core
from td_deep.compiler.emitter import Emitter
from td_deep.compiler.llvm import Target
from td_deep.compiler.machine import (
    Job,
    Launch,
    Machine,
    Plan,
    denormal_mode,
    emit_steps,
    in_phase,
)
from td_deep.compiler.passes import aligned, lifetimes, share_memory
from td_deep.core import python_lock

CACHE_LINE = 64
FEW_PHASES = 16
QUICK_SECONDS = 5e-4  # work that took less last time is not worth waking threads for
BASES = {Home.ROW: "ptr %row", Home.SCRATCH: "ptr %scratch", Home.TABLE: "ptr %tables"}


@dataclass(frozen=True)
class Processor(Machine):
    name: str
    features: str
    vector_bytes: int

    transposes = reads_windows = True

    @classmethod
    def here(cls) -> Self:
        features = llvm.get_host_cpu_features()
        vector_bytes = 64 if features.get("avx512f") else 32 if features.get("avx") else 16
        return cls(llvm.get_host_cpu_name(), features.flatten(), vector_bytes)

    @property
    def target(self) -> Target:
        return Target(llvm.get_process_triple(), self.name, self.features)

    def padding(self, row: int, dtype: torch.dtype) -> int:
        """Rows that lie a large power of two apart would crowd into a few of the cache's sets."""
        return CACHE_LINE // dtype.itemsize if row * dtype.itemsize % 512 == 0 else 0

    def generate(self, job: Job) -> tuple[str, Plan]:
        end = short = 8
        for buffer in sorted(job.state, key=lambda b: (b in job.apart, b.length > 1, -b.dtype.itemsize)):
            buffer.start = aligned(end, buffer.dtype.itemsize if buffer.length == 1 else CACHE_LINE)
            end = buffer.start + buffer.bytes + CACHE_LINE * (buffer.bytes >= 4096)  # staggered, likewise
            short = short if buffer in job.apart else aligned(end, CACHE_LINE)
        scratch = max(share_memory(lifetimes(phase), CACHE_LINE) for phase in job.phases)
        plan = Plan(aligned(end, CACHE_LINE), scratch, short)
        declarations: dict[str, str] = {}
        functions = []
        arguments = ", ".join(base.replace("ptr", "ptr noalias") for base in BASES.values())
        for number, phase in enumerate(job.phases):
            code = Core(declarations, BASES, self.vector_bytes, f"@phase{number}")
            with in_phase(code, phase, BASES[Home.ROW]):
                code.emit_loops(phase.body)
            attributes = f"noinline nounwind {denormal_mode(job.flushes)}"
            functions.append(code.text(f"internal void {code.label}({arguments}, ptr %board) {attributes}"))
            for part in code.parts:
                plan.shares_loops = True
                header = f"internal void {part.label}({arguments}, ptr noalias %registers, i64 %chunk)"
                functions.append(part.text(f"{header} {attributes}"))
        runtime = [teams.RUNTIME] * plan.shares_loops
        return "\n".join([*functions, *runtime, _driver(len(job.phases)), *declarations.values()]), plan

    def load(self, code: bytes, plan: Plan) -> Launch:
        return _Loaded(code, plan)


class _Loaded:
    under_way = 0  # launches that use the threads, of all packs

    def __init__(self, code: bytes, plan: Plan) -> None:
        self.plan, (self.holder, addresses) = plan, load_object(code, "drive", "help")
        pointer, number, long = ctypes.c_void_p, ctypes.c_int32, ctypes.c_int64
        self.drive = ctypes.CFUNCTYPE(None, *[pointer] * 6, number, number, long)(addresses[0])
        self.help = ctypes.CFUNCTYPE(None, pointer, long, long, pointer)(addresses[1])
        self.scratch = functools.cache(lambda thread: torch.empty(plan.scratch_bytes, dtype=torch.uint8))
        self.cores = torch.get_num_threads()
        self.boards = teams.new_boards(self.cores)
        self.helpers: list[Future[None]] = []
        self.quick: dict[tuple[bytes, int], bool] = {}

    def __call__(self, tables: Tensor, rows: Tensor, order: bytes) -> None:
        taken, runs, began = ctypes.c_int32(0), len(rows), time.perf_counter()
        shared = (
            rows.data_ptr(),
            tables.data_ptr(),
            order,
            ctypes.addressof(taken),
            len(order),
            runs,
            rows.stride(0),
        )

        def drive(thread: int) -> Callable[[], None]:
            own = self.scratch(thread).data_ptr(), self.boards.data_ptr() + thread * self.boards.stride(0) * 8
            return functools.partial(flushing, self.plan, self.drive, *own, *shared)

        is_alone = not _Loaded.under_way
        teams.dismissed.value = not is_alone or runs >= self.cores
        if self.plan.shares_loops and not teams.dismissed.value:
            self._call_helpers(runs)
        if self.quick.get((order, runs)) or (runs == 1 and is_alone and len(order) <= FEW_PHASES):
            drive(0)()
        else:
            jobs = [self._pool().submit(drive(thread)) for thread in range(min(self.cores, runs))]
            _Loaded.under_way += 1
            try:
                with python_lock.waiting():
                    try:
                        wait(jobs)
                    finally:  # after Ctrl-C, no run is begun, and none is left writing to freed memory
                        taken.value = runs
                        wait(jobs)
            finally:
                _Loaded.under_way -= 1
        if len(order) <= FEW_PHASES:
            self.quick[order, runs] = time.perf_counter() - began < QUICK_SECONDS

    def _call_helpers(self, runs: int) -> None:
        """They outlast a launch by a moment, and so are still there for the next."""
        self.helpers = [helper for helper in self.helpers if not helper.done()]
        for number in range(len(self.helpers), self.cores - runs):
            self.helpers.append(self._pool().submit(self._help, runs, number % runs))

    def _help(self, boards: int, first: int) -> None:
        flushing(
            self.plan, self.help, self.boards.data_ptr(), boards, first, ctypes.addressof(teams.dismissed)
        )

    def _pool(self) -> ThreadPoolExecutor:
        return _threads(os.getpid(), self.cores)


def load_object(code: bytes, *names: str) -> tuple[Any, list[int]]:
    """The addresses of its symbols, which are valid while the first result lives."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    holder = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    holder.add_object_file(llvm.ObjectFileRef.from_data(code))
    holder.finalize_object()
    return holder, [holder.get_function_address(name) for name in names]


def flushing(plan: Plan, function: Any, *arguments: Any) -> None:
    torch.set_flush_denormal(plan.flushes)
    try:
        function(*arguments)
    finally:
        torch.set_flush_denormal(False)


@functools.cache
def _threads(process: int, count: int) -> ThreadPoolExecutor:
    """All packs share them. A forked process has none of its parent's threads."""
    return ThreadPoolExecutor(count)


def _driver(phases: int) -> str:
    """Each thread takes the next run that none has taken, so that all finish together."""
    code = Emitter({}, BASES, torch.int64)
    left = code.emit("freeze i32 %runs", torch.int32)
    with code.loop(left.to(torch.int64), stop=lambda: ~(run < left)):
        run = code.emit("atomicrmw add ptr %taken, i32 1 monotonic", torch.int32)
        with code.when(run < left):
            start = run.to(torch.int64) * code.emit("freeze i64 %stride", torch.int64)
            code.line(f"%row = getelementptr i8, ptr %rows, {start}")
            with code.when(code.emit("load i8, ptr %row", torch.uint8).equals(0)):
                arguments = ", ".join(BASES.values())
                emit_steps(
                    code,
                    "ptr %order",
                    phases,
                    lambda n: code.line(f"call void @phase{n}({arguments}, ptr %board)"),
                )
    pointers = ", ".join(f"ptr %{name}" for name in ("scratch", "board", "rows", "tables", "order", "taken"))
    return code.text(f"void @drive({pointers}, i32 %length, i32 %runs, i64 %stride) nounwind")
