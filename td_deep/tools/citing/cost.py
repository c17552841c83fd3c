"""What a rerun will cost, from its configs alone: nothing is built, since building can be the cost."""

import itertools
import json
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from td_deep.core.errors import InputError
from td_deep.results.behavior import LINEAR, group, lineage, target
from td_deep.runner.options import Request
from td_deep.views.text import duration

MOST_SECONDS, MOST_GB = 3600, 2.0  # without consent
MOST_ARGUMENT_CHARACTERS, LARGEST_ARGUMENT = 2000, 1000  # of a Gymnasium environment, likewise
# Of one core, rounded toward slow.
SECONDS_PER_STEP, SECONDS_PER_HOSTED_STEP, SECONDS_PER_PRODUCT, SECONDS_TO_SET_UP = 1e-6, 1e-4, 1e-10, 0.02
SECONDS_PER_ATARI_STEP, ATARI_FRAME = 1e-3, 84 * 84
PIXELS, COMPRESSION = 600, 20  # the most inputs of a built-in task; bytes unpacked per byte of a file


class Cost(NamedTuple):
    seconds: float  # of one core
    gb: float  # that the largest single run needs
    unknown: str | None  # what cannot be told from the settings

    def __str__(self) -> str:
        return (
            f"The rerun takes roughly {duration(self.seconds)} of one core, "
            f"and {max(self.gb, 0.001):,.3f} GB for its largest run"
            + (", beside what its environment takes." if self.unknown else ".")
        )

    def require_consent(self) -> None:
        if self.unknown or not (self.seconds <= MOST_SECONDS and self.gb <= MOST_GB):
            reason = self.unknown or f"that is more than an hour or {MOST_GB:g} GB"
            raise InputError(f"{reason}; pass --yes to go ahead, or rerun a part with --condition")


def estimate(requests: Sequence[Request]) -> Cost:
    seconds, most, unknown = 0.0, 0.0, None
    for request in requests:
        for config in lineage(request.config):
            each, size = _one_run(config, request.follow_up or 1)
            seconds += SECONDS_TO_SET_UP + len(request.seeds) * each
            most, unknown = max(most, size), unknown or _opaque(group(config, "problem"))
    return Cost(seconds, most / 1e9, unknown)


def _one_run(config: Mapping[str, Any], follow_up: int) -> tuple[float, float]:
    """Seconds and bytes."""
    problem, replay, rule, watch = (
        group(config, name) for name in ("problem", "replay", "rule", "diagnostics")
    )
    steps = _number(config, "steps") * follow_up
    stored = max(_file_numbers(problem), _file_numbers(replay))
    counts = [_number(problem, key) for key in problem if key not in ("seed", "time_limit", "max_reward")]
    states = min(max([32, math.sqrt(_file_numbers(problem)), *sorted(counts)[-1:]]), 2048)
    inputs = PIXELS if target(config, "network").endswith("Conv") else states
    if is_atari := "game" in problem:
        inputs = 4 * ATARI_FRAME
    outputs = 4 * math.prod(_number(rule, key) for key in ("atoms", "members", "learners"))
    weights, units = _network(config, inputs, outputs)

    if target(config, "network").endswith("GRU"):
        history = 1 + _number(replay, "burn_in", 0) + _number(replay, "unroll")
        weights, units = 7 * weights * history, 8 * units * history
    generated = _number(replay, "size", 0)
    rollout = _number(replay, "length") * _number(config, "envs")
    batch = max(_number(config, "batch_size"), rollout / _number(replay, "minibatches"))
    updates = steps * _number(config, "updates_per_step") / _number(config, "train_every")
    if "epochs" in replay:
        updates = steps * _number(replay, "epochs") / batch
    elif config.get("batch_size") is None:
        batch = max(batch, _number(config, "train_every"))
    if replay.get("whole"):
        batch = max(generated, stored)
    if config.get("updates") == "expected":
        batch = max(states * min(states, 32), _file_numbers(problem))
    window = min(_number(rule, "n"), _number(problem, "time_limit", math.inf))
    snapshots = min(_number(watch, "snapshots", 20), steps)
    episode = min(_number(watch, "evaluation_cap"), _number(problem, "time_limit", math.inf))
    moves = steps + generated + snapshots * _number(watch, "evaluation_episodes") * episode
    products = (
        weights * (moves + updates * (4 * batch + 10) + snapshots * 1e4) + 20 * updates * batch * window
    )
    per_move = (
        SECONDS_PER_ATARI_STEP
        if is_atari
        else SECONDS_PER_HOSTED_STEP
        if "id" in problem
        else SECONDS_PER_STEP
    )

    kept = max(generated, min(_number(replay, "capacity", 0), steps), rollout)
    logged = steps / _number(watch, "log_every", steps / 100) * 80 + 2 * _number(config, "episodes")
    numbers = (
        12 * weights
        + batch * (4 * units + 8 * window)
        + kept * (16 + is_atari * ATARI_FRAME / 4)
        + stored
        + logged
    )
    width = 8 if config.get("dtype") == "float64" else 4
    return moves * per_move + products * SECONDS_PER_PRODUCT, numbers * width


def _network(config: Mapping[str, Any], inputs: float, outputs: float) -> tuple[float, float]:
    """How many products one input takes, and how many units it passes."""
    network = group(config, "network")
    if target(config, "network") in LINEAR:
        return inputs * outputs, outputs
    listed = network.get("layers")
    layers = [_number(network, "width", 64)] * int(min(_number(network, "depth", 2), 1000))
    if isinstance(listed, list):
        layers = [_number({"": width}, "") for width in listed]
    if target(config, "network").endswith("Nature"):
        base = _number(network, "channels")
        return 102_400 * base + 4400 * base**2 + (98 * base + outputs) * layers[0], 10**5 + 4000 * base
    if "channels" in network:
        layers = [100 * _number(network, "channels"), layers[0]]
        inputs = 6 * _number(network, "kernel") ** 2
    sizes = [inputs, *layers, outputs]
    copies = _number(group(config, "rule"), "members")
    return copies * sum(a * b for a, b in itertools.pairwise(sizes)), copies * sum(sizes[1:])


def _number(settings: Mapping[str, Any], key: str, default: float = 1) -> float:
    """As training would read it, which takes "1000" for a number too. It refuses what is none."""
    try:
        value = float(settings[key])
    except (KeyError, TypeError, ValueError, OverflowError):
        return default
    return min(value, 1e30) if value >= 1 else min(default, 1)


def _file_numbers(settings: Mapping[str, Any]) -> float:
    path = os.path.expanduser(str(settings.get("path")))
    if settings.get("path") is None or not os.path.exists(path):
        return 0
    files = [os.path.join(top, name) for top, _, names in os.walk(path) for name in names] or [path]
    packed = not path.lower().endswith((".csv", ".tsv", ".txt", ".yaml", ".yml", ".json"))
    return sum(map(os.path.getsize, files)) / 4 * (COMPRESSION if packed else 1)


def _opaque(problem: Mapping[str, Any]) -> str | None:
    def numbers(value: Any) -> Iterator[float]:
        parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        yield from (number for part in parts for number in numbers(part))
        yield _number({"": value}, "")

    arguments = problem.get("arguments")
    if len(json.dumps(arguments)) > MOST_ARGUMENT_CHARACTERS or max(numbers(arguments)) > LARGEST_ARGUMENT:
        return "problem.arguments: are large, and what the environment makes of them cannot be foreseen"
    return None
