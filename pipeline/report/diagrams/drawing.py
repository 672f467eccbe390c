"""A diagram as an SVG picture, which follows the viewer's light or dark theme."""

from __future__ import annotations

import textwrap
from collections.abc import Collection, Iterator
from html import escape
from itertools import pairwise

from pipeline.report.diagrams.diagram import Arrow, Box, Diagram, boxes_in
from pipeline.report.diagrams.layout import DETAIL_LETTER, LINE, Layout, Point, Rectangle

_MARGIN, _COLUMN_HEADING, _NARROWEST = 16, 30, 420
_LETTER, _BOLD_LETTER = 6.6, 8.0  # in the headings, on average, in a wide font
_KEY = {"kernel": "kernel", "compute": "compute", "host": "host boundary", "helper": "other"}
_STYLE = """
.plan{--paper:#fff;--ink:#1c2330;--soft:#5a6577;--line:#7b8698;--stripe:#f4f6f9;--hot:#d6336c;--loop:#7a5bc7;
--kernel:#d6e6fb;--compute:#d5f0df;--host:#fde7c2;--helper:#e9ecf1;font:11px ui-monospace,Menlo,Consolas,monospace}
@media(prefers-color-scheme:dark){.plan{--paper:#161b24;--ink:#e6eaf0;--soft:#a3adbd;--line:#8490a3;--stripe:#1c222d;
--hot:#ff7aa6;--loop:#b59df0;--kernel:#23406b;--compute:#1e4a36;--host:#5c4318;--helper:#2c3442}}
.plan text{fill:var(--soft);white-space:pre}.plan .paper{fill:var(--paper)}.plan .stripe{fill:var(--stripe)}
.plan .title{fill:var(--ink);font-size:12px;font-weight:700}.plan .centred{text-anchor:middle}
.plan .prose{font:12px system-ui,sans-serif}.plan .prose.title{font-size:13px;font-weight:600}
.plan .box rect{stroke:var(--line);stroke-opacity:.6;fill:var(--helper)}.plan .kernel rect{fill:var(--kernel)}
.plan .compute rect{fill:var(--compute)}.plan .host rect{fill:var(--host)}
.plan .box.hot rect{stroke:var(--hot);stroke-opacity:1;stroke-width:2}
.plan .loop{fill:var(--loop);fill-opacity:.05;stroke:var(--loop)}
.plan .loop-title{fill:var(--loop);font-weight:700;paint-order:stroke;stroke:var(--paper);stroke-opacity:.7;
stroke-width:3}
.plan .arrow{fill:none;stroke:var(--line);stroke-width:1.3;marker-end:url(#head)}.plan #head{fill:var(--line)}
.plan .arrow:hover{stroke:var(--ink);stroke-width:2}.plan .order{stroke-dasharray:4 3}
.plan .carried{stroke:var(--loop);marker-end:url(#loop-head)}.plan #loop-head{fill:var(--loop)}
"""


def svg_text(diagram: Diagram, hot: Collection[int] = (), headed: bool = True) -> str:
    """Boxes with a `hot` step are outlined."""
    key, key_width = _key(diagram, bool(hot))
    layout = Layout(diagram, max(key_width, _NARROWEST))
    heading = [
        (line, "prose title" if text is diagram.title else "prose")
        for text in ((diagram.title, *diagram.captions) if headed else ())
        for line in textwrap.wrap(text, int(layout.width / (_BOLD_LETTER if text is diagram.title else _LETTER)))
    ]
    top = _MARGIN + 18 * len(heading) + _COLUMN_HEADING + 6 * headed
    width, height = layout.width + 2 * _MARGIN, top + layout.height + 3 * _MARGIN + 8
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" class="plan" role="img" width="{width:.0f}" height="{height:.0f}" '
        f'viewBox="0 0 {width:.0f} {height:.0f}" aria-label="{escape(diagram.captions[0])}">',
        f"<style>{_STYLE}</style>",
        f"<defs>{_arrow_head('head')}{_arrow_head('loop-head')}</defs>",
        _rectangle(Rectangle(0, 0, width, height), 'class="paper"'),
    ]
    for number, (text, style) in enumerate(heading):
        lines.append(_text(text, _MARGIN, _MARGIN + 10 + 18 * number, style))
    lines += [f'<g transform="translate({_MARGIN} {top})">', *_body(diagram, layout, set(hot)), "</g>"]
    lines += [f'<g transform="translate({_MARGIN} {height - _MARGIN - 12:.0f})">', *key, "</g>", "</svg>"]
    return "\n".join(lines)


