"""Environments as people write them: wrapped, unseeded, of any type, and sometimes wrong."""

import random
import sys

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium import spaces, wrappers

from td_deep.core.errors import InputError
from td_deep.problems.encoding import Encoding
from td_deep.problems.hosted import Gymnasium
from td_deep.runner.hosting import Hosting
from tests.support import assert_same_state, blueprint, members, stepped

LINEAR = "problem=gymnasium gamma=0.5 steps=400 network=linear optimizer=sgd target=none replay=none"
LINEAR += " diagnostics.snapshots=0"


def register(name, make):
    gymnasium.register(f"{name}-v0", make, disable_env_checker=True)
    return f"problem.id={name}-v0"


def lake(wrap=lambda env: env, **arguments):
    return lambda: wrap(gymnasium.make("FrozenLake-v1", **arguments))


class Steady(gymnasium.Env):
    """Pays 1 forever, unless told otherwise: a value of 2 at γ = 0.5."""

    def __init__(self, space=None, see=None, pay=lambda env: 1.0):
        self.observation_space, self.action_space = space or spaces.Box(0, 1, (1,)), spaces.Discrete(2)
        self.see, self.pay = see or (lambda env: env.observation_space.high), pay

    def reset(self, *, seed=None, options=None):
        self.age = 0  # and it forgets to pass the seed on
        return self.see(self), {}

    def step(self, action):
        self.age += 1
        return self.see(self), self.pay(self), False, False, {}


def steady(name, *arguments, **named):
    return register(name, lambda: Steady(*arguments, **named))


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lake(wrappers.RecordEpisodeStatistics), None),
        (lake(lambda env: wrappers.TransformReward(env, lambda r: 5 * r), map_name="8x8"), "reward 5"),
        (lake(lambda env: wrappers.TransformAction(env, lambda a: 3 - a, None)), "does not list"),
        (
            lake(lambda env: wrappers.TransformAction(env, lambda a: 1, spaces.Discrete(1))),
            "not the environment's",
        ),
        (
            lake(lambda env: wrappers.TransformObservation(env, lambda s: 15 - s, None)),
            "a reset gave state 15",
        ),
        (lake(lambda env: Steadier(env)), "as often as it says"),
    ],
    ids=["harmless", "one rare reward", "actions", "fewer actions", "states", "chances"],
)
def test_a_table_is_the_truth_only_if_the_wrapped_environment_follows_it(request, make, reason):
    name = request.node.callspec.id.replace(" ", "")
    register(name, make)
    _, model, _, notes = Gymnasium(f"{name}-v0").describe(torch.float32, True, False)
    assert (model is None) == bool(reason)
    assert [reason in note for note in notes] == [True] * bool(reason)


class Steadier(gymnasium.Wrapper):
    def __init__(self, env):
        super().__init__(env)
        self.twin = gymnasium.make("FrozenLake-v1", is_slippery=False).unwrapped

    def step(self, action):
        if self.np_random.random() < 0.7:
            return self.env.step(action)
        [(_, self.unwrapped.s, reward, ended)] = self.twin.P[self.unwrapped.s][action]
        return self.unwrapped.s, reward, ended, False, {}


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(0, 255, (3, 3), np.uint8),
        spaces.Box(0, 65535, (9,), np.uint16),
        spaces.Box(0, 1, (9,), np.float16),
        spaces.Box(0, 1, (9,), np.uint64),
    ],
    ids=lambda space: str(space.dtype),
)
@pytest.mark.ci
def test_pixels_are_scaled_and_every_type_trains(train, space):
    runs = train(f"{LINEAR} {steady(space.dtype, space)} optimizer.lr=0.05 exploration.end=1").runs
    assert runs["max_value"][0] == pytest.approx(2, abs=1e-3)


@pytest.mark.parametrize(
    ("shape", "inputs"),
    [
        ((4, 9, 9), (9, 9, 4)),
        ((7, 7, 20), (7, 7, 20)),
        ((3, 8, 9), (8, 9, 3)),
        ((8, 9), (8, 9, 1)),
        ((4, 9, 9, 3), (9, 9, 12)),
        ((10, 10, 10), (10, 10, 10)),
    ],
)
def test_a_convolution_gets_its_channels_last(shape, inputs):
    images = torch.arange(np.prod(shape)).reshape(1, *shape)
    encoded = Encoding(as_image=True)(images, torch.float64)
    assert encoded.shape[1:] == inputs
    if shape == (4, 9, 9):
        assert encoded[0, 2, 5].tolist() == images[0, :, 2, 5].tolist()


