"""What the report's figures have in common."""

import math
import textwrap
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator

from td_deep.views.report.selection import Facets
from td_deep.views.style import INK, line_style, new_figure
from td_deep.views.text import printable

WIDTH = 7.0  # inches: the text width of a two-column paper
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Drawing(NamedTuple):
    name: str
    caption: str
    figure: Figure


def literal(text: str, most: int = 70) -> str:
    """A name that matplotlib neither reads as mathematics, nor drops from a legend for its underscore."""
    short = _shortened(printable(text), most)
    return (" " if short.startswith("_") else "") + short.replace("$", r"\$")


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most // 2 - 1]}…{text[-(most // 2) :]}"


def told_apart(texts: Iterable[str], most: int) -> list[str]:
    """As `literal`, but names that shortening would make alike keep the stretch in which they differ."""
    texts, alike = list(texts), defaultdict(list)
    for text in dict.fromkeys(texts):
        alike[literal(text, most)].append(text)
    names: dict[str, str] = {}
    for name, group in alike.items():
        start = max(_shared_length(group) - most // 4, 0)
        own = (
            [name]
            if len(group) == 1
            else [literal(f"…{text[start : start + most - 2]}…", most) for text in group]
        )
        is_enough = len(set(own)) == len(own) and (
            len(group) == 1 or not set(own) & {*names.values(), *alike}
        )
        for text, short in zip(group, own, strict=True):
            names[text] = short if is_enough else f"{name} #{len(names) + 1}"
    return [names[text] for text in texts]


def _shared_length(texts: list[str]) -> int:
    differing = (at for at, letters in enumerate(zip(*texts, strict=False)) if len(set(letters)) > 1)
    return next(differing, min(map(len, texts)))


def wrapped(parts: Iterable[str], width: int) -> str:
    """Of parts that are already literal."""
    return "\n".join(textwrap.wrap("  ".join(parts), width, break_on_hyphens=False, break_long_words=False))


def power_of_ten(value: float, position: float) -> str:
    """As plain text, which is much quicker to lay out than typeset mathematics."""
    exponent = round(math.log10(value)) if 0 < value < math.inf else 0
    is_power = abs(exponent) > 2 and math.isclose(value, 10.0**exponent)
    return f"10{str(exponent).translate(_SUPERSCRIPTS)}" if is_power else f"{value:g}"


def plain_log_ticks(ax: Axes) -> None:
    ax.minorticks_off()
    for axis in (ax.xaxis, ax.yaxis):
        if axis.get_scale() == "log":
            low, high = axis.get_view_interval()
            if high < 100 * low:  # too narrow for powers of ten alone
                subs = range(1, 10) if high < 3 * low else (1, 2, 5) if high < 10 * low else (1, 3)
                axis.set_major_locator(LogLocator(subs=subs))
            axis.set_major_formatter(power_of_ten)


def draw_facets(
    facets: Facets,
    draw: Callable[[Axes, list[str], dict[str, Any]], None],
    x_title: str,
    y_title: str,
    share_x: bool = True,
    share_y: bool = True,
    finish: Callable[[Axes], None] = lambda ax: None,
) -> Figure:
    """Calls `draw(axes, conditions, style)` for each line of each panel."""
    count = len(facets.panels)
    columns = count if count <= 3 else 2 if count == 4 else 3 if count in (5, 6, 9) else 4
    rows = math.ceil(count / columns)
    height = 3.2 if count == 1 else 0.9 + 1.7 * rows
    figure, axes = new_figure(rows, columns, WIDTH, height, sharex=share_x, sharey=share_y)
    styles = {name: line_style(index) for index, name in enumerate(facets.hue.values)}
    panels = list(zip(axes.flat, facets.panels, strict=False))
    for ax, panel in panels:
        for name, conditions in panel.lines.items():
            draw(ax, conditions, styles.get(name, {"color": INK}))
    parts = [part for panel in facets.panels for part in panel.title]
    titles = dict(zip(parts, told_apart(parts, 100 // columns), strict=True))
    for ax, panel in panels:
        finish(ax)
        ax.set_title(wrapped(map(titles.__getitem__, panel.title), 100 // columns), fontsize=8)
        ax.tick_params(labelsize=7)
        plain_log_ticks(ax)
        if ax.get_xscale() == "linear":
            ax.locator_params(axis="x", nbins=3 if columns > 2 else 6)
    for index in range(count, rows * columns):
        axes.flat[index].set_visible(False)
        axes.flat[index - columns].tick_params(labelbottom=True)
    figure.supxlabel(x_title, fontsize=9)
    figure.supylabel(literal(y_title), fontsize=9)
    if facets.hue.key:
        labels = zip(told_apart(styles, 24), styles.values(), strict=True)
        handles = [Line2D([], [], **style, label=label) for label, style in labels]
        widest = max(len(str(handle.get_label())) for handle in handles)
        figure.legend(
            handles=handles,
            title=literal(facets.hue.key),
            loc="outside upper center",
            ncols=90 // (widest + 6),
        )
    return figure