def _body(diagram: Diagram, layout: Layout, hot: set[int]) -> Iterator[str]:
    for column, place in layout.columns.items():
        stripe = Rectangle(place.x - 6, -_COLUMN_HEADING, place.width + 12, place.height + _COLUMN_HEADING + 8)
        yield _rectangle(stripe, 'class="stripe" rx="8"')
        yield _text(diagram.columns[column], place.middle, -13, "centred title")
    for _, place in layout.frames:
        yield _rectangle(place, 'class="loop" rx="10"')
    for arrow, points in layout.routes.items():
        yield _arrow(arrow, points)
    for frame, place in layout.frames:
        yield _text(f"↻ {frame.title}", place.x + 10, place.y + 17, "loop-title")
    for box in boxes_in(diagram.items):
        yield _box(box, layout.boxes[box.id], not hot.isdisjoint(box.steps))


def _box(box: Box, place: Rectangle, is_hot: bool) -> str:
    y = place.y + (place.height - LINE * len(box.details)) / 2 + 4
    parts = [
        f'<g class="box {box.kind}{" hot" * is_hot}"><title>{escape(box.tip)}</title>',
        _rectangle(place, 'rx="1"' if box.kind == "host" else 'rx="7"'),
        _text(box.title, place.middle, y, "centred title"),
        *(_text(line, place.middle, y + LINE * number, "centred") for number, line in enumerate(box.details, 1)),
    ]
    return "".join(parts) + "</g>"


def _arrow(arrow: Arrow, points: list[Point]) -> str:
    path = [f"M{points[0][0]:.0f} {points[0][1]:.0f}"]
    for (x, y), (next_x, next_y) in pairwise(points):
        if x == next_x or y == next_y:
            path.append(f"L{next_x:.0f} {next_y:.0f}")
        else:
            # The last stretch is straight, so that the head points down.
            half, end = (y + next_y - 6) / 2, next_y - 6
            path.append(f"C{x:.0f} {half:.0f} {next_x:.0f} {half - 4:.0f} {next_x:.0f} {end:.0f}v6")
    style = " carried" if arrow.is_carried else "" if arrow.is_data else " order"
    return f'<path class="arrow{style}" d="{"".join(path)}"><title>{escape(arrow.tip)}</title></path>'


def _key(diagram: Diagram, has_hot: bool) -> tuple[list[str], float]:
    """What the colours and lines mean, and its width."""
    kinds = {box.kind for box in boxes_in(diagram.items)}
    swatches = [(f"box {kind}", text) for kind, text in _KEY.items() if kind in kinds]
    swatches += [("box hot", "critical path")] * has_hot
    arrows = [("arrow", "data")] * any(arrow.is_data for arrow in diagram.arrows)
    arrows += [("arrow order", "order only")] * any(not arrow.is_data for arrow in diagram.arrows)
    arrows += [("arrow carried", "next pass")] * any(arrow.is_carried for arrow in diagram.arrows)
    parts, x = [], 0.0
    for style, text in (*swatches, *arrows):
        if style.startswith("box"):
            parts.append(f'<g class="{style}">' + _rectangle(Rectangle(x + 6, 0, 14, 12), 'rx="3"') + "</g>")
        else:
            parts.append(f'<path class="{style}" d="M{x:.0f} 6h20"/>')
        parts.append(_text(text, x + 25, 10, "key"))
        x += 35 + len(text) * DETAIL_LETTER
    return parts, x


def _arrow_head(name: str) -> str:
    size = 'markerWidth="7" markerHeight="7" markerUnits="userSpaceOnUse"'
    return f'<marker id="{name}" {size} refX="7" refY="3.5" orient="auto"><path d="M0 0L7 3.5L0 7z"/></marker>'


def _rectangle(place: Rectangle, attributes: str) -> str:
    x, y, width, height = map(round, place)
    return f'<rect {attributes} x="{x}" y="{y}" width="{width}" height="{height}"/>'


def _text(text: str, x: float, y: float, style: str) -> str:
    return f'<text class="{style}" x="{x:.0f}" y="{y:.0f}">{escape(text)}</text>'
