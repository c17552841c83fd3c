"""Does `td-deep explain` name the causes that were planted, and does its cure last?

python experiments/benchmarks/planted_causes.py development|held_out [FIRST [LAST]] [--out FOLDER]

Each family builds runs that blow up for a known reason, or are healthy. The two sets draw their settings,
problems and seeds from different streams. A draw is kept if it does what its family is for, which is known
before anything is explained. Finished cases are read from the folder, so the work can be done in parts.
"""

import argparse
import contextlib
import gc
import json
import random
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import td_deep
from td_deep.tools import branches

STREAMS = {"development": 1, "held_out": 2}
MOST_DRAWS = 40
SMALL = "network.width=32 network.depth=1"


class Family(NamedTuple):
    values: str  # table, linear or network
    planted: str | None
    ruled_out: tuple[str, ...]  # by construction; of the other suspects, either finding may be right
    draw: Callable[[random.Random], str]
    held_out: int = 3  # runs; the development set has one of each family


def mdp(r: random.Random) -> str:
    return f"problem=random_mdp problem.seed={r.randrange(10**6)}"


def between(r: random.Random, low: float, high: float) -> str:
    return f"{r.uniform(low, high):.3g}"


# A prediction rule has no actions to bootstrap from, and a discount below 1 bounds the returns.
DISCOUNTED_PREDICTION = ("unseen_actions", "unbounded_returns")
ALL = ("step_size", "state_weighting", "moving_target", *DISCOUNTED_PREDICTION)
FAMILIES = {
    # Above 2, an update overshoots its target by more than it started from, whatever that target is.
    "overshooting table": Family(
        "table",
        "step_size",
        ("state_weighting", "moving_target", *DISCOUNTED_PREDICTION),
        lambda r: f"{mdp(r)} network=tabular data=on_policy optimizer.lr={between(r, 2.3, 4)}",
    ),
    "overshooting Q table": Family(
        "table",
        "step_size",
        ("state_weighting", "moving_target", *DISCOUNTED_PREDICTION),
        lambda r: f"{mdp(r)} network=tabular rule=q_learning optimizer.lr={between(r, 2.3, 4)}",
    ),
    # Undiscounted, a few stored steps can form a loop that pays and never ends.
    "table on a loop": Family(
        "table",
        "unbounded_returns",
        ("step_size", "state_weighting", "moving_target", "unseen_actions"),
        lambda r: (
            f"problem=file problem.path={loop(r)} gamma=1 replay=offline replay.size=40 batch_size=8 "
            f"optimizer.lr={between(r, 0.3, 0.8)} steps=30000"
        ),
    ),
    "overshooting features": Family(
        "linear",
        "step_size",
        ("state_weighting", *DISCOUNTED_PREDICTION),
        lambda r: f"{mdp(r)} data=on_policy optimizer.lr={between(r, 6, 14)}",
    ),
    # Expected updates in small steps: nothing overshoots, and on-policy linear TD is stable.
    "off-policy features": Family(
        "linear",
        "state_weighting",
        ("step_size", *DISCOUNTED_PREDICTION),
        lambda r: f"{mdp(r)} gamma=0.99 updates=expected optimizer.lr={between(r, 0.05, 0.2)}",
    ),
    # Its fitted value iteration diverges too, so no target network is slow enough.
    "skewed weights": Family(
        "linear",
        "state_weighting",
        ("step_size", "moving_target", *DISCOUNTED_PREDICTION),
        lambda r: (
            f"problem=tsitsiklis_van_roy problem.first_weight={between(r, 0.5, 0.9)} "
            f"gamma={between(r, 0.95, 0.99)} optimizer.lr={between(r, 0.01, 0.03)}"
        ),
    ),
    # Its features can fit any values, so a target that is held for long enough converges.
    "Baird, fast target": Family(
        "linear",
        "moving_target",
        ("step_size", *DISCOUNTED_PREDICTION),
        lambda r: (
            f"problem=baird target=hard target.period={r.randint(2, 8)} steps=4000 "
            f"optimizer.lr={between(r, 0.007, 0.015)}"
        ),
    ),
    "overshooting network": Family(
        "network",
        "step_size",
        ("state_weighting", *DISCOUNTED_PREDICTION),
        lambda r: f"{mdp(r)} network=mlp {SMALL} data=on_policy optimizer.lr={between(r, 2, 5)}",
    ),
    "DQN on narrow data": Family(
        "network",
        "unseen_actions",
        ("unbounded_returns",),
        lambda r: (
            f"problem=cartpole {SMALL} replay=offline replay.policy=expert replay.size=3000 gamma=0.95 "
            f"replay.epsilon={between(r, 0.03, 0.15)} target.period=20 optimizer.lr=0.003 steps=6000"
        ),
        held_out=2,
    ),
    "DQN, no target network": Family(
        "network",
        "moving_target",
        ("unbounded_returns",),
        lambda r: (
            "problem=cartpole network.width=32 target=none steps=6000 "
            f"optimizer.lr={between(r, 0.003, 0.006)}"
        ),
        held_out=2,
    ),
    # Every step costs, and a time limit is no ending, so the true values are infinite.
    "network, no discount": Family(
        "network",
        "unbounded_returns",
        ("step_size", "unseen_actions", "state_weighting", "moving_target"),
        lambda r: (
            f"problem=pendulum rule=td data=on_policy target=none {SMALL} gamma=1 "
            f"problem.time_limit={r.randint(100, 150)} optimizer.lr={between(r, 0.02, 0.04)} steps=20000"
        ),
        held_out=2,
    ),
    "healthy table": Family("table", None, ALL, lambda r: f"{mdp(r)} network=tabular rule=q_learning"),
    "healthy features": Family("linear", None, ALL, lambda r: f"{mdp(r)} data=on_policy"),
    "healthy DQN": Family("network", None, ALL, lambda r: f"problem=cartpole {SMALL} steps=6000"),
}


