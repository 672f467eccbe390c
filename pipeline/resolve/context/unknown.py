"""What cannot be worked out."""

from __future__ import annotations

from pipeline.dtypes import ElementType, Struct
from pipeline.expr.values import UNKNOWN
from pipeline.ir.usage import EVERYTHING
from pipeline.ir.views import View

UNKNOWN_TYPE = Struct("unknown", (), 1)


class Undetermined(Exception):
    """What is being checked hangs on an absent input or device, or on a mistake that is already reported."""


def vague_view(buffer: str, element: ElementType) -> View:
    """A view of a buffer whose shape is not known."""
    return View(buffer, element, (UNKNOWN,), (UNKNOWN,), UNKNOWN, (0, EVERYTHING))


def is_vague(view: View) -> bool:
    return view.offset is UNKNOWN
