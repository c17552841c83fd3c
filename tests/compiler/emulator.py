"""The GPU's kernel, run on the CPU: the same LLVM text, with fibers in place of the hardware's threads.

Each thread runs alone up to its next barrier, and each warp alone up to the block's next one. So a missing
barrier changes the result in one of the two orders, and one that only some threads reach is an error.
"""

import ctypes
from dataclasses import dataclass

import numpy as np

from td_deep.compiler.cpu.machine import Processor, flushing, load_object
from td_deep.compiler.gpu.driver import Chip
from td_deep.compiler.gpu.machine import Gpu

VOLTA = Chip(70, 98_304, 98_304, 0)
TURING = Chip(75, 65_536, 65_536, 0)
AMPERE = Chip(80, 166_912, 167_936, 1024)
ADA = Chip(89, 101_376, 102_400, 1024)
HOPPER = Chip(90, 232_448, 233_472, 1024)

THREADS, CONTEXT_BYTES, STACK_BYTES, SHARED_BYTES = 256, 8192, 2**17, 2**18
AT_WARP_BARRIER, AT_BLOCK_BARRIER, DONE = 1, 2, 3


def _mma():
    """Fragments are laid out as in the PTX manual, for mma.m16n8k8 with tf32."""
    lines, fragment = [], "getelementptr [8 x float], ptr @fragments, i32"
    for place in range(4):
        total = f"%c{place}"
        lines.append(f"{total} = extractelement <4 x float> %c, i32 {place}")
        for k in range(8):
            n = f"{place}_{k}"
            lines += [
                f"%la{n} = add i32 %row, {k % 4}",
                f"%pa{n} = {fragment} %la{n}, i32 {place // 2 + k // 4 * 2}",
                f"%lb{n} = add i32 %column, {4 * (place % 2) + k % 4}",
                f"%pb{n} = {fragment} %lb{n}, i32 {4 + k // 4}",
                f"%a{n} = load float, ptr %pa{n}\n%b{n} = load float, ptr %pb{n}",
                f"%p{n} = fmul float %a{n}, %b{n}\n%s{n} = fadd float {total}, %p{n}",
            ]
            total = f"%s{n}"
        before = f"%d{place - 1}" if place else "poison"
        lines.append(f"%d{place} = insertelement <4 x float> {before}, float {total}, i32 {place}")
    return "\n".join(lines)


