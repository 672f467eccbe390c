"""Warnings on their way to the user: plain text on the command line, and a `SpecWarning` in Python."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from itertools import takewhile
from traceback import walk_stack

from pipeline.diagnostics import SpecWarning

_listener: Callable[[str], None] | None = None


@contextmanager
def sent_to(listener: Callable[[str], None]) -> Iterator[None]:
    global _listener
    before, _listener = _listener, listener
    try:
        yield
    finally:
        _listener = before


def printed() -> AbstractContextManager[None]:
    return sent_to(lambda text: print(text, file=sys.stderr))


def notify(text: str) -> None:
    if _listener:
        _listener(text)
        return
    # Python shows the line that a warning is blamed on, and that should be the caller's.
    modules = (frame.f_globals.get("__name__", "") for frame, _ in walk_stack(sys._getframe()))
    ours = list(takewhile(lambda name: name.partition(".")[0] == "pipeline", modules))
    warnings.warn(SpecWarning(text), stacklevel=len(ours) + 1)
