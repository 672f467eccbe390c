"""The tasks of `std:opening`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.morphology.parts.grey import add_passes


def build(step: StepBuilder) -> None:
    add_passes(step, ("erode", "src", "eroded"), ("dilate", "eroded", "dst"))
