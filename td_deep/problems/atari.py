"""The Atari 2600 games of the Arcade Learning Environment, with the standard preprocessing."""

import contextlib
import difflib
import functools
import json
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
import torch
from annotated_types import Ge, Le

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.core.settings import Count, Fraction
from td_deep.problems.encoding import Encoding
from td_deep.problems.hosted import Description, Hosted, Origin, OutsideProblem
from td_deep.problems.worlds import Outcome

SIDE, STACK, SKIP = 84, 4, 4


@dataclass(frozen=True)
class Atari(OutsideProblem):
    """Mnih et al. (2015), with the sticky actions of Machado et al. (2018).

    A step repeats its action for four frames, and shows the brighter of the last two, in gray on 84 × 84
    pixels. An observation is the last four of those. A game is over when its last life is lost.
    """

    game: str = "pong"
    sticky_actions: Fraction = 0.25  # the chance, at each frame, that the last action goes on
    noops: Annotated[int, Ge(0), Le(1000)] = 0  # a game begins with up to so many idle frames
    life_ends: bool = False  # for learning, a lost life is an ending; scores are still of whole games
    clip_rewards: bool = True  # to [-1, 1], for learning; scores are still raw
    time_limit: Count | None = 27_000

    def make(self, seed: int) -> "Game":
        return Game(self)

    def describe(self, dtype: torch.dtype, scale_pixels: bool, as_image: bool) -> Description:
        with contextlib.closing(Game(self)) as game:
            environment = Hosted(
                problem=self,
                actions=len(game.actions),
                max_reward=float(self.clip_rewards),
                shape=(STACK, SIDE, SIDE),
                kind=torch.uint8,
                encoding=Encoding(
                    scale=torch.tensor(255, dtype=dtype) if scale_pixels else None, as_image=as_image
                ),
                time_limit=self.time_limit,
                frames=STACK,
                clips_rewards=self.clip_rewards,
                life_ends=self.life_ends,
                libraries=("ale-py",),
            )
        return Description(environment, None, Origin(), [])


class Game:
    """One emulator. Stickiness is drawn here, since the emulator's saved state leaves out its last action."""

    is_threadsafe = saves_state = True

    def __init__(self, problem: Atari) -> None:
        try:
            import ale_py
        except ImportError as error:
            raise InputError("problem: atari needs ale-py; pip install 'td-deep[atari]'") from error
        if problem.game not in (names := ale_py.roms.get_all_rom_ids()):
            close = difflib.get_close_matches(problem.game.lower(), names, n=1)
            raise InputError(
                f"problem.game: no game {problem.game}" + "".join(f"; did you mean {n}?" for n in close)
            )
        ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
        emulator: Any = ale_py.ALEInterface()  # its stubs disagree with what it takes
        self.problem, self.emulator = problem, emulator
        self.emulator.setInt("random_seed", 0)
        self.emulator.setFloat("repeat_action_probability", 0)
        if self.emulator.isSupportedROM(path := ale_py.roms.get_rom_path(problem.game)) is None:
            raise InputError(f"problem.game: ale-py cannot play {problem.game} with one player")
        self.emulator.loadROM(path)
        self.actions = self.emulator.getMinimalActionSet()
        self.switched_on = self.emulator.cloneState(include_rng=True)
        self.screens = np.zeros((2, *self.emulator.getScreenDims()), np.uint8)
        self.stack = np.zeros((STACK, SIDE, SIDE), np.uint8)
        self.generator, self.last_action, self.age, self.lost_life = np.random.default_rng(0), 0, 0, False

    def reset(self, seed: int | None = None) -> Array:
        if seed is not None:
            self.emulator.restoreState(self.switched_on)
            self.generator = np.random.default_rng(seed)
        self.emulator.reset_game()
        for _ in range(self.generator.integers(1, self.problem.noops + 1) if self.problem.noops else 0):
            self.emulator.act(self.actions[0])
            if self.emulator.game_over():
                self.emulator.reset_game()
        self.last_action = self.age = 0
        self.stack = np.stack([shrunk(self.emulator.getScreenGrayscale())] * STACK)
        return self.stack

    def step(self, action: Any) -> Outcome:
        emulator, reward, lives = self.emulator, 0.0, self.emulator.lives()
        for frame, draw in enumerate(self.generator.random(SKIP).tolist()):
            self.last_action = self.last_action if draw < self.problem.sticky_actions else int(action)
            reward += emulator.act(self.actions[self.last_action])
            if is_over := emulator.game_over():
                self.screens[:] = emulator.getScreenGrayscale()
                break
            if frame >= SKIP - 2:
                emulator.getScreenGrayscale(self.screens[frame % 2])
        self.age, self.lost_life = self.age + 1, emulator.lives() < lives
        self.stack = np.concatenate([self.stack[1:], shrunk(np.maximum(*self.screens))[None]])
        return self.stack, reward, is_over, self.age == self.problem.time_limit

    def sample_action(self, generator: np.random.Generator) -> Any:
        return generator.integers(len(self.actions))

    def saved(self) -> bytes:
        own = json.dumps([self.generator.bit_generator.state, self.last_action, self.age]).encode()
        return b"\n".join(
            [own, self.stack.tobytes() + self.emulator.cloneState(include_rng=True).__getstate__()]
        )

    def restore(self, saved: bytes) -> None:
        own, _, rest = saved.partition(b"\n")
        self.generator.bit_generator.state, self.last_action, self.age = json.loads(own)
        self.stack = np.frombuffer(rest[: self.stack.size], np.uint8).reshape(self.stack.shape)
        state = self.switched_on.__new__(self.switched_on.__class__)
        state.__setstate__(rest[self.stack.size :])
        self.emulator.restoreState(state)

    def close(self) -> None:
        del self.emulator


def shrunk(screen: Array) -> Array:
    """Each new pixel is the mean of the area that it covers. Whole numbers keep that exact on any machine."""
    down, across = map(_overlaps, screen.shape)
    totals = across @ (down @ screen.astype(np.float32)).T
    return np.rint(totals.T.astype(float) / screen.size).astype(np.uint8)


@functools.cache
def _overlaps(length: int) -> Any:
    """[new, old] pixels, in units that make a new one `length` long. Sparse, so that no thread pool wakes."""
    from scipy.sparse import csr_array

    new, old = np.arange(SIDE)[:, None] * length, np.arange(length) * SIDE
    return csr_array((np.minimum(new + length, old + SIDE) - np.maximum(new, old)).clip(0).astype(np.float32))
