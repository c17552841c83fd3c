"""PQN, TD3 and SAC against rejax's, on equal work: the same networks, batches and number of updates."""

import argparse
import json
import sys
from pathlib import Path

from timing import print_header, print_row, time_command, time_training

from td_deep.runner.plan import assemble
from td_deep.sweep.app import read_sweep

PEER = Path(__file__).parent / "peers" / "rejax_recent.py"
WORK = {
    "pqn": (
        102_400,
        "problem=cartpole network.width=64 optimizer.lr=1e-3 schedule=constant exploration.steps=20480",
    ),
    "td3": (4000, "problem=pendulum"),
    "sac": (4000, "problem=pendulum"),
}


def work_of(overrides: list[str]) -> tuple[int, int]:
    """The updates of one run, and the weights of its value networks and its actor."""
    blueprint, _ = next(iter(assemble(read_sweep(overrides).requests).values()))
    waiting = max(getattr(blueprint.settings.replay, "warmup", 0) - 1, 0)
    agent = blueprint.run.agent
    return blueprint.timetable.updates - waiting, agent.weight_count - ("temperature" in agent.extras)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rules", nargs="+", choices=WORK, default=list(WORK))
    parser.add_argument("--runs", type=int, default=32)
    parser.add_argument("--device", default="cpu", help="td_deep's; JAX_PLATFORMS chooses rejax's")
    given = parser.parse_args()
    print_header("Rule", "rejax, steps/s", "td_deep, steps/s", "Ratio", "rejax, command", "td_deep, command")
    for rule in given.rules:
        steps, settings = WORK[rule]
        overrides = [*settings.split(), f"rule={rule}", f"steps={steps}"]
        peer = time_command([sys.executable, str(PEER), rule, str(given.runs), str(steps)])
        theirs = json.loads(peer.output.splitlines()[-1])
        if (work := work_of(overrides)) != (theirs["updates"], theirs["weights"]):
            sys.exit(
                f"{rule}: the work is not equal: td_deep's updates and weights are {work}, rejax's {theirs}"
            )
        ours = time_training([*overrides, f"seeds={given.runs}", f"device={given.device}"])
        rates = theirs["steps_per_second"], ours.steps_per_second
        seconds = (f"{timing.seconds:.1f} s" for timing in (peer, ours.command))
        print_row(rule, *(f"{rate:,.0f}" for rate in rates), f"{rates[1] / rates[0]:.2f}×", *seconds)


if __name__ == "__main__":
    main()
