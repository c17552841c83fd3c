"""The engine that takes each run through many steps in generated code, a block of runs per core."""

import functools
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

import torch

from td_deep.population.engine import Engine, Leaves, changes
from td_deep.population.native.lowering import GUARD, aligned
from td_deep.population.native.operators import OPERATORS
from td_deep.population.native.program import Program
from td_deep.population.native.trace import trace
from td_deep.population.phases import Run, Step, Whole

BLOCKS_PER_THREAD = 8  # so that a thread whose runs have overflowed takes over from the others
FAULT = "an index was out of range, or an integer was divided by zero; route=eager shows where"


def _phase(name: str, run: Run, whole: Whole) -> Leaves:
    return {GUARD: run.applies(name, whole)} | changes(whole, getattr(run, name)(whole))


class NativeEngine(Engine):
    def allocate(self, examples: Leaves) -> Leaves:
        """Each run's state lies together, on cache lines that no other run, and so no other core, touches."""
        places, end = {}, 0
        for path, leaf in sorted(examples.items(), key=lambda item: (item[1].ndim > 0, -item[1].itemsize)):
            places[path] = end = aligned(end) if leaf.ndim else end
            end += leaf.nbytes
        memory = torch.empty(self.count, aligned(end), dtype=torch.uint8)
        return {
            path: memory[:, places[path] : places[path] + leaf.nbytes]
            .view(leaf.dtype)
            .view(self.count, *leaf.shape)
            for path, leaf in examples.items()
        }

    def prepare(self, phases: Sequence[str]) -> None:
        leaves = self.settings | self.state
        first_run = {path: leaf[:1] for path, leaf in leaves.items()}
        functions = [functools.partial(self.batched, functools.partial(_phase, name)) for name in phases]
        self.program = Program([trace(function, first_run, OPERATORS) for function in functions])
        self.encode = functools.cache(lambda step: bytes(map(list(phases).index, step)))
        threads = min(torch.get_num_threads(), self.count)
        self.scratch = [torch.empty(self.program.scratch_bytes, dtype=torch.uint8) for _ in range(threads)]
        self.addresses = [self.program.addresses(leaves, scratch) for scratch in self.scratch]
        self.pool = ThreadPoolExecutor(threads)

    def advance(self, steps: Sequence[Step]) -> None:
        order = b"".join(map(self.encode, steps))
        if not order:
            return
        if len(steps) * self.count < 64:  # less work than waking a thread
            self._work(self.addresses[0], order, [range(self.count)])
            return
        size = -(-self.count // (BLOCKS_PER_THREAD * len(self.addresses)))
        blocks = iter([range(start, min(start + size, self.count)) for start in range(0, self.count, size)])
        for job in [self.pool.submit(self._work, addresses, order, blocks) for addresses in self.addresses]:
            job.result()

    def _work(self, addresses: bytes, order: bytes, blocks: Iterable[range]) -> None:
        # Optimizer moments decay into denormal numbers, which many processors are very slow with.
        torch.set_flush_denormal(True)
        try:
            for block in blocks:
                for run in block:
                    if run not in self.errors and self.program.run(addresses, order, run):
                        self.errors[run] = FAULT
        finally:
            torch.set_flush_denormal(False)
