"""The pictures on an explanation's page."""

from collections.abc import Mapping

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm

from td_deep.results.curves import whole_curve
from td_deep.results.packs import StoredRun
from td_deep.tools.explain.causes import CONTROL
from td_deep.tools.explain.cures import Cure
from td_deep.tools.explain.explanation import Explanation
from td_deep.tools.explain.growth import Picture
from td_deep.tools.explain.words import SUSPECT_NAMES
from td_deep.views.report.canvas import WIDTH, Drawing, literal, plain_log_ticks, wrapped
from td_deep.views.style import GUIDE, INK, SERIES, capped, line_style, new_figure
from td_deep.views.wording import OUTCOME_COLORS

MOST_NAMED_ROWS, MOST_ROWS, MOST_LAYERS = 16, 200, 8
FRAME = 0.03, 100  # in bounds, and in thresholds
COLORS = OUTCOME_COLORS | {"in_range": GUIDE}  # a pale gray is lost in a thin line
RATIO = "largest |value| / bound"


def _frame(ax: Axes, threshold: float) -> None:
    ax.set_yscale("log")
    ax.set_ylim(FRAME[0], FRAME[1] * threshold)
    ax.axhline(threshold, color=GUIDE, linestyle="--", linewidth=0.8)
    ax.locator_params(axis="x", nbins=3)
    plain_log_ticks(ax)


def _curve(ax: Axes, run: StoredRun, **style: object) -> None:
    points, ratios = whole_curve(run, "value_ratio")
    ax.plot(points, capped(np.where(np.isnan(ratios), np.inf, ratios)), **style)  # type: ignore[arg-type]


def trials(found: Explanation, runs: Mapping[str, StoredRun], threshold: float) -> Drawing:
    assert found.control is not None
    panels = {CONTROL: found.control}
    panels |= {f"without {SUSPECT_NAMES[s.name]}": s.telling.tally for s in found.suspects if s.trials}
    rows = -(-len(panels) // 3)
    figure, axes = new_figure(rows, min(len(panels), 3), WIDTH, 0.5 + 1.9 * rows, sharey=True)
    for ax, (title, tally) in zip(axes.flat, panels.items(), strict=False):
        for run in (runs[run_id] for run_id in tally.run_ids if not runs[run_id].failed):
            _curve(ax, run, color=COLORS[run.row["outcome"]], linewidth=0.8)
        ax.set_title(wrapped([title], 32), fontsize=8)
        _frame(ax, threshold)
    for ax in axes.flat[len(panels) :]:
        ax.set_visible(False)
    figure.supxlabel("step", fontsize=9)
    figure.supylabel(RATIO, fontsize=9)
    return Drawing(
        "trials", "Each line is a seed, in its outcome's color. The dashes are the threshold.", figure
    )


def values(picture: Picture, threshold: float) -> Drawing:
    is_mapped = picture.observations is not None and len(picture.axes) > 1
    figure, [axes] = new_figure(1, 1 + is_mapped, WIDTH, 3.0)
    is_named = picture.names[0].startswith("state")
    rows = np.arange(min(len(picture.ratios), MOST_NAMED_ROWS))
    if not is_named:
        rows = np.unique(np.linspace(0, len(picture.ratios) - 1, MOST_ROWS).astype(int))
    scale = LogNorm(0.1, threshold, clip=True)
    steps, moments = np.unique(picture.steps, return_index=True)
    shown = capped(picture.ratios[rows][:, moments])
    mesh = axes[0].pcolormesh(
        steps, np.arange(len(rows)), shown, norm=scale, cmap="magma_r", shading="nearest"
    )
    axes[0].set(xlabel="step", ylabel="" if is_named else "stored states and actions")
    axes[0].set_yticks(*([rows, [picture.names[row] for row in rows]] if is_named else [[]]))
    axes[0].invert_yaxis()
    axes[0].grid(False)
    caption = (
        "Values up to the step at which the run passed the threshold, with those that grew first on top."
    )
    if is_mapped and picture.observations is not None:
        x, y = picture.observations[:, picture.axes[:2]].T
        axes[1].scatter(x, y, s=6, color="#B8B8B8")
        axes[1].scatter(x[: picture.leading], y[: picture.leading], s=10, color=INK)
        axes[1].set(xlabel=f"observation[{picture.axes[0]}]", ylabel=f"observation[{picture.axes[1]}]")
        caption += " On the right are stored observations, with the first twentieth to grow in black."
    figure.colorbar(mesh, ax=axes[0], label="|value| / bound", format="%g")
    return Drawing("values", caption, figure)


def layers(picture: Picture, names: list[str]) -> Drawing:
    figure, [[ax]] = new_figure(1, 1, WIDTH, 2.4)
    for index, name in enumerate(names[:MOST_LAYERS]):
        norms = np.where(picture.norms[name] > 0, capped(picture.norms[name]), np.nan)
        ax.plot(picture.steps, norms, label=literal(name, 30), **line_style(index))
    ax.set(xlabel="step", ylabel="norm of the weights", yscale="log")
    plain_log_ticks(ax)
    figure.legend(loc="outside right upper")
    return Drawing(
        "layers", "Each layer's weights over the same steps. The legend is in order of growth.", figure
    )


def branches(cure: Cure, parent: StoredRun, runs: Mapping[str, StoredRun], threshold: float) -> Drawing:
    figure, [[ax]] = new_figure(1, 1, WIDTH, 2.8)
    for index, (step, branch) in enumerate(cure.branches.items()):
        if not (run := runs[branch.tally.run_ids[0]]).failed:
            _curve(ax, run, color=SERIES[index % len(SERIES)], linewidth=1, label=f"from step {step:,}")
    _curve(ax, parent, color=INK, label="the run")
    ax.set(xlabel="step", ylabel=RATIO)
    _frame(ax, threshold)
    figure.legend(loc="outside right upper")
    return Drawing("branches", f"The run, and its branches with {cure.name}.", figure)
