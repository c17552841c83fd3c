"""Every rule meets the contract, and the contract catches rules that do not."""

from dataclasses import dataclass

import pytest
import torch
import yaml

from td_deep.assembly.loading import component
from td_deep.core.locations import CONF
from td_deep.extend import InputError, NStep, Rule, SemiGradient, Update, backup, tree_map
from td_deep.testing import check_rule

pytestmark = pytest.mark.filterwarnings("error:no native code")


@pytest.mark.parametrize("file", sorted((CONF / "rule").glob("*.yaml")), ids=lambda file: file.stem)
@pytest.mark.ci
def test_every_rule_meets_the_contract(file):
    config = yaml.safe_load(file.read_text())
    config = config.get("rule", config)
    check_rule(component("rule", config | ({"n": 2} if config.get("n") == 1 else {}), Rule))


@dataclass(frozen=True)
class Faulty(Rule):
    fault: str

    def init(self, learner):
        return {"total": 0 if self.fault == "integer state" else 0.0}

    def update(self, learner, batch, state):
        step = batch.first
        value, gradient = learner.predict(step.observation)
        following = learner.target(step.next_observation)[:, 0]
        error = backup(step, following) - value
        total = state["total"] + (step.weight * error).sum()
        update = Update(gradient(step.weight * error), error, {"total": total})
        match self.fault:
            case "multiplies by zero":
                return update._replace(td_error=step.reward + step.discount * following - value)
            case "unweighted":
                return update._replace(direction=gradient(error))
            case "unweighted state":
                return update._replace(state={"total": error.mean()})
            case "squared weights":
                return update._replace(direction=gradient(step.weight**2 * error))
            case "writes":
                step.reward.mul_(2)
            case "column":
                return update._replace(td_error=error[:, None])
            case "state per window":
                return update._replace(state={"total": error})
            case "no state":
                return update._replace(state=())
            case "one weight":
                return update._replace(direction=dict([update.direction.popitem()]))
            case "summed direction":
                return update._replace(direction=tree_map(torch.sum, update.direction))
            case "one coefficient":
                gradient(error.sum())
            case "bare direction":
                return update.direction
            case "branches" if error.sum() > 0:
                pass
            case "draws":
                torch.rand(())
        return update


@dataclass(frozen=True)
class OverTheEnd(SemiGradient):
    def target(self, learner, batch):
        return batch.reward[:, :2].sum(1)


@dataclass(frozen=True)
class OneMaximum(NStep):
    def bootstrap(self, learner, step):
        return learner.target(step.next_observation).max()


@dataclass(frozen=True)
class ColumnTarget(SemiGradient):
    def target(self, learner, batch):
        return batch.reward


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (Faulty("multiplies by zero"), "after a true ending"),
        (Faulty("unweighted"), "weight zero"),
        (Faulty("unweighted state"), "weight zero"),
        (Faulty("squared weights"), "by their `weight` alone"),
        (Faulty("writes"), "must not write"),
        (OverTheEnd(n=2), "past a false `continues`"),
    ],
    ids=str,
)
def test_the_contract_names_the_broken_promise(rule, message):
    with pytest.raises(AssertionError, match=message):
        check_rule(rule)


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (Faulty("column"), r"td_error is a tensor of shape \[4, 1\] where a tensor of shape \[4\] is due"),
        (Faulty("state per window"), r"state\[total\] is a tensor of shape \[4\]"),
        (Faulty("no state"), r"state is \(\) where a dict of \['total'\] is due"),
        (Faulty("integer state"), "holds torch.float64 where torch.int64 is due"),
        (Faulty("one weight"), "direction is a dict of"),
        (Faulty("summed direction"), r"direction\[layers.0.weight\] is a tensor of shape \[\]"),
        (Faulty("one coefficient"), r"argument of gradient\(\)"),
        (Faulty("bare direction"), "returns a dict, not Update"),
        (Faulty("branches"), r"test_contract.py, line \d+: .*torch.where"),
        (Faulty("draws"), r"test_contract.py, line \d+: PyTorch's generator"),
        (OneMaximum(), r"successor's value is a tensor of shape \[\]"),
        (ColumnTarget(), r"the target is a tensor of shape \[4, 1\]"),
    ],
    ids=str,
)
def test_a_wrong_shape_or_tree_is_never_broadcast(rule, message):
    with pytest.raises(InputError, match=message):
        check_rule(rule)
