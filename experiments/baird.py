"""Baird's counterexample under expected updates (Sutton and Barto, Figures 11.2, 11.5 and 11.6)."""

from matplotlib.figure import Figure

from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import PALETTE, capped, new_figure

from .divergence import all_diverge, none_diverges, some_diverge

CLAIM = (
    "Off-policy TD diverges on Baird's problem, with linear features and often with a network. "
    "TDC, emphatic TD and a slow target network stop that; a fast target network does not."
)

NETWORKS = {"linear": "Linear features", "mlp": "Neural network"}
COLORS = {
    "TD": PALETTE[1],
    "target period 10": PALETTE[4],
    "target period 100": PALETTE[0],
    "TDC": PALETTE[2],
    "emphatic": PALETTE[3],
}
DIVERGING = ("TD", "target period 10")


def check(results: Results) -> list[Finding]:
    findings = []
    for variant in COLORS:
        runs = runs_where(results, network="linear", variant=variant)
        judge, fate = (all_diverge, "diverge") if variant in DIVERGING else (none_diverges, "stay bounded")
        finding = judge(f"Linear, {variant}: the values {fate}.", runs)
        findings.append(
            finding._replace(evidence=f"{finding.evidence}; value error {runs['value_error'].max():.3g}")
        )
    findings.append(
        some_diverge("Network, TD: some seeds diverge.", runs_where(results, network="mlp", variant="TD"))
    )
    for variant in (name for name in COLORS if name not in DIVERGING):
        runs = runs_where(results, network="mlp", variant=variant)
        findings.append(none_diverges(f"Network, {variant}: none does.", runs))
    return findings


def figure(results: Results) -> Figure:
    picture, [axes] = new_figure(1, 2, 8.5, 3.4, sharey=True)
    for ax, (network, title) in zip(axes, NETWORKS.items(), strict=True):
        for variant, color in COLORS.items():
            runs = runs_where(results, network=network, variant=variant)
            steps, errors = results.series("value_error", runs["run_id"])
            ax.plot(steps, capped(errors).T, color=color, linewidth=0.9, alpha=0.6)
            if network == "linear":
                ax.plot([], [], color=color, label=variant)
        ax.set(title=f"{title}, one line per seed", xlabel="sweep")
    axes[0].set(yscale="log", ylim=(1e-4, 1e6), ylabel="RMS value error")
    picture.legend(loc="outside right center")
    picture.suptitle("Baird's counterexample: TD diverges, and what stops it")
    return picture
