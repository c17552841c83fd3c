"""The loop over runs and steps around the lowered functions, compiled for this processor."""

import ctypes
from collections.abc import Sequence
from typing import Any

import llvmlite.binding as llvm
import numpy as np
import torch
from llvmlite import ir
from torch import Tensor

from td_deep.population.native.lowering import Lowering
from td_deep.population.native.scalars import INDEX, POINTER, Emitter, Scalar
from td_deep.population.native.trace import Graph

BYTE = ir.IntType(8)


class Program:
    """Calls traced functions, in a given order, on each of a range of runs."""

    def __init__(self, graphs: Sequence[Graph]) -> None:
        llvm.initialize_native_target()
        llvm.initialize_native_asmprinter()
        features = llvm.get_host_cpu_features()
        vector_bytes = 64 if features.get("avx512f") else 32 if features.get("avx") else 16
        module = ir.Module()
        functions = [Lowering(module, f"phase{i}", graph, vector_bytes) for i, graph in enumerate(graphs)]
        self.scratch_bytes = max(function.scratch_bytes for function in functions)
        self.arguments = [argument for function in functions for argument in function.arguments]
        _emit_driver(module, functions)

        target = llvm.Target.from_triple(llvm.get_process_triple())
        machine = target.create_target_machine(llvm.get_host_cpu_name(), features.flatten(), opt=2, jit=True)
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        code = llvm.parse_assembly(str(module))
        code.verify()
        tuning = llvm.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_unrolling = False  # costs compile time, and gains nothing measurable
        passes = llvm.create_pass_builder(machine, tuning)
        passes.getModulePassManager().run(code, passes)
        self._engine = llvm.create_mcjit_compiler(code, machine)
        self._engine.finalize_object()
        pointer, number = ctypes.c_void_p, ctypes.c_int64
        signature = ctypes.CFUNCTYPE(ctypes.c_bool, pointer, pointer, number, number)
        self._drive = signature(self._engine.get_function_address("drive"))

    def addresses(self, tensors: dict[str, Tensor], scratch: Tensor) -> bytes:
        """Each argument's address for run 0, and the distance to the next run's. A shared tensor has none."""
        table = np.zeros((len(self.arguments) + 1, 2), np.int64)
        for row, argument in zip(table, self.arguments, strict=False):
            if isinstance(argument, str):
                row[:] = (
                    tensors[argument].data_ptr(),
                    tensors[argument].stride(0) * tensors[argument].itemsize,
                )
            else:
                row[0] = scratch.data_ptr() + argument if isinstance(argument, int) else argument.data_ptr()
        return table.tobytes()

    def run(self, addresses: bytes, order: bytes, run: int) -> bool:
        """Whether the run met a fault. Python's lock is released meanwhile."""
        return self._drive(addresses, order, len(order), run)


def _emit_driver(module: Any, functions: Sequence[Lowering]) -> None:
    driver = ir.Function(module, ir.FunctionType(ir.IntType(1), [POINTER, POINTER, INDEX, INDEX]), "drive")
    table, order, length, run = driver.args
    code = Emitter(driver)
    builder = code.builder

    def address(row: int) -> Any:
        base, stride = (
            builder.load(builder.gep(table, [INDEX(2 * row + i)], source_etype=INDEX), typ=INDEX)
            for i in (0, 1)
        )
        return builder.inttoptr(builder.add(base, builder.mul(stride, run)), POINTER)

    rows = iter(range(sum(len(function.arguments) for function in functions)))
    pointers = [[address(next(rows)) for _ in function.arguments] for function in functions]
    with code.loop(Scalar(code, length, torch.int64)) as place:
        following = driver.append_basic_block()
        chosen = builder.load(builder.gep(order, [code.number(place).value], source_etype=BYTE), typ=BYTE)
        switch = builder.switch(chosen, code.fault)
        for number, (function, used) in enumerate(zip(functions, pointers, strict=True)):
            builder.position_at_end(driver.append_basic_block())
            switch.add_case(BYTE(number), builder.block)
            builder.cbranch(builder.call(function.function, used), code.fault, following)
        builder.position_at_end(following)
    builder.ret(ir.IntType(1)(0))
