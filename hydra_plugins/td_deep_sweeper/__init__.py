"""Hydra finds sweepers only in this namespace, and imports it in every app: so it imports little."""

from typing import Any

from hydra.plugins.sweeper import Sweeper


class CohortSweeper(Sweeper):
    """Trains a grid as a few batches, instead of as a job per point."""

    config: Any

    def __init__(self, params: Any = None) -> None:
        """`params` is read from the config, with the rest of the grid."""

    def setup(self, *, hydra_context: Any, task_function: Any, config: Any) -> None:
        self.hydra_context, self.task_function, self.config = hydra_context, task_function, config

    def sweep(self, arguments: list[str]) -> None:
        from td_deep.cli.sweeper import sweep

        sweep(self.hydra_context, self.task_function, self.config, arguments)
