"""The rules against the book's algorithms, written out in NumPy, on random episodes."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.agent.harness import END, FEATURES, SMALL, Learning, move
from tests.support import blueprint, stepped

LR, START = 0.1, np.array([1, -2, 0.5])
few = settings(max_examples=12)
fractions = st.sampled_from([0, 0.3, 0.9, 1])


@st.composite
def episodes(draw, whole=False):
    """Each is its states and its rewards. One whose last state is not END is truncated."""
    visits = st.lists(st.tuples(st.integers(0, 3), st.integers(-3, 3)), min_size=1, max_size=6)
    last = st.just(END) if whole else st.sampled_from([END, 1])
    drawn = draw(st.lists(st.tuples(visits, last), min_size=1, max_size=3))
    return [([*(s for s, _ in steps), end], [r for _, r in steps]) for steps, end in drawn]


def moves(data):
    return [
        move(states[t], reward, states[t + 1], cut=t + 1 == len(rewards))
        for states, rewards in data
        for t, reward in enumerate(rewards)
    ]


def n_step(states, rewards, t, n, gamma, weights_at):
    """Sutton and Barto, eq. 7.1; `weights_at(k)` values the state at time k."""
    stop = min(t + n, len(rewards))
    paid = sum(gamma ** (k - t) * rewards[k] for k in range(t, stop))
    return paid + gamma ** (stop - t) * FEATURES[states[stop]] @ weights_at(stop)


def online_n_step_td(data, n, gamma):
    weights = START
    for states, rewards in data:
        for t in range(len(rewards)):
            x = FEATURES[states[t]]
            weights = (
                weights
                + LR * (n_step(states, rewards, t, n, gamma, lambda _, w=weights: w) - x @ weights) * x
            )
    return weights


def online_lambda_return(data, lam, gamma):
    """Sutton and Barto, §12.4: at each step, redo the episode's updates with the returns known so far."""
    weights = START
    for states, rewards in data:
        history = [weights]
        for horizon in range(1, len(rewards) + 1):
            weights = history[0]
            for t in range(horizon):
                returns = [
                    n_step(states, rewards, t, n, gamma, lambda k, past=history: past[k - 1])
                    for n in range(1, horizon - t + 1)
                ]
                target = (1 - lam) * sum(lam**k * g for k, g in enumerate(returns[:-1]))
                target += lam ** (len(returns) - 1) * returns[-1]
                weights = weights + LR * (target - FEATURES[states[t]] @ weights) * FEATURES[states[t]]
            history.append(weights)
    return weights


def learned(rule, data, gamma, **rule_settings):
    return Learning(f"network=linear {rule}", gamma=gamma, **rule_settings).online(*moves(data)).weights


@few
@given(episodes(), st.integers(1, 7), fractions)
def test_online_n_step_td_is_the_books(data, n, gamma):
    assert learned("rule.n=16", data, gamma, n=n) == pytest.approx(online_n_step_td(data, n, gamma))


@pytest.mark.parametrize("rule", ["lambda_return", "td_lambda", "true_online"])
@settings(max_examples=6)
@given(episodes(), fractions)
def test_lambda_zero_is_td_zero(rule, data, gamma):
    assert learned(f"rule={rule}", data, gamma, lam=0) == pytest.approx(online_n_step_td(data, 1, gamma))


@few
@given(episodes(whole=True), fractions)
def test_lambda_one_on_whole_episodes_is_monte_carlo(data, gamma):
    monte_carlo = online_n_step_td(data, 99, gamma)
    assert learned("rule=lambda_return", data, gamma, lam=1) == pytest.approx(monte_carlo)
    assert learned("rule=mc", data, gamma) == pytest.approx(monte_carlo)


@few
@given(episodes(), fractions, fractions)
def test_tabular_traces_decay_by_gamma_lambda_and_gain_one_on_a_visit(data, gamma, lam):
    run, values = (
        Learning("rule=td_lambda", [1, 2, 3, 4, 0], gamma=gamma, lam=lam),
        np.array([1.0, 2, 3, 4, 0]),
    )
    for states, rewards in data:
        trace = np.zeros(5)
        for t, transition in enumerate(moves([(states, rewards)])):
            trace = gamma * lam * trace + (np.arange(5) == states[t])
            values += LR * (rewards[t] + gamma * values[states[t + 1]] - values[states[t]]) * trace
            assert run.online(transition).weights == pytest.approx(values)


@few
@given(episodes(), fractions, fractions)
def test_true_online_td_is_the_online_lambda_return_algorithm(data, gamma, lam):
    assert learned("rule=true_online", data, gamma, lam=lam) == pytest.approx(
        online_lambda_return(data, lam, gamma)
    )


def test_ordinary_traces_are_not():
    data = [([0, 1, 0, 1, END], [1, 0, 2, 3])]
    assert (
        np.abs(learned("rule=td_lambda", data, 0.9, lam=0.9) - online_lambda_return(data, 0.9, 0.9)).max()
        > 0.01
    )


@pytest.mark.parametrize(
    "method",
    [
        "rule.n=3 data.importance_sampling=true,false",
        "rule=lambda_return rule.n=4",
        "rule=td_lambda",
        "rule=emphatic rule.lam=0.4",
        "rule=residual",
        "rule=q_learning",
        "problem=tsitsiklis_van_roy problem.ending=0.5 rule.n=3",
    ],
)
@pytest.mark.ci
def test_the_mean_of_sampled_updates_is_the_expected_update(method):
    """The step size is so small that the weights stand still, and their change adds up the directions."""
    base = "dtype=float64" if "problem=" in method else SMALL.removesuffix(" optimizer.lr=0.1")

    def mean_directions(overrides, route, seeds, first):
        config = f"{base} {method} gamma=0.8 optimizer.lr=1e-10 {overrides} seeds={seeds}"
        engine = stepped(config, route, steps=first)
        before, timetable = engine.run_state.agent.weights["weight"].clone(), blueprint(config).timetable
        engine.advance(timetable.between(first, timetable.steps))
        state = engine.run_state.agent
        change = (state.weights["weight"] - before).flatten(1) / (state.updates[:, None] - first) / 1e-10
        return change.reshape(-1, seeds, change.shape[1]).numpy()

    sampled = mean_directions("steps=20000", "native", 32, first=0)
    expected = mean_directions("steps=41 updates=expected", "eager", 1, first=40)[:, 0]  # with full traces
    standard_error = sampled.std(1, ddof=1) / 32**0.5
    assert (np.abs(sampled.mean(1) - expected) < 4 * standard_error).all()
    assert standard_error.max() < 0.02 * np.abs(expected).max()  # so that the test can tell
