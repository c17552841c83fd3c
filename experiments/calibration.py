"""The verdicts' own error rates, against the same runs trained 10 to 30 times as long."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from td_deep.core.model import Array
from td_deep.results.results import Results
from td_deep.results.statistics import wilson
from td_deep.views.report.findings import Finding
from td_deep.views.style import GUIDE, PALETTE, new_figure

from .divergence import blew_up

CLAIM = (
    "At a usual horizon a decided verdict is seldom wrong: few runs that are called stable blow up later, "
    "even for a moment, and few that stay bounded are called diverged. On small problems, following up the "
    "undecided runs decides them rightly, for a fraction of the steps."
)

LONG = ", long"  # ends the name of a family's long runs
MOST_MISSED, MOST_ACCUSED, LEAST_RIGHT, MOST_STEPS, FORECAST_LEVEL = 0.05, 0.03, 0.9, 0.5, 0.9
UNSTABLE, BOUNDED = ["diverged", "growing"], ["stable", "recovered"]


def fates(steps: Array, ratios: Array, factor: Array) -> Array:
    """From long runs' curves of |value| over the bound, [runs, points], and not from their verdicts.

    A run diverges if it overflows, or spends its second half above the threshold and rises by half from its
    second quarter to its last. It is bounded if it spends that half below, and rises by at most a quarter.
    """
    # By step, since a run that went on from a shorter one keeps that one's denser points.
    cuts = np.searchsorted(steps, steps[-1] * np.array([0.25, 0.5, 0.75]), side="right")
    _, second, third, last = np.split(np.nan_to_num(ratios, nan=np.inf, posinf=np.inf), cuts, axis=1)
    late, before, after = np.hstack([third, last]), np.median(second, axis=1), np.median(last, axis=1)
    diverges = np.isinf(last[:, -1]) | ((late.min(1) > factor) & (after / 1.5 > before))
    bounded = (late.max(1) <= factor) & (after / 1.25 <= before)
    return np.select([diverges, bounded], ["diverges", "bounded"], "unclear")


def paired(results: Results) -> pd.DataFrame:
    """Each short run, with its long twin's `fate`, `crossed_at`, `long_steps` and `blows_up_later`."""
    runs = results.runs.assign(factor=results.setting("divergence_factor"))
    runs["family"] = results.setting("variant").str.removesuffix(LONG)
    runs["kind"] = np.select(
        [results.setting("problem") != "random_mdp", results.setting("network") == "linear"],
        ["Networks on control tasks", "Linear values"],
        "Networks on random problems",
    )
    is_long = results.setting("variant").str.endswith(LONG)
    if is_long.all() or not is_long.any():
        raise LookupError("each family needs its short and its long runs")
    long, twins = runs[is_long], []
    keys = ["family", "seed", *(key for key in results.swept if key not in ("variant", "steps"))]
    for _, alike in long.groupby("steps"):
        steps, ratios = results.series("value_ratio", alike["run_id"])
        factor = alike["factor"].to_numpy()
        twins.append(
            alike[keys].assign(
                fate=fates(steps, ratios, factor),
                crossed_at=alike["diverged_at"],
                last_above=np.where(ratios <= factor[:, None], 0, steps).max(1),
                long_peak=alike["peak_ratio"],
                long_steps=alike["steps"],
            )
        )
    runs = runs[~is_long].merge(pd.concat(twins), on=keys, validate="one_to_one")
    # A spike between logged points still shows in the first crossing, or in a new peak.
    later = (runs[["crossed_at", "last_above"]].max(axis=1) > runs["steps"]) | (
        runs["long_peak"] > runs[["peak_ratio", "factor"]].max(axis=1)
    )
    # Values that rest above the threshold were never said to be in range.
    return runs.assign(
        blows_up_later=later.mask(runs["outcome"] == "out_of_range", runs["fate"] == "diverges")
    )


def followed(runs: pd.DataFrame) -> pd.DataFrame:
    """The families with a follow-up."""
    return runs[(runs["followed_to"] > runs["steps"]).groupby(runs["family"]).transform("any")]


