"""A parent and its branches, on one picture and in one table."""

import pandas as pd

from td_deep.results.curves import whole_curve
from td_deep.results.digits import step_number
from td_deep.results.scores import score_named
from td_deep.views.families import Family
from td_deep.views.markup import Table
from td_deep.views.report.canvas import WIDTH, Drawing, literal, plain_log_ticks, told_apart
from td_deep.views.report.contents import Section
from td_deep.views.report.curves import draw_threshold
from td_deep.views.style import GUIDE, INK, draw_line, frame_log_axis, line_style, new_figure

MOST_FAMILIES, MOST_LINES = 8, 17
_MOST_POINTS = 2000


def section(families: list[Family]) -> Section:
    named = {
        "branches" + f"_{place}" * (place > 1): each for place, each in enumerate(families[:MOST_FAMILIES], 1)
    }
    warnings = [
        f"The folder of the parent {each.parent_id} was not found."
        for each in named.values()
        if not each.parent
    ]
    if len(named) < len(families):
        warnings.append(f"These are {len(named)} of {len(families):,} sets of branches.")
    drawings = [drawing(*pair) for pair in named.items() if not all(m.run.failed for m in pair[1].members)]
    return Section("Branches", drawings, [table(*pair) for pair in named.items()], warnings)


def drawing(name: str, family: Family) -> Drawing:
    members = [member for member in family.members if not member.run.failed]
    shown, home = members[:MOST_LINES], members[0].home
    measures = [score_named(each) for each in ("value_ratio", *home.curve_scores)]
    figure, [axes] = new_figure(1, len(measures), WIDTH, 2.8 + 0.1 * len(shown))
    labels = told_apart((member.name for member in shown), 56)
    for ax, measure in zip(axes, measures, strict=True):
        ax.set(xlabel="step", ylabel=literal(measure.title), yscale="log" if measure.log else "linear")
        for place, (member, label) in enumerate(zip(shown, labels, strict=True)):
            is_parent = member is family.parent
            style = (
                {"color": INK, "linestyle": ":", "zorder": 3}
                if is_parent
                else line_style(place - bool(family.parent))
            )
            draw_line(
                ax, *whole_curve(member.run, measure.name, _MOST_POINTS), measure.log, label=label, **style
            )
        ax.axvline(family.step, color=GUIDE, linewidth=0.8)
        ax.set_title(f"branched at step {step_number(family.step)}", size=8)
        if measure.name == "value_ratio":
            draw_threshold(ax, home.grid, members[0].run.row["condition"])
        if measure.log:
            frame_log_axis(ax, 1.0)
        ax.locator_params(axis="x", nbins=5)
        plain_log_ticks(ax)
    figure.legend(axes[0].get_legend_handles_labels()[0], labels, loc="outside lower center", ncols=2)
    some = f" The first {len(shown)} of {len(members):,} are drawn." * (len(shown) < len(members))
    caption = f"{family.title}, each named by what it changed. The vertical line is that step.{some}"
    return Drawing(name, caption, figure)


def table(name: str, family: Family) -> tuple[Table, pd.DataFrame]:
    raw = pd.DataFrame([{"name": member.name} | member.run.row for member in family.members])
    return Table.of(
        name, f"{family.title}. The peak is in bounds.", {"run": list(raw["name"])}, family.table()
    ), raw
