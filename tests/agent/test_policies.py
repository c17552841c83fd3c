"""Whatever a rule's head is like, the problem gets only its own actions."""

from dataclasses import dataclass

import pytest

from td_deep.extend import InputError, NStep
from tests.support import blueprint, members, stepped


@dataclass(frozen=True)
class TwoHeads(NStep):
    control = True

    def outputs(self, actions):
        return 2 * actions

    def bootstrap(self, learner, step):
        return self.values(learner.target(step.next_observation)).amax(-1)


class FirstHead(TwoHeads):
    def values(self, outputs):
        return outputs[..., :2]


CONFIG = f"problem=cartpole network.width=4 steps=60 rule=td rule._target_={__name__}."


@pytest.mark.ci
def test_the_default_policy_is_on_the_values():
    actions = stepped(f"{CONFIG}FirstHead").run_state.agent.memory.contents.steps.action
    assert set(actions.flatten().tolist()) == {0, 1}


def test_a_policy_over_more_actions_than_there_are_is_refused():
    with pytest.raises(InputError, match=r"gives \[4\] probabilities for the problem's 2 actions"):
        members(f"{CONFIG}TwoHeads")


@pytest.mark.ci
def test_a_continuous_actor_explores_the_whole_box_at_first_and_never_leaves_it():
    state = stepped(
        "problem=pendulum rule=td3 network.width=4 batch_size=2 rule.noise=5 steps=200"
    ).run_state.agent
    before, after = state.memory.contents.steps.action[0, :, 0].split(100)
    assert -1 < before.min() < -0.8 < 0.8 < before.max() < 1
    assert after.abs().max() == 1


def test_a_rule_that_draws_is_not_taken_for_deterministic():
    config = "problem=cliff rule=maxmin updates=expected"
    assert blueprint(config).deterministic
    assert not blueprint(f"{config} rule.learners=1").deterministic
