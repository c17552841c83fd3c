"""The triad's three legs, each on and off, on Tsitsiklis and Van Roy's two states."""

from typing import Any

import pandas as pd
from matplotlib.figure import Figure

from td_deep.report.findings import Finding, runs_where
from td_deep.report.style import GUIDE, PALETTE, capped, new_figure
from td_deep.results.results import Results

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
TARGETS = {"none": ("no target network", PALETTE[1]), "hard": ("target network", PALETTE[0])}
NOTE: dict[str, Any] = {"ha": "right", "size": 8, "weight": "bold", "bbox": {"color": "white", "pad": 1}}
TRIAD = {"rule": "td", "data": "off_policy"}


def tally(runs: pd.DataFrame) -> str:
    unstable = runs["verdict"][runs["verdict"] != "stable"].value_counts()
    counts = ", ".join(f"{count} {verdict}" for verdict, count in unstable.items())
    return f"{counts or f'{len(runs)} stable'} of {len(runs)}"


def check(results: Results) -> list[Finding]:
    with_triad = runs_where(results, network=["linear", "mlp"], **TRIAD)
    others = results.runs.drop(with_triad.index)
    slowed = runs_where(results, network="linear", target="hard", **TRIAD)
    findings = [
        Finding.check(
            "With a leg missing, every run is stable.", (others["verdict"] == "stable").all(), tally(others)
        )
    ]
    for network in ("linear", "mlp"):
        runs = runs_where(results, network=network, target="none", **TRIAD)
        statement = f"With all three legs, {NETWORKS[network].lower()} values diverge."
        findings.append(Finding.check(statement, (runs["verdict"] == "diverged").any(), tally(runs)))
    uncured = slowed["verdict"].isin(["growing", "diverged"]).all()
    return [
        *findings,
        Finding.check("A target network does not make the linear case stable.", uncured, tally(slowed)),
    ]


def figure(results: Results) -> Figure:
    picture, axes = new_figure(len(NETWORKS), len(COLUMNS), 10, 5.6, sharex=True, sharey=True)
    for row, (network, row_name) in zip(axes, NETWORKS.items(), strict=True):
        row[0].set_ylabel(f"{row_name}\nmax |value| / bound")
        for ax, (rule, data) in zip(row, COLUMNS, strict=True):
            for line, (target, (name, color)) in enumerate(TARGETS.items()):
                runs = runs_where(results, network=network, rule=rule, data=data, target=target)
                steps, ratios = results.series("value_ratio", runs["run_id"])
                ax.plot(steps, capped(ratios).T, color=color, linewidth=0.7, alpha=0.45)
                ax.plot([], [], color=color, label=name)
                if (runs["verdict"] != "stable").any():
                    ax.text(0.97, 0.9 - 0.11 * line, tally(runs), color=color, transform=ax.transAxes, **NOTE)
            ax.axhline(
                results.setting("divergence_factor").iloc[0],
                color=GUIDE,
                linestyle="--",
                linewidth=0.8,
                label="diverged above here",
            )
            if network != "tabular" and {"rule": rule, "data": data} == TRIAD:
                ax.set_facecolor("#FDF0E6")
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
