"""Asterix, Freeway and Seaquest, held frame for frame against the minatar package."""

import numpy as np
import pytest
import torch
from torch.func import vmap
from torch.utils._pytree import tree_leaves, tree_map

from td_deep.problems import asterix, freeway, seaquest
from td_deep.problems.asterix import Asterix
from td_deep.problems.freeway import Freeway
from td_deep.problems.pixels import EAST, NORTH, SOUTH, WEST
from td_deep.problems.seaquest import SHOOT, Seaquest
from tests.problems.test_pixel_games import COPIES, SEEDS, advance, draws, frames, references, start

DRAWS = {Asterix: asterix.draw_arrival, Freeway: freeway.draw_traffic, Seaquest: seaquest.draw_arrivals}


class Told:
    """Stands in for the package's generator, and gives it the outcomes of our draws."""

    def __init__(self, uniforms, integers):
        self.uniforms, self.integers = iter(uniforms), iter(integers)

    def rand(self, *_):
        return next(self.uniforms)

    def randint(self, low, high=None, size=None):
        return next(self.integers) % low if high is None else next(self.integers)


def chance(happens):
    """A uniform number that is below both 1/3 and 1/2, or above both."""
    return 0.3 if happens else 0.6


def told(game, env, drawn):
    if isinstance(game, Asterix):
        return Told([chance(drawn.heading > 0), chance(drawn.gold)], [drawn.ticket])
    if isinstance(game, Freeway):
        headings, pauses = (part[1:9].copy() for part in drawn)
        return Told([0.5 + headings / 4], [pauses])
    enemy, armed, diver = drawn
    skips = env.e_spawn_timer != 0
    uniforms = [chance(enemy.heading > 0), chance(armed), chance(diver.heading > 0)]
    return Told(uniforms[2 * skips :], [enemy.row, diver.row][skips:])


def outcomes(game, step, seeds=SEEDS):
    def draw(seed):
        random = draws(seed, step)
        if step:
            random.uniform()  # whether the action sticks
        return DRAWS[type(game)](random)

    return tree_map(torch.Tensor.numpy, vmap(draw)(seeds))


def one(tree, i):
    if isinstance(tree, tuple):
        return getattr(tree, "_make", tuple)(one(part, i) for part in tree)
    return tree[i]


class Match:
    """Copies of our game, each beside one of the package's."""

    def __init__(self, game):
        self.game, self.states, self.step = game, tree_map(torch.clone, start(game)), 0
        name, ramping = type(game).__name__.lower(), getattr(game, "ramping", True)
        self.envs = [other.env for other in references(name, difficulty_ramping=ramping)]
        self.playing, self.scores = np.ones(COPIES, bool), np.zeros(COPIES)
        drawn = outcomes(game, 0)
        for i, (env, screen) in enumerate(zip(self.envs, frames(game, self.states), strict=True)):
            env.random = told(game, env, one(drawn, i))
            env.reset()
            assert np.array_equal(screen, env.state())

    def act(self, actions, immortal=False):
        """Compare a frame, reward and ending. The immortal play on, and so reach the late game."""
        self.step += 1
        actions = torch.as_tensor(actions).expand(COPIES)
        self.states, rewards, ended = advance(self.game, self.states, actions, self.step)
        screens, drawn = frames(self.game, self.states), outcomes(self.game, self.step)
        rewards, ended, executed = rewards.numpy(), ended.numpy(), self.states.last_action.tolist()
        for i in np.flatnonzero(self.playing):
            env = self.envs[i]
            env.random = told(self.game, env, one(drawn, i))
            assert (rewards[i], ended[i]) == env.act(env.minimal_action_set()[executed[i]]), (self.step, i)
            assert np.array_equal(screens[i], env.state()), (self.step, i)
            assert rewards[i] <= self.game.max_reward
            if immortal:
                env.terminal = False
                if isinstance(self.game, Seaquest):  # the package does not note a fatal surfacing
                    env.surface = env.sub_y == 0
            self.playing[i] = not env.terminal
            self.scores[i] += rewards[i]
        return rewards, ended

    def play(self, steps, weights=None, immortal=False):
        generator = torch.Generator().manual_seed(self.step)
        weights = torch.ones(self.game.actions) if weights is None else torch.tensor(weights).float()
        for _ in range(steps):
            self.act(torch.multinomial(weights, COPIES, True, generator=generator), immortal)

    def plant(self, field, name, values):
        """Set a number in both games, under its name in each."""
        getattr(self.states, field)[:] = torch.as_tensor(values)
        for env, value in zip(self.envs, getattr(self.states, field).tolist(), strict=True):
            setattr(env, name, value)


