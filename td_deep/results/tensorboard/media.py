"""Histograms, pictures, text and HParams."""

import io
import textwrap
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.compat.proto.types_pb2 import DT_STRING
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.metadata import create_summary_metadata

from td_deep.core.model import Array
from td_deep.results.packs import Run, logged_points, values_at
from td_deep.results.tensorboard.events import Events

_HISTOGRAM_RANGE = (-10, 10)
_SIDE, _CAPTION = 192, 14  # pixels
_VIRIDIS = np.array([(68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (253, 231, 37)])
_SHADES = 253
_OVERFLOW, _INK, _PAPER = range(_SHADES, 256)
_RAMP = [np.interp(np.linspace(0, 4, _SHADES), range(5), channel) for channel in _VIRIDIS.T]
_PALETTE = np.vstack([np.transpose(_RAMP), (213, 94, 0), (0, 0, 0), (255, 255, 255)]).astype(np.uint8)


def add_histograms(events: Events, runs: Sequence[Run]) -> None:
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


def add_surfaces(events: Events, run: Run) -> None:
    points = logged_points([run], "value_surface")
    for step, surface in zip(points.tolist(), values_at([run], "value_surface", points)[0], strict=True):
        png = _picture(surface, run.row["seed"])
        image = Summary.Image(width=_SIDE, height=_SIDE + _CAPTION, colorspace=3, encoded_image_string=png)
        events.add(step, Summary.Value(tag="5_values/value_surface", image=image))


def _picture(surface: Array, seed: int) -> bytes:
    """Dark to bright from the lowest value to the highest, which are written below; overflow is orange."""
    finite = np.isfinite(surface)
    low, high = (surface[finite].min(), surface[finite].max()) if finite.any() else (np.nan, np.nan)
    shades = np.full(surface.shape, _OVERFLOW, np.uint8)
    shades[finite] = (surface[finite] / 2 - low / 2) / (high / 2 - low / 2 or 1) * (_SHADES - 1)
    picture = Image.new("L", (_SIDE, _SIDE + _CAPTION), _PAPER)
    picture.paste(Image.fromarray(shades).resize((_SIDE, _SIDE), Image.Resampling.NEAREST))
    picture.putpalette(_PALETTE.tobytes())
    caption = f"seed {seed}: " + (f"{low:.3g} to {high:.3g}" if finite.any() else "overflowed")
    ImageDraw.Draw(picture).text((2, _SIDE + 1), caption, fill=_INK)
    buffer = io.BytesIO()
    picture.save(buffer, "PNG", compress_level=1)
    return buffer.getvalue()


def add_text(events: Events, tag: str, text: str) -> None:
    """As an indented code block: unlike a fence, nothing in the text can end it."""
    block = textwrap.indent(text, "    ").encode(errors="backslashreplace")
    tensor = TensorProto(dtype=DT_STRING, string_val=[block])
    events.add(0, Summary.Value(tag=tag, metadata=create_summary_metadata("", ""), tensor=tensor))


def add_hparams(events: Events, settings: Mapping[str, Any], trial: str) -> None:
    events.add(0, hparams_pb(settings, trial_id=trial).value[0])
