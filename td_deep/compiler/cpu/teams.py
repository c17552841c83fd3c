"""Idle cores help a run with its large loops. A loop's positions are independent, so no bit changes.

Each thread that drives a run has a board. It posts a loop there in chunks, and takes them from the front
while helpers take them from the back. It never waits for a helper that has not begun a chunk.
"""

import ctypes
import os

import torch

from td_deep.compiler.loops import Loop, Map, Product

BOARD_WORDS = 32  # 0: the claims; 8: chunks that are done; from 16: the function and its four arguments
CHUNK_WORK = 2**20  # multiply-adds, which take some 20 microseconds
MOST_CHUNKS = 64
WORK_PER_ELEMENT = 16  # of each array that a loop reads or writes
FEW_ROWS = 8  # a product with fewer takes as long, since it waits for memory
YIELD_EVERY, MOST_IDLE_LOOKS = 2**11, 2**21  # at the boards; the latter take a millisecond or two
ARGUMENTS = "ptr %row, ptr %scratch, ptr %tables, ptr %registers"

dismissed = ctypes.c_int32(0)  # set while there are enough runs for every core


def chunks_of(loop: Loop) -> int:
    """Into how many to cut it. Below 2 it is not worth sharing."""
    if not hasattr(os, "sched_yield") or loop.in_registers:
        return 0
    work = loop.size * WORK_PER_ELEMENT * len(loop.reads | loop.writes)
    if isinstance(loop, Product):
        batch, rows, columns = loop.result.shape
        work += batch * max(rows, FEW_ROWS) * columns * loop.depth
    elif terms := getattr(loop, "terms", None):
        work *= terms.shape[-1]
    return min(work // CHUNK_WORK, MOST_CHUNKS, loop.size // (64 if isinstance(loop, Map) else 1))


def new_boards(count: int) -> torch.Tensor:
    return torch.zeros(count, BOARD_WORDS, dtype=torch.int64)


def _word(name: str, index: int) -> str:
    return f"%{name} = getelementptr i64, ptr %board, i64 {index}"


_POSTED = list(enumerate(("part", "row", "scratch", "tables", "registers"), 16))
_POST = "\n".join(f"{_word(f'{name}.at', at)}\nstore ptr %{name}, ptr %{name}.at" for at, name in _POSTED)
_READ = "\n".join(f"{_word(f'{name}.at', at)}\n%{name} = load ptr, ptr %{name}.at" for at, name in _POSTED)


def _is_open(word: str) -> str:
    """A word of claims holds the chunks taken from the front, from the back, and their number."""
    return f"""%{word}.front = and i64 %{word}, 65535
%{word}.shifted = lshr i64 %{word}, 16
%{word}.back = and i64 %{word}.shifted, 65535
%{word}.count = lshr i64 %{word}, 32
%{word}.taken = add i64 %{word}.front, %{word}.back
%{word}.open = icmp ult i64 %{word}.taken, %{word}.count"""


RUNTIME = f"""
declare i32 @sched_yield()

define internal i1 @take_chunk(ptr %board, i1 %helps) nounwind {{
%seen = load atomic i64, ptr %board monotonic, align 8
{_is_open("seen")}
br i1 %seen.open, label %claim, label %none
claim:
%one = select i1 %helps, i64 65536, i64 1
%old = atomicrmw add ptr %board, i64 %one acquire
{_is_open("old")}
br i1 %old.open, label %work, label %none
work:
%after = sub i64 %old.count, %old.back
%last = sub i64 %after, 1
%chunk = select i1 %helps, i64 %last, i64 %old.front
{_READ}
call void %part({ARGUMENTS}, i64 %chunk)
{_word("done", 8)}
%before = atomicrmw add ptr %done, i64 1 release
ret i1 true
none:
ret i1 false
}}

define internal i64 @idled(i64 %looks) nounwind {{
%more = add i64 %looks, 1
%beat = urem i64 %more, {YIELD_EVERY}
%is_time = icmp eq i64 %beat, 0
br i1 %is_time, label %give_way, label %out
give_way:
%status = call i32 @sched_yield()
br label %out
out:
ret i64 %more
}}

define internal void @share(ptr %board, ptr %part, {ARGUMENTS}, i64 %chunks) noinline nounwind {{
{_POST}
{_word("done", 8)}
store atomic i64 0, ptr %done monotonic, align 8
%claims = shl i64 %chunks, 32
store atomic i64 %claims, ptr %board release, align 8
br label %take
take:
%took = call i1 @take_chunk(ptr %board, i1 false)
br i1 %took, label %take, label %wait
wait:
%looks = phi i64 [0, %take], [%more, %wait]
%more = call i64 @idled(i64 %looks)
%finished = load atomic i64, ptr %done acquire, align 8
%is_over = icmp eq i64 %finished, %chunks
br i1 %is_over, label %out, label %wait
out:
ret void
}}

define void @help(ptr %boards, i64 %count, i64 %first, ptr %dismissed) nounwind {{
entry:
br label %look
look:
%looks = phi i64 [0, %entry], [%next_looks, %look]
%index = phi i64 [%first, %entry], [%next_index, %look]
%board = getelementptr [{BOARD_WORDS} x i64], ptr %boards, i64 %index
%took = call i1 @take_chunk(ptr %board, i1 true)
%more = call i64 @idled(i64 %looks)
%next_looks = select i1 %took, i64 0, i64 %more
%following = add i64 %index, 1
%wraps = icmp eq i64 %following, %count
%other = select i1 %wraps, i64 0, i64 %following
%next_index = select i1 %took, i64 %index, i64 %other
%flag = load atomic i32, ptr %dismissed monotonic, align 4
%is_wanted = icmp eq i32 %flag, 0
%is_patient = icmp ult i64 %next_looks, {MOST_IDLE_LOOKS}
%stays = and i1 %is_wanted, %is_patient
br i1 %stays, label %look, label %out
out:
ret void
}}
"""
