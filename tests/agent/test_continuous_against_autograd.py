"""TD3, SAC and CrossQ, each against its paper's losses in plain PyTorch, with the same noise."""

import pytest
import torch
from torch.distributions import Normal, TanhTransform, TransformedDistribution
from torch.nn import functional

from tests.agent.reference import LR, REPLAYED, TAU, Beside, Trained

PENDULUM = f"problem=pendulum {REPLAYED}"


def critic_loss(values, target):
    return sum(0.5 * functional.mse_loss(value[:, 0], target.detach()) for value in values)


def lowest(values):
    return torch.cat(list(values), 1).min(1).values


@pytest.mark.parametrize("cloning", [None, 2.5])
def test_td3(cloning):
    ours = Beside(
        f"{PENDULUM} rule=td3 target.tau={TAU} rule.target_noise=0.6 "
        + f"rule.cloning={cloning}" * bool(cloning)
    )
    critics, actor = Trained(ours.state.value_network, 2), Trained(ours.state.extras["actor"])
    for count in range(1, 8):
        batch, random, _ = ours.learn()
        seen, action, reward, successor = batch.first[:4]
        noise = (0.6 * random.normal(*action.shape)).clamp(-0.5, 0.5)
        next_action = (actor.target[0](successor).tanh() + noise).clamp(-1, 1)
        target = reward + batch.first.discount * lowest(q(successor, next_action) for q in critics.target)
        critics.descend(critic_loss([q(seen, action) for q in critics.online], target))
        if count % 2 == 0:
            chosen = actor.online[0](seen).tanh()
            value = critics.online[0](seen, chosen)
            scale = cloning / value.abs().mean().detach() if cloning else 1
            actor.descend(-scale * value.mean() + bool(cloning) * functional.mse_loss(chosen, action))
            critics.follow()
            actor.follow()
    critics.assert_equals(ours.state.value_network)
    actor.assert_equals(ours.state.extras["actor"])


def sampled(actor, observations, random):
    mean, log_std = actor(observations).chunk(2, 1)
    spread, squash = log_std.clamp(-20, 2).exp(), TanhTransform(cache_size=1)
    action = squash(mean + spread * random.normal(*mean.shape))
    return action, TransformedDistribution(Normal(mean, spread), squash).log_prob(action).sum(1)


@pytest.mark.parametrize("kind", ["sac", "redq", "crossq"])
def test_the_soft_actor_critics(kind):
    overrides, members, delay, betas = {
        "sac": (f"rule=sac target.tau={TAU}", 2, 1, (0.9, 0.999)),
        "redq": (f"rule=sac target.tau={TAU} rule.members=4 rule.subset=2 rule.delay=2", 4, 2, (0.9, 0.999)),
        "crossq": ("rule=crossq", 2, 3, (0.5, 0.999)),
    }[kind]
    ours = Beside(f"{PENDULUM} {overrides} rule.temperature=0.5 rule.temperature_lr={LR}")
    critics = Trained(ours.state.value_network, members, betas)
    actor = Trained(ours.state.extras["actor"], None, betas)
    log_alpha = torch.tensor(0.5, dtype=torch.float64).log().requires_grad_()
    adam = torch.optim.Adam([log_alpha], LR)
    for count in range(1, 8):
        batch, random, actors_random = ours.learn()
        (seen, action, reward, successor), alpha = batch.first[:4], log_alpha.exp().item()
        assert ours.info.update.metrics["temperature"] == pytest.approx(alpha, abs=1e-9)
        with torch.no_grad():
            next_action, log_prob = sampled(actor.online[0].eval(), successor, random)
        if kind == "crossq":
            both = torch.cat([seen, successor]), torch.cat([action, next_action])
            values, following = zip(*(q(*both).chunk(2) for q in critics.online.train()), strict=True)
        else:
            few = random.integers(2**62, 4).argsort()[:2] if kind == "redq" else range(2)
            values = [q(seen, action) for q in critics.online]
            following = [critics.target[k](successor, next_action) for k in few]
        critics.descend(
            critic_loss(values, reward + batch.first.discount * (lowest(following) - alpha * log_prob))
        )
        critics.follow()
        if count % delay == 0:
            chosen, log_prob = sampled(actor.online[0].train(), seen, actors_random)
            values = [q(seen, chosen) for q in critics.online.eval()]
            value = torch.cat(values, 1).mean(1) if kind == "redq" else lowest(values)
            actor.descend((alpha * log_prob - value).mean())
            adam.zero_grad()
            (-log_alpha * (log_prob.detach() - 1).mean()).backward()
            adam.step()
    # Before BatchNorm a bias can have no gradient but rounding, which Adam divides by its epsilon.
    tolerance = 1e-7 if kind == "crossq" else 1e-9
    critics.assert_equals(ours.state.value_network, target=kind != "crossq", tolerance=tolerance)
    actor.assert_equals(ours.state.extras["actor"], target=False, tolerance=tolerance)
