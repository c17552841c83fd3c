"""TD against Monte Carlo on the five-state walk (Sutton and Barto, Example 6.2 and Figure 6.2)."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from td_deep.core.model import Array
from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import PALETTE, new_figure

from .classic import at_best, below, by_episode, by_step_size, draw_mean

CLAIM = "On the random walk, TD(0) learns more from the same episodes than Monte Carlo, online and in batch."

METHODS = {"TD": PALETTE[0], "MC": PALETTE[1]}
STYLES = ("-", "--", "-.", ":")


def batch_errors(results: Results, method: str) -> pd.DataFrame:
    """A row per seed, and a column per number of episodes."""
    runs = runs_where(results, variant=f"batch {method}").assign(size=results.setting("replay.episodes"))
    return runs.pivot(index="seed", columns="size", values="value_error")


def online_curves(results: Results, method: str) -> dict[float, Array]:
    runs = runs_where(results, variant=f"online {method}")
    groups = runs.groupby(results.setting("optimizer.lr"))
    return {lr: by_episode(results, group, "value_error") for lr, group in groups}


def check(results: Results) -> list[Finding]:
    td, mc = (
        at_best(
            by_step_size(
                results, runs_where(results, variant=f"online {method}"), results.runs["value_error"]
            )
        )
        for method in METHODS
    )
    statement = f"Online, each at its best step size ({td.name:g} and {mc.name:g}), TD ends with less error."
    batch_td, batch_mc = (batch_errors(results, method) for method in METHODS)
    return [
        below(statement, td, mc),
        *(
            below(f"In batch, on {size:g} episodes, TD has less error.", batch_td[size], batch_mc[size])
            for size in batch_td
        ),
    ]


def figure(results: Results) -> Figure:
    picture, [(online, batch)] = new_figure(1, 2, 8, 3.4, sharey=True)
    for method, color in METHODS.items():
        for (lr, errors), style in zip(online_curves(results, method).items(), STYLES, strict=False):
            episodes = np.arange(errors.shape[1]) + 1
            online.plot(
                episodes, errors.mean(0), style, color=color, linewidth=1.2, label=f"{method}, α = {lr:g}"
            )
        table = batch_errors(results, method)
        draw_mean(batch, table.columns, table.to_numpy(), method, color, "o-")
    online.set(title="Online", xlabel="episode", ylabel="RMS value error, mean over seeds", ylim=(0, 0.27))
    batch.set(title="Batch, trained to convergence", xlabel="episodes in the batch", xlim=online.get_xlim())
    online.legend(ncols=2)
    batch.legend()
    picture.suptitle("TD learns the random walk sooner than Monte Carlo")
    return picture
