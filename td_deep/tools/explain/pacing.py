"""Configs that learn for longer, or in smaller steps, and are otherwise the same."""

from typing import Any

from td_deep.runner.building import HORIZON

Config = dict[str, Any]

MOST_UPDATES_PER_STEP = 256
# Settings that count updates, and those that count steps.
_IN_UPDATES = (("target", "period"), ("target", "every"), ("schedule", "scale"), ("intervention", "period"))
_IN_STEPS = (("exploration", "steps"), ("schedule", "steps"), ("replay", "warmup"))


def changed(config: Config, group: str, **settings: Any) -> Config:
    return config | {group: config[group] | settings}


def _multiplied(config: Config, keys: tuple[tuple[str, str], ...], times: int) -> Config:
    for group, key in keys:
        if isinstance(value := config[group].get(key), int | float):
            config = changed(config, group, **{key: value * times})
    return config


def followed(config: Config, times: int) -> Config:
    """The same run, going on for so many times its horizon."""
    return config | {key: config[key] and config[key] * times for key in HORIZON}


def longer(config: Config, times: int) -> Config:
    """As `followed`, but a step size that would have fallen to zero does not stop the learning early."""
    return _multiplied(followed(config, times), (("schedule", "steps"),), times)


def in_smaller_steps(config: Config, times: int, can_replay: bool, has_lag: bool) -> Config:
    """A fraction of the step size and that many times the updates, so that as much is learned.

    A target network and a schedule keep their pace against the learning. Without replay, more updates need
    more steps.
    """
    config = changed(config, "optimizer", lr=config["optimizer"]["lr"] / times)
    config = _multiplied(config, tuple(key for key in _IN_UPDATES if has_lag or key[0] != "target"), times)
    if can_replay and config["updates_per_step"] * times <= MOST_UPDATES_PER_STEP:
        return config | {"updates_per_step": config["updates_per_step"] * times}
    return _multiplied(followed(config, times), _IN_STEPS, times)