def loop(r: random.Random) -> Path:
    """A ring that pays at every step, and that ends too rarely for a short recording to show it."""
    size, ending = r.randint(3, 6), r.choice([0.01, 0.02])
    transitions = np.zeros((size + 1, 1, size + 1))
    transitions[np.arange(size), 0, (np.arange(size) + 1) % size] = 1 - ending
    transitions[:, 0, size] = [ending] * size + [1]
    path = Path(f"loop-{size}-{ending}.json")
    rewards = [[1.0]] * size + [[0.0]]
    path.write_text(json.dumps({"transitions": transitions.tolist(), "rewards": rewards, "terminal": [size]}))
    return path


def planted_run(name: str, stream: random.Random, folder: Path) -> tuple[Any, str, str]:
    family = FAMILIES[name]
    for draw in range(MOST_DRAWS):
        overrides = f"{family.draw(stream)} seed={stream.randrange(10**6)}"
        quick = [f"out={folder}/{draw}", "quiet=true", "diagnostics.snapshots=0"]
        results = td_deep.run([*overrides.split(), *quick])
        [row] = results.runs.to_dict("records")
        if (row["outcome"] == "in_range") == (family.planted is None):
            return results, row["run_id"], overrides
    raise SystemExit(f"{name}: none of {MOST_DRAWS} draws did what the family is for")


def cure_lasts(found: Any, results: Any, folder: Path) -> bool:
    """The command that was printed, on the run itself, for three times its steps."""
    if found.command is None:
        return False
    words = [*shlex.split(found.command)[1:], f"steps={3 * results.runs['steps'][0]}"]
    words += [f"out={folder}/cured", "quiet=true"]
    if words[0] == "branch":
        branches.branch(words[1], words[2], int(words[4]), words[5:], None, False)
    else:
        td_deep.run(words)
    return bool(td_deep.load(folder / "cured").runs["outcome"][0] == "in_range")


def unseen_seed_lasts(found: Any, results: Any, folder: Path) -> bool:
    """The same cure from the start, on a seed that the explanation has not used."""
    if found.command_from_start is None:
        return False
    [row] = results.runs.to_dict("records")
    more = [f"steps={3 * row['steps']}", f"seed={row['seed'] + 1000}", f"out={folder}/unseen", "quiet=true"]
    cured = td_deep.run([*shlex.split(found.command_from_start)[1:], *more, "diagnostics.snapshots=0"])
    return bool(cured.runs["outcome"][0] == "in_range")


def measure(name: str, stream: random.Random, folder: Path) -> dict[str, Any]:
    results, run_id, overrides = planted_run(name, stream, folder)
    found = results.explain(run_id, quiet=True)
    return {
        "family": name,
        "overrides": overrides,
        "causes": found.causes,
        "cure": found.cure and found.cure.name,
        "lasts": cure_lasts(found, results, folder),
        "lasts_unseen": unseen_seed_lasts(found, results, folder),
        "text": found.text,
    }


def print_counts(cases: list[dict[str, Any]]) -> None:
    print("\n| Family | Values | Runs | Planted named | Ruled-out named | Cure lasts | On a new seed |")
    print("|---|---|---|---|---|---|---|")
    groups = {name: [name] for name in FAMILIES}
    groups["all with a planted cause"] = [name for name, family in FAMILIES.items() if family.planted]
    for title, names in groups.items():
        own = [(case, FAMILIES[case["family"]]) for case in cases if case["family"] in names]
        counts = [
            len(own),
            sum(family.planted in case["causes"] for case, family in own),
            sum(not set(family.ruled_out).isdisjoint(case["causes"]) for case, family in own),
            *(sum(case[key] for case, _ in own) for key in ("lasts", "lasts_unseen")),
        ]
        print(
            f"| {title} | {FAMILIES[title].values if title in FAMILIES else ''} |",
            *(f"{n} |" for n in counts),
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("which", choices=STREAMS)
    parser.add_argument("first", nargs="?", type=int, default=0)
    parser.add_argument("last", nargs="?", type=int)
    parser.add_argument("--out", type=Path, default=Path("outputs/planted_causes"))
    asked = parser.parse_args()
    (place := asked.out / asked.which).mkdir(parents=True, exist_ok=True)
    counts = {name: family.held_out if asked.which == "held_out" else 1 for name, family in FAMILIES.items()}
    names = [name for name, count in counts.items() for _ in range(count)]
    gc.set_threshold(200_000)  # as the command does
    with contextlib.chdir(place):
        for number, name in list(enumerate(names))[
            asked.first : None if asked.last is None else asked.last + 1
        ]:
            if not (file := Path(f"case{number}.json")).exists():
                stream = random.Random(1000 * STREAMS[asked.which] + number)
                file.write_text(json.dumps(measure(name, stream, Path(f"case{number}"))))
            case = json.loads(file.read_text())
            print(number, name, case["causes"], case["cure"], case["lasts"], case["lasts_unseen"], flush=True)
        if len(files := list(Path().glob("case*.json"))) == len(names):
            print_counts([json.loads(file.read_text()) for file in files])


if __name__ == "__main__":
    main()
