"""`next_action=data`, against targets that are worked out from the batch."""

import pytest
import torch

from td_deep import InputError
from td_deep.agent.rules.base import Rule, checked_update
from td_deep.agent.rules.data_actions import DataActions
from td_deep.agent.rules.learner import take
from tests.support import blueprint

SMALL = (
    "network.width=8 batch_size=32 replay.capacity=100 problem.time_limit=6 dtype=float64 next_action=data"
)
CI = pytest.mark.ci


def one_update(overrides):
    """The agent, a learner that the rule has not touched, a batch, and the rule's TD errors on it."""
    made = blueprint(f"{overrides} {SMALL}")
    agent = made.run.agent
    state = agent.init(torch.tensor(0), *made.weights(0))
    for _ in range(14):
        state, _ = agent.collect(agent.act(state))
    batch = agent.source.draw(state.memory, agent.random(state, "replay", state.updates), agent.gamma).batch
    errors = checked_update(agent.rule, agent.learner(state), batch, state.rule).td_error
    assert 0 < batch.first.continues.sum() < len(errors)
    return agent, agent.learner(state), batch.first, errors


@pytest.mark.parametrize(
    "rule", ["q_learning", *(pytest.param(each, marks=CI) for each in ("double_q", "cql", "maxmin", "c51"))]
)
def test_it_bootstraps_from_the_next_action_where_there_is_one(rule):
    agent, learner, step, errors = one_update(f"problem=cartpole rule={rule}")
    following = agent.rule.values(learner.target(step.next_observation))
    bootstrap = torch.where(step.continues, take(following, step.next_action), following.amax(-1))
    assert (bootstrap != following.amax(-1)).any()
    outputs = learner.online(step.observation)
    own = outputs.unflatten(-1, (2, 2)).mean(-2) if rule == "maxmin" else agent.rule.values(outputs)
    due = step.reward + step.discount * bootstrap - take(own, step.action)
    torch.testing.assert_close(errors, due, atol=1e-9 if rule != "c51" else 1e-3, rtol=0)


@CI
def test_a_critic_values_the_next_action_and_not_the_actors():
    _, learner, step, errors = one_update("problem=pendulum rule=td3")
    following = learner.target(step.next_observation, step.next_action).amin(-1)
    due = step.reward + step.discount * following - learner.online(step.observation, step.action).mean(-1)
    torch.testing.assert_close(errors[step.continues], due[step.continues])


def test_the_wrapper_passes_on_all_that_a_rule_can_define():
    hooks = {name for name, part in vars(Rule).items() if callable(part) and not name.startswith("_")}
    # The first two are called on the rule itself, and a wrapped rule has no exact theory.
    assert hooks - vars(DataActions).keys() == {"check", "for_problem", "linear_form"}


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("problem=baird", "a prediction rule"),
        ("problem=cliff rule=actor_critic", "no output for each action"),
    ],
)
def test_a_rule_without_action_values_is_refused(overrides, message):
    with pytest.raises(InputError, match=f"next_action: .*{message}"):
        blueprint(f"{overrides} next_action=data")
