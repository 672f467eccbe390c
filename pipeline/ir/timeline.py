"""What a watched run did, and when. Times are in seconds from its first submission, on the host's clock."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple


class Track(NamedTuple):
    """A lane, or a host thread. Thread 0 is the one that submits the steps."""

    kind: Literal["lane", "thread"]
    number: int


class Span(NamedTuple):
    """One command on a lane, or one piece of work on a host thread."""

    start: float
    stop: float
    step: int
    track: Track

    @property
    def seconds(self) -> float:
        return self.stop - self.start


@dataclass(frozen=True, slots=True)
class StepTotal:
    """All the spans of one step. A launch that is split into a body and a tail makes two."""

    spans: int
    seconds: float
    longest: float
    first_start: float
    last_stop: float


@dataclass(frozen=True, slots=True)
class Activity:
    """How busy each track was, in equal periods that cover the run."""

    start: float
    period: float
    seconds: Mapping[Track, tuple[float, ...]]  # of work in each period


@dataclass(frozen=True, slots=True)
class Timeline:
    """Only `spans` is a sample, and only in a long run. All else counts every span."""

    spans: tuple[Span, ...]  # in the order of their starts
    totals: Mapping[int, StepTotal]  # by step number; a step that did nothing is left out
    activity: Activity
    busy_seconds: float  # during which at least one track was at work

    @property
    def seconds(self) -> float:
        return max((total.last_stop for total in self.totals.values()), default=0.0)

    @property
    def work_seconds(self) -> float:
        return sum(total.seconds for total in self.totals.values())

    @property
    def span_count(self) -> int:
        return sum(total.spans for total in self.totals.values())

    @property
    def is_sampled(self) -> bool:
        return len(self.spans) < self.span_count
