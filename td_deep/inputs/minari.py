"""Local Minari datasets."""

import importlib
import json
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from td_deep.core.errors import InputError
from td_deep.core.model import Array
from td_deep.inputs.columns import ColumnLayout, Recording
from td_deep.inputs.limits import check_rows

PREFIX = "minari:"


def _minari() -> ModuleType:
    try:
        import minari
    except ImportError:
        raise InputError("Minari datasets need a package: pip install 'minari[hdf5]'") from None
    return minari


def data_folder(path: str) -> Path:
    """The folder of metadata and episodes, given it, the dataset's folder, or minari:ID."""
    if path.startswith(PREFIX):
        path = _minari().storage.get_dataset_path(path.removeprefix(PREFIX))
    folder = Path(path).expanduser()
    for candidate in (folder / "data", folder):
        if (candidate / "metadata.json").is_file():
            return candidate
    raise InputError("no local Minari dataset is there (it would have data/metadata.json)")


def read_minari(folder: Path) -> Recording:
    try:
        return _read(_minari(), folder)
    except (AssertionError, KeyError, TypeError, ImportError, NotImplementedError) as error:
        # Minari checks a dataset by asserting and indexing, and imports each format's library as needed.
        raise InputError(f"Minari cannot read it: {error!r}") from None


def _read(minari: ModuleType, folder: Path) -> Recording:
    spaces: Any = importlib.import_module("gymnasium.spaces")
    metadata = json.loads((folder / "metadata.json").read_bytes())
    if not {"observation_space", "action_space"} <= set(metadata):
        # Minari would learn them by building the environment, which runs code that the file names.
        raise InputError("metadata.json must state observation_space and action_space")
    dataset = minari.MinariDataset(folder)
    seen, taken = dataset.observation_space, dataset.action_space
    if not (isinstance(taken, spaces.Discrete | spaces.Box) and seen.is_np_flattenable):
        raise InputError("observations must be numbers of a fixed size, and actions Discrete or a Box")
    _put_in_order(seen, json.loads(metadata["observation_space"]))
    states = int(seen.n) if isinstance(seen, spaces.Discrete) else None
    check_rows("too large", dataset.total_steps, 1 if states else spaces.flatdim(seen))

    def encoded(space: Any, values: Any) -> Array:
        """A dictionary or a tuple is flattened as Gymnasium does it, but a whole episode at once."""
        if isinstance(space, spaces.Dict | spaces.Tuple):
            keys = space.keys() if isinstance(space, spaces.Dict) else range(len(space))
            parts = [encoded(space[key], values[key]) for key in keys]
            return np.hstack([part.reshape(len(part), -1) for part in parts])
        if isinstance(space, spaces.Discrete):
            numbers = np.asarray(values) - space.start
            return numbers if space is seen else numbers[:, None] == np.arange(space.n)
        return np.asarray(values)

    def parts(space: Any, values: Any, name: str) -> dict[str, Array]:
        if not isinstance(space, spaces.Dict):
            numbers = encoded(space, values)
            return {name: numbers if space is seen else numbers.reshape(len(numbers), -1)}
        return {k: v for key in space for k, v in parts(space[key], values[key], f"{name}/{key}").items()}

    discrete = isinstance(taken, spaces.Discrete)
    episodes = [
        {
            **{name: values[:-1] for name, values in observations.items()},
            **{f"next_{name}": values[1:] for name, values in observations.items()},
            "action": episode.actions - (taken.start if discrete else 0),
            "reward": episode.rewards,
            "terminated": episode.terminations,
            "truncated": episode.truncations,
            "episode": np.full(len(episode.rewards), episode.id),
        }
        for episode in dataset.iterate_episodes()
        for observations in [parts(seen, episode.observations, "observation")]
    ]
    if not episodes:
        raise InputError("the dataset has no episodes")
    columns = {name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]}
    action_space = int(taken.n) if discrete else (taken.low.ravel(), taken.high.ravel())
    inputs = [name for name in columns if name.startswith("observation")]
    roles = {role: role for role in ("reward", "terminated", "truncated", "episode")}
    layout = ColumnLayout(roles, ["action"], inputs, [f"next_{name}" for name in inputs])
    return Recording(layout, columns, None, states, action_space)


def _put_in_order(space: Any, stored: Any) -> None:
    """Minari 0.5 sorts a Dict's keys on reading, where the environment may have had another order."""
    described = stored.get("subspaces", ())
    if isinstance(described, dict):
        space.spaces = {key: space.spaces[key] for key in described}
    for key in described if isinstance(described, dict) else range(len(described)):
        _put_in_order(space[key], described[key])
