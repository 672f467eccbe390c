"""A progress bar for a long run in a notebook."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from html import escape
from typing import Any, TypeAlias

from pipeline.support.progress import shown_if_slow

Position: TypeAlias = Callable[[], tuple[str, int, int | None]]  # what is running, how many are done, and of how many

_REFRESH_SECONDS = 0.2


def progress_in_a_notebook(position: Position) -> AbstractContextManager[None]:
    ipython: Any = sys.modules.get("IPython")
    if ipython is None or not hasattr(ipython.get_ipython(), "kernel"):
        return nullcontext()
    return shown_if_slow(partial(_show, ipython.display.DisplayHandle(), position))


def _show(handle: Any, position: Position, ended: threading.Event) -> None:
    handle.display(_bar(*position()), raw=True)
    while not ended.wait(_REFRESH_SECONDS):
        handle.update(_bar(*position()), raw=True)
    handle.update({"text/plain": "", "text/html": ""}, raw=True)


def _bar(name: str, done: int, total: int | None) -> dict[str, str]:
    text = f"{name}: {done:,}" + (f" of {total:,}" if total else "")
    extent = f' value="{done}" max="{total}"' if total else ""
    return {"text/plain": text, "text/html": f"<progress{extent}></progress> {escape(text)}"}
