"""One copy of a Gymnasium environment, with random numbers of its own, whose every answer is checked."""

import contextlib
import copy
import importlib.util
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.random import mtrand

from td_deep.core.errors import InputError, one_line
from td_deep.core.model import Array
from td_deep.inputs.limits import MAX_MAGNITUDE

STOCK = ("gymnasium", "ale_py")  # their simulators carry nothing but random numbers over between episodes

Outcome = tuple[Array, float, bool, bool]  # observation, reward, terminated, truncated


class Generators:
    """A private state of NumPy's, Python's and PyTorch's global generators."""

    def __init__(self, seed: int) -> None:
        self.numpy: Any = np.random.MT19937(seed)
        self.python = random.Random(seed).getstate()
        self.torch = torch.Generator().manual_seed(seed).get_state()

    def install(self) -> None:
        mtrand.set_bit_generator(self.numpy)
        random.setstate(self.python)
        torch.default_generator.set_state(self.torch)

    def keep(self) -> None:
        self.numpy, self.python = mtrand.get_bit_generator(), random.getstate()
        self.torch = torch.default_generator.get_state()


@contextlib.contextmanager
def borrowing_generators() -> Iterator[None]:
    """Worlds are used only inside this, which gives the caller's generators back as they were."""
    callers = Generators.__new__(Generators)
    callers.keep()
    numpy_state = np.random.get_state(legacy=False)  # with the normal number that it holds in reserve
    try:
        yield
    finally:
        callers.install()
        np.random.set_state(numpy_state)


class World:
    saves_state = False  # it is brought back by repeating its actions

    def __init__(self, id: str, arguments: dict[str, Any], time_limit: int | None, seed: int) -> None:
        try:
            import gymnasium
        except ImportError as error:
            raise InputError(
                "problem: gymnasium is not installed; pip install 'td-deep[gymnasium]'"
            ) from error
        try:
            if ":" in id:  # before the seeding, since only the first copy would meet the import's draws
                __import__(id.partition(":")[0])
            elif id not in gymnasium.registry and importlib.util.find_spec("ale_py"):
                __import__("ale_py")  # which registers the Atari games
            Generators(seed).install()
            self.env: Any = gymnasium.make(id, max_episode_steps=time_limit, **copy.deepcopy(arguments))
        except (gymnasium.error.NameNotFound, gymnasium.error.NamespaceNotFound) as error:
            advice = f" If a module registers it, name that module, as in problem.id=MODULE:{id}."
            raise InputError(
                f"problem.id: cannot make {id}: {one_line(error)}{advice * (':' not in id)}"
            ) from error
        except Exception as error:
            raise InputError(f"problem.id: cannot make {id}: {one_line(error)}") from error
        spaces: Any = gymnasium.spaces
        seen: Any = self.env.observation_space
        self.layers: list[Any] = [self.env]
        while isinstance(self.layers[-1], gymnasium.Wrapper):
            self.layers.append(self.layers[-1].env)
        self.actions: Any = _actions_that_count(self.layers, gymnasium)
        self.discrete = isinstance(self.actions, spaces.Discrete)
        box = isinstance(self.actions, spaces.Box) and self.actions.dtype.kind == "f"
        if not (self.discrete or (box and spaces.Box.is_bounded(self.actions))):
            raise InputError(
                f"problem.id: {id} has actions {self.actions}, but they must be Discrete, or a Box of floats "
                "with finite limits"
            )
        self.is_stock = all(type(layer).__module__.partition(".")[0] in STOCK for layer in self.layers)
        registered: Any = self.env.unwrapped.spec or self.env.spec
        self.code: list[Any] = [*map(type, self.layers), *filter(callable, [registered.entry_point])]
        self.modules = [*id.split(":")[:-1], *(code.__module__ for code in self.code)]
        if isinstance(registered.entry_point, str):
            self.modules.append(registered.entry_point.partition(":")[0])
        # Gymnasium's own environments draw from `np_random` alone, and are spared the swapping.
        self.foreign = any(name.partition(".")[0] != "gymnasium" for name in self.modules)
        # MuJoCo leaves Python free while it simulates. The others would only wait for each other.
        self.is_threadsafe = not self.foreign and any(".mujoco." in name for name in self.modules)
        self.generators: Generators | None = None
        self.states = int(seen.n) if isinstance(seen, spaces.Discrete) else None
        self.flattened = not isinstance(seen, spaces.Box | spaces.Discrete)
        self.space: Any = _flat_space(id, seen, spaces) if self.flattened else seen
        self.dtype = np.dtype(np.int64) if self.states else _storage(self.space.dtype)
        self._seen, self._flatten = seen, spaces.flatten
        self.input_names = input_names(seen)

    def reset(self, seed: int | None = None) -> Array:
        if seed is not None and self.foreign:
            self.generators = Generators(seed)
            inner = self.env.unwrapped
            inner.np_random = np.random.default_rng(seed)  # where its `reset` forgets to pass the seed on
            for name in ("action_space", "observation_space"):
                with contextlib.suppress(AttributeError):
                    setattr(inner, name, copy.deepcopy(getattr(inner, name)))  # a class shares its spaces
                    getattr(inner, name).seed(seed)
        return self._checked(self._call(self.env.reset, seed=seed)[0])

    def step(self, action: Any) -> Outcome:
        space = self.actions
        if self.discrete:
            action = int(action) + int(space.start)
        else:  # a copy, which the environment may keep or change
            action = np.minimum(
                np.maximum(action.reshape(space.shape).astype(space.dtype), space.low), space.high
            )
        seen, reward, terminated, truncated, _ = self._call(self.env.step, action)
        reward = reward if isinstance(reward, float | int) else np.asarray(reward).item()
        if not abs(reward) <= MAX_MAGNITUDE:  # the environment's fault, which must not pass for divergence
            raise ValueError(f"the environment gave a reward of {reward}")
        return self._checked(seen), reward, bool(terminated), bool(truncated)

    def close(self) -> None:
        self.env.close()

    def freeze_statistics(self) -> None:
        """Those of Gymnasium's normalizing wrappers, and of any that have their switch."""
        for layer in self.layers:
            if hasattr(type(layer), "update_running_mean") or "update_running_mean" in vars(layer):
                layer.update_running_mean = False

    def sample_action(self, generator: np.random.Generator) -> Any:
        space = self.actions
        return (
            generator.integers(space.n)
            if self.discrete
            else generator.uniform(space.low.ravel(), space.high.ravel())
        )

    def _call(self, method: Any, *arguments: Any, **named: Any) -> Any:
        if self.generators is None:
            return method(*arguments, **named)
        self.generators.install()
        answer = method(*arguments, **named)
        self.generators.keep()
        return answer

    def _checked(self, seen: Any) -> Array:
        given = np.asarray(self._flatten(self._seen, seen) if self.flattened else seen)
        if given.shape != self.space.shape:
            raise ValueError(
                f"the environment gave an observation of shape {given.shape}, and declares {self.space.shape}"
            )
        if given.dtype.kind == "f" and not float(np.abs(given).max()) <= MAX_MAGNITUDE:
            raise ValueError(f"the environment gave an observation that holds {np.abs(given).max()}")
        stored = given.astype(self.dtype)
        if self.states is not None:
            stored = stored - self.space.start
            fits = 0 <= stored < self.states and given % 1 == 0
        else:
            fits = self.dtype.kind == "f" or given.dtype == self.dtype or (stored == given).all()
        if not fits:
            raise ValueError(f"the environment gave an observation that is not in its space, {self.space}")
        return stored


