"""A glance at an output, as HTML: a picture, a curve or a table, by its shape."""

from __future__ import annotations

import base64
import struct
import zlib
from collections.abc import Sequence
from html import escape

import numpy as np

from pipeline.report.wording import printable, shortened
from pipeline.support.dtypes import Array

_SIDE = 256
_ROWS, _COLUMNS = 10, 8
_CURVE_POINTS = 256
_CHUNK = 1 << 20
# From dark to light, so that it also reads in grey.
_SHADES = np.array([[13, 17, 45], [38, 70, 150], [30, 150, 160], [150, 210, 110], [255, 245, 170]])


def preview_html(array: Array, columns: Sequence[str] = ()) -> str:
    if array.size == 0:
        return '<p class="soft">It is empty.</p>'
    if array.dtype.names:
        records = array.reshape(-1)
        rows = [[record[name] for name in array.dtype.names] for record in records[:_ROWS]]
        return _table(array.dtype.names, rows, len(records))
    if array.dtype.kind == "c":
        return _view(np.abs(array), columns) + '<p class="soft">The magnitudes of complex numbers</p>'
    return _view(array, columns) + (f'<p class="soft">{_statistics(array)}</p>' if array.size > _ROWS else "")


def _view(array: Array, columns: Sequence[str]) -> str:
    if columns:
        table = array.reshape(len(array), -1)
        return _table(columns, table[:_ROWS], len(table))
    array = np.atleast_1d(array.squeeze())
    if array.ndim == 1:
        return _curve(array) if len(array) > _ROWS else _table((), array[:, None], len(array))
    if array.ndim == 2 and array.shape[1] <= _COLUMNS:
        return _table((), array[:_ROWS], len(array))
    in_colour = array.ndim > 2 and array.shape[-1] in (3, 4)
    middle = [size // 2 for size in array.shape[: -3 if in_colour else -2]]
    caption = f'<p class="soft">The slice {middle}</p>' if middle else ""
    return _picture(array[tuple(middle)]) + caption


def _statistics(array: Array) -> str:
    flat, low, high, total, count = array.reshape(-1), np.inf, -np.inf, 0.0, 0
    for start in range(0, flat.size, _CHUNK):  # in pieces, since an output may fill most of the memory
        finite = _finite(flat[start : start + _CHUNK])
        if finite.size:
            low, high = min(low, finite.min()), max(high, finite.max())
            total, count = total + float((finite / flat.size).sum()), count + finite.size
    parts = [f"from {low:.6g} to {high:.6g}, mean {total * (flat.size / count):.6g}"] if count else []
    return "; ".join(parts + [f"{flat.size - count:,} NaN or infinite"] * (count < flat.size))


def _finite(values: Array) -> Array:
    numbers = values.astype(np.float64)
    return numbers[np.isfinite(numbers)]


def _scaled(values: Array) -> Array:
    """From 0 for the least finite value to 1 for the greatest. All others are NaN."""
    halves = values.astype(np.float64) / 2  # the span of whole doubles can overflow
    halves[~np.isfinite(halves)] = np.nan
    finite = _finite(halves)
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    scaled: Array = (halves - low) / (high - low) if high > low else halves * 0 + 0.5
    return scaled


def _table(names: Sequence[str], rows: Sequence[Sequence[object]] | Array, count: int) -> str:
    def cells(tag: str, values: Sequence[object] | Array) -> str:
        texts = (f"{value:.6g}" if isinstance(value, np.floating) else str(value) for value in values[:_COLUMNS])
        return "<tr>" + "".join(f"<{tag}>{escape(shortened(printable(text), 40))}</{tag}>" for text in texts) + "</tr>"

    body = "".join([cells("th", names) if names else "", *(cells("td", row) for row in rows)])
    more = f'<p class="soft">The first {len(rows)} of {count:,} rows</p>' if count > len(rows) else ""
    return f'<div class="scrolls"><table class="values">{body}</table></div>{more}'


def _curve(values: Array) -> str:
    """The least and greatest value of each stretch, so that no peak is lost."""
    starts = np.unique(np.linspace(0, len(values), _CURVE_POINTS, endpoint=False).astype(np.int64))
    bounds = _scaled(np.stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]))
    across = np.linspace(2, 254, len(starts))
    outline = [*zip(across, bounds[1], strict=True), *zip(across[::-1], bounds[0, ::-1], strict=True)]
    points = " ".join(f"{x:.1f},{136 - 132 * y:.1f}" for x, y in outline if not np.isnan(y))
    shape = f'<polygon points="{points}"/>'
    return f'<svg class="curve" viewBox="0 0 256 140" role="img" aria-label="The values">{shape}</svg>'


def _picture(plane: Array) -> str:
    encoded = base64.b64encode(small_png(plane)).decode()
    return f'<img alt="The values as a picture" src="data:image/png;base64,{encoded}">'


def small_png(plane: Array) -> bytes:
    """`plane` has two axes, or a third for its colours."""
    height, width = plane.shape[:2]
    shrink = max(1.0, max(height, width) / _SIDE)
    rows, columns = (
        np.linspace(0, size - 1, max(1, round(size / shrink))).round().astype(int) for size in (height, width)
    )
    small = plane[np.ix_(rows, columns)]
    if small.ndim == 3:
        colours = small[..., :3]
        return _png(colours if colours.dtype == np.uint8 else (np.nan_to_num(_scaled(colours)) * 255).astype(np.uint8))
    levels = np.nan_to_num(_scaled(small) * 254, nan=255).round().astype(np.uint8)
    return _png(levels, _palette(grey=small.dtype in (np.uint8, np.bool_)))


def _palette(grey: bool) -> bytes:
    """255 shades, and then magenta for what is not finite."""
    stops = np.array([[0, 0, 0], [255, 255, 255]]) if grey else _SHADES
    ramps = [np.interp(np.linspace(0, 1, 255), np.linspace(0, 1, len(stops)), channel) for channel in stops.T]
    return np.stack(ramps, axis=1).round().astype(np.uint8).tobytes() + bytes([255, 0, 255])


def _png(pixels: Array, palette: bytes = b"") -> bytes:
    height, width = pixels.shape[:2]
    lines = np.pad(pixels.reshape(height, -1), ((0, 0), (1, 0)))  # each starts with its filter: none
    chunks = [
        b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 3 if palette else 2, 0, 0, 0),
        *([b"PLTE" + palette] if palette else []),
        b"IDAT" + zlib.compress(lines.tobytes()),
        b"IEND",
    ]
    framed = (struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk)) for chunk in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)
