import json

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

import td_deep
from td_deep.core.trees import tree_map
from td_deep.metrics.tracking import INTERVALS, Track
from td_deep.metrics.verdicts import History, Trust, growth_rates, updates_to_threshold, verdicts
from td_deep.problems.random_mdp import RandomMDP
from tests.support import blueprint

TIME = np.linspace(0, 1, 301)
NOISE = np.random.default_rng(0).normal(size=len(TIME))
FACTOR = np.array(10.0)


def tracked(*curves):
    """Runs with one value each and a bound of at least 1, as the monitor would leave them."""
    values, zero = torch.tensor(np.array(curves)), torch.zeros(len(curves), dtype=torch.int64)
    track = torch.func.vmap(Track.begin)(values[:, :1], zero + 1.0, zero)
    track = tree_map(lambda leaf: leaf.contiguous().clone(), track)
    observe = torch.func.vmap(Track.observe)
    for update, value in enumerate(values.T[1:], 1):
        track = observe(track, value, value, zero + 10.0, zero + update, zero + update)
    return tree_map(lambda leaf: leaf.numpy(), track)


def judge(track, trusted_peak=np.inf, pace=np.ones_like):
    ratio, peak = track.magnitude / track.bound, track.peak / track.bound
    return verdicts(
        History.of(track).paced_by(pace), ratio, peak, FACTOR, np.array(True), Trust(trusted_peak, True)
    ).tolist()


SHAPES = {
    "exponential": (np.exp(2 * TIME), "growing"),
    "straight": (6 * TIME, "growing"),
    "the stairs of a slow target network": (1.8 ** np.floor(3 * TIME), "growing"),
    "growing with a sign that flips": (np.exp(2 * TIME) * (-1) ** np.arange(len(TIME)), "growing"),
    "past the threshold": (np.exp(3 * TIME), "diverged"),
    "past it, ever more slowly but without end": (30 * np.sqrt(TIME), "diverged"),
    "an overflow": (np.where(TIME < 0.5, 1, np.nan), "diverged"),
    "straight, within the bound": (TIME, "undecided"),
    "a slow rise behind a quick start": (0.5 - 0.5 * np.exp(-50 * TIME) + 0.02 * TIME, "undecided"),
    "straight down, maybe through zero": (1 - 0.9 * TIME, "undecided"),
    "above the threshold, but on its way back": (np.where(TIME < 0.1, 1, 300 * np.exp(-TIME)), "undecided"),
    "on a poor fixed point": (5 - 4 * np.exp(-8 * TIME), "stable"),
    "on one above the threshold": (500 - 500 * np.exp(-8 * TIME), "stable"),
    "noise around one above the threshold": (30 - 30 * np.exp(-30 * TIME) + 2 * NOISE, "stable"),
    "decaying from 150": (150 * np.exp(-TIME), "stable"),
    "still rising toward its level": (1 - np.exp(-2 * TIME), "stable"),
    "noise around a level": (0.5 - 0.5 * np.exp(-30 * TIME) + 0.05 * NOISE, "stable"),
    "noise wide enough to hide a drift": (0.3 - 0.3 * np.exp(-30 * TIME) + 0.25 * NOISE, "undecided"),
    "a spike that is over": (1 + 50 * np.exp(-((TIME - 0.1) ** 2) / 0.001), "recovered"),
}


def test_each_shape_gets_its_verdict():
    expected = {name: verdict for name, (_, verdict) in SHAPES.items()}
    track = tracked(*(curve for curve, _ in SHAPES.values()))
    assert dict(zip(SHAPES, judge(track), strict=True)) == expected


def test_values_that_settle_after_too_high_a_peak_are_undecided():
    names = (
        "noise around a level",
        "on a poor fixed point",
        "on one above the threshold",
        "a spike that is over",
    )
    track = tracked(*(SHAPES[name][0] for name in names), SHAPES["past the threshold"][0])
    assert judge(track, trusted_peak=1.1) == ["stable", "undecided", "undecided", "undecided", "diverged"]


def test_growth_that_only_a_falling_step_size_slows_is_still_growth():
    """Both curves are functions of the sum of step sizes, which fall linearly."""
    progress = 1 - (1 - TIME) ** 2
    track = tracked(np.exp(2 * progress), 1 - np.exp(-8 * progress))
    assert judge(track)[0] != "growing"
    assert judge(track, pace=lambda updates: 1 - updates / 300) == ["growing", "stable"]


def test_nothing_is_stable_at_a_step_size_of_zero(train):
    runs = train("problem=baird schedule=linear optimizer.lr=0.001,0.003 seeds=4 follow_up=8").runs
    assert not {"stable", "recovered"} & {*runs["verdict"], *runs["verdict_at_steps"]}
    config = "problem=random_walk updates=expected optimizer.lr=1 steps=2000 schedule=linear"
    runs = train(f"{config} schedule.steps=1000,2000").runs
    assert runs["verdict"].tolist() == ["undecided", "stable"]
    assert (runs["value_error"] < 1e-4).all()


