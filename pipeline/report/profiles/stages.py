"""The stages of a batch or a tiled run as a trace, and as a page that shows which of them limits the rate."""

from __future__ import annotations

import html
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from typing import Any

import numpy as np

from pipeline.ir.batch import StageSpan, label
from pipeline.report.runs import seconds_text
from pipeline.report.wording import printable

_COLUMNS = 500  # of the timeline, however many items there are
_COLOURS = {"reading": "transfer", "computing": "kernel", "writing": "compute"}
_REMEDIES = {
    "reading": "Keep the inputs on a faster disk, or in a format that needs no decoding, such as .npy.",
    "computing": "Profile a run that is small enough to be one piece, or add devices with --device all or --workers.",
    "writing": "Write fewer or smaller outputs, to a faster disk, or in a format that needs no encoding.",
}


def stages_trace(spans: Sequence[StageSpan], stages: Mapping[str, float]) -> dict[str, Any]:
    """In Chrome's format, with a process for each stage and a track for each of its threads."""
    limit = max(stages, key=stages.__getitem__, default=None)
    processes = {stage: number for number, stage in enumerate(stages, 1)}
    threads = {thread: number for number, thread in enumerate(dict.fromkeys(span.thread for span in spans), 1)}
    start = min((span.start for span in spans), default=0)
    events: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "pid": number, "args": {"name": stage + " (the limit)" * (stage == limit)}}
        for stage, number in processes.items()
    ]
    events += [
        {
            "ph": "X",
            "name": printable(label(span.first)),
            "cat": span.stage,
            "pid": processes[span.stage],
            "tid": threads[span.thread],
            "ts": round((span.start - start) * 1e6),
            "dur": round(span.seconds * 1e6),
            "args": {"items": span.items},
        }
        for span in spans
    ]
    return {"traceEvents": events, "otherData": {"limited_by": limit, "seconds": dict(stages)}}


def stages_page(name: str, summary: str, spans: Sequence[StageSpan], stages: Mapping[str, float]) -> str:
    style = (resources.files("pipeline.report.profiles") / "page.css").read_text(encoding="utf-8")
    title = html.escape(printable(name))
    lines = "<br>".join(html.escape(printable(line)) for line in summary.splitlines())
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}: stages</title><style>{style}</style></head>
<body><main><header><h1>{title}</h1><p>{lines}</p></header>
{"".join(_sections(spans, stages)) if spans else "<section><p>No item ran.</p></section>"}
</main></body></html>
"""


def _sections(spans: Sequence[StageSpan], stages: Mapping[str, float]) -> Iterator[str]:
    limit = max(stages, key=stages.__getitem__)
    yield '<dl class="tiles">'
    for stage, seconds in stages.items():
        remark = '<dd class="hot">limits the rate</dd>' if stage == limit else '<dd class="soft">by itself</dd>'
        yield f'<div><dt>{stage}</dt><dd class="figure">{seconds_text(seconds)}</dd>{remark}</div>'
    advice = f"<strong>The slowest stage is {limit}.</strong> {_REMEDIES[limit]}"
    yield f"</dl><section><h2>Advice</h2><p>{advice}</p></section>"
    start, stop = min(span.start for span in spans), max(span.start + span.seconds for span in spans)
    yield '<section><h2>Timeline</h2><p class="soft">How many threads were at work on each stage.</p>'
    for stage in stages:
        busy = _threads_at_work([span for span in spans if span.stage == stage], start, stop)
        most = max(1, int(np.ceil(busy.max() - 1e-3)))
        points = " ".join(f"{x},{most - y:.3f} {x + 1},{most - y:.3f}" for x, y in enumerate(busy))
        yield (
            f'<p><i class="{_COLOURS[stage]}"></i>{stage}, up to {most}</p>'
            f'<svg class="curve" height="60" viewBox="0 0 {_COLUMNS} {most}" preserveAspectRatio="none">'
            f'<polygon points="0,{most} {points} {_COLUMNS},{most}" '
            f'style="fill: var(--{_COLOURS[stage]}); fill-opacity: 1; stroke: none"/></svg>'
        )
    yield f'<div class="times soft"><span>0</span><span>{seconds_text(stop - start)}</span></div></section>'


def _threads_at_work(spans: Sequence[StageSpan], start: float, stop: float) -> Any:
    """The mean over each column."""
    edges, width = np.linspace(0, max(stop - start, 1e-6), _COLUMNS + 1, retstep=True)
    begins, lengths = np.array([span.start - start for span in spans]), np.array([span.seconds for span in spans])
    return np.diff([np.clip(edge - begins, 0, lengths).sum() for edge in edges]) / width