@pytest.mark.parametrize(
    ("name", "space", "late", "error"),
    [
        ("Gap", None, [np.nan], "an observation that holds nan"),
        ("Huge", None, [1e300], "an observation that holds 1e+300"),
        ("Short", spaces.Box(0, 1, (2,)), [1.0], "an observation of shape (1,)"),
        ("Fraction", spaces.Box(0, 1, (1,), np.uint8), [0.5], "not in its space"),
    ],
)
def test_a_bad_observation_is_a_failure_and_never_divergence(train, name, space, late, error):
    def see(env):
        return np.array(late) if env.age == 300 else env.observation_space.high

    runs = train(f"{LINEAR} {steady(name, space, see)}").runs
    assert runs["verdict"][0] == "failed"
    assert error in runs["error"][0]


def test_a_seed_decides_every_generator_whatever_its_neighbors_draw(train):
    def pay(env):
        draws = np.random.randn(), random.random(), torch.rand(()).item(), env.np_random.random()
        return sum(draws) + env.action_space.sample()

    config = f"{LINEAR} {steady('Global', pay=pay)}"
    np.random.seed(0)
    together, alone = (train(f"{config} {seeds}").runs["max_value"] for seeds in ("seeds=2", "seed=1"))
    assert together[0] != together[1] == alone[0]
    assert np.random.rand() == np.random.RandomState(0).rand()


def test_one_that_no_seed_controls_needs_consent():
    config = f"{LINEAR} {steady('Wild', pay=lambda env: np.random.default_rng().random())}"
    with pytest.raises(InputError, match="did different things with one seed"):
        blueprint(config)
    blueprint(f"{config} problem.repeatable=false")


class Mission(spaces.Space):
    pass


def test_a_space_of_no_fixed_numbers_is_named():
    space = spaces.Dict(image=spaces.Box(0, 1), mission=Mission())
    with pytest.raises(InputError, match="observation 'mission' is a Mission"):
        blueprint(f"{LINEAR} {steady('Talk', space)}")


@pytest.mark.ci
def test_registered_arguments_and_the_files_that_it_reads_are_in_the_id(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "levels").mkdir()
    config = f"{LINEAR} {steady('Reads', pay=lambda env: float(np.loadtxt(f'levels/{env.age > 99}')))}"

    def identity(first, late, more=""):
        (tmp_path / "levels/False").write_text(first), (tmp_path / "levels/True").write_text(late)
        members.cache_clear()
        return blueprint(config + more).condition.id

    assert identity("1", "1") != identity("2", "1")
    assert identity("1", "1") != identity("1", "2")
    (tmp_path / "late").write_text("1")
    listed = identity("1", "1", " problem.files=[late]")
    (tmp_path / "late").write_text("2")
    assert identity("1", "1", " problem.files=[late]") != listed
    before = identity("1", "1")
    monkeypatch.setitem(gymnasium.spec("Reads-v0").__dict__, "max_episode_steps", 7)
    assert identity("1", "1") != before


PRIZES, ENDINGS = {"late": 1.0}, []


def pay_late(env):
    if env.age == 150:  # which no probe reaches
        ENDINGS.append(env.age)
        with open("endings.log", "a") as log:
            log.write("once more")
    return PRIZES["late"] * (env.age == 150)


