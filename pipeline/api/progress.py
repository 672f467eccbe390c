"""A progress bar for a long run in a notebook."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import timedelta
from functools import partial
from html import escape
from typing import Any, TypeAlias

from pipeline.support.progress import shown_if_slow

Position: TypeAlias = Callable[[], tuple[str, int, int | None]]  # what is running, how many are done, and of how many

_REFRESH_SECONDS = 0.2
_LONGEST_FORECAST = 1e8  # seconds


def progress_in_a_notebook(position: Position) -> AbstractContextManager[None]:
    ipython: Any = sys.modules.get("IPython")
    if ipython is None or not hasattr(ipython.get_ipython(), "kernel"):
        return nullcontext()
    return shown_if_slow(partial(_show, ipython.display.DisplayHandle(), position))


def _show(handle: Any, position: Position, ended: threading.Event) -> None:
    first, since = position(), time.monotonic()
    handle.display(_bar(*first), raw=True)
    while not ended.wait(_REFRESH_SECONDS):
        name, done, total = now = position()
        if name != first[0] or done < first[1]:
            first, since = now, time.monotonic()
        is_moving = total is not None and done > first[1]
        left = (time.monotonic() - since) * ((total or 0) - done) / (done - first[1]) if is_moving else None
        handle.update(_bar(name, done, total, left), raw=True)
    handle.update({"text/plain": "", "text/html": ""}, raw=True)


def _bar(name: str, done: int, total: int | None, seconds_left: float | None = None) -> dict[str, str]:
    text = f"{name}: {done:,}" + (f" of {total:,}" if total else "")
    if seconds_left is not None and seconds_left < _LONGEST_FORECAST:
        text += f", {timedelta(seconds=round(seconds_left))} left"
    extent = f' value="{done}" max="{total}"' if total else ""
    return {"text/plain": text, "text/html": f"<progress{extent}></progress> {escape(text)}"}
