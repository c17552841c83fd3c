"""The kernel: a block loads its run's state, goes through the phases, and stores the state again."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import torch

from td_deep.compiler.arrays import Home
from td_deep.compiler.gpu import driver, hardware, memory, stages
from td_deep.compiler.gpu.block import BASES, GLOBAL, SHARED, Block
from td_deep.compiler.gpu.costs import WARP
from td_deep.compiler.gpu.driver import Chip
from td_deep.compiler.llvm import Target
from td_deep.compiler.loops import Phase, Product
from td_deep.compiler.machine import (
    Job,
    Launch,
    Machine,
    Plan,
    denormal_mode,
    emit_steps,
    in_phase,
)

ARCHITECTURES = (70, 75, 80, 86, 89, 90)  # a newer chip runs the PTX of an older one
THREADS = 256
ONE_WARP = 512  # if all steps' loops are this small, a warp is the whole block
BUSY_THREADS = 768  # per multiprocessor, at most: more would leave each too few registers


@dataclass(frozen=True)
class Gpu(Machine):
    chip: Chip
    tf32: bool = False
    crowded: bool = False  # whether there are more runs than multiprocessors

    transposes, fetches_early = False, True
    prelude, convention = hardware.PRELUDE, "ptx_kernel"

    @property
    def exact(self) -> bool:  # type: ignore[override]
        return not self.tf32

    @property
    def precise(self) -> "Gpu":
        return replace(self, tf32=False)

    @property
    def target(self) -> Target:
        architecture = max(known for known in ARCHITECTURES if known <= self.chip.architecture)
        return Target("nvptx64-nvidia-cuda", f"sm_{architecture}", "+ptx78")

    def padding(self, row: int, dtype: torch.dtype) -> int:
        """So that a matrix's columns fall in different banks."""
        return 4 if row % 16 == 0 and dtype == torch.float32 else 0

    def generate(self, job: Job) -> tuple[str, Plan]:
        widest = _widest(phase for phase, often in zip(job.phases, job.frequent, strict=True) if often)
        threads, budget = WARP if widest <= ONE_WARP else THREADS, memory.Budget(job, self.chip, self.crowded)
        phases = [
            stages.staged(phase, threads // WARP, self.tf32, budget.spare)
            if threads > WARP
            else stages.in_one_warp(phase)
            for phase in job.phases
        ]
        placement = budget.place([each.spans for each in phases])
        index_type = torch.int32 if max(job.largest, placement.row_bytes) < 2**31 else torch.int64
        declarations: dict[str, str] = {}

        def block() -> Block:
            return Block(declarations, index_type, threads, job.flushes, self.tf32)

        attributes = f"convergent nounwind {denormal_mode(job.flushes)}"
        arguments = ", ".join(BASES[home] for home in (Home.ROW, Home.TABLE))
        functions = []
        for number, staged in enumerate(phases):
            code = block()
            with in_phase(code, staged.phase, SHARED):
                code.emit_stages(staged)
            functions.append(
                code.text(f"internal void @phase{number}({arguments}) alwaysinline {attributes}")
            )

        code = block()
        _emit_kernel(code, placement, len(phases))
        pointers = f"{GLOBAL} align 16 %rows, {GLOBAL} %tables, {GLOBAL} %order"
        kernel = code.text(
            f"{self.convention} void @drive({pointers}, i32 %length, i64 %stride) {attributes}"
        )
        text = "\n".join([self.prelude, *functions, kernel, *declarations.values()])
        return text, Plan(*placement[1:], threads)

    def bounded(self, code: bytes, plan: Plan) -> bytes:
        """With the bounds that let the assembler share out the registers."""
        blocks = min(self.chip.blocks(plan.scratch_bytes), BUSY_THREADS // plan.threads, memory.MOST_BLOCKS)
        body = code.index(b"{", code.index(b".entry drive"))
        # Loops are unrolled as far as they should be already.
        bounds = f'.maxntid {plan.threads}, 1, 1\n.minnctapersm {blocks}\n.pragma "nounroll";\n'
        return code[:body] + bounds.encode() + code[body:]

    def load(self, code: bytes, plan: Plan) -> Launch:
        return driver.Kernel(self.bounded(code, plan), plan).launch


def _widest(phases: Iterable[Phase]) -> int:
    """A deep product counts as more than its outputs."""
    loops = (loop for phase in phases for loop in phase.loops)
    return max(
        (
            loop.size * max(1, loop.left.shape[-1] // 64) if isinstance(loop, Product) else loop.size
            for loop in loops
        ),
        default=1,
    )


def _emit_kernel(code: Block, placement: memory.Placement, phases: int) -> None:
    def own_row() -> str:
        """Found anew for each phase, or the assembler would keep every buffer's address in a register."""
        run = code.emit(f"call i32 @uniform({code.emit('call i32 @block()', torch.int32)})", torch.int32)
        stride = code.emit("freeze i64 %stride", torch.int64) & -memory.ROW_ALIGNMENT  # so loads can be wide
        return code.pointer(f"{GLOBAL} %rows", "i8", run.to(torch.int64) * stride)

    many_warps = code.threads > WARP

    def copy(source: str, target: str) -> None:
        code.barrier(many_warps)
        for item in code.share_out(placement.front // 16):
            words = code.emit(
                f"load <4 x i32>, {code.pointer(source, '<4 x i32>', item)}, align 16", torch.int32, 4
            )
            code.line(f"store {words}, {code.pointer(target, '<4 x i32>', item)}, align 16")
        code.barrier(many_warps)

    def call(number: int) -> None:
        code.line(f"call void @phase{number}({own_row()}, {BASES[Home.TABLE]})")
        code.barrier(many_warps)

    with code.when(code.emit(f"load i8, {own_row()}", torch.uint8).equals(0)):
        copy(own_row(), SHARED)
        emit_steps(code, f"{GLOBAL} %order", phases, call)
        copy(SHARED, own_row())
