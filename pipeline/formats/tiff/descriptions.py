"""What a TIFF file says of its axes: in OME's way, in ImageJ's, or beside tifffile's record of the shape."""

from __future__ import annotations

import json
import math
import re
from typing import Any
from xml.etree import ElementTree

import tifffile

from pipeline.diagnostics import Problem
from pipeline.formats.base import DataPath
from pipeline.formats.calibration import SPACE, UNCALIBRATED, UNITS, UNNAMED, Calibration, from_each_axis
from pipeline.support.dtypes import DType, Shape

_RANDOM_ID = re.compile(r'\s+UUID="[^"]*"')
_NO_UNIT = "reference frame"  # left out, OME's unit is the micrometre
_PER_CENTIMETRE = (1e-3, 4e9)  # what a resolution tag's fraction can hold


def read_calibration(file: tifffile.TiffFile, series: Any) -> Calibration:
    """Metadata that cannot be understood is passed over, since the pixels do not need it."""
    try:
        if series.kind == "ome":
            return _from_ome(file, series)
        if series.kind == "imagej":
            return _from_imagej(file.imagej_metadata or {}, series)
        if series.kind == "shaped":
            return Calibration.from_attributes(len(series.shape), json.loads(series.keyframe.shaped_description))
    except (ValueError, TypeError, LookupError, ArithmeticError, SyntaxError):
        pass
    return UNCALIBRATED


def _from_ome(file: tifffile.TiffFile, series: Any) -> Calibration:
    images = ElementTree.fromstring(file.ome_metadata or "").findall("{*}Image/{*}Pixels")
    if len(images) != len(file.series):
        return Calibration.of(len(series.shape), axes=series.axes)
    pixels = images[next(number for number, each in enumerate(file.series) if each is series)]
    keys = [_ome_key(letter) for letter in series.axes]
    units = [pixels.get(f"{key}Unit", "s" if key == "TimeIncrement" else "µm") for key in keys]
    return from_each_axis(series.axes, [pixels.get(key) for key in keys], units)


def _ome_key(letter: str) -> str:
    return "TimeIncrement" if letter == "T" else f"PhysicalSize{letter}"


def _from_imagej(described: dict[str, Any], series: Any) -> Calibration:
    unit, tags = described.get("unit"), series.keyframe.tags
    sizes = {"Z": described.get("spacing", 1 if unit else None), "T": described.get("finterval")}
    for letter in "YX":
        pixels, length = tags.valueof(f"{letter}Resolution", (1, 1))
        sizes[letter] = f"{length / pixels:.9g}" if unit or length != pixels else None
    units = {"T": described.get("tunit", "s")} | {each: described.get(f"{each.lower()}unit", unit) for each in SPACE}
    return from_each_axis(series.axes, list(map(sizes.get, series.axes)), list(map(units.get, series.axes)))


def is_colour(shape: Shape, calibration: Calibration) -> bool:
    """Whether the last axis is written as the samples of each pixel."""
    is_named_otherwise = calibration.axes[-1:] not in ("", "S", "C", UNNAMED) or any(calibration.spacing[-1:])
    is_named_so = calibration.axes[-1:] in ("S", "C")
    return len(shape) >= 3 and shape[-1] in (3, 4) and (is_named_so or not is_named_otherwise)


def plain_tags(shape: Shape, calibration: Calibration) -> dict[str, Any]:
    """tifffile's record of an array's shape, which it will not write itself for fewer than two axes."""
    description = json.dumps({"shape": shape} | calibration.attributes())
    return {"description": description, "metadata": None} | _resolution(shape, calibration)


def _resolution(shape: Shape, calibration: Calibration) -> dict[str, Any]:
    """The one place where every reader looks for the size of a pixel."""
    plane = slice(-3, -1) if is_colour(shape, calibration) else slice(-2, None)
    counts = [1 / size for size in calibration.in_unit("cm").spacing[plane] if size]
    is_plane = calibration.unit and len(counts) == 2 and not calibration.axes[plane].strip(SPACE + UNNAMED)
    if not (is_plane and _PER_CENTIMETRE[0] < min(counts) and max(counts) < _PER_CENTIMETRE[1]):
        return {}
    return {"resolution": (counts[1], counts[0]), "resolutionunit": "CENTIMETER"}


def ome_axes(path: DataPath, shape: Shape, calibration: Calibration) -> str:
    """A page's rows are Y and its columns X, so the axes in space are named by their places."""
    samples = "S" if is_colour(shape, calibration) else ""
    ndim = len(shape) - len(samples)
    named = calibration.taking(range(ndim)).named_axes(ndim)
    if ndim < 2 or named[-2:].strip(SPACE) or set(named) - set("TCZYX"):
        raise Problem(
            "output-format",
            f"{path} cannot have the axes {named + samples or 'of one value'}: OME-TIFF has T, C and Z, then Y and X",
            "transpose the array and set axes, or write a plain .tif",
        )
    return re.sub("[YX]", "Z", named[:-2]) + "YX" + samples


def ome_tags(path: DataPath, dtype: DType, shape: Shape, calibration: Calibration) -> dict[str, Any]:
    axes = ome_axes(path, shape, calibration)
    physical: dict[str, Any] = {}
    for letter, size in zip(axes, calibration.spacing, strict=False):
        if size and letter in SPACE:
            unit = UNITS[calibration.unit].symbol if calibration.unit else _NO_UNIT
            physical |= {_ome_key(letter): size, f"{_ome_key(letter)}Unit": unit}
        elif size and letter == "T":
            physical |= {"TimeIncrement": size, "TimeIncrementUnit": (calibration.time_unit or "s").replace("u", "µ")}
    height, width, samples = shape[-3:] if axes.endswith("S") else (*shape[-2:], 1)
    pages = math.prod(shape) // (height * width * samples)
    xml = tifffile.OmeXml(Creator="pipeline")
    xml.addimage(dtype, shape, (pages, 1, 1, height, width, samples), axes=axes, **physical)
    # Only a set of files needs an id, and with one the same array would give other bytes.
    description = _RANDOM_ID.sub("", xml.tostring(declaration=True)).encode("ascii", "xmlcharrefreplace")
    return {"description": description, "metadata": None} | _resolution(shape, calibration)
