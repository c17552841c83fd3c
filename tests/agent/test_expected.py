"""Expected updates: the rule's own code runs, and gives what theory says."""

from dataclasses import dataclass

import numpy as np
import pytest

from td_deep import InputError, exact
from td_deep.agent.rules.prediction import TD
from td_deep.agent.rules.traces import TDLambda
from td_deep.assembly.theory import method_of
from td_deep.core.trees import tree_map
from tests.support import blueprint, stepped

EXACT = "updates=expected dtype=float64"


class Reversed:
    def update(self, learner, batch, state):
        update = super().update(learner, batch, state)
        return update._replace(direction=tree_map(lambda part: -part, update.direction))


@dataclass(frozen=True)
class ReversedTraces(Reversed, TDLambda):
    linear_form = TDLambda.linear_form


@dataclass(frozen=True)
class ReversedReturn(Reversed, TD):
    linear_form = TD.linear_form


def weights_of(engine):
    return engine.run_state.agent.weights["weight"].numpy()[0, 0].copy()


@pytest.mark.parametrize(
    "overrides",
    [
        "problem=collision rule=td_lambda rule.lam=0.7",
        "problem=collision rule=emphatic rule.lam=0.3",
        "problem=w_2w rule=emphatic rule.lam=0.5",  # its trace passes through a state that is never updated
        "problem=collision rule.n=3",
        "problem=collision rule=lambda_return rule.n=4 data.importance_sampling=false",
        "problem=random_mdp rule=lambda_return",  # too many paths to list
    ],
)
def test_the_direction_is_the_one_in_theory(overrides):
    config = f"{overrides} {EXACT} steps=9"
    run, engine = blueprint(config), stepped(config, "eager", steps=8)
    before, method = weights_of(engine), method_of(run.settings)
    engine.advance([("tick", "learn")])
    a, b, _ = exact.linear_system(run.task.model, method)
    assert (weights_of(engine) - before) / method.lr == pytest.approx(b - a @ before, rel=1e-8, abs=1e-11)


@pytest.mark.parametrize(
    ("rule", "own"), [("td_lambda", "ReversedTraces"), ("td rule.n=3", "ReversedReturn")]
)
def test_a_changed_rule_changes_the_expected_update(rule, own):
    config = f"problem=baird rule={rule} {EXACT} steps=1"
    start = blueprint(config).task.model.initial_weights
    changed = stepped(f"{config} rule._target_={__name__}.{own}", "eager")
    np.testing.assert_allclose(weights_of(changed) - start, start - weights_of(stepped(config, "eager")))


@pytest.mark.parametrize(
    ("overrides", "words"),
    [
        ("problem=random_walk rule=true_online", "dutch traces"),
        ("problem=random_mdp rule=q_learning rule.n=20", "along every path"),
        ("problem=random_walk_1000 rule=td_lambda", "too many states"),
    ],
)
def test_what_cannot_run_the_rules_code_is_refused(overrides, words):
    with pytest.raises(InputError, match=words):
        blueprint(f"{overrides} {EXACT}")
