"""Local Minari datasets."""

from pathlib import Path
from types import ModuleType

import numpy as np

from td_deep.core.errors import InputError
from td_deep.inputs.columns import Recording, find_layout
from td_deep.inputs.limits import check_rows

PREFIX = "minari:"


def _minari() -> ModuleType:
    try:
        import minari
    except ImportError:
        raise InputError("Minari datasets need the extra: pip install 'td-deep[minari]'") from None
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
    metadata = minari.dataset.minari_storage.MinariStorage.read_raw_metadata(folder)
    if not {"observation_space", "action_space"} <= set(metadata):
        # Minari would learn them by building the environment, which runs code that the file names.
        raise InputError("metadata.json must state observation_space and action_space")
    dataset = minari.MinariDataset(folder)
    if dataset.observation_space.shape is None or dataset.action_space.shape != ():
        raise InputError("observations must be arrays or integers, and actions discrete")
    check_rows("too large", dataset.total_steps, int(np.prod(dataset.observation_space.shape)))
    episodes = [
        {
            "observation": episode.observations[:-1],
            "next_observation": episode.observations[1:],
            "action": episode.actions - getattr(dataset.action_space, "start", 0),
            "reward": episode.rewards,
            "terminated": episode.terminations,
            "truncated": episode.truncations,
            "episode": np.full(len(episode.rewards), episode.id),
        }
        for episode in dataset.iterate_episodes()
    ]
    if not episodes:
        raise InputError("the dataset has no episodes")
    columns = {name: np.concatenate([episode[name] for episode in episodes]) for name in episodes[0]}
    return Recording(find_layout(list(columns)), columns)
