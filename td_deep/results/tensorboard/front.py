"""TensorBoard's first screen. It is made of pictures, which unlike charts are never cropped or smoothed."""

import importlib.util
import math
import textwrap
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from td_deep.core.model import Array
from td_deep.results.digits import step_number
from td_deep.results.grid import Grid
from td_deep.results.metrics import gather
from td_deep.results.overview import VERDICT_COLORS, Standing, headline, layout, status, totals
from td_deep.results.tensorboard.events import Events
from td_deep.results.tensorboard.media import add_picture

# TensorBoard opens the first two groups of tags, and shows twelve cards of each.
LISTS, CURVES = "0_verdicts/worst_first", "0_worst_curves/condition"
MOST_LISTS, MOST_CURVES, MOST_SEEDS = 11, 4, 32
WIDTH, HEIGHT = 350, 215  # of the room in a card: TensorBoard blurs nothing, so scaled text breaks up
LINE, LETTERS = 14, 56
INK, FAINT = "#1C1C1C", "#666666"


def troubled(found: Sequence[Standing]) -> list[Standing]:
    return [standing for standing in found if standing.worst not in ("stable", "running")]


def add_front(events: Events, grid: Grid, found: Sequence[Standing]) -> None:
    cards, listed = [_Card()], troubled(found)
    cards[0].line(headline(found, len(grid.conditions)), bold=True, size=12)
    cards[0].legend(totals(found))
    shown = 0
    for standing in listed:
        lines = _wrapped(grid.labels[standing.condition])
        is_last = len(cards) == MOST_LISTS
        if cards[-1].top + LINE * (1 + len(lines) + is_last) > HEIGHT:
            if is_last:
                break
            cards.append(_Card())
        cards[-1].row(standing, lines)
        shown += 1
    if cards[-1].top + LINE <= HEIGHT:
        more = (
            f"{len(listed) - shown:,} more conditions, and every seed"
            if shown < len(listed)
            else "Every seed"
        )
        cards[-1].line(f"{more}: the DIVERGENCE tab", fill=FAINT)
    if len(cards) > 2 and len(grid.telling) > 1:  # too many to read, so show where they lie
        cards.insert(1, _Card())
        cards[1].map(grid, found)
    for place, card in enumerate(cards, 1):
        add_picture(events, f"{LISTS}_{place:02d}", 0, card.image)
    drawn = [standing for standing in listed or found[:2] if standing.counts.keys() != {"failed"}]
    for place, standing in enumerate(drawn[:MOST_CURVES], 1):
        card = _Card()
        card.row(standing, _wrapped(grid.labels[standing.condition]))
        card.chart(standing, grid.settings[standing.condition].get("divergence_factor", 10))
        add_picture(events, f"{CURVES}_{place}", 0, card.image)


class _Card:
    def __init__(self) -> None:
        self.image = Image.new("RGB", (WIDTH, HEIGHT), "white")
        self.draw, self.top = ImageDraw.Draw(self.image), 0

    def line(self, text: str, left: int = 0, fill: str = INK, bold: bool = False, size: int = 11) -> None:
        self.draw.text((left, self.top), text, fill, _font(size, bold))
        self.top += LINE

    def legend(self, counts: dict[str, int]) -> None:
        left, self.top = 0, self.top + 3
        for verdict, count in counts.items():
            words = f"{count:,} {verdict}"
            width = 22 + round(_font(11).getlength(words))
            if left + width > WIDTH:
                left, self.top = 0, self.top + LINE
            self.draw.rectangle((left, self.top + 2, left + 8, self.top + 10), VERDICT_COLORS[verdict], FAINT)
            self.draw.text((left + 12, self.top), words, INK, _font(11))
            left += width
        self.top += LINE + 6

    def row(self, standing: Standing, label: list[str]) -> None:
        top = self.top
        self.line(standing.words(), 9, bold=True)
        for text in label:
            self.line(text, 9)
        self.draw.rectangle((0, top + 1, 4, self.top - 2), VERDICT_COLORS[standing.worst])
        self.top += 3

    def map(self, grid: Grid, found: Sequence[Standing]) -> None:
        """On its side, since a card is wide."""
        places = layout(grid, list(grid.conditions))
        self.line("Each condition's worst verdict", bold=True)
        for way, keys, labels in (
            ("→", places.row_keys, places.rows),
            ("↓", places.column_keys, places.columns),
        ):
            self.line(f"{way} {' '.join(keys)}: {' '.join(labels[0])} to {' '.join(labels[-1])}")
        top = self.top + 3
        across, down = WIDTH / len(places.rows), (HEIGHT - top) / len(places.columns)
        for standing in reversed(found):
            row, column = places.cells[standing.condition]
            corners = row * across, top + column * down, (row + 1) * across, top + (column + 1) * down
            self.draw.rectangle(corners, VERDICT_COLORS[standing.worst])

    def chart(self, standing: Standing, threshold: float) -> None:
        """Each seed's |value| over the bound, on a log scale. Overflow runs along the top."""
        order = list(VERDICT_COLORS)
        runs = [run for run in standing.runs if not run.failed]
        runs = sorted(runs, key=lambda run: order.index(status(run).verdict))[:MOST_SEEDS]
        points, ratios = gather(runs, "value_ratio", most_points=WIDTH // 2)
        with np.errstate(divide="ignore"):
            logs = np.log10(ratios)
        finite = np.append(logs[np.isfinite(logs)], [0, math.log10(threshold)])
        low, high = max(math.floor(finite.min()), -8), math.ceil(finite.max())
        left, right, top, bottom = 38, WIDTH - 2, self.top + 6, HEIGHT - LINE - 4

        def height(log: Array | float) -> Array:
            return top + (bottom - top) * (high - np.clip(log, low, high)) / (high - low)

        for run, own in reversed(list(zip(runs, logs, strict=True))):
            path = np.column_stack([left + (right - left) * points / points.max(initial=1), height(own)])
            verdict = status(run).verdict
            color = "#8A9299" if verdict in ("stable", "running") else VERDICT_COLORS[verdict]
            self.draw.line(path[~np.isnan(own)].ravel().tolist(), color)
        level = float(height(math.log10(threshold)))
        self.draw.line((left, level, right, level), INK)
        self.draw.text(
            (right, level - 1), "threshold", INK, _font(10), "rb", stroke_width=1, stroke_fill="white"
        )
        for power in dict.fromkeys([low, (low + high) // 2, high]):
            self.draw.text((left - 4, float(height(power))), f"1e{power}", FAINT, _font(10), "rm")
        self.draw.text((left, HEIGHT), "|value| / bound of each seed", FAINT, _font(10), "ld")
        self.draw.text((right, HEIGHT), f"step {step_number(points[-1])}", FAINT, _font(10), "rd")


def _wrapped(label: str) -> list[str]:
    text = "".join(letter if letter.isprintable() else " " for letter in label.replace(",", " "))
    return textwrap.wrap(text, LETTERS, max_lines=4, placeholder="…", break_on_hyphens=False)


@cache
def _font(size: int, bold: bool = False) -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has Greek letters. Importing matplotlib itself would take half a second."""
    spec = importlib.util.find_spec("matplotlib")
    assert spec is not None
    fonts = Path(str(spec.origin)).parent / "mpl-data" / "fonts" / "ttf"
    return ImageFont.truetype(
        fonts / f"DejaVuSans{'-Bold' * bold}.ttf", size, layout_engine=ImageFont.Layout.BASIC
    )
