"""The tasks of `argsort`."""

from __future__ import annotations

from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.std.ordering.sort import add_sort


def build(step: StepBuilder) -> None:
    add_sort(step, gives_places=True, folder="../")
