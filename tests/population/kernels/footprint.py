"""Compile the kernels for a GPU that need not be there, and print what they use of it, as JSON lines.

    python tests/population/kernels/footprint.py --architecture 90 --sizes 6 120 84 3 --layer-norm

The operators are called as usual, so the kernels are specialized just as they would be at a launch.
"""

import argparse
import json
import re
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
import triton
from triton.backends.compiler import GPUTarget

from td_deep.networks.mlp import Perceptron
from td_deep.population.kernels import operators


def usage(kernel):
    with tempfile.TemporaryDirectory() as folder:
        binary = Path(folder, "kernel.cubin")
        binary.write_bytes(kernel.asm["cubin"])
        report = subprocess.check_output(
            [triton.knobs.nvidia.cuobjdump.path, "-res-usage", binary], text=True
        )
    registers, spilled = map(int, re.search(r"REG:(\d+) STACK:(\d+)", report).groups())
    return {
        "kernel": kernel.name,
        "shared": kernel.metadata.shared,
        "registers": registers,
        "spilled": spilled,
    }


def footprints(architecture, sizes, batch, activation, layer_norm, precision):
    driver = SimpleNamespace(
        get_current_device=lambda: architecture,
        get_current_stream=lambda _: 0,
        get_current_target=lambda: GPUTarget("cuda", architecture, 32),
    )
    triton.runtime.driver.set_active(driver)
    found, run = [], triton.JITFunction.run

    def compile_only(*arguments, warmup, **options):
        found.append(usage(run(*arguments, warmup=True, **options)))

    weights = [weight.detach()[None] for weight in Perceptron(sizes, activation, layer_norm).parameters()]
    inputs, settings = torch.zeros(1, batch, sizes[0]), (activation, layer_norm, precision)
    with mock.patch.object(triton.JITFunction, "run", compile_only):
        operators.forward(inputs[:, :1], weights, *settings)
        operators.gradient(inputs, weights, operators.forward(inputs, weights, *settings), *settings)
    return found


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--architecture", type=int, default=90)
    parser.add_argument("--sizes", type=int, nargs="+", default=[4, 64, 64, 2])
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--activation", default="relu")
    parser.add_argument("--layer-norm", action="store_true")
    parser.add_argument("--precision", default="float32")
    for footprint in footprints(**vars(parser.parse_args())):
        print(json.dumps(footprint))
