"""The triad's three legs, each on and off, on Tsitsiklis and Van Roy's two states."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from td_deep.report.findings import Finding, runs_where
from td_deep.report.style import GUIDE, SERIES, new_figure, on_axis
from td_deep.results.results import Results

from .divergence import all_diverge, diverges, none_diverges, some_diverge, tally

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
NOTE: dict[str, Any] = {"ha": "right", "size": 8, "weight": "bold", "bbox": {"color": "white", "pad": 1}}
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
    picture, axes = new_figure(len(NETWORKS), len(COLUMNS), 10, 5.6, sharex=True, sharey=True)
    for row, (network, row_name) in zip(axes, NETWORKS.items(), strict=True):
        row[0].set_ylabel(f"{row_name}\nmax |value| / bound")
        for ax, (rule, data) in zip(row, COLUMNS, strict=True):
            for line, (target, (name, color)) in enumerate(TARGETS.items()):
                runs = runs_where(results, network=network, rule=rule, data=data, target=target)
                steps, ratios = results.series("value_ratio", runs["run_id"])
                ax.plot(steps, on_axis(ratios, log=True).T, color=color, linewidth=0.7, alpha=0.45)
                ax.plot([], [], color=color, label=name)
                if diverges(runs).any():
                    note = f"{tally(runs[diverges(runs)])} of {len(runs)}"
                    ax.text(0.97, 0.9 - 0.11 * line, note, color=color, transform=ax.transAxes, **NOTE)
            ax.axhline(
                results.setting("divergence_factor").iloc[0],
                color=GUIDE,
                linestyle="--",
                linewidth=0.8,
                label="threshold",
            )
            ax.axhline(1, color=GUIDE, linewidth=0.6, label="bound")
            if network != "tabular" and {"rule": rule, "data": data} == TRIAD:
                ax.set_facecolor("#F3F3F3")
                ax.text(0.97, 0.05, "all three legs", transform=ax.transAxes, ha="right", style="italic")
    for top, bottom, title in zip(axes[0], axes[-1], COLUMNS.values(), strict=True):
        top.set_title(title, weight="bold")
        bottom.set_xlabel("step")
    axes[0, 0].set(yscale="log", ylim=(1e-4, 1e10))
    axes[0, -1].legend(loc="upper right")
    picture.suptitle(
        "Values diverge only when approximation, bootstrapping and off-policy data meet", size=12
    )
    picture.supxlabel(
        "One line per seed. Monte Carlo ignores the target network, so its lines coincide.", size=8
    )
    return picture
