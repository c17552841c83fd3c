"""How well each diagnostic, taken early, tells which runs will blow up later."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from td_deep.report.findings import Finding
from td_deep.report.style import GUIDE, PALETTE, new_figure
from td_deep.results.results import Results
from td_deep.results.statistics import mean_interval

from .deep import blew_up

CLAIM = (
    "Diagnostics taken a tenth of the way in predict later divergence. Even seeds choose each one's sign "
    "and the best one; odd seeds score them, by the area under the ROC curve."
)

EARLY = 0.1
BASELINE = "value_ratio"
DIAGNOSTICS = [
    *(BASELINE, "td_error", "gradient_norm", "weight_norm", "target_gap"),
    *("kernel_eigenvalue", "coadaptation", "effective_rank", "dead_units"),
]


class Score(NamedTuple):
    sign: int  # 1 if high values warn, -1 if low ones do
    choosing: float  # the area on the seeds that chose the sign
    by_seed: pd.Series  # the area among each held-out seed's runs


def area(scores: pd.Series, later: pd.Series) -> float:
    """The chance that a run that blows up scores above one that does not."""
    hits, others = later.sum(), (~later).sum()
    return (
        (scores.rank()[later].sum() - hits * (hits + 1) / 2) / (hits * others) if hits and others else np.nan
    )


def scores(results: Results) -> dict[str, Score]:
    runs, found = results.runs, {}
    for name in DIAGNOSTICS:
        steps, values = results.series(name)
        point = np.searchsorted(steps, EARLY * steps[-1])
        table = runs.assign(score=values[:, point], later=blew_up(runs))
        table = table[~(table["diverged_at"] <= steps[point])]  # those past the threshold need no warning
        even = table["seed"] % 2 == 0
        choosing = area(table["score"][even], table["later"][even])
        sign = 1 if choosing >= 0.5 else -1
        held_out = {
            seed: area(sign * group["score"], group["later"]) for seed, group in table[~even].groupby("seed")
        }
        found[name] = Score(sign, max(choosing, 1 - choosing), pd.Series(held_out).dropna())
    if found[BASELINE].by_seed.empty:
        raise LookupError("no held-out seed has both a run that blows up and one that does not")
    return found


def check(results: Results) -> list[Finding]:
    def above(statement: str, areas: pd.Series, level: float) -> Finding:
        low, high = mean_interval(areas)
        return Finding.positive(
            statement, low - level, high - level, f"{areas.mean():.2f}, 95% interval {low:.2f} to {high:.2f}"
        )

    found = scores(results)
    findings = [
        above(f"A {'high' if score.sign > 0 else 'low'} {name} warns better than chance.", score.by_seed, 0.5)
        for name, score in found.items()
    ]
    best = max(DIAGNOSTICS[1:], key=lambda name: found[name].choosing)
    gain = found[best].by_seed - found[BASELINE].by_seed
    return [*findings, above(f"The best of the others, {best}, beats the size of the values.", gain, 0)]


def figure(results: Results) -> Figure:
    found = dict(sorted(scores(results).items(), key=lambda item: item[1].choosing))
    picture, [[ax]] = new_figure(1, 1, 6.5, 3.4)
    for place, score in enumerate(found.values()):
        ax.plot(mean_interval(score.by_seed), [place] * 2, color=PALETTE[0])
    places = range(len(found))
    ax.plot(
        [score.by_seed.mean() for score in found.values()], places, "o", label="held-out seeds, 95% interval"
    )
    ax.plot([score.choosing for score in found.values()], places, "x", label="seeds that chose")
    ax.axvline(0.5, color=GUIDE, linestyle="--", linewidth=0.8)
    ax.set_yticks(places, [f"{'high' if score.sign > 0 else 'low'} {name}" for name, score in found.items()])
    ax.set(
        xlabel="area under the ROC curve (0.5 is chance)",
        title="Early diagnostics as predictors of later divergence",
    )
    ax.legend()
    return picture
