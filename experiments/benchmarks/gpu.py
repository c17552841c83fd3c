"""Check a GPU's routes against the CPU, then time them beside lean JAX, with the packages that are installed.

    python experiments/benchmarks/gpu.py [WORKLOAD ...]

It exits with 1 if a check fails. To check only, give the workload `none`.
"""

import sys
import tempfile

import numpy as np
from timing import print_header, print_row, time_command
from versus_peers import GPU, compare

import td_deep

EXACT = [
    "problem=cartpole target=none steps=20000",
    "problem=acrobot rule=double_q rule.n=3 replay=prioritized network.layer_norm=true steps=2000",
    "problem=pendulum rule=sac steps=1500",
    "problem=cartpole rule=pqn steps=8192",
    "problem=breakout steps=300",
    "problem=cliff rule=sarsa_lambda",
    "problem=baird rule=tdc dtype=float64",
]
SHORT = "problem=cartpole optimizer=sgd optimizer.lr=0.001 steps=100"
CLOSE = [f"{SHORT} precision=tf32 route=native", f"{SHORT} route=compiled", f"{SHORT} route=eager"]


def train(overrides: str, device: str) -> tuple[np.ndarray, str, float]:
    """The weights, where they were made, and the command's time. A fault cannot spoil the next process."""
    with tempfile.TemporaryDirectory() as out:
        settings = [*overrides.split(), "seeds=4", f"device={device}", f"out={out}", "debug=true"]
        seconds = time_command([sys.executable, "-m", "td_deep", *settings]).seconds
        results = td_deep.load(out)
        weights = [w.ravel() for run in results.runs["run_id"] for w in results.parameters(run).values()]
        return np.concatenate(weights), "{route} on {device}".format(**results.provenance[0]), seconds


def check(overrides: str, tolerance: float) -> bool:
    route = overrides.partition(" route=")[2] or "native"
    found, where, seconds = train(overrides, "cuda")
    due, _, _ = train(overrides.partition(" route=")[0], "cpu")
    on_gpu = where.startswith(route) and not where.endswith("on cpu")
    passed = on_gpu and np.allclose(found, due, rtol=0, atol=tolerance, equal_nan=True)
    print_row(
        overrides, where, f"{abs(found - due).max():.2g}", f"{seconds:.0f} s", "yes" if passed else "NO"
    )
    return passed


def main() -> None:
    print_header("Four runs of", "Route", "Largest difference from the CPU", "Command", "Passed")
    try:
        passed = [check(overrides, 0 if overrides in EXACT else 1e-3) for overrides in (*EXACT, *CLOSE)]
    except RuntimeError as error:
        raise SystemExit(str(error)) from None
    for name in [name for name in sys.argv[1:] if name != "none"] if sys.argv[1:] else GPU:
        compare(name, sys.executable)
    raise SystemExit(not all(passed))


if __name__ == "__main__":
    main()
