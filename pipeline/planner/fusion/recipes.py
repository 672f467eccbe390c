"""What is decided for some neighbouring stages, in a form that names no buffer and can be cached."""

from __future__ import annotations

from typing import NamedTuple, TypeAlias

from pipeline.ir import operations as op
from pipeline.ir.kernels import Access

KERNEL = "fused"


class Passed(NamedTuple):
    """A stage's argument, as it is."""

    stage: int
    argument: int


class BufferSource(NamedTuple):
    """The buffer that these arguments share."""

    places: tuple[tuple[int, int], ...]
    access: Access


Source: TypeAlias = Passed | BufferSource | op.ByValue


class Recipe(NamedTuple):
    text: str
    options: tuple[str, ...]
    sources: tuple[Source, ...]
    range: op.Range
    recomputes: bool


class FusedRun(NamedTuple):
    """The first `count` stages become one kernel, unless that is 1. `reason` says why the next is left out."""

    count: int  # type: ignore[assignment]
    recipe: Recipe | None
    reason: str | None
