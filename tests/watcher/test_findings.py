"""Each planted bug is named, and nothing else; and loops that are right in unusual ways get no finding."""

import pytest
import torch
from torch import nn

import td_deep
from tests.support import slow
from tests.watcher.loops import GAMMA, batch, dqn_target, mlp, names, train


def planted(formula):
    def target(online, lagging, action, reward, following, ended):
        with torch.no_grad():
            return formula(reward, 1 - ended, lagging(following), online(following), action)

    return target


def pick(values, action):
    return values.gather(1, action[:, None])[:, 0]


def from_online(online, lagging, action, reward, following, ended):
    return reward + GAMMA * (1 - ended) * online(following).amax(1)


def from_lagging(online, lagging, *rest):
    return from_online(lagging, lagging, *rest)


BUGS = {
    "no mask": ("bootstrap_through_ending", planted(lambda r, m, q, *_: r + GAMMA * q.amax(1))),
    "column": ("broadcast_target", planted(lambda r, m, q, *_: r + GAMMA * m * q.amax(1, keepdim=True))),
    "in the loss": ("broadcast_target", lambda *given: dqn_target(*given)[:, None]),
    "gradient": ("target_keeps_gradient", from_online),
    "squared": ("wrong_discount", planted(lambda r, m, q, *_: r + GAMMA**2 * m * q.amax(1))),
    "forgotten": ("wrong_discount", planted(lambda r, m, q, *_: r + m * q.amax(1))),
    "by a hair": ("wrong_discount", planted(lambda r, m, q, *_: r + 0.901 * m * q.amax(1))),
    "in sarsa": ("wrong_discount", planted(lambda r, m, q, _, a: r + 0.5 * m * pick(q, a))),
}
RIGHT = {
    "dqn": dqn_target,
    "gradient into the target network": from_lagging,
    "double": planted(lambda r, m, q, own, _: r + GAMMA * m * pick(q, own.argmax(1))),
    "sarsa": planted(lambda r, m, q, _, a: r + GAMMA * m * pick(q, a)),
    "expected sarsa": planted(lambda r, m, q, *_: r + GAMMA * m * (0.8 * q.amax(1) + 0.2 * q.mean(1))),
    "soft": planted(lambda r, m, q, *_: r + GAMMA * m * 0.1 * (q / 0.1).logsumexp(1)),
    "munchausen": planted(lambda r, m, q, _, a: r + 0.1 * pick(q.log_softmax(1), a) + GAMMA * m * q.amax(1)),
    "scaled rewards": planted(lambda r, m, q, *_: 3 * r + GAMMA * m * q.amax(1)),
}
LAGS = [{"period": 10}, slow({"period": 1}), slow({"tau": 0.05}), slow({"target_network": True})]


@pytest.mark.parametrize("lag", LAGS, ids=str)
@pytest.mark.parametrize("bug", BUGS)
def test_a_planted_bug_is_named(bug, lag):
    name, target = BUGS[bug]
    assert names(train(target, steps=100 if name.startswith("boot") else 10, **lag)[1]) == [name]


@pytest.mark.ci
@pytest.mark.parametrize("loop", RIGHT)
def test_a_right_loop_has_no_finding(loop):
    assert names(train(RIGHT[loop], steps=24)[1]) == []


@pytest.mark.slow
@pytest.mark.parametrize("loop", RIGHT)
def test_nor_has_it_whatever_its_lag_and_seed(loop):
    lags = [{"period": 1}, {"period": 50}, {"tau": 0.01}, {"unrelated_target": True, "period": 1000}]
    for seed, lag in enumerate(lags * 3):
        assert names(train(RIGHT[loop], steps=300, seed=seed, target_network=seed % 3 == 0, **lag)[1]) == []


def test_the_discount_is_measured_or_said_to_be_unconfirmed():
    assert train(steps=2)[1].discount == GAMMA
    assert train(BUGS["squared"][1], steps=2)[1].discount == 0.81
    assert train(BUGS["squared"][1], steps=16, size=1, period=1)[1].discount == 0.81
    unknown = train(BUGS["squared"][1], steps=8, unrelated_target=True)[1]
    assert (unknown.discount, names(unknown)) == (None, [])
    assert "could not be confirmed; pass target_network" in str(unknown)
    assert train(BUGS["squared"][1], steps=2, unrelated_target=True, target_network=True)[1].discount == 0.81


def test_an_n_step_target_is_right_if_it_is_declared():
    watcher = train(BUGS["squared"][1], steps=2, n_steps=2)[1]
    assert (watcher.discount, names(watcher)) == (GAMMA**2, [])


class Twins(nn.Module):
    def __init__(self):
        super().__init__()
        self.heads = nn.ModuleList([mlp(inputs=4, outputs=1), mlp(inputs=4, outputs=1)])

    def forward(self, observation, action):
        return tuple(head(torch.cat([observation, action], 1)) for head in self.heads)


@pytest.mark.parametrize(("used", "found"), [(GAMMA, []), (0.7, ["wrong_discount"])])
def test_a_critics_discount_is_measured_through_the_noise_in_its_next_action(used, found):
    torch.manual_seed(0)
    critic, actor = Twins(), mlp(outputs=1)
    watcher = td_deep.Watcher(critic, GAMMA, out=None, quiet=True, target_network=critic, policy=actor)
    for step in range(12):
        observation, _, reward, following, ended = batch(64)
        with torch.no_grad():
            value = torch.minimum(*critic(following, actor(following) + 0.02 * torch.randn(64, 1)))[:, 0]
        target = reward + used * (1 - ended) * value
        watcher.update(step, observation, torch.rand(64, 1), reward, following, ended, target=target)
    assert names(watcher) == found
