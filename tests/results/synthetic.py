"""Conditions and packs made without training: each run's values grow or decay at a chosen rate."""

import copy
import hashlib
import itertools
import json

import numpy as np

from td_deep.results.formats import LATER_GROUPS
from td_deep.results.records import FOLLOWED, IDENTITY, Condition, PackRecord, Series
from td_deep.results.store import Store
from td_deep.views.overview import Overview
from td_deep.views.publishing import PublishedFolder

EMPTY = Series(np.empty(0), {})
BASE = {
    "problem": {"name": "baird"},
    "network": {"name": "linear"},
    "rule": {"name": "td", "n": 1},
    "target": {"name": "none"},
    "optimizer": {"name": "sgd", "lr": 0.1},
    "exploration": {"start": 0.1},
    "gamma": 0.9,
    "steps": 100,
    "variant": None,
    **LATER_GROUPS,
}


def condition(settings=(), sources=None):
    config = copy.deepcopy(BASE)
    for key, value in dict(settings).items():
        group, _, field = key.partition(".")
        if isinstance(config.get(group), dict):
            config[group][field or "name"] = value
        else:
            config[key] = value
    return from_config(config, sources)


def from_config(config, sources=None):
    digest = hashlib.sha256(json.dumps(config, sort_keys=True).encode()).hexdigest()
    return Condition(f"c{digest[:10]}", config, sources or {})


def grid(axes):
    return [condition(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def run_id(condition, seed):
    return f"r{condition.id[1:]}-{seed}"


def growing(condition, seed, points):
    """Diverges where the step size and discount are large, with some luck of the seed."""
    config = condition.config
    rate = config["optimizer"]["lr"] * (config["gamma"] - 0.85 + 0.1 * np.sin(12.9 * seed))
    with np.errstate(over="ignore"):
        return np.exp(rate * points / config["rule"]["n"])


@np.errstate(all="ignore")
def pack(
    name, conditions, seeds, *, points=None, curve=growing, failed=(), rich=False, acts=False, **columns
):
    pairs = list(itertools.product(conditions, seeds))
    points = np.arange(0, 101, 10) if points is None else np.asarray(points)
    size = np.array([curve(condition, seed, points) for condition, seed in pairs], dtype=float)
    ratio = np.where(np.isnan(size), np.inf, size)
    above = ratio > 10
    is_failed = np.array([seed in failed for _, seed in pairs])
    verdict = np.where(above[:, -1], "diverged", np.where(above.any(axis=1), "recovered", "stable"))
    runs = {
        "run_id": [run_id(*pair) for pair in pairs],
        "condition": [condition.id for condition, _ in pairs],
        "seed": [seed for _, seed in pairs],
        "verdict": np.where(is_failed, "failed", verdict),
        "diverged_at": np.where(above.any(axis=1), points[above.argmax(axis=1)], np.nan),
        **dict.fromkeys(["growth_rate", "predicted_growth_rate", "episode_return"], np.nan),
        "peak_ratio": ratio.max(axis=1),
        "max_value": size[:, -1],
        "value_error": ratio[:, -1] / 2,
        "bound": 1.0,
        "steps": points[-1],
        "followed_to": points[-1],
        "deterministic": False,
        "predicted": "unknown",
        "error": np.where(is_failed, "RuntimeError: no luck", ""),
    } | columns
    runs["verdict_at_steps"] = runs["verdict"]
    curves = {"max_value": size, "value_ratio": ratio, "diverged": above, "value_error": size / 2}
    curves["peak_ratio"] = np.maximum.accumulate(ratio, axis=1)
    if acts:
        curves["epsilon"] = np.full_like(size, 0.1)
    snapshots = episodes = EMPTY
    if rich:
        curves |= dict.fromkeys(("td_error", "gradient_norm", "weight_norm", "target_gap"), size / 10)
        curves["episode_return"] = np.where(points > 0, 100 / (1 + ratio), np.nan)
        curves["values"] = size[..., None] * [1, -0.5]
        few = size[:, ::10]
        bins = np.clip(2 * np.log10(ratio[:, ::10]), -18, 18)[..., None] + 19
        snapshots = Series(
            points[::10],
            {
                "kernel_eigenvalue": few - 1,
                "weight_histogram": 10 * (abs(np.arange(40) - bins) <= 2),
                "value_surface": few[..., None, None] * np.outer(np.arange(1, 7), np.arange(1, 9)) / 48,
            },
        )
        episodes = Series(np.arange(1, 4), {"episode_return": np.tile([1.0, 2.0, np.nan], (len(pairs), 1))})
    return PackRecord(
        name,
        {key: np.broadcast_to(column, len(pairs)) for key, column in runs.items()},
        Series(points, curves),
        snapshots,
        episodes,
        {"layers.0/weight": np.array([[seed, -seed] for _, seed in pairs], dtype=np.float32)},
        {"device": "cpu", "route": "eager", "seconds": 1.0},
    )


def under_way(record, **columns):
    runs = {key: record.runs[key] for key in ("run_id", "condition", "seed")} | columns
    return PackRecord(record.id, runs, record.curves, record.snapshots, record.episodes, {}, {})


def followed_up(name, conditions, seeds, **options):
    """What a follow-up stores of undecided runs, if they go on along `curve` at `points`."""
    record = pack(name, conditions, seeds, **options)
    runs = {key: record.runs[key] for key in (*IDENTITY, *FOLLOWED) if key in record.runs}
    return PackRecord(name, runs, record.curves, EMPTY, EMPTY, {}, {}, follows_up=True)


def overview(path):
    return Overview.of(path, Store(path).contents())


def filled(path, conditions, seeds, swept=(), **options):
    folder = PublishedFolder(path)
    folder.prepare(conditions, swept)
    folder.save(pack("p0", conditions, seeds, **options))
    return folder
