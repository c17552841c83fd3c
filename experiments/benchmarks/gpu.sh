#!/bin/sh
# On a machine with a GPU: check the compiled and fused routes against the CPU, then time them beside JAX.
set -eu
cd "$(dirname "$0")/../.."
./run pytest tests/population
./run python -c "import torch; assert torch.cuda.is_available(), 'PyTorch finds no GPU'"
# JAX brings CUDA libraries of its own, so the peers get their own environment.
"${PYTHON:-python3}" -m venv .venv/peers
.venv/peers/bin/pip install --quiet ".[peers]" "jax[cuda12]"
./run python experiments/benchmarks/versus_peers.py --peers-python .venv/peers/bin/python
