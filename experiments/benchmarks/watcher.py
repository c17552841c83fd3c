"""What a watcher costs the loops of examples/watcher/, and whether it changes their weights.

python experiments/benchmarks/watcher.py [loop|dqn|sac|td3] [STEPS] [--unwatched]

It counts the processor's time inside the watcher's calls, imports and writing included, against the rest of
the loop's. That needs no quiet machine. `--unwatched` gives the time and the weights' hash to set beside it.
"""

import argparse
import functools
import hashlib
import importlib
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from timing import print_header, print_row

import td_deep

STEPS = {"loop": 50_000, "dqn": 40_000, "sac": 5_000, "td3": 5_000}
ONCE = ("__init__", "close")


class Clock:
    def __init__(self) -> None:
        self.seconds: dict[str, float] = Counter()  # type: ignore[assignment]

    def timed(self, part: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(*arguments: Any, **options: Any) -> Any:
            began, counted = time.process_time(), sum(self.seconds.values())
            result = function(*arguments, **options)
            spent = time.process_time() - began
            self.seconds[part] += spent - (sum(self.seconds.values()) - counted)  # a call inside counts once
            return result

        return call

    def instrument(self, kind: type, names: tuple[str, ...]) -> None:
        for name in names:
            setattr(kind, name, self.timed("once" if name in ONCE else "updates", getattr(kind, name)))


class Absent:
    def __init__(self, *_: Any, **__: Any) -> None: ...
    def __enter__(self) -> "Absent":
        return self

    def __exit__(self, *_: Any) -> None: ...
    def update(self, *_: Any, **__: Any) -> None: ...
    def episode(self, _: float) -> None: ...


def main(name: str, steps: int | None, unwatched: bool) -> None:
    sys.path.insert(0, str(Path(__file__).parents[2] / "examples" / "watcher"))
    importlib.import_module("gymnasium")
    if name != "loop":
        importlib.import_module("stable_baselines3")
    torch.optim.Adam([torch.zeros(1)])  # the first optimizer imports much, which is not the loop's time
    steps, clock = steps or STEPS[name], Clock()
    began = time.process_time()
    example = clock.timed("once", importlib.import_module)("dqn" if name == "loop" else "with_sb3")
    kind = Absent if unwatched else clock.timed("once", getattr)(td_deep, "Watcher")
    if not unwatched:
        clock.instrument(kind, (*ONCE, "update", "episode"))
    with tempfile.TemporaryDirectory() as out:
        if name == "loop":
            network, _ = example.train(steps=steps, make_watcher=kind, out=out, quiet=True)
        else:
            clock.instrument(example.WatchCallback, ("on_step", "on_rollout_start", "on_rollout_end"))
            callback = None if unwatched else example.WatchCallback(out=out, quiet=True)
            network = example.make_model(name).learn(steps, callback=callback).policy
    once, updates = clock.seconds["once"], clock.seconds["updates"]
    rest = time.process_time() - began - once - updates
    weights = hashlib.sha256(b"".join(each.numpy().tobytes() for each in network.state_dict().values()))
    print_header("Loop", "Steps", "Its own time", "Watching", "Starting and storing", "In all", "Weights")
    shares = f"{updates / rest:.1%}", f"{once:.2f} s", f"{(once + updates) / rest:.1%}"
    print_row(name, f"{steps:,}", f"{rest:.1f} s", *shares, weights.hexdigest()[:12])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=STEPS, default="loop")
    parser.add_argument("steps", nargs="?", type=int)
    parser.add_argument("--unwatched", action="store_true")
    main(**vars(parser.parse_args()))
