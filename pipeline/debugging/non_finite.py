"""Tells whether a task made NaN or infinity, or only passed it on."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from pipeline.debugging.statistics import element_text, float_arrays, is_finite
from pipeline.debugging.stepping import Pause
from pipeline.support.dtypes import Array


class NonFiniteWatch:
    def __init__(self) -> None:
        self.from_the_start: dict[str, None] = {}  # buffers that were not finite before any task wrote them
        self._written: set[str] = set()
        self._reads_finite = True
        self._earlier: dict[tuple[str, str], Array] = {}  # where a buffer that is partly written was not finite

    def before(self, pause: Pause) -> None:
        task = pause.probe.task
        spoilt = [view.buffer for view, array in zip(task.reads, pause.read, strict=True) if not is_finite(array)]
        self.from_the_start |= {name: None for name in spoilt if name not in self._written}
        self._reads_finite = not spoilt and all(_is_finite(pause.variables.get(name)) for name in task.variables_read)
        kept = [name for name in task.written if name not in task.overwritten and self._reads_finite]
        self._earlier = {
            (name, path): ~np.isfinite(part) for name in kept for path, part in float_arrays(pause.arrays[name])
        }

    def after(self, pause: Pause) -> str | None:
        """What the task has made out of finite data, if anything."""
        self._written.update(pause.probe.task.written)
        return next(self._made(pause), None) if self._reads_finite else None

    def _made(self, pause: Pause) -> Iterator[str]:
        for name in pause.probe.task.written:
            for path, part in float_arrays(pause.arrays[name]):
                marks = ~np.isfinite(part) & ~self._earlier.get((name, path), np.False_)
                if count := np.count_nonzero(marks):
                    element, index = element_text(name, path, marks)
                    yield f"{element} is {part[index]!s}" + (f", the first of {count:,}" if count > 1 else "")
        for name in pause.probe.task.variables_computed:
            if not _is_finite(pause.variables[name]):
                yield f"{name} is {pause.variables[name]}"


def _is_finite(value: object) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_finite, value))
    return not isinstance(value, float) or math.isfinite(value)
