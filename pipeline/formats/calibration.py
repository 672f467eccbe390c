"""What an array's axes mean in the world: the size of an element, its unit, and each axis's letter."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from pipeline.support.dtypes import Shape

SPACE = "ZYX"
UNNAMED = "Q"
AXIS_LETTERS = "TCZYXS" + UNNAMED  # time, channel, space, and the samples of a colour


class LengthUnit(NamedTuple):
    power: int  # of ten, in metres
    word: str  # as OME-Zarr spells it
    symbol: str  # as OME-TIFF does


UNITS = {
    "pm": LengthUnit(-12, "picometer", "pm"),
    "angstrom": LengthUnit(-10, "angstrom", "Å"),
    "nm": LengthUnit(-9, "nanometer", "nm"),
    "um": LengthUnit(-6, "micrometer", "µm"),
    "mm": LengthUnit(-3, "millimeter", "mm"),
    "cm": LengthUnit(-2, "centimeter", "cm"),
    "m": LengthUnit(0, "meter", "m"),
    "km": LengthUnit(3, "kilometer", "km"),
}
TIME_UNITS = {"ns": "nanosecond", "us": "microsecond", "ms": "millisecond", "s": "second", "min": "minute", "h": "hour"}
_SPELLINGS = {"micron": "um", "microns": "um", "μm": "um", "\\u00B5m": "um", "A": "angstrom", "\u212b": "angstrom"} | {
    spelling: name
    for name, unit in UNITS.items()
    for spelling in (name, unit.word, unit.word.replace("meter", "metre"), unit.symbol)
}
_TIME_SPELLINGS = {"µs": "us", "usec": "us", "msec": "ms", "sec": "s"} | {
    spelling: name for name, word in TIME_UNITS.items() for spelling in (name, word)
}


@dataclass(frozen=True, slots=True)
class Calibration:
    """`spacing` and `axes` are empty, or have an item for each axis. None and UNNAMED stand for what is not known."""

    spacing: tuple[float | None, ...] = ()
    unit: str | None = None  # of the axes in space
    axes: str = ""
    time_unit: str | None = None
    # Where the array lies in the world, in the numbers of the format that is named first. Only that format reads them.
    placement: tuple[Any, ...] = ()

    def __bool__(self) -> bool:
        return bool(self.spacing or self.unit or self.axes or self.placement)

    @classmethod
    def of(cls, ndim: int, spacing: Any = (), unit: Any = None, axes: Any = "", time_unit: Any = None) -> Calibration:
        """From a file's metadata. What makes no sense there is left out."""
        sizes = tuple(map(positive, spacing)) if isinstance(spacing, list | tuple) and len(spacing) == ndim else ()
        text = axes.upper() if isinstance(axes, str) and len(axes) == ndim else ""
        letters = "".join(each if each in AXIS_LETTERS and text.count(each) == 1 else UNNAMED for each in text)
        letters = letters if letters.strip(UNNAMED) else ""
        if not any(sizes):
            return cls(axes=letters)
        return cls(sizes, length_unit(unit), letters, _TIME_SPELLINGS.get(str(time_unit)) if "T" in letters else None)

    @classmethod
    def from_attributes(cls, ndim: int, attributes: Mapping[str, Any]) -> Calibration:
        return cls.of(ndim, *map(attributes.get, ("spacing", "unit", "axes", "time_unit")))

    def attributes(self) -> dict[str, Any]:
        """For formats that hold any named values. A spacing that is not known is 0."""
        spacing = [size or 0.0 for size in self.spacing]
        named = {"spacing": spacing, "unit": self.unit, "axes": self.axes, "time_unit": self.time_unit}
        return {name: value for name, value in named.items() if value}

    def sizes(self, ndim: int) -> tuple[float, ...]:
        return tuple(size or 1.0 for size in self.spacing) or (1.0,) * ndim

    def taking(self, axes: Sequence[int | None]) -> Calibration:
        """For an array made of these axes. None is a new one."""
        spacing = [None if axis is None else self.spacing[axis] for axis in axes] if self.spacing else []
        letters = "".join(UNNAMED if axis is None else self.axes[axis] for axis in axes) if self.axes else ""
        return Calibration.of(len(axes), spacing, self.unit, letters, self.time_unit)

    def without(self, axis: int, ndim: int) -> Calibration:
        return self.taking([other for other in range(ndim) if other != axis])

    def with_axis(self, axis: int, ndim: int, size: float | None = None, letter: str = UNNAMED) -> Calibration:
        """`ndim` counts the axes before."""
        spacing, letters = list(self.spacing or [None] * ndim), list(self.axes or UNNAMED * ndim)
        spacing.insert(axis, size)
        letters.insert(axis, letter)
        return Calibration.of(ndim + 1, spacing, self.unit, "".join(letters), self.time_unit)

    def reshaped(self, old: Shape, new: Shape) -> Calibration:
        """Only axes of length 1 may come and go."""
        if old == new or not self:
            return self
        if [size for size in old if size != 1] != [size for size in new if size != 1]:
            return UNCALIBRATED
        longer = (axis for axis, size in enumerate(old) if size != 1)
        return self.taking([None if size == 1 else next(longer) for size in new])

    def in_unit(self, unit: str) -> Calibration:
        """Sizes that have no unit stay as they are."""
        if self.unit in (None, unit):
            return self
        letters = self.axes or UNNAMED * len(self.spacing)
        spacing = tuple(
            converted(size, self.unit, unit) if letter in SPACE + UNNAMED else size
            for size, letter in zip(self.spacing, letters, strict=False)
        )
        return replace(self, spacing=spacing, unit=unit)

    def named_axes(self, ndim: int) -> str:
        """A letter for each axis. From the last on, those that have none get the first of XYZCT that is free."""
        free = (letter for letter in "XYZCT" if letter not in self.axes)
        letters = [next(free, UNNAMED) if each == UNNAMED else each for each in reversed(self.axes or UNNAMED * ndim)]
        return "".join(reversed(letters))


