"""The deep rules for discrete actions, each against its paper's loss in plain PyTorch."""

import pytest
import torch
from torch.nn import functional

from tests.agent.reference import COMMON, GAMMA, REPLAYED, TAU, Beside, Trained

CARTPOLE = f"problem=cartpole target=polyak target.tau={TAU} {REPLAYED}"


def taken(values, step):
    return values[torch.arange(len(values)), step.action]


def half_square(value, target):
    return 0.5 * functional.mse_loss(value, target.detach())


def q_loss(net, step):
    target = step.reward + step.discount * net.target[0](step.next_observation).max(1).values
    return half_square(taken(net.online[0](step.observation), step), target)


def cql(net, step, random):
    values = net.online[0](step.observation)
    return q_loss(net, step) + 0.7 * (values.logsumexp(1) - taken(values, step)).mean()


def dr3(net, step, random):
    here, there = map(net.online[0].features, (step.observation, step.next_observation))
    return q_loss(net, step) + 0.3 * ((here * there).sum(1) * (step.discount > 0)).mean()


def munchausen(net, step, random):
    alpha, tau = 0.9, 0.03
    bonus = alpha * taken(tau * (net.target[0](step.observation) / tau).log_softmax(1), step).clamp(-0.05, 0)
    following = net.target[0](step.next_observation)
    log_policy = (following / tau).log_softmax(1)
    soft = (log_policy.exp() * (following - tau * log_policy)).sum(1)
    return half_square(
        taken(net.online[0](step.observation), step), step.reward + bonus + step.discount * soft
    )


def c51(net, step, random):
    atoms = torch.linspace(-1, 3, 9, dtype=torch.float64)
    chances = net.target[0](step.next_observation).view(-1, 2, 9).softmax(2).detach()
    chances = chances[torch.arange(len(chances)), (chances @ atoms).argmax(1)]
    moved = (step.reward[:, None] + step.discount[:, None] * atoms).clamp(-1, 3)
    # Equation 7 of Bellemare et al.
    wanted = ((1 - (moved[:, None] - atoms[:, None]).abs() / 0.5).clamp(0, 1) * chances[:, None]).sum(2)
    return functional.cross_entropy(taken(net.online[0](step.observation).view(-1, 2, 9), step), wanted)


def hl_gauss(net, step, random):
    edges = torch.linspace(-3.5, 4.5, 17, dtype=torch.float64)  # 10 bins on [-2, 3], and 4 sigma more
    centers = (edges[1:] + edges[:-1]) / 2
    following = net.target[0](step.next_observation).view(-1, 2, 16).softmax(2) @ centers
    target = (step.reward + step.discount * following.max(1).values).clamp(-2, 3).detach()
    masses = torch.distributions.Normal(target[:, None], 0.75 * 0.5).cdf(edges).diff()
    logits = taken(net.online[0](step.observation).view(-1, 2, 16), step)
    return functional.cross_entropy(logits, masses / masses.sum(1, keepdim=True))


def maxmin(subset, learners):
    def loss(net, step, random):
        lowest, learning = (
            range(4) if size is None else random.integers(2**62, 4).argsort()[:size].tolist()
            for size in (subset, learners)
        )
        following = torch.stack([net.target[k](step.next_observation) for k in lowest]).min(0).values
        target = step.reward + step.discount * following.max(1).values
        losses = [half_square(taken(member(step.observation), step), target) for member in net.online]
        return sum(loss * (k in learning) for k, loss in enumerate(losses))

    return loss


LOSSES = {
    "rule=cql rule.alpha=0.7": (cql, None),
    "rule.dr3=0.3": (dr3, None),
    "rule=munchausen rule.floor=-0.05": (munchausen, None),
    "rule=c51 rule.atoms=9 rule.low=-1 rule.high=3": (c51, None),
    "rule=hl_gauss rule.atoms=16 rule.low=-2 rule.high=3": (hl_gauss, None),
    "rule=maxmin rule.members=4": (maxmin(None, None), 4),
    "rule=maxmin rule.members=4 rule.subset=2 rule.learners=1": (maxmin(2, 1), 4),
}


