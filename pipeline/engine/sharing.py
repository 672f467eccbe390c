"""Several devices at one job. Each takes the next item or tile as it becomes free."""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Generator, Iterable
from typing import Any

from pipeline.engine.flow import ItemOutcome


def shared_among(
    devices: int,
    on_device: Callable[[int, Iterable[Any]], Iterable[ItemOutcome]],
    items: Iterable[Any],
    keep_going: bool = False,
) -> Generator[ItemOutcome, None, None]:
    """`on_device` is given a device's number and its share. With several, each has a thread."""
    if devices == 1:
        yield from on_device(0, items)
        return
    results: queue.SimpleQueue[ItemOutcome | BaseException | None] = queue.SimpleQueue()
    stopped, lock, supply = threading.Event(), threading.Lock(), iter(items)

    def take() -> Any:
        with lock:
            return None if stopped.is_set() else next(supply, None)

    def work(number: int) -> None:
        try:
            for done in on_device(number, iter(take, None)):
                if done.error and not keep_going:
                    stopped.set()
                results.put(done)
        except BaseException as error:
            results.put(error)
        results.put(None)

    threads = [threading.Thread(target=work, args=(number,)) for number in range(devices)]
    for thread in threads:
        thread.start()
    try:
        for _ in threads:
            for result in iter(results.get, None):
                if isinstance(result, BaseException):
                    raise result
                yield result
    finally:
        stopped.set()
        for thread in threads:
            thread.join()
