"""A run as one HTML page that needs nothing else. Its size is bounded, however long the run or large the plan."""

from __future__ import annotations

import base64
import hashlib
import html
import json
import math
from collections.abc import Iterator, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from pipeline._version import __version__
from pipeline.diagnostics import listing, size_text
from pipeline.ir.timeline import Span
from pipeline.report.diagnostics import short_path
from pipeline.report.diagrams.diagram import make_diagram
from pipeline.report.diagrams.drawing import svg_text
from pipeline.report.plans import decisions
from pipeline.report.profiles.advice import advice_for
from pipeline.report.profiles.figures import Figures, StepFigures, category
from pipeline.report.profiles.previews import preview_html
from pipeline.report.profiles.traces import rows_of, track_name
from pipeline.report.runs import RunRecord, counted, output_type, rate_text, seconds_text
from pipeline.report.wording import printable, shortened

_MOST_BOXES, _MOST_SPANS, _MOST_LABELS, _MOST_ROWS, _MOST_LINKS, _MOST_NOTES = 120, 30_000, 4000, 200, 12, 100
_OPEN_ROWS = 15
_PREVIEW_BYTES = 1_200_000
_CATEGORIES = {
    "kernel": "kernel",
    "compute": "compute",
    "transfer": "transfer",
    "read": "element read",
    "python": "python",
    "copy": "copy",
    "zero": "zero fill",
}


def page_html(figures: Figures, record: RunRecord) -> str:
    plan, folder = figures.plan, resources.files("pipeline.report.profiles")
    script, style = ((folder / name).read_text(encoding="utf-8") for name in ("page.js", "page.css"))
    # Even if some text were not escaped, the browser would run no other script and fetch nothing.
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'"
    name = _text(Path(plan.source.place.locate().file).name)
    devices = listing(dict.fromkeys(target.name for target in plan.graph.targets.values()))
    sections = {
        "Advice": _advice(figures),
        "Timeline": _timeline(figures),
        "Critical path": _critical_path(figures),
        "Time and bandwidth": _step_table(figures),
        "Memory": _memory(figures),
        "Outputs": _outputs(record),
        "Graph": _graph(figures),
        "Params and decisions": _settings(figures),
    }
    body = "\n".join(
        f'<section id="{title.split()[0].lower()}"><h2>{title}</h2>\n{content}</section>'
        for title, content in sections.items()
        if content
    )
    return f"""<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="generator" content="pipeline {__version__}">
<title>{name}: a run</title><style>{style}</style></head>
<body><main><header><h1>{name}</h1><p>{_text(plan.source.description, 2000)}</p>
<p class="soft">On {_text(devices)}. Recording makes each launch dearer;
<code>pipeline bench</code> times a run without it.</p>
</header>
<dl class="tiles">{"".join(_tiles(figures, record))}</dl>
{body}
</main><script>{script}</script></body></html>
"""


def _text(text: str, most: int = 300) -> str:
    return html.escape(shortened(printable(text), most))


def _tiles(figures: Figures, record: RunRecord) -> Iterator[str]:
    tiles = [
        ("Run", seconds_text(record.run_seconds), f"build {seconds_text(record.build_seconds)}"),
        ("Launches", f"{record.launches:,}", counted(record.to_device + record.to_host, "transfer")),
        ("Busy", f"{figures.busy_share:.0%}", "of the run"),
        ("Overlap", f"{figures.overlap:.2f}&times;", f"of {figures.possible_overlap:.2f}&times; possible"),
        ("Critical path", seconds_text(figures.critical_seconds), f"of {seconds_text(figures.work_seconds)} of work"),
        ("Device memory", size_text(figures.plan.device_bytes), f"in {counted(len(figures.plan.slots), 'piece')}"),
    ]
    for name, value, remark in tiles:
        yield f'<div><dt>{name}</dt><dd class="figure">{value}</dd><dd class="soft">{remark}</dd></div>'


def _advice(figures: Figures) -> str:
    items = [
        f"<li><strong>{_text(advice.finding, 600)}</strong> {_text(advice.remedy, 600)}</li>"
        for advice in advice_for(figures)
    ]
    return f"<ol>{''.join(items)}</ol>" if items else "<p>No one step, and no kind of waiting, stands out.</p>"