PRELUDE = f"""
@shared = addrspace(3) global [{SHARED_BYTES} x i8] zeroinitializer, align 16
@contexts = global [{THREADS + 1} x [{CONTEXT_BYTES} x i8]] zeroinitializer, align 64
@arguments = global [6 x i64] zeroinitializer
@current = global i32 0
@waits = global [{THREADS} x i32] zeroinitializer
@parities = global [{THREADS} x i32] zeroinitializer
@words = global [2 x [{THREADS} x i32]] zeroinitializer
@fragments = global [{THREADS} x [8 x float]] zeroinitializer, align 32
declare i32 @swapcontext(ptr, ptr)

define internal i32 @thread() {{
  %t = load i32, ptr @current
  ret i32 %t
}}
define internal i32 @block() {{
  %b = load i32, ptr getelementptr (i64, ptr @arguments, i32 4)
  ret i32 %b
}}
define internal void @switch(i32 %from, i32 %to) noinline {{
  %a = getelementptr [{CONTEXT_BYTES} x i8], ptr @contexts, i32 %from
  %b = getelementptr [{CONTEXT_BYTES} x i8], ptr @contexts, i32 %to
  call i32 @swapcontext(ptr %a, ptr %b)
  ret void
}}
define internal void @wait(i32 %reason) noinline {{
  %t = call i32 @thread()
  %p = getelementptr i32, ptr @waits, i32 %t
  store i32 %reason, ptr %p
  call void @switch(i32 %t, i32 {THREADS})
  ret void
}}
define internal void @warp_barrier() {{
  call void @wait(i32 {AT_WARP_BARRIER})
  ret void
}}
define internal void @block_barrier() {{
  call void @wait(i32 {AT_BLOCK_BARRIER})
  ret void
}}
define internal i32 @shuffle(i32 %word, i32 %mask) noinline {{
  %t = call i32 @thread()
  %p = getelementptr i32, ptr @parities, i32 %t
  %old = load i32, ptr %p
  %side = xor i32 %old, 1
  store i32 %side, ptr %p
  %own = getelementptr [{THREADS} x i32], ptr @words, i32 %side, i32 %t
  store i32 %word, ptr %own
  call void @warp_barrier()
  %u = xor i32 %t, %mask
  %other = getelementptr [{THREADS} x i32], ptr @words, i32 %side, i32 %u
  %r = load i32, ptr %other
  ret i32 %r
}}
define internal i32 @uniform(i32 %word) {{
  ret i32 %word
}}
define internal float @rough_inverse(float %x) {{
  %r = fdiv float 1.0, %x
  ret float %r
}}
define internal float @rough_inverse_root(float %x) {{
  %wide = fpext float %x to double
  %root = call double @llvm.sqrt.f64(double %wide)
  %inverse = fdiv double 1.0, %root
  %r = fptrunc double %inverse to float
  ret float %r
}}
define internal float @rough_quotient(float %a, float %b) {{
  %r = fdiv float %a, %b
  ret float %r
}}
define internal float @rough_root(float %x) {{
  %r = call float @llvm.sqrt.f32(float %x)
  ret float %r
}}
define internal <4 x float> @mma(<4 x i32> %a, <2 x i32> %b, <4 x float> %c) noinline {{
  %t = call i32 @thread()
  %pa = getelementptr [8 x float], ptr @fragments, i32 %t
  %pb = getelementptr float, ptr %pa, i32 4
  %short_a = and <4 x i32> %a, splat (i32 -8192)
  %short_b = and <2 x i32> %b, splat (i32 -8192)
  store <4 x i32> %short_a, ptr %pa
  store <2 x i32> %short_b, ptr %pb
  call void @warp_barrier()
  %row = and i32 %t, -4
  %warp = and i32 %t, -32
  %member = and i32 %t, 3
  %shift = shl i32 %member, 3
  %column = add i32 %warp, %shift
  {_mma()}
  call void @warp_barrier()
  ret <4 x float> %d3
}}
define void @start() {{
  %rows = load ptr addrspace(1), ptr @arguments
  %tables = load ptr addrspace(1), ptr getelementptr (i64, ptr @arguments, i32 1)
  %order = load ptr addrspace(1), ptr getelementptr (i64, ptr @arguments, i32 2)
  %length = load i32, ptr getelementptr (i64, ptr @arguments, i32 3)
  %stride = load i64, ptr getelementptr (i64, ptr @arguments, i32 5)
  call void @drive(
    ptr addrspace(1) %rows, ptr addrspace(1) %tables, ptr addrspace(1) %order, i32 %length, i64 %stride)
  call void @wait(i32 {DONE})
  ret void
}}
; Up to the block's next barrier, or the end. Gives what all 32 threads wait for, or 0 if they differ.
define i32 @run_warp(i32 %first, i32 %reversal) {{
entry:
  br label %next
next:
  %lane = phi i32 [0, %entry], [%following, %next], [0, %all]
  %seen = phi i32 [0, %entry], [%reasons, %next], [0, %all]
  %turned = xor i32 %lane, %reversal
  %t = add i32 %first, %turned
  store i32 %t, ptr @current
  call void @switch(i32 {THREADS}, i32 %t)
  %p = getelementptr i32, ptr @waits, i32 %t
  %reason = load i32, ptr %p
  %bit = shl i32 1, %reason
  %reasons = or i32 %seen, %bit
  %following = add i32 %lane, 1
  %more = icmp ult i32 %following, 32
  br i1 %more, label %next, label %all
all:
  %again = icmp eq i32 %reasons, {1 << AT_WARP_BARRIER}
  br i1 %again, label %next, label %out
out:
  %alike = icmp eq i32 %reasons, %bit
  %r = select i1 %alike, i32 %reason, i32 0
  ret i32 %r
}}
"""


@dataclass(frozen=True)
class Emulated(Gpu):
    chip: Chip = HOPPER
    convention = ""
    prelude = PRELUDE
    target = Processor.here().target
    backward = False  # the order of threads, which tests switch

    def __repr__(self):
        return f"{super().__repr__()} {self.target} {PRELUDE}"

    def load(self, code, plan):
        holder, (start, run_warp, shared, contexts, arguments) = load_object(
            code, "start", "run_warp", "shared", "contexts", "arguments"
        )
        run_warp = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_int, ctypes.c_int)(run_warp)
        libc, pointer = ctypes.CDLL(None), ctypes.c_void_p
        stacks = np.empty((plan.threads, STACK_BYTES), np.uint8)
        assert plan.scratch_bytes <= self.chip.block_bytes

        def run_block():
            ctypes.memset(shared, 0xFF, SHARED_BYTES)  # NaN to whatever reads before writing
            for thread, stack in enumerate(stacks):
                context = contexts + thread * CONTEXT_BYTES
                libc.getcontext(pointer(context))
                fields = (ctypes.c_int64 * 5).from_address(context)  # of Linux's ucontext_t
                fields[2], fields[4] = stack.ctypes.data, STACK_BYTES
                libc.makecontext(pointer(context), pointer(start), 0)
            warps = range(0, plan.threads, 32)[:: -1 if Emulated.backward else 1]
            while (waits := {run_warp(first, 31 * Emulated.backward) for first in warps}) != {DONE}:
                assert waits == {AT_BLOCK_BARRIER}, "only some threads reached a barrier"
            beyond = ctypes.string_at(shared + plan.scratch_bytes, SHARED_BYTES - plan.scratch_bytes)
            assert not beyond.strip(b"\xff"), "the kernel wrote past its shared memory"

        def launch(tables, rows, order, holder=holder):
            phases = np.frombuffer(order, np.uint8)
            for block in range(len(rows)):
                given = (
                    rows.data_ptr(),
                    tables.data_ptr(),
                    phases.ctypes.data,
                    len(order),
                    block,
                    rows.stride(0),
                )
                (ctypes.c_int64 * 6).from_address(arguments)[:] = given
                flushing(plan, run_block)

        return launch
