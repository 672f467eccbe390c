"""A progress bar for a long run in a notebook. It watches from a thread, so the run pays nothing for it."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import Any, TypeAlias

Position: TypeAlias = Callable[[], tuple[str, int, int | None]]  # what is running, how many are done, and of how many

_PATIENCE_SECONDS = 1.0
_REFRESH_SECONDS = 0.2


@contextmanager
def progress_in_a_notebook(position: Position) -> Iterator[None]:
    ipython: Any = sys.modules.get("IPython")
    if ipython is None or not hasattr(ipython.get_ipython(), "kernel"):
        yield
        return
    ended = threading.Event()
    thread = threading.Thread(target=_show, args=(ipython.display.DisplayHandle(), position, ended), daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def _show(handle: Any, position: Position, ended: threading.Event) -> None:
    if ended.wait(_PATIENCE_SECONDS):
        return
    handle.display(_bar(*position()), raw=True)
    while not ended.wait(_REFRESH_SECONDS):
        handle.update(_bar(*position()), raw=True)
    handle.update({"text/plain": "", "text/html": ""}, raw=True)


def _bar(name: str, done: int, total: int | None) -> dict[str, str]:
    text = f"{name}: {done:,}" + (f" of {total:,}" if total else "")
    extent = f' value="{done}" max="{total}"' if total else ""
    return {"text/plain": text, "text/html": f"<progress{extent}></progress> {escape(text)}"}
