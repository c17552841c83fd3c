"""Time each family of work at several sizes, and each study, through the command.

python experiments/benchmarks/breadth.py [families] [studies]
"""

import os
import sys
import tempfile

from timing import print_header, print_row, time_command, time_training

from td_deep.core.locations import CONF

DQN = "problem=cartpole replay.capacity=1000"
FAMILIES = {  # overrides, and the usual steps
    "table": ("problem=cliff", 15_000),
    "linear": ("problem=random_walk_1000 network=linear", 15_000),
    "traces": ("problem=random_walk_19 rule=true_online", 15_000),
    "Monte Carlo": ("problem=random_walk_19 rule=mc", 15_000),
    "DQN": (DQN, 2000),
    "DQN, no snapshots": (f"{DQN} diagnostics.snapshots=0", 2000),
    "DQN, 10× the logging": (f"{DQN} diagnostics.log_every=2 diagnostics.snapshots=10", 2000),
    "prioritized": (f"{DQN} replay=prioritized", 2000),
    "conv": ("problem=breakout replay.capacity=100", 100),
}
RUNS = (1, 32, 1024)


def families() -> None:
    print("Whole command, and (microseconds per step of one run, set-up aside)\n")
    print_header(
        "Family",
        "Steps",
        *(f"{runs:,} run{'s' * (runs > 1)}" for runs in RUNS),
        "32 runs, 10× steps and buffer",
        "Memory at 1,024",
    )
    for name, (overrides, steps) in FAMILIES.items():
        usual = [*overrides.split(), f"steps={steps}"]
        longer = [f"{word}0" if word.startswith(("steps=", "replay.capacity=")) else word for word in usual]
        timings = [time_training([*usual, f"seeds={runs}"]) for runs in RUNS] + [
            time_training([*longer, "seeds=32"])
        ]
        cells = [f"{each.command.seconds:.1f} s ({1e6 / each.steps_per_second:.3g})" for each in timings]
        print_row(name, f"{steps:,}", *cells, f"{timings[-2].command.peak_bytes / 1e6:,.0f} MB")
    print()
    print_header("Command", "Time")
    grid = "problem=baird target=hard optimizer.lr=range(0.01,0.09,0.01)"
    grid += " gamma=range(0.6,1,0.05) target.period=1,10,50,100"
    for name, arguments in {
        "--help": "--help",
        "analyze": "analyze problem=baird",
        "planning 1,024 runs of 256 conditions": f"{grid} seeds=4 dry_run=true",
    }.items():
        print_row(
            name, f"{time_command([sys.executable, '-m', 'td_deep', *arguments.split()]).seconds:.1f} s"
        )
    print_row(
        "training those, and writing TensorBoard",
        f"{time_training([*grid.split(), 'seeds=4']).command.seconds:.1f} s",
    )


def studies() -> None:
    print_header("Study", "Whole command")
    for preset in sorted(path.stem for path in (CONF / "experiment").glob("*.yaml")):
        if not preset.endswith("_full"):
            print_row(preset, f"{time_training([f'experiment={preset}']).command.seconds:.0f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["TD_DEEP_CACHE"]:  # so that compiling is timed too
        for part in sys.argv[1:] or ["families"]:
            {"families": families, "studies": studies}[part]()