@pytest.mark.parametrize("overrides", LOSSES)
def test_the_weights_and_the_target_are_those_of_the_papers_loss(overrides):
    (loss, members), ours = LOSSES[overrides], Beside(f"{CARTPOLE} {overrides}")
    theirs, endings = Trained(ours.state.value_network, members), 0
    for _ in range(6):
        batch, random, _ = ours.learn()
        theirs.descend(loss(theirs, batch.first, random))
        theirs.follow()
        endings += (batch.discount == 0).sum()
    theirs.assert_equals(ours.state.value_network)
    assert endings


def test_cross_q_learning_normalizes_states_and_successors_together():
    ours = Beside(f"problem=cartpole rule=cross_q_learning {REPLAYED}")
    theirs = Trained(ours.state.value_network)
    for _ in range(4):
        step = ours.learn()[0].first
        successor = torch.where(step.discount[:, None] == 0, step.observation, step.next_observation)
        now, following = theirs.online[0](torch.cat([step.observation, successor])).chunk(2)
        theirs.descend(half_square(taken(now, step), step.reward + step.discount * following.max(1).values))
    theirs.assert_equals(ours.state.value_network, target=False)


def test_pqn_learns_from_lambda_returns_that_are_fixed_for_a_rollout():
    envs, length, lam, scale = 3, 30, 0.7, 0.1
    ours = Beside(
        f"problem=cartpole rule=pqn {COMMON} envs={envs} replay.length={length} replay.minibatches=3 "
        f"rule.lam={lam} optimizer.clip=0.05 schedule=constant",
        steps=2 * length,
    )
    theirs, steps = Trained(ours.state.value_network), ours.state.memory.contents.steps
    assert steps.terminated.any()
    assert (steps.truncated & ~steps.terminated).any()
    best = theirs.online[0](steps.next_observation).max(1).values.detach()
    returns = torch.zeros_like(best)
    for i in reversed(range(envs * length)):
        cut = steps.truncated[i] or i + envs >= len(best)
        future = best[i] if cut else (1 - lam) * best[i] + lam * returns[i + envs]
        returns[i] = scale * steps.reward[i] + (0 if steps.terminated[i] else GAMMA * future)

    ours.state = ours.agent.prepare(ours.state)
    for _ in range(6):
        step = ours.learn()[0].first
        rows = (step.observation[:, None] == steps.observation).all(-1).long().argmax(1)
        theirs.descend(half_square(taken(theirs.online[0](step.observation), step), returns[rows]), clip=0.05)
    theirs.assert_equals(ours.state.value_network, target=False, tolerance=1e-6)  # torch clips by norm + 1e-6


@pytest.mark.parametrize("rule", ["c51", "hl_gauss"])
def test_a_categorical_target_has_the_mean_of_the_n_step_return(rule):
    ours = Beside(f"{CARTPOLE} rule={rule} rule.n=3 rule.low=-10 rule.high=10 rule.atoms=41")
    for name in ("layers.2.weight", "layers.2.bias"):  # all the mass in the middle, so that none is clipped
        ours.state.target_weights[name] = torch.zeros_like(ours.state.weights[name])
    ours.state.target_weights["layers.2.bias"].view(2, 41)[:, 23] = 50
    learner, rule = ours.agent.learner(ours.state), ours.agent.rule
    batch = ours.learn()[0]
    wanted, atoms = rule.target(learner, batch)[0], rule.support(batch.reward)
    for row, mean in enumerate(wanted @ atoms):
        last = min(int(batch.continues[row].cumprod(0).sum()), 2)
        rewards = sum(GAMMA**k for k in range(last + 1))
        assert abs(mean - rewards - GAMMA**last * batch.discount[row, last] * atoms[23]) < 1e-4
