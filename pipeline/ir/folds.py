"""A folded loop: one kernel that runs many passes, and what the host exchanges with it.

The kernel's first argument is the *exchange*, a buffer of 64-bit words: the counters of its work-groups, then the
words that it saves when it stops, then a table with a value for each column and pass.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from pipeline.expr.values import Kind, Value
from pipeline.ir.geometry import Piece
from pipeline.ir.operations import Launch

LARGEST_INTEGER = 1 << 61  # on the device; a sum of two still fits a long
LARGEST_INDEX = (1 << 31) - 1

COUNTER_WORDS = 48
TIMED_OUT_WORD = COUNTER_WORDS - 1
# The names of the kernel's state. Each is a host variable too, from which the kernel's argument is set.
STOP, BUDGET, VALID, RESUME = "$fold stop", "$fold budget", "$fold valid", "$fold resume"
TABLE_START, TABLE_STOP, TABLE_WORD = "$fold table start", "$fold table stop", "$fold table word"
PATIENCE = "$fold patience"


class Stop(IntEnum):
    """Why the kernel stopped. It saves `4 * place + reason`, where a place counts steps from the loop's own."""

    ENDED = 0
    PAUSED = 1  # before a pass of the loop at that place, as its budget or its table is used up
    BEFORE_PASS = 2  # the host must go on from there
    BEFORE_STEP = 3  # the host must go on from the step at that place


class LoopState(NamedTuple):
    """The names of where a loop stands. `position` counts the passes that have ended."""

    position: str
    passes: str
    start: str
    step: str
    every: str

    @staticmethod
    def at(place: int) -> LoopState:
        return LoopState(*(f"$fold {part} {place}" for part in LoopState._fields))


class HostValue(NamedTuple):
    """A number that the host works out for the kernel, and holds under `name`."""

    name: str
    value: Value
    kind: Kind


@dataclass(frozen=True, eq=False)
class Fold:
    launch: Launch
    group_size: int
    groups: int  # several wait for each other between steps
    saved: tuple[str, ...]  # what each word of the saved state is
    constants: tuple[HostValue, ...]  # the same on every pass
    columns: tuple[HostValue, ...]  # of the table; they depend on the outermost index alone
    variables: tuple[HostValue, ...]  # that the loop sets. A bit of VALID says whether the device holds each
    swapped: Mapping[str, int]  # a saved word for each slot that is swapped: whose memory the slot now has
    assumed: Mapping[int, Piece]  # by step, the sizes that only the kernel's own build can confirm
    may_be_slower: bool  # than launches from the host, so its pace is watched

    @property
    def table_word(self) -> int:
        return COUNTER_WORDS + len(self.saved)
