"""LLVM's text to machine code or PTX, in a process of its own.

LLVM compiles one thing at a time in a process, and ends it on an error. This file is also that process's
whole program, so it imports nothing of td_deep.
"""

import json
import subprocess
import sys
from typing import NamedTuple


class Target(NamedTuple):
    triple: str
    processor: str
    features: str


class CompilerError(Exception):
    pass


def compiled(text: str, target: Target) -> bytes:
    command = [sys.executable, "-P", __file__, json.dumps(target)]
    done = subprocess.run(command, input=text.encode(), capture_output=True, start_new_session=True)
    if done.returncode:
        raise CompilerError(done.stderr.decode(errors="replace").strip()[-500:])
    return done.stdout


def _compile(text: str, target: Target) -> bytes:
    import llvmlite.binding as llvm

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    for_gpu = target.triple.startswith("nvptx")
    if for_gpu:
        llvm.set_option("", "-nvptx-short-ptr")
    machine = llvm.Target.from_triple(target.triple).create_target_machine(
        *target[1:], opt=2, jit=not for_gpu
    )
    module = llvm.parse_assembly(f'target datalayout = "{machine.target_data}"\n{text}')
    module.triple = machine.triple
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=2 if for_gpu else 1)
    tuning.loop_unrolling = tuning.loop_vectorization = tuning.slp_vectorization = False  # done already
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return machine.emit_assembly(module).encode() if for_gpu else machine.emit_object(module)


if __name__ == "__main__":
    sys.stdout.buffer.write(_compile(sys.stdin.read(), Target(*json.loads(sys.argv[1]))))
