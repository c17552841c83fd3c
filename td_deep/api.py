"""What `td_deep.run` and `td_deep.load` return: stored results, which can also bring a run back."""

import os
from typing import TYPE_CHECKING

from td_deep.results import results

if TYPE_CHECKING:
    from td_deep.tools.explain.explanation import Explanation
    from td_deep.tools.past_agents import PastAgent


class Results(results.Results):
    def __init__(self, stored: results.Results, is_trusted: bool = False) -> None:
        """`is_trusted`: this process has just asked for these runs, and so for their code."""
        super().__init__(stored.path, stored.grid, stored.select())
        self.is_trusted = is_trusted

    def agent(
        self, run_id: str, step: int | None = None, *, check: bool = True, allow_code: bool = False
    ) -> "PastAgent":
        """The run after so many steps, or all of them, computed again from its nearest stored state.

        With `check`, it must give the numbers that were logged. `allow_code` lets the folder's configs name
        classes to import.
        """
        from td_deep.tools.past_agents import agent_at

        return agent_at(self, run_id, step, check, allow_code or self.is_trusted)

    def explain(
        self,
        run_id: str,
        *,
        budget: float | None = None,
        to: str | os.PathLike[str] | None = None,
        device: str = "auto",
        config_dir: str | None = None,
        allow_code: bool = False,
        quiet: bool = False,
    ) -> "Explanation":
        """What `td-deep explain` finds: why the run blew up, where, until when, and what to do."""
        from td_deep.tools.explain.api import explain

        return explain(
            self.path, run_id, budget, to, device, config_dir, allow_code or self.is_trusted, quiet
        )