@pytest.mark.parametrize("game", [Asterix(), Freeway(), Seaquest()], ids=lambda game: type(game).__name__)
def test_under_random_play(game):
    match = Match(game)
    assert game.actions == len(match.envs[0].minimal_action_set())
    match.play(70)
    assert match.playing.all() == isinstance(game, Freeway)


def test_asterix_through_a_change_from_every_level():
    match = Match(Asterix())
    match.plant("level", "ramp_index", SEEDS % 10)
    for env in match.envs:
        env.spawn_speed, env.move_speed = 10 - env.ramp_index, 5 - env.ramp_index // 2
    match.play(130, immortal=True)
    assert torch.equal(match.states.level, (SEEDS % 10 + 1).clamp(max=9))
    assert match.scores.any()
    assert (match.states.occupied.sum(1) == 8).any()  # so arrivals found no free lane


@pytest.mark.ci
@pytest.mark.parametrize("ramping", [True, False])
def test_asterix_from_the_first_level_to_beyond_the_last(ramping):
    match = Match(Asterix(ramping=ramping))
    match.play(1100 if ramping else 250, immortal=True)
    assert match.states.level.tolist() == [env.ramp_index for env in match.envs] == [9 * ramping] * COPIES


def test_freeway_through_crossings_and_the_end_of_its_time():
    match = Match(Freeway())
    assert match.states.steps_left[0] == match.envs[0].terminate_timer + 1
    match.states.steps_left[:] = 100 + SEEDS % 4
    for env, left in zip(match.envs, match.states.steps_left.tolist(), strict=True):
        env.terminate_timer = left - 1
    match.play(103, weights=[1, 30, 1])
    assert match.scores.max() >= 2
    assert not match.playing.any()


@pytest.mark.ci
def test_freeway_for_a_whole_episode():
    match = Match(Freeway())
    match.playing[4:] = False
    match.play(2500, weights=[1, 8, 1])
    assert match.playing[:4].all()
    assert match.act(0)[1].all()


def test_freeways_bound_on_values_is_the_score_on_an_empty_road():
    [other, *_] = references("freeway")
    score, ended = 0, False
    while not ended:
        for car in other.env.cars:
            car[0] = 0
        reward, ended = other.act(other.minimal_action_set()[freeway.UP])
        score += reward
    assert score == Freeway.value_bound == 92


