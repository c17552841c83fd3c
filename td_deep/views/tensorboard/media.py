"""Histograms, pictures, text and HParams."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageColor
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.types_pb2 import DT_STRING
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.image.metadata import create_summary_metadata as image_metadata
from tensorboard.plugins.text.metadata import create_summary_metadata

from td_deep.core.model import Array
from td_deep.results.digits import number, step_number
from td_deep.results.packs import StoredRun, logged_points, values_at
from td_deep.views.tensorboard.events import Events
from td_deep.views.wording import VERDICT_COLORS

_HISTOGRAM_RANGE = (-10, 10)
_SIDE = 192  # pixels
_SHADES = 253
_OVERFLOW = _SHADES


def add_histograms(events: Events, runs: Sequence[StoredRun]) -> None:
    """log10 |weight|, pooled over seeds."""
    points = logged_points(runs, "weight_histogram")
    pooled = np.nansum(values_at(runs, "weight_histogram", points), axis=0)
    for step, counts in zip(points.tolist(), pooled, strict=True):
        filled = np.flatnonzero(counts)
        if len(filled):
            edges = np.linspace(*_HISTOGRAM_RANGE, len(counts) + 1)[filled[0] : filled[-1] + 2]
            kept = counts[filled[0] : filled[-1] + 1]
            histogram = HistogramProto(
                min=edges[0], max=edges[-1], num=kept.sum(), bucket_limit=edges[1:], bucket=kept
            )
            events.add(step, Summary.Value(tag="4_network/log10_weights", histo=histogram))


def add_surfaces(events: Events, run: StoredRun) -> None:
    """Each picture has its own scale, which the card's description gives."""
    points = logged_points([run], "value_surface")
    surfaces = dict(zip(points.tolist(), values_at([run], "value_surface", points)[0], strict=True))
    ranges = "; ".join(
        f"step {step_number(step)}: {_range_in_words(each)}" for step, each in surfaces.items()
    )
    description = f"Seed {run.row['seed']}, dark to bright, with overflow in red. At {ranges}."
    for step, surface in surfaces.items():
        buffer = io.BytesIO()
        _picture(surface).save(buffer, "PNG", compress_level=1)
        image = Summary.Image(width=_SIDE, height=_SIDE, colorspace=3, encoded_image_string=buffer.getvalue())
        about = image_metadata("", description, converted_to_tensor=False)
        events.add(step, Summary.Value(tag="5_values/value_surface", image=image, metadata=about))


def _range_in_words(surface: Array) -> str:
    finite = surface[np.isfinite(surface)]
    return f"{number(finite.min())} to {number(finite.max())}" if len(finite) else "overflowed"


@cache
def _palette() -> bytes:
    from matplotlib import colormaps  # slow to import, and few problems have a surface

    ramp = colormaps["viridis"](np.linspace(0, 1, _SHADES), bytes=True)[:, :3]
    return ramp.tobytes() + bytes(ImageColor.getrgb(VERDICT_COLORS["diverged"]))


def _picture(surface: Array) -> Image.Image:
    finite = np.isfinite(surface)
    low, high = (surface[finite].min(), surface[finite].max()) if finite.any() else (np.nan, np.nan)
    shades = np.full(surface.shape, _OVERFLOW, np.uint8)
    shades[finite] = (surface[finite] / 2 - low / 2) / (high / 2 - low / 2 or 1) * (_SHADES - 1)
    picture = Image.fromarray(shades).resize((_SIDE, _SIDE), Image.Resampling.NEAREST)
    picture.putpalette(_palette())
    return picture


def add_text(events: Events, tag: str, text: str) -> None:
    """As an indented code block: unlike a fence, nothing in the text can end it."""
    block = textwrap.indent(text, "    ").encode(errors="backslashreplace")
    tensor = TensorProto(dtype=DT_STRING, string_val=[block])
    events.add(0, Summary.Value(tag=tag, metadata=create_summary_metadata("", ""), tensor=tensor))


def add_hparams(events: Events, settings: Mapping[str, Any], trial: str) -> None:
    events.add(0, hparams_pb(settings, trial_id=trial).value[0])
