"""A results folder that keeps its table and its TensorBoard files up to date."""

import os
import sys
from collections.abc import Iterable
from dataclasses import replace

from td_deep.core.errors import InputError
from td_deep.results.folder import Folder
from td_deep.results.grid import Grid
from td_deep.results.manifest import Manifest
from td_deep.results.packs import best_runs
from td_deep.results.results import Results, in_grid_order
from td_deep.results.spreadsheet import to_csv
from td_deep.results.storage import writing
from td_deep.results.store import MANIFEST, Store
from td_deep.views.overview import Overview


class PublishedFolder(Folder):
    _grid: tuple[Manifest, Grid] | None = None
    _tabulated: tuple[Grid, list[str]] | None = None
    _has_complained = False

    def publish(self, insist: bool = False) -> None:
        """Bring runs.csv and tensorboard/ up to date. Unless told to insist, it can do without the latter."""
        from td_deep.views.tensorboard.views import publish_views  # slow to import

        with self._scratch.lock("publish"):
            contents = packs, _, manifest = self._store.contents()
            if self._grid is None or self._grid[0] is not manifest:
                self._grid = manifest, Grid(manifest.conditions, manifest.swept)
            grid = self._grid[1]
            state = grid, [pack.version for pack in packs]
            if packs and (state != self._tabulated or not (self.path / "runs.csv").exists()):
                results = Results(self.path, grid, in_grid_order(best_runs(packs).values(), grid))
                self._scratch.write_text(self.path / "runs.csv", to_csv(results.runs))
                self._tabulated = state
            overview = Overview.of(self.path, contents, grid)
            try:
                with writing(self.path / "tensorboard"):
                    publish_views(overview, manifest.exported, self._scratch)
            except InputError as error:
                if insist:
                    raise
                if not self._has_complained:
                    print(f"TensorBoard's curves are out of date ({error}).", file=sys.stderr)
                self._has_complained = True

    def export(self, ids: Iterable[str]) -> None:
        with self._scratch.lock("manifest"):
            manifest = self._store.manifest()
            known = manifest.conditions.keys() | self.finished()
            exported = list(dict.fromkeys([*manifest.exported, *ids]))
            if unknown := [name for name in exported[len(manifest.exported) :] if name not in known]:
                raise InputError(f"{unknown[0]}: no such condition or finished run in {self.path}")
            self._scratch.write_text(self.path / MANIFEST, replace(manifest, exported=exported).to_json())
        self.publish(insist=True)


def export(out: str | os.PathLike[str], ids: Iterable[str]) -> None:
    """Give these conditions or single runs a TensorBoard run each, from now on."""
    Store(out).manifest()  # refuses a stranger's folder before a lock file is left in it
    PublishedFolder(out).export(ids)
