"""The look that every figure shares. Figures are plain objects, with no pyplot state."""

import io
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any
from warnings import catch_warnings, filterwarnings

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from numpy.typing import ArrayLike

from td_deep.core.model import Array
from td_deep.results.statistics import known_quantiles
from td_deep.results.storage import write_file

# Okabe and Ito's colors, which stay apart under the common kinds of color blindness.
PALETTE = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#999999")
# For settings and methods: cool colors only, since the warm ones and gray are the verdicts'.
SERIES = ("#0072B2", "#009E73", "#7B3FA0", "#56B4E9", "#CC79A7", "#12284B", "#7FA800", "#00696B")
INK = "#1C1C1C"  # for a line whose color stands for nothing
FLOOR, CAP = -8, 12  # the powers of ten that `capped` keeps
_FARTHEST = 1e100  # out of any frame, and near enough for matplotlib's arithmetic
GUIDE = "#555555"

_STYLE: dict[Any, Any] = {
    "axes.prop_cycle": cycler(color=PALETTE),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.axisbelow": True,
    "axes.grid": True,
    "axes.titlesize": 9,
    "axes.titley": 1.0,  # placing titles automatically measures every tick label again
    "grid.color": "#E8E8E8",
    "font.size": 9,
    "legend.frameon": False,
    "legend.fontsize": 8,
    "lines.linewidth": 1.5,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
}


def look() -> AbstractContextManager[None]:
    """Draw inside `with look():` for legends and notes, too, to take the shared style."""
    return matplotlib.rc_context(_STYLE)


def new_figure(
    rows: int = 1, columns: int = 1, width: float = 6.5, height: float = 3.5, **subplot_kwargs: Any
) -> tuple[Figure, Array]:
    """A figure, whose whole size is given in inches, and its [rows, columns] axes."""
    with look():
        figure = Figure(figsize=(width, height), layout="constrained")
        return figure, figure.subplots(rows, columns, squeeze=False, **subplot_kwargs)


def save_figure(figure: Figure, stem: str | Path) -> Path:
    """Write STEM.png and STEM.pdf, with no date in them, and return the first."""
    for suffix, metadata in ((".png", {}), (".pdf", {"CreationDate": None})):
        path, buffer = Path(f"{stem}{suffix}"), io.BytesIO()
        with look(), catch_warnings():
            filterwarnings("ignore", "Glyph .* missing")  # a name in another script is drawn as boxes
            figure.savefig(buffer, format=suffix[1:], dpi=160, metadata=metadata)
        figure.set_layout_engine(None)  # laid out once is enough, and it is half the cost
        write_file(path, buffer.getvalue())
    return Path(f"{stem}.png")


def draw_band(
    ax: Axes,
    points: ArrayLike,
    values: ArrayLike,
    label: str | None = None,
    color: str = PALETTE[0],
    log: bool = True,
) -> None:
    """The median of values [runs, K] inside its 10% to 90% band.

    On a log scale, overflow is drawn at 1e12, as is NaN once a run has had a number, and a dotted line
    follows the worst run. On a linear scale, a cross marks where the median stops being finite.
    """
    steps, numbers = np.asarray(points), np.asarray(values, dtype=np.float64)
    if log:
        lost = np.isnan(numbers) & np.logical_or.accumulate(~np.isnan(numbers), axis=1)
        numbers = capped(np.where(lost, np.inf, numbers))
    draw_known_band(ax, steps, numbers, label, color, log)


def draw_known_band(
    ax: Axes, points: Array, values: Array, label: str | None, color: str, log: bool, linestyle: str = "-"
) -> None:
    """As `draw_band`, for values in which NaN always means unknown, and with nothing capped."""
    if log:
        ax.set_yscale("log")
    low, middle, high, worst = known_quantiles(values, [0.1, 0.5, 0.9, 1])
    draw_line(ax, points, middle, log, color=color, label=label, linestyle=linestyle)
    if len(values) > 1:
        edges = on_axis(np.where(np.isinf(middle), np.nan, [low, high]), log)
        ax.fill_between(points, *edges, color=color, alpha=0.2, linewidth=0)
        if log:
            draw_line(ax, points, worst, log, color=color, linewidth=0.7, linestyle=":")


def draw_line(ax: Axes, points: Array, values: Array, log: bool, **style: Any) -> None:
    """Where it overflowed the line stops, and a cross at the frame's edge marks the point."""
    is_lost = np.isinf(values)
    finite = on_axis(np.where(is_lost, np.nan, values), log)
    [line] = ax.plot(points, finite, marker="o" * int(np.sum(~np.isnan(finite)) == 1), markersize=4, **style)
    if is_lost.any():
        at, edge = is_lost.argmax(), ax.get_xaxis_transform()
        ax.plot(
            points[at],
            float(values[at] > 0),
            "x",
            color=line.get_color(),
            ms=5,
            transform=edge,
            clip_on=False,
        )


def on_axis(values: Array, log: bool) -> Array:
    """What a log axis cannot show is put far outside its frame. A linear axis leaves it out."""
    if log:
        return np.clip(values, 1 / _FARTHEST, _FARTHEST)
    return np.where(np.abs(values) <= _FARTHEST, values, np.nan)


def frame_log_axis(ax: Axes, scale: float) -> None:
    """Within so many powers of ten of `scale`. A curve that goes further leaves the frame."""
    spans = np.array([other.dataLim.intervaly for other in ax.get_shared_y_axes().get_siblings(ax)])
    low, high = np.clip([spans[:, 0].min(), spans[:, 1].max()], scale * 10.0**FLOOR, scale * 10.0**CAP)
    if low <= high:
        margin = max((high / low) ** 0.04, 1.1)
        ax.set_ylim(low / margin, high * margin)


def line_style(index: int) -> dict[str, Any]:
    return {"color": SERIES[index % len(SERIES)], "linestyle": ("-", "--", "-.")[index // len(SERIES) % 3]}


def capped(values: ArrayLike) -> Array:
    """Magnitudes that a log axis can show."""
    return np.clip(np.abs(np.asarray(values, dtype=np.float64)), 10.0**FLOOR, 10.0**CAP)
