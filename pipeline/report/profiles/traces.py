"""A timeline in Chrome's trace format, which Perfetto opens."""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from pipeline.ir.plan import Plan, task_names
from pipeline.ir.timeline import Span, Timeline, Track
from pipeline.report.profiles.figures import Figures, category

_VERSION = 1
_HOST = 1  # a process id; the devices follow
_ROWS = 1000  # thread ids for each track


def track_name(plan: Plan, track: Track) -> str:
    if track.kind == "thread":
        return f"host thread {track.number}" if track.number else "main thread"
    device = f" ({plan.lanes[track.number].device})" if len(plan.graph.targets) > 1 else ""
    return f"lane {track.number}{device}"


def rows_of(spans: Sequence[Span]) -> list[int]:
    """A row for each span, within its track. An out-of-order lane may run several commands at once."""
    running: defaultdict[Track, list[tuple[int, int]]] = defaultdict(list)
    free: defaultdict[Track, list[int]] = defaultdict(list)
    rows = []
    for span in spans:
        busy, idle = running[span.track], free[span.track]
        while busy and busy[0][0] <= _nanoseconds(span.start):
            heapq.heappush(idle, heapq.heappop(busy)[1])
        rows.append(heapq.heappop(idle) if idle else len(busy))
        heapq.heappush(busy, (_nanoseconds(span.stop), rows[-1]))
    return rows


def _nanoseconds(seconds: float) -> int:
    return round(seconds * 1e9)


def trace_json(figures: Figures) -> dict[str, Any]:
    """Viewers drop events that overlap on one thread, so such a lane gets further rows."""
    plan, timeline = figures.plan, figures.timeline
    processes = {device: _HOST + number for number, device in enumerate(plan.graph.targets, 1)}

    def process(track: Track) -> int:
        return _HOST if track.kind == "thread" else processes[plan.lanes[track.number].device]

    details = {
        number: {
            "task": row.step.operation.origin.name,
            "step": number,
            "does": figures.words.action(row.step.operation),
        }
        | ({"folded": task_names(row.step), "note": "--no-fold gives a time for each"} if row.is_folded_loop else {})
        for number, row in figures.steps.items()
    }
    threads: dict[tuple[int, int], str] = {}
    events = []
    for span, row in zip(timeline.spans, rows_of(timeline.spans), strict=True):
        pid = process(span.track)
        tid = (2 * span.track.number + (span.track.kind == "lane") + 1) * _ROWS + min(row, _ROWS - 1)
        threads[pid, tid] = track_name(plan, span.track) + (f", row {row + 1}" if row else "")
        start, stop, step = _nanoseconds(span.start), _nanoseconds(span.stop), figures.steps[span.step]
        events.append(
            {"name": step.label, "cat": category(step.step.operation), "ph": "X", "pid": pid, "tid": tid}
            | {"ts": start / 1e3, "dur": (stop - start) / 1e3, "args": details[span.step]}
        )
    names = {_HOST: "host"} | {pid: plan.graph.targets[device].name for device, pid in processes.items()}
    header = [{"name": "process_name", "ph": "M", "pid": pid, "args": {"name": name}} for pid, name in names.items()]
    for (pid, tid), name in sorted(threads.items()):
        header.append({"name": "thread_name", "ph": "M", "pid": pid, "tid": tid, "args": {"name": name}})
    for track in timeline.activity.seconds if timeline.is_sampled else ():
        events += _counter(timeline, track, f"{track_name(plan, track)} busy", process(track))
    about = {"version": _VERSION, "description": plan.source.description, "spans": timeline.span_count}
    return {"traceEvents": header + events, "displayTimeUnit": "ns", "otherData": about | {"kept": len(timeline.spans)}}


def _counter(timeline: Timeline, track: Track, name: str, pid: int) -> Iterator[dict[str, Any]]:
    """Between the stretches that a long run keeps, this still shows how busy a track was."""
    activity = timeline.activity
    for number, seconds in enumerate(activity.seconds[track]):
        moment = round((activity.start + number * activity.period) * 1e6, 3)
        yield {
            "name": name,
            "ph": "C",
            "pid": pid,
            "ts": moment,
            "args": {"%": round(100 * seconds / activity.period, 1)},
        }