@pytest.mark.parametrize(
    ("config", "trusted_peak"),
    [
        ("problem=cartpole", 1.1),
        ("problem=pendulum", 1.1),
        ("problem=random_mdp network=mlp replay=offline", 1.1),
        ("problem=random_mdp network=mlp", np.inf),
        ("problem=random_mdp rule=q_learning", 0),
        ("problem=random_mdp optimizer=adam", 0),
        ("problem=cartpole replay=offline", 0),
        ("problem=random_mdp network=tabular rule=q_learning rule.n=3", np.inf),
        ("problem=random_mdp rule=emphatic", 0),
        ("problem=random_mdp rule=td_lambda", 0),
        ("problem=random_mdp rule.n=3 rule.huber=1", 0),
        ("problem=random_mdp rule=td_lambda rule.lam=0", np.inf),
        ("problem=random_mdp rule=td_lambda data=on_policy", np.inf),
        ("problem=random_mdp rule=emphatic updates=expected", np.inf),
    ],
)
def test_where_settling_is_believed(config, trusted_peak):
    assert blueprint(config).trust.peak == trusted_peak


@pytest.mark.slow
def test_dqn_that_rests_above_the_bound_and_later_blows_up_is_not_called_stable(train):
    short, long = train("problem=cartpole seed=103 steps=50000,100000").runs.itertuples()
    assert (short.outcome, short.verdict, long.diverged_at > 50000) == ("in_range", "undecided", True)


def test_the_growth_rate_and_the_forecast_of_an_exponential_are_exact():
    rates = np.array([-2.0, -0.01, 0.004, 0.006, 2.0])
    track = tracked(*np.exp(np.outer(rates, np.arange(301))))
    history = History.of(track)
    assert growth_rates(history) == pytest.approx(rates, rel=1e-9)
    ahead, low, high = updates_to_threshold(history, track.magnitude, FACTOR)[:, 2:4]
    assert 300 + ahead == pytest.approx(np.log(10) / rates[2:4], rel=0.01)
    assert (low < ahead).all()
    assert (ahead < high).all()


def test_the_history_of_a_long_run_covers_all_but_its_start():
    history = History.of(tracked(np.arange(2001.0)))
    assert (history.updates > 0).sum() == INTERVALS
    assert 0.97 * 2000 < history.updates.sum() < 2000
    assert history.levels[0] * history.unit[0] == pytest.approx([280, 770, 1260, 1750], rel=0.06)


def test_a_slow_target_network_is_not_stable_with_or_without_theory(train):
    # A clip too wide to act takes exact theory away.
    runs = train("problem=w_2w target=hard target.period=1000 steps=3000 optimizer.clip=null,1e9").runs
    assert runs["verdict"].tolist() == ["growing", "growing"]
    assert runs["predicted"].tolist() == ["diverges", "unknown"]
    assert runs["max_value"].tolist() == pytest.approx([2 * 1.8**3] * 2, rel=1e-4)


def test_theory_has_no_say(train):
    """The mean of these runs grows, and each of them shrinks. The second shows nothing in its few steps."""
    shrinking = train("problem=tsitsiklis_van_roy optimizer.lr=0.23 steps=20000 seeds=8 dtype=float64").runs
    assert set(shrinking["verdict"]) <= {"stable", "recovered"}
    unmoved = train("problem=tsitsiklis_van_roy optimizer.lr=1e-12 steps=50,2000 dtype=float64").runs
    assert unmoved["verdict"].tolist() == ["undecided"] * 2
    assert unmoved["predicted"].tolist() == ["diverges"] * 2


def test_values_that_decay_from_150_or_climb_to_their_true_level_are_stable(train):
    runs = train(
        "problem=random_walk problem.initial_value=150,0 updates=expected optimizer.lr=0.08 steps=2000"
    ).runs
    assert runs["verdict"].tolist() == ["stable", "stable"]
    assert runs["bound"].tolist() == pytest.approx([150, 5 / 6])
    assert (runs["value_error"] > 0.005).all()  # neither is there yet


def test_a_poor_fixed_point_is_stable_even_above_the_threshold_or_while_it_is_approached(train):
    config = "problem=kolter optimizer.lr=1 dtype=float64"
    [near] = train(f"{config} problem.p=0.71 steps=40000").runs.itertuples()
    assert (near.verdict, near.peak_ratio > 3, near.growth_rate > 0) == ("stable", True, True)
    [far] = train(f"{config} problem.p=0.711 steps=1000000").runs.itertuples()
    assert (far.verdict, far.peak_ratio > 10, far.value_error > 9) == ("stable", True, True)


def test_a_decaying_step_with_a_target_network_converges_on_baird(train):
    config = "problem=baird updates=expected schedule=decaying schedule.power=0.01 target=hard"
    [run] = train(f"{config} target.period=200 steps=200000 dtype=float64").runs.itertuples()
    assert (run.verdict, run.max_value < 1e-6) == ("stable", True)