def _timeline(figures: Figures) -> str:
    timeline = figures.timeline
    if not timeline.spans:
        return "<p>Nothing ran.</p>"
    spans = list(timeline.spans[:: -(-len(timeline.spans) // _MOST_SPANS)])
    used = {category(row.step.operation) for row in figures.steps.values()}
    key = "".join(f'<span><i class="{kind}"></i>{name}</span>' for kind, name in _CATEGORIES.items() if kind in used)
    remark = ""
    if len(spans) < timeline.span_count:
        key += '<span><i class="omitted"></i>not kept</span><span><i class="activity"></i>share at work</span>'
        remark = (
            f'<p class="soft">Of {timeline.span_count:,} spans, {len(spans):,} are drawn, in stretches across the run. '
            "The grey bars, and every figure on this page, count all of them.</p>"
        )
    # Inside a script element only "<" has a meaning.
    data = json.dumps(_timeline_data(figures, spans), separators=(",", ":"), ensure_ascii=False)
    data = data.replace("<", "\\u003c")
    return f"""<div class="bar"><div class="key">{key}</div><div class="buttons">
<button id="closer">Zoom in</button> <button id="farther">Zoom out</button>
<button id="whole">Whole run</button></div></div>
<canvas id="tracks" tabindex="0" role="img" aria-label="The steps on each lane and host thread, over time"></canvas>
<p id="pointed" class="soft">Drag across a stretch to zoom in, and point at a span to see what it is.
The arrow keys move along.</p>{remark}
<noscript><p>The timeline needs JavaScript.</p></noscript>
<script id="spans" type="application/json">{data}</script>"""


def _timeline_data(figures: Figures, spans: list[Span]) -> dict[str, Any]:
    """Times are in microseconds."""
    activity, critical = figures.timeline.activity, set(figures.critical_path)
    tracks = {track: number for number, track in enumerate(activity.seconds)}
    named = {row.step.number for row in figures.longest_first()[:_MOST_LABELS]}
    is_sample = len(spans) < figures.timeline.span_count
    steps = {}
    for number in {span.step for span in spans}:
        row = figures.steps[number]
        label = shortened(printable(row.label), 48) if number in named else ""
        steps[number] = [label, category(row.step.operation), int(number in critical)]
    return {
        "end": figures.seconds * 1e6,
        "tracks": [shortened(printable(track_name(figures.plan, track)), 18) for track in tracks],
        "steps": steps,
        "spans": [
            [round(span.start * 1e6, 2), round(span.seconds * 1e6, 2), span.step, tracks[span.track], row]
            for span, row in zip(spans, rows_of(spans), strict=True)
        ],
        "activity": {
            "start": activity.start * 1e6,
            "period": activity.period * 1e6,
            "shares": [
                [math.ceil(100 * min(1, seconds / activity.period)) / 100 for seconds in work] if is_sample else []
                for work in activity.seconds.values()
            ],
        },
    }


def _critical_path(figures: Figures) -> str:
    path = [figures.steps[number] for number in figures.critical_path]
    if not figures.critical_seconds:
        return ""
    longest = {row.step.number for row in sorted(path, key=lambda row: -row.total.seconds)[:_MOST_LINKS]}
    links = [
        f'<li><i class="{category(row.step.operation)}"></i>{_text(row.label, 60)} '
        f'<span class="soft">{seconds_text(row.total.seconds)}</span></li>'
        for row in path
        if row.step.number in longest
    ]
    shown = f" These are the {len(links)} longest." if len(links) < len(path) else ""
    return (
        f"<p>The longest chain of steps that follow each other has {counted(len(path), 'step')}, and takes "
        f"{seconds_text(figures.critical_seconds)}. More overlap cannot shorten it; faster steps can.{shown}</p>"
        f'<ol class="chain">{"".join(links)}</ol>'
    )


def _step_table(figures: Figures) -> str:
    rows, critical = figures.longest_first(), set(figures.critical_path)
    if not rows:
        return ""
    titles = ("Step", "Runs", "Total", "Share of the work", "Mean", "Longest", "Bytes a run", "Bandwidth")
    head = "<thead><tr>" + "".join(f"<th>{title}</th>" for title in titles) + "</tr></thead>"
    lines = [_step_row(figures, row, row.step.number in critical) for row in rows[:_MOST_ROWS]]

    def table(some: list[str]) -> str:
        return f'<div class="scrolls"><table class="steps">{head}<tbody>{"".join(some)}</tbody></table></div>'

    parts = [table(lines[:_OPEN_ROWS])]
    if more := lines[_OPEN_ROWS:]:
        parts.append(f"<details><summary>The next {counted(len(more), 'step')}</summary>{table(more)}</details>")
    if rest := rows[_MOST_ROWS:]:
        seconds = seconds_text(sum(row.total.seconds for row in rest))
        parts.append(f"<p>The other {counted(len(rest), 'step')} took {seconds} in all.</p>")
    if any(row.is_folded_loop for row in rows):
        parts.append(
            "<p>A folded loop is one kernel, and each of its runs is a launch of many passes. "
            "<code>--no-fold</code> gives a time for each of its tasks.</p>"
        )
    parts.append(
        '<p class="soft"><span class="hot">●</span> is on the critical path. Bytes are the sizes of the buffers and '
        "views that a step is given; a kernel may touch fewer, or some of them many times.</p>"
    )
    return "".join(parts)


def _step_row(figures: Figures, row: StepFigures, is_critical: bool) -> str:
    total, operation = row.total, row.step.operation
    share = total.seconds / figures.work_seconds if figures.work_seconds else 0.0
    mark = ' <span class="hot">●</span>' * is_critical
    cells = [
        f"{_text(row.label, 80)}{mark}<small>{_text(figures.words.action(operation), 120)}</small>",
        f"{row.runs:,}",
        seconds_text(total.seconds),
        f'<span class="share"><i class="{category(operation)}" style="width:{share:.1%}"></i></span>{share:.1%}',
        seconds_text(total.seconds / row.runs),
        seconds_text(total.longest),
        size_text(row.nbytes) if row.nbytes else "",
        rate_text(row.bytes_a_second) if row.bytes_a_second else "",
    ]
    return "<tr>" + "".join(f"<td>{cell}</td>" for cell in cells) + "</tr>"


def _graph(figures: Figures) -> str:
    def time_of(steps: Sequence[int]) -> str:
        ran = [figures.steps[number].total.seconds for number in steps if number in figures.steps]
        return seconds_text(sum(ran)) if ran else ""

    diagram = make_diagram(figures.plan, _MOST_BOXES, time_of)
    folded = [number for number, loop in figures.plan.folded_steps().items() if loop.number in figures.critical_path]
    critical = sorted({*figures.critical_path, *folded} - figures.plan.folds.keys())
    captions = "".join(f'<p class="soft">{_text(caption)}.</p>' for caption in diagram.captions)
    return f'{captions}<div class="scrolls graph">{svg_text(diagram, critical, headed=False)}</div>'


def _memory(figures: Figures) -> str:
    allocated = figures.plan.device_bytes
    if not allocated or not figures.seconds:
        return ""
    used = figures.memory_in_use()
    outline = "".join(f"V{100 - 100 * nbytes / allocated:.1f}h1" for nbytes in used)
    return (
        f"<p>{size_text(allocated)} is allocated for the whole run. The area shows the buffers that are between their "
        f"first and last use: {size_text(int(used.max()))} at the most.</p>"
        f'<div class="chart"><div class="scale"><span>{size_text(allocated)}</span><span>0</span></div>'
        f'<svg viewBox="0 0 {len(used)} 100" preserveAspectRatio="none" role="img" aria-label="Memory over time">'
        f'<path d="M0 100{outline}V100z"/></svg><div></div>'
        f'<div class="times"><span>0</span><span>{seconds_text(figures.seconds / 2)}</span>'
        f"<span>{seconds_text(figures.seconds)}</span></div></div>"
    )


def _outputs(record: RunRecord) -> str:
    outputs, cards, room = record.plan.source.outputs, [], _PREVIEW_BYTES
    for name, output in outputs.items():
        where = f"<br>{_text(short_path(str(output.path)), 120)}" if output.path else ""
        caption = (
            f'<strong>{_text(name, 80)}</strong> <span class="soft">{_text(output_type(record, name))}{where}</span>'
        )
        card = (
            f"<figure><figcaption>{caption}</figcaption>{preview_html(record.outputs[name], output.columns)}</figure>"
        )
        room -= len(card.encode())
        if room < 0:
            break
        cards.append(card)
    others = list(outputs)[len(cards) :]
    remark = f'<p class="soft">There is no room to show {_text(listing(others))}.</p>' if others else ""
    return f'<div class="cards">{"".join(cards)}</div>{remark}' if outputs else ""


def _settings(figures: Figures) -> str:
    words, params = figures.words, figures.plan.source.params
    values = listing((f"{name} = {shortened(words.value(value), 60)}" for name, value in params.items()), 60)
    notes = decisions(figures.plan, words)
    items = [f"<li>{_text(note)}</li>" for note in notes[:_MOST_NOTES]]
    if len(notes) > len(items):
        items.append(f"<li>and {len(notes) - len(items):,} more, which <code>pipeline plan</code> lists</li>")
    return (f"<p><code>{_text(values, 5000)}</code></p>" if params else "") + (
        f"<ul>{''.join(items)}</ul>" if items else ""
    )
