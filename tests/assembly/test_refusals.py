"""Combinations with no meaning are refused with the reason, before anything trains."""

from dataclasses import dataclass

import pytest

from td_deep.agent.rules.traces import TDLambda
from td_deep.extend import FiniteModel, FiniteProblem, InputError
from tests.support import members

REFUSED = {
    "rule=td_lambda replay=uniform": "replay shuffles them",
    "rule=td_lambda train_every=2": "an update at every step",
    "rule=td_lambda target=hard": "do not add up to a λ-return",
    "problem=w_2w rule=emphatic": "need a trajectory",
    "rule=td_lambda rule.replacing=true network=mlp": "binary features",
    "rule=td_lambda rule.replacing=true updates=expected": "no expected update",
    f"rule=td_lambda rule._target_={__name__}.Tweaked updates=expected": "no expected update",
    "rule=true_online network=mlp": "linear features only",
    "rule=true_online optimizer=adam": "plain SGD",
    "rule=true_online schedule=decaying": "constant step size",
    "problem=baird rule=true_online": "on-policy only",
    "problem=baird rule=sarsa": "must be its own",
    "problem=baird rule=tdc target=hard": "gradient of the bootstrap",
    "problem=spiral rule=gtd2": "last layer is linear",
    "problem=cliff rule=actor_critic replay=uniform": "own steps",
    "problem=cliff rule=actor_critic schedule=per_state": "one table entry per state or per action",
    "problem=cartpole updates=expected": "need a finite problem",
    "problem=cartpole network=tabular": "continuous states",
    "problem=cartpole rule=td": "no behavior policy",
    "problem=cartpole rule=mc rule.first_visit=true data=on_policy": "first visits need a finite problem",
    f"problem=baird problem._target_={__name__}.Leaky": "transitions must be probabilities that sum to 1",
    "problem=pendulum rule=q_learning": "is for discrete actions",
    "problem=cartpole rule=sac": "is for continuous actions",
    "problem=pendulum rule=crossq target=hard": "so target=none",
    "problem=pendulum rule=sac rule.entropy=1": "rule.entropy: must be at most 0.683 .* 0.693 for each",
    "problem=pendulum rule=crossq rule.entropy=0.69": "rule.entropy: must be at most",
    "problem=cartpole rule=pqn replay=uniform": "so replay=rollout",
    "problem=cartpole rule=pqn replay.minibatches=7": "must divide the 2,048 steps",
    "problem=cartpole rule=pqn steps=1000": "has more steps than the run",
    "problem=cartpole rule=pqn train_every=2": "train_every: with rollouts",
    "problem=cartpole envs=4 episodes=10": "episodes: needs envs=1",
    "problem=cartpole envs=64 replay.capacity=64": "replay.capacity: must be above the 64 steps",
    "rule=mc envs=4 episodes=null steps=2000": "spans 4,000 steps, and outlasts the run",
    "rule=td_lambda envs=2": "and envs=1",
    "problem=w_2w rule.n=2 envs=2": "several environments need a one-step rule",
    "problem=cliff rule.dr3=0.1": "dr3 needs a network with hidden features",
    "problem=cliff rule=c51": "rule.low: the range of this problem's values is not known",
    "problem=cartpole rule=c51 rule.low=200": "rule.high: must be above",
    "problem=cartpole rule=maxmin rule.subset=3": "rule.subset: must be at most",
    "problem=cartpole network.batch_norm=true replay=none": "sampled batches of two or more",
    "updates=expected replay=uniform": "replay=none",
    "network=linear schedule=per_state": "need network=tabular",
    "replay=uniform replay.capacity=3 rule.n=3": "replay.capacity: must be above",
    "problem=baird gamma=1 rule=emphatic updates=expected": "never reaches an ending",
}


@dataclass(frozen=True)
class Leaky(FiniteProblem):
    def model(self):
        return FiniteModel.build([[0.5, 0.4], [0, 1]], [0, 0])


class Tweaked(TDLambda):
    """Whatever it changes, its parent's theory no longer vouches for it."""


@pytest.mark.parametrize(("overrides", "reason"), REFUSED.items(), ids=list(REFUSED))
def test_refusal(overrides, reason):
    with pytest.raises(InputError, match=reason) as refusal:
        members(overrides)
    assert "\n" not in str(refusal.value)
