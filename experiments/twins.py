"""A setting in which a network's values blow up, beside a twin that differs in one setting."""

from matplotlib.figure import Figure

from td_deep.results.results import Results
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import GUIDE, SERIES, capped, new_figure

from .divergence import blows_up_sooner, share_above, tally

CLAIM = "With one setting changed, a network's action values stay in range for longer."


def check(results: Results) -> list[Finding]:
    wild, calm = (runs_where(results, variant=name) for name in ("diverging", "twin"))
    later = blows_up_sooner("The twin's stay in range for longer.", wild, calm)
    return [
        share_above("Most seeds blow up.", wild),
        later._replace(evidence=f"{later.evidence}; of the twin's, {tally(calm)}"),
    ]


def figure(results: Results) -> Figure:
    picture, [axes] = new_figure(1, 2, 7.5, 3.2, sharey=True)
    key = next(key for key in results.swept if key != "variant")
    for ax, name, color in zip(axes, ("diverging", "twin"), SERIES[:2], strict=True):
        runs = runs_where(results, variant=name)
        steps, ratios = results.series("value_ratio", runs["run_id"])
        ax.plot(steps, capped(ratios).T, color=color, linewidth=0.8, alpha=0.6)
        ax.axhline(results.setting("divergence_factor").iloc[0], color=GUIDE, linestyle="--", linewidth=0.8)
        title = f"{key}={runs[key].iloc[0]}: {tally(runs)}"
        ax.set(title=title, xlabel="step", yscale="log")
    axes[0].set_ylabel("max |Q| / bound")
    return picture
