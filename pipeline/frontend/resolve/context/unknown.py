"""`UNKNOWN` is the one spelling of a value, type or shape that cannot be worked out.

Code that cannot go on without one calls `known`, and the nearest `findings.attempt` then gives `UNKNOWN` in its turn.
"""

from __future__ import annotations

from typing import TypeVar

from pipeline.expr.values import UNKNOWN
from pipeline.ir.usage import EVERYTHING
from pipeline.ir.views import View
from pipeline.support.dtypes import ElementType

T = TypeVar("T")


class Undetermined(Exception):
    """Gives up work that hangs on something `UNKNOWN`. There is nothing more to report."""


def known(value: T) -> T:
    if value is UNKNOWN:
        raise Undetermined
    return value


def unknown_view(buffer: str, element: ElementType) -> View:
    """A view of some part of a buffer: its sizes are all `UNKNOWN`, and its element may be."""
    return View(buffer, element, (UNKNOWN,), (UNKNOWN,), UNKNOWN, (0, EVERYTHING))