def _actions_that_count(layers: list[Any], gymnasium: Any) -> Any:
    """ClipAction declares no limits, and then holds every action to those of the environment inside it."""
    for layer in layers:
        if layer.action_space != layers[0].action_space:
            break
        if isinstance(layer, gymnasium.wrappers.ClipAction):
            return _actions_that_count(layers[layers.index(layer) + 1 :], gymnasium)
        if isinstance(layer, gymnasium.wrappers.TransformAction):
            break
    return layers[0].action_space


def _storage(declared: np.dtype[Any]) -> np.dtype[Any]:
    """A type that holds the same numbers, and that every route can compute with."""
    if declared in (np.bool_, np.uint8, np.float32, np.int64):
        return declared
    return np.dtype(np.float32 if declared.itemsize <= 2 else np.float64)


def input_names(space: Any) -> tuple[str, ...]:
    """The parts of a Dict space, such as `arm/angle`, in the order in which they are flattened."""
    if not isinstance(parts := getattr(space, "spaces", None), dict):
        return ()
    return tuple(
        name for key, part in parts.items() for name in [f"{key}/{own}" for own in input_names(part)] or [key]
    )


def _flat_space(id: str, space: Any, spaces: Any) -> Any:
    def fits(part: Any) -> bool:
        try:
            return isinstance(spaces.flatten_space(part), spaces.Box)
        except NotImplementedError:
            return False

    if fits(space):
        return spaces.flatten_space(space)
    parts = space.spaces.items() if isinstance(space, spaces.Dict) else ()
    name, part = next(
        ((f"observation {key!r}", p) for key, p in parts if not fits(p)), ("observation", space)
    )
    raise InputError(
        f"problem.id: {id}'s {name} is a {type(part).__name__}, not numbers of a fixed size; register the "
        "environment inside a wrapper that leaves that out, such as FilterObservation, or that encodes it"
    )
