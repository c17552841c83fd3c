"""The Collision task of Ghiassian and Sutton (2021). Each seed has features of its own."""

from matplotlib.figure import Figure

from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import PALETTE, new_figure

from .classic import below, draw_mean

CLAIM = "Where both are stable, emphatic TD(0) still settles at a far lower error than off-policy TD(0)."

RULES = {"td": ("off-policy TD(0)", PALETTE[1]), "emphatic": ("emphatic TD(0)", PALETTE[0])}
UPDATES = ("expected", "sampled")


def check(results: Results) -> list[Finding]:
    findings = []
    for updates in UPDATES:
        td, emphatic = (runs_where(results, rule=rule, updates=updates)["value_error"] for rule in RULES)
        findings.append(
            below(f"With {updates} updates, emphatic TD ends with the lower error.", emphatic, td)
        )
        if updates == "expected":
            findings.append(below("Its error is below half of TD's.", emphatic, td / 2))
    return findings


def figure(results: Results) -> Figure:
    picture, [axes] = new_figure(1, 2, 8, 3.3, sharey=True)
    for ax, updates in zip(axes, UPDATES, strict=True):
        for rule, (label, color) in RULES.items():
            runs = runs_where(results, rule=rule, updates=updates)
            draw_mean(ax, *results.series("value_error", runs["run_id"]), label, color)
        ax.set(title=f"{updates.capitalize()} updates", xlabel="step")
        ax.locator_params("x", nbins=4)
    axes[0].set(ylabel="mean RMS value error", ylim=(0, None))
    axes[0].legend()
    picture.suptitle("Collision: emphasis moves the fixed point nearer the truth")
    return picture
