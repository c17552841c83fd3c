"""Time td_deep on Atari, MuJoCo and MinAtar beside Stable-Baselines3, SBX and JAX, one after another.

    python experiments/benchmarks/versus_benchmarks.py [--peers-python PYTHON] [WORKLOAD:GAME ...]

The peers come with the extra `peers`. td_deep's rates include its default logging and evaluation.
"""

import argparse
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from timing import print_header, print_row, time_command, time_training

WARMUP = 100


class Workload(NamedTuple):
    settings: str  # with {} for the game
    peer: str
    peer_arguments: tuple[int, int]
    processes: int = 1  # of the peer, side by side


WORKLOADS = {
    "atari": Workload(
        f"problem=atari problem.game={{}} steps=8000 replay.warmup={WARMUP}", "sb3_atari", (2400, 30)
    ),
    "sac": Workload(
        f"problem=mujoco problem.id={{}} steps=5000 replay.warmup={WARMUP}", "sbx_sac", (2000, WARMUP)
    ),
    "sac-4": Workload(
        f"problem=mujoco problem.id={{}} steps=3000 replay.warmup={WARMUP} seeds=4",
        "sbx_sac",
        (1500, WARMUP),
        2,
    ),
    "pqn": Workload("problem={} rule=pqn steps=40960 seeds=16", "jax_pqn", (12_288, 16)),
}
DEFAULT = ["atari:pong", "atari:qbert", "pqn:breakout", "pqn:asterix"]
DEFAULT += [f"{name}:{task}" for name in ("sac", "sac-4") for task in ("HalfCheetah-v5", "Walker2d-v5")]


def peer_rate(python: str, work: Workload, game: str) -> float:
    command = [
        python,
        str(Path(__file__).parent / "peers" / f"{work.peer}.py"),
        game,
        *map(str, work.peer_arguments),
    ]
    with ThreadPoolExecutor(work.processes) as threads:
        timings = threads.map(time_command, [command] * work.processes)
        return sum(float(timing.output.split()[-1]) for timing in timings)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "workloads", nargs="*", default=DEFAULT, metavar="WORKLOAD:GAME", help=", ".join(WORKLOADS)
    )
    parser.add_argument("--peers-python", default=sys.executable, help="of an environment that has the peers")
    given = parser.parse_args()
    print(f"On {os.cpu_count()} cores, in steps a second:\n")
    print_header("Work", "Peer", "td_deep", "Ratio", "Whole command", "Route")
    for name, _, game in (each.partition(":") for each in given.workloads):
        work = WORKLOADS[name]
        settings = work.settings.format(game).split()
        ours = time_training(settings)
        steps = int(next(word for word in settings if word.startswith("steps=")).removeprefix("steps="))
        # The steps before the first update cost little, and SBX's are not timed.
        rate = ours.steps_per_second * (1 - WARMUP / steps * (work.peer == "sbx_sac"))
        theirs = peer_rate(given.peers_python, work, game)
        print_row(
            f"{name}, {game}",
            f"{theirs:,.0f}",
            f"{rate:,.0f}",
            f"{rate / theirs:.2f}×",
            f"{ours.command.seconds:.0f} s",
            ours.route,
        )


if __name__ == "__main__":
    main()
