"""Those who want to hear of each executor. The command line's guard does, to name the tasks of a crashed run."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

observers: list[Callable[[Any], object]] = []


def announce(executor: Any) -> None:
    for observe in observers:
        observe(executor)