def test_so_are_the_globals_that_it_reads_but_not_the_logs_that_it_keeps(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    config = f"{LINEAR} {register('Late', lambda: Steady(pay=pay_late))}"

    def identity():
        members.cache_clear()
        return blueprint(config).condition.id

    first = identity()
    hosted(config, 160)
    assert (ENDINGS, identity()) == ([150], first)
    monkeypatch.setitem(PRIZES, "late", 100.0)
    assert identity() != first


def hosted(config, steps):
    engine = stepped(config, steps=0)
    hosting = Hosting.of(engine, members(config))
    hosting.advance(blueprint(config).timetable.between(0, steps))
    return engine, hosting


def test_replayed_actions_bring_the_environments_back():
    config = f"{LINEAR} problem.id=CartPole-v1 seeds=2"
    first, hosting = hosted(config, 100)
    for spoiled in (False, True):
        second, again = hosted(config, 0)
        for path, leaf in first.state.items():
            second.state[path].copy_(leaf)
        again.restore({"actions": hosting.history()["actions"] ^ np.array([[0], [spoiled]])})
        assert list(again.errors) == [1] * spoiled
        if not spoiled:
            again.advance(blueprint(config).timetable.between(100, 1200))
            assert_same_state(hosted(config, 1200)[0].state, second.state, tolerance=0)
            assert again.history()["actions"].shape == (2, 1200)


@pytest.mark.ci
def test_a_table_learns_values_that_no_model_gives(train):
    name = register("Dear", lake(lambda env: wrappers.TransformReward(env, lambda r: -1.0), desc=["SFG"]))
    config = f"{LINEAR} {name} network=tabular rule=td problem.time_limit=9 steps=20000 optimizer.lr=0.01"
    results = train(config)
    # Random actions on ice go each way a quarter of the time: 1 + (3 v0 + v1) / 8 and 1 + (v0 + 2 v1) / 8.
    exact = np.linalg.solve(np.eye(2) - np.array([[3, 1], [1, 2]]) / 8, [-1, -1])
    assert results.parameters(results.runs["run_id"][0])["table"][:2, 0] == pytest.approx(exact, abs=0.1)


class Reach(gymnasium.Env):
    """Pays the sum of its action for two steps, and holds every action to its space."""

    observation_space = spaces.Box(0, 1, (1,))
    action_space = spaces.Box(np.float32([[2, -0.3]]), np.float32([[5, 0.1]]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.age = 0
        return np.ones(1, np.float32), {}

    def step(self, action):
        assert action in self.action_space
        self.age += 1
        return np.ones(1, np.float32), action.sum(), self.age == 2, False, {}


@pytest.mark.ci
def test_a_box_of_actions_is_learned_in_several_environments_and_evaluated(train):
    config = f"problem=gymnasium {register('Reach', Reach)} rule=td3 network.width=8 batch_size=16 gamma=0"
    runs = train(f"{config} envs=2 steps=1200 replay.warmup=100 optimizer.lr=0.01").runs
    assert runs["greedy_return"][0] == pytest.approx(2 * 5.1, abs=0.1)


@pytest.mark.ci
def test_each_of_several_environments_has_a_seed_of_its_own_and_evaluation_disturbs_none(train):
    config = f"{LINEAR} problem.id=CartPole-v1 replay=uniform envs=3 steps=300 seed=5"
    seen = hosted(config, 0)[0].run_state.agent.episode.observation[0].numpy()
    assert len(np.unique(seen, axis=0)) == 3
    assert seen[0].tolist() == gymnasium.make("CartPole-v1").reset(seed=5)[0].tolist()
    plain, watched = (
        train(f"{config} {more}").runs
        for more in ("", "diagnostics.snapshots=3 diagnostics.evaluation_cap=4")
    )
    assert (watched["max_value"][0], watched["greedy_return"][0]) == (plain["max_value"][0], 4)


def test_clipped_actions_have_the_limits_of_the_environment_inside():
    register("Clipped", lambda: wrappers.RecordEpisodeStatistics(wrappers.ClipAction(Reach())))
    box = Gymnasium("Clipped-v0").describe(torch.float32, True, False).environment.actions
    assert (*box.low, *box.high) == pytest.approx((2, -0.3, 5, 0.1))
    register("Doubled", lambda: wrappers.TransformAction(wrappers.ClipAction(Reach()), lambda a: 2 * a, None))
    with pytest.raises(InputError, match="with finite limits"):
        Gymnasium("Doubled-v0").describe(torch.float32, True, False)


def test_an_id_that_a_module_has_yet_to_register(tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"name that module, as in problem.id=MODULE:Far/Away-v0"):
        blueprint(f"{LINEAR} problem.id=Far/Away-v0")
    entry = "gymnasium.envs.classic_control:CartPoleEnv"
    (tmp_path / "ale_py.py").write_text(f"import gymnasium\ngymnasium.register('ALE/Pole-v5', {entry!r})")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(sys.modules, "ale_py", None)  # so that what it was is put back
    del sys.modules["ale_py"]
    assert Gymnasium("ALE/Pole-v5").describe(torch.float32, True, False).environment.actions == 2