UNCALIBRATED = Calibration()


def length_unit(spelling: Any) -> str | None:
    return _SPELLINGS.get(spelling) if isinstance(spelling, str) else None


def positive(size: Any) -> float | None:
    try:
        return float(size) if 0 < float(size) < math.inf else None
    except (TypeError, ValueError, OverflowError):
        return None


def converted(size: float | None, unit: str | None, wanted: str | None) -> float | None:
    if size is None or unit is None or wanted is None or unit == wanted:
        return size
    return float(f"{size * 10.0 ** (UNITS[unit].power - UNITS[wanted].power):.15g}")


def from_each_axis(axes: str, sizes: Sequence[Any], units: Sequence[Any]) -> Calibration:
    """For formats that give each axis a unit. Sizes in space are brought to that of the last."""
    lengths = [length_unit(unit) if letter in SPACE else None for letter, unit in zip(axes, units, strict=True)]
    known = list(map(positive, sizes))
    unit = next((each for each, size in zip(lengths[::-1], known[::-1], strict=True) if each and size), None)
    spacing = [
        None if unit and letter in SPACE and not own else converted(size, own, unit)
        for letter, size, own in zip(axes, known, lengths, strict=True)
    ]
    return Calibration.of(len(axes), spacing, unit, axes, units[axes.index("T")] if "T" in axes else None)


def agreed(calibrations: Sequence[Calibration]) -> Calibration:
    """What arrays of one shape have in common. One that says nothing contradicts none."""
    measured = [each for each in calibrations if each.spacing]
    axes, placements = ({getattr(each, key) for each in calibrations} - {"", ()} for key in ("axes", "placement"))
    is_one_size = all(_same_sizes(measured[0], other) for other in measured[1:])
    common = measured[0] if measured and is_one_size else UNCALIBRATED
    return replace(
        common,
        axes=axes.pop() if len(axes) == 1 else "",
        placement=placements.pop() if len(placements) == 1 and is_one_size else (),
    )


def _same_sizes(first: Calibration, second: Calibration) -> bool:
    second = second.in_unit(first.unit) if first.unit else second
    pairs = zip(first.spacing, second.spacing, strict=True)
    # Some formats keep sizes as float32.
    is_close = all(math.isclose(one or 1, other or 1, rel_tol=1e-5) for one, other in pairs)
    return is_close and (first.unit, first.time_unit) == (second.unit, second.time_unit)
