"""A small DQN on made-up steps, quick enough to run many times, with each part open to change."""

import copy

import torch
from torch import nn

import td_deep

GAMMA = 0.9


def mlp(*middle, inputs=3, outputs=2):
    return nn.Sequential(nn.Linear(inputs, 8), *middle, nn.ReLU(), nn.Linear(8, outputs))


def batch(size=16, reward=1.0):
    observation = torch.randn(size, 3)
    ended = (torch.rand(size) < 0.2).float()
    return observation, torch.randint(2, (size,)), reward * torch.rand(size), observation.roll(1, 1), ended


def dqn_target(online, lagging, action, reward, following, ended):
    with torch.no_grad():
        return reward + GAMMA * (1 - ended) * lagging(following).amax(1)


def train(target=dqn_target, network=mlp, steps=40, tau=None, period=10, size=16, watched=True, **options):
    """`period=1` is no target network. `target_network=True` tells the watcher of it."""
    torch.manual_seed(options.get("seed") or 0)
    online = network()
    lagging = network() if options.pop("unrelated_target", False) else copy.deepcopy(online)
    optimizer = torch.optim.SGD(online.parameters(), lr=options.pop("lr", 0.05))
    options |= {"target_network": lagging} if options.pop("target_network", False) else {}
    watcher = td_deep.Watcher(online, GAMMA, **{"out": None, "quiet": True, **options}) if watched else None
    for step in range(1, steps + 1):
        steps_now = observation, action, *rest = batch(size)
        wanted = target(online, lagging, action, *rest)
        prediction = online(observation).gather(1, action[:, None])[:, 0]
        loss = (prediction - wanted).square().mean()
        if watched:  # with the backward pass still to come, which is the easiest to spoil
            watcher.update(step, *steps_now, target=wanted, prediction=prediction)
            watcher.episode(step)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        with torch.no_grad():
            for old, new in zip(lagging.parameters(), online.parameters(), strict=True):
                old.lerp_(new, tau or float(step % period == 0))
    if watched:
        watcher.close()
    return online, watcher


def scripted(levels, gamma=GAMMA, reward=1.0, network=None, **options):
    """A state value that takes these levels, one at each update."""
    network = network or nn.Linear(1, 1, bias=False)
    weight, one = next(network.parameters()), torch.ones(1, 1)
    nn.init.zeros_(weight)
    optimizer = options.pop("kind", torch.optim.SGD)(network.parameters(), lr=1.0)
    rates = options.pop("rates", [1.0] * len(levels))
    options = {"out": None, "quiet": True, "optimizer": optimizer, **options}
    with td_deep.Watcher(network, gamma, **options) as watcher:
        for step, (level, rate) in enumerate(zip(levels, rates, strict=True), 1):
            nn.init.constant_(weight, level)
            optimizer.param_groups[0]["lr"] = rate
            watcher.update(step, one, None, [reward], one, [False], target=[1.1 * level])
    return watcher


def names(watcher):
    return [finding.name for finding in watcher.findings]
