"""A setting in which a network's values blow up, beside a twin that differs in one setting."""

from matplotlib.figure import Figure

from td_deep.report.findings import Finding, runs_where
from td_deep.report.style import GUIDE, PALETTE, capped, new_figure
from td_deep.results.results import Results

from .deep import blew_up, share

CLAIM = "One setting decides whether a network's action values pass ten times what the rewards allow."


def check(results: Results) -> list[Finding]:
    wild, calm = (blew_up(runs_where(results, variant=name)) for name in ("diverging", "twin"))
    return [
        Finding.check("Most seeds pass the threshold.", wild.mean() > 0.5, share(wild)),
        Finding.check("None of the twin's does.", not calm.any(), share(calm)),
    ]


def figure(results: Results) -> Figure:
    picture, [axes] = new_figure(1, 2, 7.5, 3.2, sharey=True)
    key = next(key for key in results.swept if key != "variant")
    for ax, name, color in zip(axes, ("diverging", "twin"), (PALETTE[1], PALETTE[0]), strict=True):
        runs = runs_where(results, variant=name)
        steps, ratios = results.series("value_ratio", runs["run_id"])
        ax.plot(steps, capped(ratios).T, color=color, linewidth=0.8, alpha=0.6)
        ax.axhline(results.setting("divergence_factor").iloc[0], color=GUIDE, linestyle="--", linewidth=0.8)
        title = f"{key}={runs[key].iloc[0]}: {blew_up(runs).sum()} of {len(runs)} seeds cross the line"
        ax.set(title=title, xlabel="step", yscale="log")
    axes[0].set_ylabel("max |Q| / bound")
    return picture
