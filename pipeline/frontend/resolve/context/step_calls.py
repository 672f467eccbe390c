"""A library step that a function of an array statement uses. Statements lie below tasks, so they ask through this."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pipeline.expr.values import Value
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.views import View


@dataclass(frozen=True)
class StepCall:
    step: str  # a step's name, or the path of a part within the library, with no extension
    inputs: Mapping[str, View]  # each is contiguous, starts its buffer, and has a fixed shape
    params: Mapping[str, Value]
    outputs: tuple[str, ...]
    origin: op.Origin
    place: SpecPlace


class LoweredStep(NamedTuple):
    operations: list[op.Operation]
    outputs: list[View]
