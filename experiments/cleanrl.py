"""DQN with CleanRL's settings, beside the returns that CleanRL publishes."""

from matplotlib.figure import Figure

from td_deep.results.results import Results
from td_deep.results.statistics import gap_to_published, mean_interval
from td_deep.views.report.findings import Finding, runs_where
from td_deep.views.style import GUIDE, draw_band, new_figure
from td_deep.views.text import estimate

CLAIM = "With CleanRL's settings, DQN reaches CleanRL's published returns."

PUBLISHED = {
    "cartpole": (488.7, 16.1),
    "acrobot": (-91.5, 7.2),
    "mountain_car": (-195.0, 8.5),
}  # mean, deviation
PUBLISHED_SEEDS = 3  # as in CleanRL's benchmark/dqn.sh
MARGIN = 0.1
FINAL_SHARE = 0.1  # of the run, over which training returns are averaged


def check(results: Results) -> list[Finding]:
    findings = []
    for problem in results.setting("problem").unique():
        published, spread = PUBLISHED[problem]
        steps, returns = results.series("episode_return", runs_where(results, problem=problem)["run_id"])
        finals = returns[:, steps > (1 - FINAL_SHARE) * steps[-1]].mean(1)
        low, high = gap_to_published(finals, published, spread, PUBLISHED_SEEDS)
        ours, gap = (
            estimate(finals.mean(), *mean_interval(finals)),
            estimate(finals.mean() - published, low, high),
        )
        statement = f"On {problem}, our mean return is within {MARGIN:.0%} of the published one."
        evidence = f"ours {ours}; published {published} ± {spread}; the gap is {gap}"
        findings.append(Finding.equivalent(statement, low, high, MARGIN * abs(published), evidence))
    return findings


def figure(results: Results) -> Figure:
    problems = results.setting("problem").unique()
    picture, [axes] = new_figure(1, len(problems), 3.2 * len(problems), 3)
    for ax, problem in zip(axes, problems, strict=True):
        draw_band(
            ax,
            *results.series("episode_return", runs_where(results, problem=problem)["run_id"]),
            "ours",
            log=False,
        )
        ax.axhline(PUBLISHED[problem][0], color=GUIDE, linestyle="--", label="published mean")
        ax.set(title=problem, xlabel="step")
        ax.ticklabel_format(axis="x", scilimits=(0, 0))
    axes[0].set_ylabel("training return (median, 10% to 90%)")
    axes[0].legend()
    return picture