def at_sea(row=4, column=4, crew=0, oxygen=200, level=0, **settings):
    match = Match(Seaquest(**{"sticky_actions": 0} | settings))
    match.plant("row", "sub_y", row)
    match.plant("column", "sub_x", column)
    match.plant("crew", "diver_count", crew)
    match.plant("oxygen", "oxygen", oxygen)
    match.plant("level", "ramp_index", level)
    for env in match.envs:
        env.surface = env.sub_y == 0
        env.e_spawn_speed, env.move_speed = 20 - env.ramp_index, max(2, 5 - env.ramp_index // 2)
    return match


def add(match, i, kind, row, column, heading, until_move=0, until_torpedo=10):
    """Put a newest thing of its kind into one copy of both games."""
    states, entry = one(match.states, i), [column, row, heading > 0, until_move, until_torpedo]
    name, length, movers = {
        "shot": ("f_bullets", 3, states.shots),
        "diver": ("divers", 4, states.divers),
        "fish": ("e_fish", 4, states.enemies),
        "sub": ("e_subs", 5, states.enemies),
    }[kind]
    getattr(match.envs[i], name).append(entry[:length])
    fields = list(zip(movers, (True, row, column, heading, until_move), strict=True))
    if movers is states.enemies:
        fields += [(states.armed, kind == "sub"), (states.until_torpedo, until_torpedo)]
    for slots, value in fields:
        slots[:] = slots.roll(1)
        slots[0] = value


@pytest.mark.parametrize("ramping", [True, pytest.param(False, marks=pytest.mark.ci)])
def test_seaquest_on_surfacing_with_any_number_of_divers(ramping):
    crew, oxygen = SEEDS % 8 - 1, 199 - 6 * SEEDS
    match = at_sea(row=1, crew=crew, oxygen=oxygen, ramping=ramping)
    rewards, ended = match.act(NORTH)
    assert np.array_equal(rewards, (crew == 6) * (oxygen // 20))
    assert np.array_equal(ended, crew == 0)
    assert (match.states.crew[crew == 6] == -1).all()
    for action in [0, *[SOUTH, NORTH] * 21]:  # a negative count survives any number of dives
        match.act(action)
    assert match.playing.any()
    assert (match.states.level[match.playing] == 19 * ramping).all()


def test_seaquest_runs_out_of_oxygen_even_at_the_surface():
    match = at_sea(row=1 + SEEDS // 8, crew=SEEDS % 2 * 3 + 3, oxygen=SEEDS // 2 % 4)
    for _ in range(5):
        match.act(NORTH)
    assert np.array_equal(match.playing, SEEDS // 2 % 4 > SEEDS // 8)


def test_seaquests_largest_reward():
    match = at_sea(row=1, crew=6, oxygen=199)
    for kind, column, heading in (("fish", 9, 1), ("sub", 2, -1)):
        add(match, 0, "shot", 1, column - heading, heading)
        add(match, 0, kind, 1, column, -1, until_move=2)
    assert match.act(NORTH)[0][0] == Seaquest.max_reward


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(seed, marks=pytest.mark.ci) for seed in range(2, 12))])
def test_seaquest_with_crowds_in_the_way_of_a_shot(seed):
    """Their timers differ, so later frames show which one was hit."""
    match, random = at_sea(row=4, column=8, level=SEEDS % 8), np.random.default_rng(seed)
    for i in range(COPIES):
        heading, column = random.choice([-1, 1]).item(), random.integers(3, 6).item()
        for _ in range(5):
            timers = random.integers(3, size=2).tolist()
            add(match, i, random.choice(["fish", "sub"]), 4, column + i % 2 * heading, heading, *timers)
            column += random.choice([-1, 0, 0, 0, 0, 1]).item()
        add(match, i, "shot", 4, random.integers(5, 8).item(), -1)
    match.plant("until_reloaded", "shot_timer", 3)
    for _ in range(16):
        match.act(SHOOT, immortal=True)
    assert match.scores.min() >= 1


def test_seaquest_with_two_divers_for_the_last_seats():
    match = at_sea(crew=3 + SEEDS % 4)
    for i in range(COPIES):
        for heading, swims_in in ((1, i // 4 % 2), (-1, i // 8 % 2)):
            add(match, i, "diver", 4, 4 - heading * swims_in, heading, until_move=i // 16 * (1 - swims_in))
    for _ in range(8):
        match.act(0)
    assert torch.equal(match.states.crew, (5 + SEEDS % 4).clamp(max=6))


def test_seaquest_when_a_shot_follows_another_into_an_arrival():
    """The closest that two shots come, with an enemy that appears on top of the first."""
    match = at_sea(column=3)
    for action in (EAST, SHOOT, *[EAST] * 4):
        match.act(action)
    for i in range(COPIES):
        add(match, i, ["fish", "sub"][i % 2], 4, 9, -1, until_move=5)
    assert match.act(SHOOT)[0].all()
    match.act(WEST)


@pytest.mark.parametrize("steps", [100, pytest.param(1000, marks=pytest.mark.ci)])
def test_seaquest_at_every_level(steps):
    match = at_sea(crew=SEEDS % 7, level=SEEDS.clamp(max=19), sticky_actions=0.1)
    match.play(steps, weights=[1, 2, 2, 2, 2, 4], immortal=True)
    assert match.scores.max() > 5


def test_seaquest_has_a_slot_for_every_enemy():
    """The package's worst case: none is turned away or shot, while the level rises as fast as it can."""
    most = 0
    for delay, other in enumerate(references("seaquest")):
        env = other.env
        env.diver_count, env.random = -1, Told(iter(lambda: 0.4, None), iter(lambda: 8, None))
        for action in [0] * 3 * delay + [SOUTH, NORTH] * 45:
            env.act(action)
            # One more may arrive before the oldest leaves.
            most = max(most, len(env.e_fish) + 1)
            assert len(env.divers) <= seaquest.DIVER_SLOTS
    assert most == 30 <= seaquest.ENEMY_SLOTS


def assert_distributed(samples, shares):
    values, counts = np.unique(samples, return_counts=True)
    assert values.tolist() == list(shares)
    expected = samples.size * np.array(list(shares.values()))
    assert (abs(counts - expected) < 4.5 * expected**0.5).all()


def even(values):
    return dict.fromkeys(values, 1 / len(values))


def assert_independent(*samples):
    correlations = np.corrcoef(np.vstack(samples))
    assert abs(correlations - np.eye(len(correlations))).max() < 4.5 / samples[0].shape[-1] ** 0.5


def test_the_draws_have_the_packages_distributions():
    seeds, sides, third = torch.arange(20_000), even([-1, 1]), {False: 2 / 3, True: 1 / 3}
    arrival = outcomes(Asterix(), 1, seeds)
    assert_distributed(arrival.heading, sides)
    assert_distributed(arrival.gold, third)
    for free in range(1, 9):
        assert_distributed(arrival.ticket % free, even(range(free)))
    assert_independent(*arrival)

    headings, pauses = outcomes(Freeway(), 1, seeds)
    assert_distributed(headings, sides)
    assert_distributed(pauses, even(range(1, 6)))
    assert_independent(headings.T, pauses.T)

    enemy, armed, diver = outcomes(Seaquest(), 1, seeds)
    assert_distributed(armed, third)
    for arrival in (enemy, diver):
        assert_distributed(arrival.heading, sides)
        assert_distributed(arrival.row, even(range(1, 9)))
    assert_independent(*enemy, armed, *diver)


@pytest.mark.parametrize("kind", DRAWS)
def test_actions_stick_at_the_stated_rate(kind):
    game, seeds = kind(), torch.arange(4000)
    moved, _, _ = advance(game, start(game, seeds), torch.ones_like(seeds), 1, seeds)
    assert_distributed(moved.last_action.numpy(), {0: 0.1, 1: 0.9})


@pytest.mark.parametrize(
    ("game", "channels", "size"), [(Asterix(), 4, 100), (Freeway(), 7, 100), (Seaquest(), 10, 200)]
)
def test_one_copy_keeps_its_shapes_and_types(game, channels, size):
    random = draws(torch.tensor(0), 0, torch.float64)
    first = game.reset(random)
    second, reward, ended = game.step(first, torch.tensor(1), random)
    before, after = ([(x.shape, x.dtype) for x in tree_leaves(state)] for state in (first, second))
    assert before == after
    assert (reward.dtype, ended.dtype) == (torch.float64, torch.bool)
    frame = game.observe(second)
    assert (frame.shape, frame.nbytes) == ((10, 10), size)
    inputs = game.encode(frame[None], torch.float64)
    assert (inputs.shape, inputs.dtype) == ((1, 10, 10, channels), torch.float64)
