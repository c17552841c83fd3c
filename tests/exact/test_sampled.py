"""Theory for sampled runs, against hand arithmetic and against the rules' own code."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from td_deep import exact
from td_deep.assembly.theory import method_of, predicted_columns
from td_deep.core.model import FiniteModel
from td_deep.exact import Method, fates, moments, q_learning, samples
from td_deep.problems.counterexamples import Baird, TsitsiklisVanRoy
from td_deep.problems.random_mdp import RandomMDP
from td_deep.sweep.app import read_sweep
from td_deep.tools.analysis import analyze_config
from tests.support import blueprint, stepped

TWO_STATES = TsitsiklisVanRoy().model()
SAMPLED = Method(gamma=0.9, lr=0.05, off_policy=True, batch=1)
RATES = [
    (0.99, 0.02, 0.00543, 0.00566, 0.00518, "diverges"),
    (0.99, 0.2, 0.05297, 0.07423, 0.00540, "diverges"),
    (0.99, 0.23, 0.06068, 0.08819, -0.02881, "stable"),
    (0.5, 1.2, -1.13943, 0.37192, 0.21816, "diverges"),
]


def analyzed(overrides):
    return analyze_config(read_sweep(overrides.split()).requests[0].config)


def predicted(overrides):
    run = blueprint(overrides)
    return predicted_columns(run.settings, run.task)


@pytest.mark.parametrize(("gamma", "lr", "mean", "square", "almost_sure", "word"), RATES)
def test_the_three_rates_of_one_weight(gamma, lr, mean, square, almost_sure, word):
    overrides = f"problem=tsitsiklis_van_roy gamma={gamma} optimizer.lr={lr}"
    data, text = analyzed(overrides)
    rates = [data["rates"][name] for name in ("mean", "mean_square", "almost_sure")]
    assert rates == pytest.approx([mean, square, almost_sure], abs=5e-6)
    assert data["predicted"] == word
    assert text.lower().startswith(word)
    assert "The almost-sure rate decides" in text
    assert predicted(overrides) == {"predicted": word, "predicted_growth_rate": rates[2]}
    json.dumps(data, allow_nan=False)


@pytest.mark.parametrize(("gamma", "lr", "almost_sure"), [(row[0], row[1], row[4]) for row in RATES])
def test_an_estimate_holds_the_exact_rate(gamma, lr, almost_sure, monkeypatch):
    monkeypatch.setattr(moments, "one_weight_rate", lambda *_: None)
    rate = exact.fate(replace(TWO_STATES), replace(SAMPLED, gamma=gamma, lr=lr), fates.CAREFUL).rate
    assert rate.low < almost_sure < rate.high < rate.low + 0.1 * lr


def test_moments_along_a_trajectory_follow_its_order():
    """Two states take turns, so the product of two updates is the whole story, and nothing is random."""
    model = FiniteModel.build([[0, 1], [1, 0]], [0, 0], features=[[1, 0], [1, 2]])
    x, method = model.features, Method(gamma=0.9, lr=0.6, batch=1)
    first, second = (np.eye(2) + 0.6 * np.outer(x[s], 0.9 * x[1 - s] - x[s]) for s in (0, 1))
    by_hand = np.log(np.abs(np.linalg.eigvals(second @ first)).max()) / 2
    rates = exact.growth_rates(model, method)
    assert [rates.mean, rates.mean_square, rates.almost_sure.value] == pytest.approx([by_hand] * 3)
    assert abs(rates.expected - by_hand) > 0.05


@settings(max_examples=8)
@given(st.integers(0, 10**6), st.sampled_from([{}, {"family": "tdc"}, {"period": 3}, {"replayed": True}]))
def test_no_rate_is_above_that_of_the_mean_square(seed, changes):
    model, method = RandomMDP(seed, states=4, features=2).model(), replace(SAMPLED, lr=0.3, **changes)
    mean, square = (moments.moment_rate(model, method, order) for order in (1, 2))
    assert max(mean, exact.fate(model, method).rate.low) <= square + 1e-12


def test_a_batch_divides_the_variance():
    factors, chances = np.array([1.196, 0.992, 0.2]), np.array([0.5, 0.45, 0.05])
    mean, variance = chances @ factors, np.cov(factors, aweights=chances, ddof=0)
    method = replace(SAMPLED, gamma=0.99, lr=0.2, batch=8, replayed=True)
    assert moments.moment_rate(TWO_STATES, method, 2) == pytest.approx(np.log(mean**2 + variance / 8) / 2)


@pytest.mark.parametrize(
    "overrides",
    [
        "rule.n=3",
        "rule=lambda_return rule.n=4 rule.lam=0.6 target=polyak",
        "rule=td_lambda rule.lam=0.5",
        "rule=emphatic rule.lam=0.3",
        "rule=true_online data=on_policy",
        "rule=tdrc optimizer.ridge=0.1",
        "rule=gtd2",
        "rule=residual",
    ],
)
def test_the_random_maps_are_the_rules_updates(overrides, tmp_path):
    """On the steps that a real run took, in a problem with endings and ratios, and no rewards."""
    problem = {
        "transitions": [[[0.2, 0.4, 0.2, 0.2], [0, 0.3, 0.4, 0.3]]] * 4,
        "rewards": [[0, 0]] * 4,
        "terminal": [3],
        "features": [[1, 0.5], [-0.5, 1], [2, 1], [0, 0]],
        "target_policy": [[0.8, 0.2]] * 4,
        "behavior_policy": [[0.5, 0.5]] * 4,
        "initial_weights": [1, -2],
    }
    (tmp_path / "p.json").write_text(json.dumps(problem))
    config = (
        f"problem=file problem.path={tmp_path}/p.json network=linear data=off_policy steps=30 dtype=float64"
    )
    run, state = blueprint(f"{config} {overrides}"), stepped(f"{config} {overrides}", "eager").run_state.agent
    model, method, log = run.task.model, method_of(run.settings), state.memory.contents.steps
    fields = log.observation, log.action, log.next_observation, log.terminated
    steps = samples.Steps(*(field[0, :30].numpy() for field in fields))
    assert steps.ends[:-1].any()
    steps.ends[-1] = True
    z = np.zeros(samples.state_size(model, method))
    z[: 4 if method.has_target else 2] = [1, -2] * (1 + method.has_target)
    for left, right in list(zip(*samples.terms(model, method, steps, None), strict=True))[: state.updates[0]]:
        z = (
            samples.target_move(model, method)
            @ (samples.shrinkage(model, method) + method.lr * left.T @ right)
            @ z
        )
    assert z[:2] == pytest.approx(state.weights["weight"][0, 0].numpy(), rel=1e-9)


@pytest.mark.parametrize("changes", [{}, {"period": 10}, {"family": "q_learning"}])
def test_a_tiny_step_size_only_slows_the_growth(changes):
    method = replace(SAMPLED, gamma=0.99, lr=1e-18, **changes)
    model = TWO_STATES if "family" in changes else Baird().model()
    found = exact.fate(model, method)
    assert found.word == "diverges"
    assert found.rate.value / 1e-18 == pytest.approx(0.272 if "family" in changes else 0.23925, rel=1e-2)


@pytest.mark.parametrize(
    ("changes", "word"),
    [
        ("schedule.power=0.01", "stable"),
        ("schedule.power=1 schedule.scale=1000", "diverges"),
        ("schedule.power=0.2 schedule.scale=1000", "unknown"),  # it shrinks far, and has begun to grow again
    ],
)
def test_a_decaying_step_keeps_its_target_network(changes, word):
    config = "problem=baird updates=expected schedule=decaying target=hard target.period=200 steps=200000"
    assert predicted(f"{config} {changes}")["predicted"] == word
    if word == "stable":
        assert "trained without end, this run diverges" in " ".join(
            analyzed(f"{config} {changes}")[1].split()
        )


def test_a_run_that_overflows_before_its_steps_are_small_is_not_called_stable():
    model = FiniteModel.build([[1]], [1])
    words = [exact.fate(model, Method(gamma=0.0, lr=lr, power=1.0, updates=10**6)).word for lr in (2.5, 8.0)]
    assert words == ["stable", "unknown"]


@pytest.mark.ci
def test_a_remedy_that_holds_only_in_expectation_is_not_offered():
    data, text = analyzed("problem=baird steps=100000")
    remedies = {remedy["change"]: remedy for remedy in data["remedies"]}
    for change in ("λ-returns", "emphatic TD", "n-step returns"):
        assert (remedies[change]["overrides"], remedies[change]["only_in_expectation"]) == (None, True)
    assert remedies["a lower discount"]["overrides"] != "gamma=0.88"
    assert remedies["a lower discount"]["threshold"] == pytest.approx(0.8821, abs=1e-4)
    assert "may fail as this run is sampled" in text


def test_a_remedy_comes_with_its_cost():
    """One state that pays 1 at gamma = 0.5 is worth 2, and ridge r settles at 1 / (0.5 + r)."""
    model = FiniteModel.build([[0, 1], [0, 1]], [1, 1], features=[[1], [4]], state_weights=[1, 0])
    analysis = exact.analyze(model, Method(gamma=0.5, lr=0.01, off_policy=True))
    [ridge] = [remedy for remedy in analysis.remedies if remedy.change == "ridge"]
    strength = float(ridge.overrides.partition("=")[2])
    assert ridge.value_error == pytest.approx(abs(1 / (strength - 1) - 2))
    assert "useless values" in analysis.explain()


@pytest.mark.slow
@pytest.mark.parametrize(
    "config",
    [
        "problem=baird steps=100000",
        "problem=tsitsiklis_van_roy optimizer.lr=0.2 steps=20000",
        "problem=tsitsiklis_van_roy replay=uniform target=hard steps=20000",
        "problem=random_mdp steps=100000",
        "problem=random_mdp rule=q_learning gamma=0.99 steps=100000",
    ],
)
def test_every_remedy_that_is_offered_works(config, train):
    offered = [remedy["overrides"] for remedy in analyzed(config)[0]["remedies"] if remedy["overrides"]]
    assert len(offered) >= 2
    for overrides in offered:
        settings = dict(item.split("=") for item in f"{config} {overrides} seeds=16".split())
        runs = train(" ".join(map("=".join, settings.items()))).runs
        assert not runs["verdict"].isin(["diverged", "growing"]).any(), overrides


def test_q_learning_with_one_action_is_td():
    td = replace(SAMPLED, gamma=0.99, lr=0.02)
    assert exact.fate(TWO_STATES, replace(td, family="q_learning")).rate.value == pytest.approx(
        0.00518, abs=5e-6
    )


@given(st.integers(0, 10**6), st.floats(0.1, 0.7))
def test_q_learning_with_a_certificate_escapes_from_nowhere(seed, gamma):
    model, method = RandomMDP(seed).model(), Method(family="q_learning", gamma=gamma, off_policy=True)
    if q_learning.has_certificate(model, method):
        assert q_learning.course(model, method).end == "settles"
        assert q_learning.escape(model, method) is None


def test_q_learning_with_enough_features_settles_at_the_optimal_values():
    model = replace(RandomMDP().model(), features=np.eye(8), initial_weights=np.zeros(8))
    course = q_learning.course(model, Method(family="q_learning", gamma=0.9, period=5, off_policy=True))
    assert course.values == pytest.approx(exact.action_values(model, 0.9))


def test_theory_says_where_it_ends():
    assert "fixed behavior policy" in analyzed("problem=cliff")[1]
    assert predicted("problem=random_mdp rule=double_q target=hard")["predicted"] == "unknown"
    data, text = analyzed("problem=random_mdp problem.seed=1 rule=q_learning gamma=0.99")
    assert (data["predicted"], data["stable"], data["can_escape"]) == ("unknown", True, True)
    assert "From other weights it diverges" in " ".join(text.split())
