"""The triad's three legs, each on and off, on Tsitsiklis and Van Roy's two states."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import GUIDE, SERIES, new_figure, on_axis

from .divergence import all_diverge, blew_up, diverges, none_diverges, some_diverge

CLAIM = (
    "Values diverge only when function approximation, bootstrapping and off-policy data come together. "
    "With linear features, a target network slows the divergence but does not cure it."
)

NETWORKS = {"tabular": "Table", "linear": "Linear", "mlp": "Neural network"}
COLUMNS = {
    ("td", "off_policy"): "TD, off-policy replay",
    ("td", "on_policy"): "TD, on-policy",
    ("mc", "off_policy"): "Monte Carlo, off-policy replay",
    ("mc", "on_policy"): "Monte Carlo, on-policy",
}
TARGETS = {"none": ("no target network", SERIES[0]), "hard": ("target network", SERIES[1])}
NOTE: dict[str, Any] = {"ha": "right", "size": 8, "bbox": {"color": "white", "pad": 1}}
TRIAD = {"rule": "td", "data": "off_policy"}


def check(results: Results) -> list[Finding]:
    def with_triad(**settings: Any) -> pd.DataFrame:
        return runs_where(results, **TRIAD, **settings)

    others = results.runs.drop(with_triad(network=["linear", "mlp"]).index)
    return [
        none_diverges("With a leg missing, no run diverges.", others),
        all_diverge(
            "With all three legs, linear values diverge.", with_triad(network="linear", target="none")
        ),
        some_diverge("So do some of a network's.", with_triad(network="mlp", target="none")),
        all_diverge(
            "With a target network, linear values still do.", with_triad(network="linear", target="hard")
        ),
    ]


def figure(results: Results) -> Figure:
    """With fixed margins, plain ticks and one artist for all seeds, to be quick."""
    picture, axes = new_figure(len(NETWORKS), len(COLUMNS), 10, 5.6)
    picture.set_layout_engine(None)
    picture.subplots_adjust(0.085, 0.115, 0.98, 0.88, wspace=0.14, hspace=0.09)
    for row, (network, row_name) in zip(axes, NETWORKS.items(), strict=True):
        row[0].set_ylabel(f"{row_name}\nmax |value| / bound")
        for ax, (rule, data) in zip(row, COLUMNS, strict=True):
            _draw_panel(ax, results, network=network, rule=rule, data=data)
            ax.tick_params(labelleft=ax is row[0], labelbottom=row_name == NETWORKS["mlp"])
            if network != "tabular" and {"rule": rule, "data": data} == TRIAD:
                ax.set_facecolor("#F3F3F3")
                ax.text(0.97, 0.05, "all three legs", transform=ax.transAxes, ha="right")
    for top, bottom, title in zip(axes[0], axes[-1], COLUMNS.values(), strict=True):
        top.set_title(title)
        bottom.set_xlabel("step")
    axes[0, -1].legend(loc="upper right")
    picture.suptitle(
        "Values diverge only when approximation, bootstrapping and off-policy data meet", size=12
    )
    picture.supxlabel(
        "One line per seed. Monte Carlo ignores the target network, so its lines coincide.", size=8
    )
    return picture


def _draw_panel(ax: Axes, results: Results, **settings: str) -> None:
    """Heights are log10 on a linear axis, which is far quicker to draw than a log one."""
    for line, (target, (name, color)) in enumerate(TARGETS.items()):
        runs = runs_where(results, **settings, target=target)
        steps, ratios = results.series("value_ratio", runs["run_id"])
        paths = np.stack(np.broadcast_arrays(steps, np.log10(on_axis(ratios, log=True))), -1)
        ax.add_collection(LineCollection(list(paths), color=color, linewidth=0.7, alpha=0.45), autolim=False)
        ax.plot([], [], color=color, label=name)
        if diverges(runs).any():
            growing = (runs["verdict"] == "growing").sum()
            note = f"{blew_up(runs).sum()} of {len(runs)} blew up" + f", {growing} growing" * bool(growing)
            ax.text(0.97, 0.9 - 0.11 * line, note, color=color, transform=ax.transAxes, **NOTE)
    threshold = np.log10(results.grid.settings[runs["condition"].iloc[0]]["divergence_factor"])
    ax.axhline(threshold, color=GUIDE, linestyle="--", linewidth=0.8, label="threshold")
    ax.axhline(0, color=GUIDE, linewidth=0.6, label="bound")
    ax.set(xlim=(0, steps[-1]), ylim=(-4, 10), xticks=[0, steps[-1] // 2, steps[-1]])
    ax.set_yticks([-3, 0, 3, 6, 9], ["10⁻³", "1", "10³", "10⁶", "10⁹"])
