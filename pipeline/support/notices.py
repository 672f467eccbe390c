"""Warnings on their way to the user: plain text on the command line, and a `SpecWarning` in Python."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import takewhile
from traceback import walk_stack

from pipeline.diagnostics import SpecWarning

_are_printed = False


@contextmanager
def printed() -> Iterator[None]:
    global _are_printed
    before, _are_printed = _are_printed, True
    try:
        yield
    finally:
        _are_printed = before


def notify(text: str) -> None:
    if _are_printed:
        print(text, file=sys.stderr)
        return
    # Python shows the line that a warning is blamed on, and that should be the caller's.
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    ours = list(takewhile(lambda name: name.partition(".")[0] == "pipeline", modules))
    warnings.warn(SpecWarning(text), stacklevel=len(ours) + 1)
