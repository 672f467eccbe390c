"""The metadata of an OME-Zarr image, in versions 0.1 to 0.5."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pipeline.diagnostics import Problem
from pipeline.formats.base import DataPath
from pipeline.formats.calibration import SPACE, TIME_UNITS, UNCALIBRATED, UNITS, UNNAMED, Calibration, from_each_axis

FULL_SIZE = "0"
_KINDS = {"T": "time", "C": "channel"} | dict.fromkeys(SPACE, "space")
_PLACEMENT = "ngff"


def level_names(multiscales: Any) -> list[str]:
    """The largest comes first."""
    return [str(level["path"]) for level in multiscales[0]["datasets"]]


def level_calibration(multiscales: Any, name: str, ndim: int) -> Calibration:
    image = multiscales[0]
    level = image["datasets"][level_names(multiscales).index(name)]
    axes = [{"name": axis} if isinstance(axis, str) else axis for axis in image.get("axes") or "tczyx"]
    if len(axes) != ndim:
        return UNCALIBRATED
    scale, shift = [1.0] * ndim, [0.0] * ndim
    for step in (*level.get("coordinateTransformations", ()), *(image.get("coordinateTransformations") or ())):
        factors, offsets = step.get("scale", [1] * ndim), step.get("translation", [0] * ndim)
        scale = [size * factor for size, factor in zip(scale, factors, strict=True)]
        shift = [at * factor + offset for at, factor, offset in zip(shift, factors, offsets, strict=True)]
    units = [axis.get("unit") for axis in axes]
    # The format asks for a scale of 1 where there is none.
    is_scaled = any(size != 1 and not unit for size, unit in zip(scale, units, strict=True))
    sizes = [size if unit or is_scaled else None for size, unit in zip(scale, units, strict=True)]
    found = from_each_axis("".join(map(_letter, axes)), sizes, units)
    # An axis that was brought to another unit has its shift in the old one.
    is_placed = any(shift) and found.sizes(ndim) == tuple(scale)
    return replace(found, placement=(_PLACEMENT, *shift)) if is_placed else found


def _letter(axis: dict[str, Any]) -> str:
    name = str(axis.get("name")).upper()
    return name if name in _KINDS else {"time": "T", "channel": "C"}.get(str(axis.get("type")), UNNAMED)


def image_axes(path: DataPath, calibration: Calibration, ndim: int) -> str:
    axes = calibration.named_axes(ndim)
    in_space = axes.removeprefix("T").removeprefix("C")
    if len(in_space) not in (2, 3) or in_space.strip(SPACE):
        raise Problem(
            "output-format",
            f"{path} cannot have the axes {axes or 'of one value'}: OME-Zarr has T, then C, then 2 or 3 of Z, Y and X",
            "transpose the array and set axes, or write a plain .zarr",
        )
    return axes


def image_attributes(axes: str, calibration: Calibration, zarr_version: int, is_labels: bool) -> dict[str, Any]:
    units: dict[str, str | None] = dict.fromkeys(SPACE, UNITS[calibration.unit].word if calibration.unit else None)
    units["T"] = TIME_UNITS.get(calibration.time_unit or "")
    described = [
        {"name": letter.lower(), "type": _KINDS[letter]}
        | ({"unit": units[letter]} if size and units.get(letter) else {})
        for letter, size in zip(axes, calibration.spacing or [None] * len(axes), strict=True)
    ]
    steps: list[dict[str, Any]] = [{"type": "scale", "scale": list(calibration.sizes(len(axes)))}]
    if calibration.placement[:1] == (_PLACEMENT,):
        steps.append({"type": "translation", "translation": list(calibration.placement[1:])})
    image = {"name": "image", "axes": described, "datasets": [{"path": FULL_SIZE, "coordinateTransformations": steps}]}
    version = {"version": "0.4"} if zarr_version == 2 else {}
    own = {"multiscales": [image | version]} | ({"image-label": version} if is_labels else {})
    return own if zarr_version == 2 else {"ome": {"version": "0.5", **own}}


def with_labels_listed(attributes: dict[str, Any], name: str, zarr_version: int) -> dict[str, Any]:
    """The attributes of an image's group of labels. A viewer shows only those that they list."""
    own = attributes if zarr_version == 2 else attributes.get("ome", {"version": "0.5"})
    own = own | {"labels": list(dict.fromkeys([*own.get("labels", ()), name]))}
    return own if zarr_version == 2 else attributes | {"ome": own}