def flags(runs: pd.DataFrame) -> dict[str, pd.Series]:
    """For each rate, whether each run that it is about counts toward it."""
    later = followed(runs)
    decided = later[(later["fate"] != "unclear") & (later["verdict"] != "undecided")]
    # A crossing after the long run's end is unknown, and counts against the forecast.
    forecast = runs[(runs["verdict_at_steps"] == "growing") & runs["forecast_at"].notna()]
    return {
        "later": runs.loc[runs["outcome"] == "in_range", "blows_up_later"],
        "missed": runs.loc[runs["verdict_at_steps"].isin(BOUNDED), "blows_up_later"],
        "accused": runs.loc[runs["fate"] == "bounded", "verdict_at_steps"].isin(UNSTABLE),
        "undecided": runs["verdict_at_steps"] == "undecided",
        "still undecided": later["verdict"] == "undecided",
        "right": decided["verdict"].isin(UNSTABLE) == (decided["fate"] == "diverges"),
        "forecast": forecast["crossed_at"].between(forecast["forecast_low"], forecast["forecast_high"]),
    }


def share_of_steps(runs: pd.DataFrame) -> float:
    later = followed(runs)
    return float(later["followed_to"].sum() / later["long_steps"].sum()) if len(later) else np.nan


def table(results: Results) -> pd.DataFrame:
    """By family: how many runs blew up, and each rate as a count of a count."""
    runs = paired(results)
    rows = {
        family: {"blew up": f"{blew_up(own).sum()} of {len(own)}"}
        | {name: f"{counted.sum()} of {len(counted)}" for name, counted in flags(own).items()}
        | {"steps": share_of_steps(own)}
        for family, own in [*runs.groupby("family", sort=False), ("all", runs)]
    }
    return pd.DataFrame.from_dict(rows, orient="index")


def _finding(statement: str, counted: pd.Series, least: float, most: float) -> Finding:
    """Supported if the whole interval lies in the range, and contradicted if none of it does."""
    if counted.empty:
        return Finding(statement, "undecided", "no such run")
    low, high = wilson(counted.sum(), len(counted))
    evidence = (
        f"{counted.sum()} of {len(counted)}, {counted.mean():.1%}, 95% interval {low:.1%} to {high:.1%}"
    )
    if least <= low and high <= most:
        return Finding(statement, "supported", evidence)
    return Finding(statement, "contradicted" if high < least or low > most else "undecided", evidence)


def check(results: Results) -> list[Finding]:
    runs = paired(results)
    if not {"diverges", "bounded"} <= set(runs["fate"]):
        return [Finding("The verdicts tell the two fates apart.", "undecided", "one of them does not occur")]
    rates, steps = flags(runs), share_of_steps(runs)
    missed = "at most 5% of the runs that are called stable blow up later."
    return [
        *(
            _finding(f"{kind}: {missed}", flags(own)["missed"], 0, MOST_MISSED)
            for kind, own in runs.groupby("kind", sort=False)
        ),
        _finding(
            "At most 3% of the bounded runs are called diverged or growing.",
            rates["accused"],
            0,
            MOST_ACCUSED,
        ),
        _finding(
            "After a follow-up, at least 90% of the decided verdicts are right.",
            rates["right"],
            LEAST_RIGHT,
            1,
        ),
        Finding.check("That takes at most half the long runs' steps.", steps <= MOST_STEPS, f"{steps:.0%}"),
        _finding(
            "The forecast's 90% interval holds at least 80% of the crossings.", rates["forecast"], 0.8, 1
        ),
    ]


def figure(results: Results) -> Figure:
    runs = paired(results)
    families = [*runs.groupby("family", sort=False), ("all", runs)]
    panels = {
        "missed": ("called stable, but blow up later", MOST_MISSED),
        "accused": ("bounded, but called diverged or growing", MOST_ACCUSED),
        "right": ("decided rightly, with a follow-up", LEAST_RIGHT),
        "forecast": ("crossed within the forecast", FORECAST_LEVEL),
    }
    picture, [axes] = new_figure(1, len(panels), 12, 3.8, sharey=True)
    for ax, (name, (title, aim)) in zip(axes, panels.items(), strict=True):
        for place, (_, own) in enumerate(families):
            if len(counted := flags(own)[name]):
                ax.plot(100 * np.array(wilson(counted.sum(), len(counted))), [place] * 2, color=PALETTE[0])
                ax.plot(100 * counted.mean(), place, "o", color=PALETTE[0])
        ax.axvline(100 * aim, color=GUIDE, linestyle="--", linewidth=0.8)
        ax.set(title=title, xlabel="% of runs, with 95% interval")
    axes[0].set_yticks(range(len(families)), [family for family, _ in families])
    axes[0].invert_yaxis()
    return picture
