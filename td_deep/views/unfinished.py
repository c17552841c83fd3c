"""What a folder was asked for and does not yet hold, whether it is still training or was stopped."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import NamedTuple, Self

from td_deep.results.digits import plural
from td_deep.results.manifest import Manifest
from td_deep.results.packs import StoredRun, best_runs
from td_deep.results.store import Store


class Unfinished(NamedTuple):
    folder: str
    runs: Counter[str]  # still to come, by condition
    follow_ups: Counter[str]

    @classmethod
    def of(cls, path: Path, runs: Collection[StoredRun], manifest: Manifest) -> Self:
        """`runs` are all the folder's, with those under way."""
        done = Counter(run.row["condition"] for run in runs if run.pack.finished)
        # Format 1 does not say which seeds were asked for, but a condition has at least one.
        asked = Counter({name: len(manifest.seeds.get(name, [0])) for name in manifest.conditions})
        asked |= Counter(run.row["condition"] for run in runs)
        cut_short = Counter(
            run.row["condition"]
            for run in runs
            if run.is_undecided and not run.row["error"]
            if run.row["followed_to"]
            < manifest.follow_ups.get(run.row["condition"], {}).get(run.row["seed"], 0)
        )
        return cls(path.resolve().name, asked - done, cut_short)

    @classmethod
    def read(cls, path: Path) -> Self:
        packs, progress, manifest = Store(path).contents()
        return cls.of(path, best_runs(packs + progress).values(), manifest)

    @property
    def sentence(self) -> str:
        """Empty if all is finished."""
        parts = [plural(self.runs.total(), "run")] * bool(self.runs)
        parts += [f"the follow-up of {plural(self.follow_ups.total(), 'run')}"] * bool(self.follow_ups)
        return f"The sweep in {self.folder} is unfinished, with {' and '.join(parts)} still to come." * bool(
            parts
        )
