"""Add up any number of spans in bounded memory."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

from pipeline.ir.timeline import Activity, Span, StepTotal, Timeline, Track

MOST_SPANS = 20_000  # besides the first and the longest of each step
_BURST = 500  # spans are kept in unbroken stretches, so that each stretch shows the run's rhythm
_PERIODS = 1024
_OPEN_INTERVALS = 1 << 15


class Tally:
    """Spans may come in any order. Their times count from about the start of the run."""

    def __init__(self) -> None:
        self._steps: dict[int, _StepSum] = {}
        self._sample = _Sample()
        self._periods = _Periods()
        self._union = _Union()

    def add(self, span: Span) -> None:
        start, stop, step, track = span
        known = self._steps.get(step)
        if known is None:
            known = self._steps[step] = _StepSum(span, span, stop)
        known.add(span)
        self._sample.add(span)
        self._periods.add(track, start, stop)
        self._union.add(start, stop)

    def timeline(self) -> Timeline:
        # Host work is told of when it ends, so it can have started before the time that was taken for zero.
        zero = min([0.0, *(known.first.start for known in self._steps.values())])
        landmarks = [span for known in self._steps.values() for span in (known.first, known.longest)]
        kept = {id(span): span for span in (*self._sample.spans(), *landmarks)}
        return Timeline(
            tuple(sorted(Span(span.start - zero, span.stop - zero, span.step, span.track) for span in kept.values())),
            {step: known.total(zero) for step, known in sorted(self._steps.items())},
            self._periods.activity(zero),
            self._union.seconds(),
        )


@dataclass(slots=True)
class _StepSum:
    first: Span
    longest: Span
    last_stop: float
    spans: int = 0
    seconds: float = 0.0

    def add(self, span: Span) -> None:
        seconds = span.stop - span.start
        self.spans += 1
        self.seconds += seconds
        if seconds > self.longest.stop - self.longest.start:
            self.longest = span
        if span.start < self.first.start:
            self.first = span
        if span.stop > self.last_stop:
            self.last_stop = span.stop

    def total(self, zero: float) -> StepTotal:
        return StepTotal(self.spans, self.seconds, self.longest.seconds, self.first.start - zero, self.last_stop - zero)


class _Sample:
    """Evenly spaced bursts, and the last one. When there are too many, every other one goes."""

    def __init__(self) -> None:
        self._bursts: list[list[Span]] = []
        self._latest: list[Span] = []
        self._count = 0
        self._stride = 1

    def add(self, span: Span) -> None:
        if len(self._latest) == _BURST:
            if self._count % self._stride == 0:
                self._bursts.append(self._latest)
            if len(self._bursts) * _BURST >= MOST_SPANS:
                self._bursts, self._stride = self._bursts[::2], 2 * self._stride
            self._latest, self._count = [], self._count + 1
        self._latest.append(span)

    def spans(self) -> list[Span]:
        return [span for burst in (*self._bursts, self._latest) for span in burst]


class _Periods:
    """Each track's work in a fixed number of periods, which double in length as the run goes on."""

    def __init__(self) -> None:
        self._period = 1e-7
        self._work: defaultdict[Track, list[float]] = defaultdict(lambda: [0.0] * _PERIODS)
        self._end = 0.0

    def add(self, track: Track, start: float, stop: float) -> None:
        start, stop = max(start, 0.0), max(stop, 0.0)
        self._end = max(self._end, stop)
        while stop >= self._period * (_PERIODS - 1):
            self._double()
        work, period = self._work[track], self._period
        first, last = int(start / period), int(stop / period)
        if first == last:
            work[first] += stop - start
            return
        work[first] += (first + 1) * period - start
        for between in range(first + 1, last):
            work[between] += period
        work[last] += stop - last * period

    def _double(self) -> None:
        self._period *= 2
        for work in self._work.values():
            pairs = [early + late for early, late in zip(work[::2], work[1::2], strict=True)]
            work[:] = pairs + [0.0] * len(pairs)

    def activity(self, zero: float) -> Activity:
        used = int(self._end / self._period) + 1
        return Activity(-zero, self._period, {track: tuple(work[:used]) for track, work in sorted(self._work.items())})


class _Union:
    """The time that at least one interval covers. Old intervals are summed up and forgotten."""

    def __init__(self) -> None:
        self._open: list[tuple[float, float]] = []
        self._closed_from = self._closed_until = 0.0
        self._closed_seconds = 0.0

    def add(self, start: float, stop: float) -> None:
        if self._closed_seconds and start < self._closed_until:
            # It outlasted thousands of others, whose gaps are no longer known: take them as evenly spread.
            idle_share = max(0.0, 1 - self._closed_seconds / (self._closed_until - self._closed_from))
            among = min(stop, self._closed_until) - max(start, self._closed_from)
            before = min(stop, self._closed_from) - start
            self._closed_seconds += idle_share * max(0.0, among) + max(0.0, before)
            self._closed_from = min(start, self._closed_from)
            start, stop = self._closed_until, max(stop, self._closed_until)
        self._open.append((start, stop))
        if len(self._open) > _OPEN_INTERVALS:
            merged = _merged(self._open)
            old, self._open = merged[: -_OPEN_INTERVALS // 2], merged[-_OPEN_INTERVALS // 2 :]
            if old:
                self._closed_from = min(old[0][0], self._closed_from)
                self._closed_seconds += sum(stop - start for start, stop in old)
                self._closed_until = old[-1][1]

    def seconds(self) -> float:
        return self._closed_seconds + sum(stop - start for start, stop in _merged(self._open))


def _merged(intervals: list[tuple[float, float]]) -> list[tuple[float, float]]:
    merged: list[tuple[float, float]] = []
    for start, stop in sorted(intervals):
        if not merged or start > merged[-1][1]:
            merged.append((start, stop))
        elif stop > merged[-1][1]:
            merged[-1] = (merged[-1][0], stop)
    return merged
