"""td_deep's look inside a network, for one of the user's.

It works on a copy in the host's memory, so that it cannot take what a GPU needs for the loop.
"""

from contextlib import ExitStack, suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from td_deep.core.trees import Weights
from td_deep.metrics import representation
from td_deep.metrics.tangent_kernel import lone_layers, tangent_kernel
from td_deep.tools.watcher.batches import Steps, each_part
from td_deep.tools.watcher.values import Reader, Reading, ValueFunction, columns_of


def snapshot(reader: Reader, steps: Steps, reading: Reading, discount: float) -> dict[str, Any]:
    function, count = reader.online, min(len(steps), representation.FEATURE_SAMPLES)
    weights = {name: weight.detach().cpu() for name, weight in reader.weights().items()}
    buffers = {name: buffer.cpu() for name, buffer in function.named_buffers()}

    def paired(here: Tensor, there: Tensor) -> Tensor:
        return torch.stack([here[:count].cpu(), there[:count].cpu()])

    observations = each_part(paired, steps.observation, steps.next_observation)  # [2, steps, ...]
    if reading.next_action is not None and steps.action is not None:
        actions = paired(steps.action, reading.next_action)
    else:
        columns = columns_of(steps, reading.following.shape[1]), reading.following.argmax(1)
        actions = paired(*map(torch.from_numpy, columns))
    found = {"weight_histogram": representation.weight_histogram({k: w.float() for k, w in weights.items()})}
    # A network that these cannot follow, such as one that branches on its input, goes without them.
    with suppress(Exception):
        features = _features(function, weights | buffers, observations, actions)
        found |= representation.of_features(features[:count], features[count:])
    if reader.knows_next_value:
        with suppress(Exception):
            discounts = torch.from_numpy(discount * ~steps.terminated[:count])
            found["kernel"] = _kernel(function, weights, buffers, observations, actions, discounts)
    arrays = {name: each.detach().double().numpy()[None] for name, each in found.items()}
    summary = {name: each[0] for name, each in representation.summarize(arrays).items()}
    if not reader.knows_next_value:
        summary.pop("coadaptation", np.nan)
    return summary


def _rows(pairs: Any, count: int | None = None) -> Any:
    return each_part(lambda part: part[:, :count].flatten(0, 1).clone(), pairs)


def _features(function: ValueFunction, tensors: Weights, observations: Any, actions: Tensor) -> Tensor:
    """The inputs of the last linear layer to run."""
    inputs: list[Tensor] = []
    with ExitStack() as hooks:
        for layer in function.modules():
            if isinstance(layer, nn.Linear):
                hooks.enter_context(layer.register_forward_pre_hook(lambda _, given: inputs.append(given[0])))
        function.under(tensors, _rows(observations), _rows(actions), rows := 2 * actions.shape[1])
    return inputs[-1].reshape(rows, -1)


def _kernel(
    function: ValueFunction,
    weights: Weights,
    buffers: Weights,
    observations: Any,
    actions: Tensor,
    discounts: Tensor,
) -> Tensor:
    def value(weights: Weights, observation: Any, action: Tensor) -> Tensor:
        [values] = function.under(
            weights | buffers, each_part(lambda o: o[None], observation), action[None], 1
        )
        return values.mean() if function.takes_action else values.gather(0, action[None])[0]

    count = min(len(discounts), representation.KERNEL_SAMPLES)
    observations, actions = _rows(observations, count), _rows(actions, count)
    lone = lone_layers(value, weights, each_part(lambda o: o[0].clone(), observations), actions[0])
    here, there = tangent_kernel(value, weights, observations, actions, count, lone).split(count)
    return (discounts[:count, None] * there - here) / count
