"""Shows the progress of long work from a thread, so that the work pays nothing for it."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_PATIENCE_SECONDS = 1.0


@contextmanager
def shown_if_slow(show: Callable[[threading.Event], None]) -> Iterator[None]:
    """`show` is called if the block lasts, and must return once its event is set."""
    ended = threading.Event()

    def watch() -> None:
        if not ended.wait(_PATIENCE_SECONDS):
            show(ended)

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
