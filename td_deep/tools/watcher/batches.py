"""A loop's batch, in whatever form it came, as tensors for the network and arrays for the host."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from td_deep.core.errors import InputError
from td_deep.core.model import Array


def on_host(values: Any) -> Array:
    if not isinstance(values, Tensor):
        return np.asarray(values, float)
    values = values.detach().cpu()
    return (values.float() if values.dtype == torch.bfloat16 else values).numpy().astype(float)


def each_part(function: Callable[..., Any], observation: Any, *others: Any) -> Any:
    """An observation is one array, or a dict of them."""
    if isinstance(observation, Mapping):
        return {k: each_part(function, part, *(o[k] for o in others)) for k, part in observation.items()}
    return function(observation, *others)


class Given(NamedTuple):
    """As the loop passed them."""

    observation: Any
    action: Any
    reward: Any
    next_observation: Any
    terminated: Any


class Steps(NamedTuple):
    observation: Any  # these three are on the network's device, with a row for each step
    action: Tensor | None
    next_observation: Any
    reward: Array  # [steps]
    terminated: Array

    def __len__(self) -> int:
        return len(self.reward)


def steps_of(given: Given, like: Tensor) -> Steps:
    """`like` is one of the network's weights. A reward that is one number makes a batch of one."""
    reward = _converted("reward", on_host, given.reward)
    if not reward.size or reward.shape not in ((), (reward.size,), (reward.size, 1)):
        raise InputError(f"reward: should have one number for each step, not the shape {list(reward.shape)}")
    count, terminated = reward.size, _converted("terminated", on_host, given.terminated).ravel()
    if len(terminated) != count:
        raise InputError(f"terminated: has {len(terminated):,} entries, for {count:,} rewards")
    if ((terminated != 0) & (terminated != 1)).any():
        raise InputError("terminated: should be true or 1 where an episode ended, and otherwise false or 0")

    def rows(key: str, value: Any) -> Any:
        def convert(part: Any) -> Tensor:
            if isinstance(part, Tensor):
                tensor = part.detach().to(like.device)
            else:
                tensor = torch.from_numpy(np.array(part))
                tensor = tensor.to(like.device, like.dtype if tensor.is_floating_point() else None)
            tensor = tensor if reward.ndim else tensor[None]
            if tensor.shape[:1] != (count,):
                raise InputError(f"{key}: has the shape {list(tensor.shape)}, for {count:,} rewards")
            return tensor

        return _converted(key, lambda whole: each_part(convert, whole), value)

    return Steps(
        rows("observation", given.observation),
        None if given.action is None else rows("action", given.action),
        rows("next_observation", given.next_observation),
        reward.ravel(),
        terminated == 1,
    )


def _converted(key: str, convert: Callable[[Any], Any], value: Any) -> Any:
    try:
        if value is None:
            raise TypeError
        return convert(value)
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"{key}: should be a tensor or an array, not {type(value).__name__}") from error