@pytest.mark.ci
def test_the_peak_and_first_crossing_are_exact_however_seldom_a_run_is_logged(train):
    config = "problem=w_2w gamma=0.9 optimizer.lr=0.1 steps=5000 dtype=float64"
    dense, sparse = (train(f"{config} diagnostics.log_every={every}") for every in (1, 5000))
    assert (len(dense.curves), len(sparse.curves)) == (5001, 2)
    for run in (dense.runs.iloc[0], sparse.runs.iloc[0]):
        assert run["diverged_at"] == 30  # 1.08 ** 29 = 9.3, and 1.08 ** 30 = 10.06
        assert run["peak_ratio"] == pytest.approx(1.08**5000, rel=1e-9)
        assert run["growth_rate"] == pytest.approx(np.log(1.08))


def test_an_overflow_is_a_result_and_keeps_its_growth_rate(train):
    [run] = train("problem=w_2w gamma=0.9 optimizer.lr=0.1 steps=200000").runs.itertuples()
    assert (run.verdict, run.max_value, run.value_error, run.diverged_at) == ("diverged", np.inf, np.inf, 30)
    assert run.growth_rate == pytest.approx(np.log(1.08), rel=1e-4)


@pytest.mark.parametrize(
    "config", ["rule=sarsa seeds=100", "rule=q_learning,sarsa rule.n=64 gamma=0.99 seeds=16"]
)
@pytest.mark.ci
def test_a_table_that_averages_returns_stays_within_its_bound(train, config):
    runs = train(f"problem=cliff steps=20000 {config}").runs
    assert set(runs["verdict"]) <= {"stable", "undecided"}
    assert runs["peak_ratio"].max() < 2


def from_file(train, folder, overrides, **problem):
    path = folder / f"problem{len(list(folder.glob('*.json')))}.json"
    path.write_text(json.dumps({key: np.asarray(value).tolist() for key, value in problem.items()}))
    return train(f"problem=file problem.path={path} {overrides}").runs


def test_a_fair_coin_does_not_diverge_whatever_it_pays(train, tmp_path):
    flips = [[0, 0.5, 0.5], [0, 1, 0], [0, 0, 1]]
    small, large = (
        from_file(
            train, tmp_path, "seeds=32", transitions=flips, rewards=[[0, pay, -pay]] * 3, terminal=[1, 2]
        )
        for pay in (0.001, 1000)
    )
    assert (small["bound"].unique(), large["bound"].unique()) == (pytest.approx(0.001), 1000)
    assert small["verdict"].tolist() == large["verdict"].tolist()
    assert set(large["verdict"]) <= {"stable", "undecided"}


@settings(max_examples=4)
@given(seed=st.integers(0, 1000), scale=st.floats(-12, 12).map(lambda power: 10**power))
@pytest.mark.ci
def test_no_verdict_depends_on_the_units_of_reward(tmp_path_factory, seed, scale):
    model, folder = RandomMDP(seed).model(), tmp_path_factory.mktemp("units")
    same = ("transitions", "features", "target_policy", "behavior_policy")

    def train(overrides):
        return td_deep.run([*overrides.split(), "quiet=true", f"out={folder / 'out'}"])

    plain, scaled = (
        from_file(
            train,
            folder,
            "network=linear data=off_policy gamma=0.7,0.9,0.99 optimizer.lr=0.05 seeds=4 steps=4000 "
            "dtype=float64",
            rewards=unit * model.rewards,
            initial_weights=unit * model.initial_weights,
            **{name: getattr(model, name) for name in same},
        )
        for unit in (1, scale)
    )
    for column in ("verdict", "diverged_at"):
        np.testing.assert_array_equal(plain[column], scaled[column])
    np.testing.assert_allclose(scaled["peak_ratio"], plain["peak_ratio"], rtol=1e-6)
    np.testing.assert_allclose(scaled["bound"], scale * plain["bound"], rtol=1e-9)


@pytest.mark.ci
def test_a_files_rewards_set_the_bound_beside_a_named_problem(train, tmp_path):
    rows = ["obs_0,obs_1,obs_2,obs_3,action,reward,terminated"]
    rows += [f"0,0,0.{step},0,{step % 2},{7 * step},{int(step == 5)}" for step in range(6)]
    (tmp_path / "log.csv").write_text("\n".join(rows))
    runs = train(
        f"problem=cartpole replay=offline replay.path={tmp_path / 'log.csv'} gamma=0.9 steps=20"
    ).runs
    assert runs["bound"].item() == pytest.approx(350)


@pytest.mark.slow
def test_dqn_on_its_way_up_to_the_bound_is_not_growing(train):
    assert set(train("problem=cartpole steps=10000 seeds=128").runs["verdict"]) <= {"undecided", "stable"}
