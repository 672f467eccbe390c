"""A diagram as Graphviz's dot and as Mermaid. A box's colour shows its lane."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

from pipeline.report.diagrams.diagram import HOST, Arrow, Box, Diagram, Frame

_HOST_COLOUR = "#fde7c2"
_LANE_COLOURS = ("#d6e6fb", "#d5f0df", "#e6dcf7", "#fadbe2", "#d2eff2", "#eef0c8", "#f3ddcf", "#e0e3e8")
_INK, _LINE = "#1c2330", "#6b7687"
_NOT_PLAIN = re.compile(r"[^\w .,+\-/()\[\]=→…]|(?<!\w)_|_(?!\w)")


def _colour(column: int) -> str:
    return _HOST_COLOUR if column == HOST else _LANE_COLOURS[column % len(_LANE_COLOURS)]


def dot_text(diagram: Diagram) -> str:
    heading = _dot_string(*filter(None, [diagram.title, *diagram.captions]))
    lines = [
        "digraph plan {",
        f'  graph [label={heading}, labelloc=t, fontname="Helvetica", fontsize=12, ranksep=0.35]',
        f'  node [shape=box, style="filled,rounded", color="{_LINE}", fontname="Helvetica", fontsize=11]',
        f'  edge [color="{_LINE}", fontname="Helvetica", fontsize=10, arrowsize=0.7]',
        *_dot_items(diagram.items, diagram, "  "),
        *map(_dot_arrow, diagram.arrows),
        "}",
    ]
    return "\n".join(lines)


def _dot_string(*lines: str) -> str:
    # Graphviz expands entities and backslash escapes even in a quoted string.
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in lines)
    return '"' + "\\n".join(escaped) + '"'


def _dot_items(items: Sequence[Box | Frame], diagram: Diagram, indent: str) -> Iterator[str]:
    for item in items:
        if isinstance(item, Frame):
            yield f"{indent}subgraph cluster_{item.id} {{"
            yield f'{indent}  graph [label={_dot_string(item.title)}, labeljust=l, style=rounded, color="{_LINE}"]'
            yield from _dot_items(item.items, diagram, indent + "  ")
            yield f"{indent}}}"
        else:
            label = _dot_string(item.title, *item.details, f"[{diagram.columns[item.column]}]")
            shape = ', style="filled", peripheries=2' if item.kind == "host" else ""
            yield f'{indent}s{item.id} [label={label}, fillcolor="{_colour(item.column)}"{shape}]'


def _dot_arrow(arrow: Arrow) -> str:
    attributes = [f"label={_dot_string(' ' + arrow.label)}"] if arrow.label else []
    if arrow.is_carried:
        attributes += ["style=dotted", "constraint=false"]
    elif not arrow.is_data:
        attributes.append("style=dashed")
    return f"  s{arrow.source} -> s{arrow.target}" + (f" [{', '.join(attributes)}]" if attributes else "")


def mermaid_text(diagram: Diagram) -> str:
    lines = ["flowchart TD", *(f"  %% {_mermaid_string(text)}" for text in (diagram.title, *diagram.captions) if text)]
    lines += _mermaid_items(diagram.items, diagram, "  ")
    for arrow in diagram.arrows:
        line = "-->" if arrow.is_data and not arrow.is_carried else "-.->"
        label = f'|"{_mermaid_string(arrow.label)}"|' if arrow.label else ""
        lines.append(f"  s{arrow.source} {line}{label} s{arrow.target}")
    for column in diagram.columns:
        lines.append(f"  classDef {_mermaid_class(column)} fill:{_colour(column)},stroke:{_LINE},color:{_INK}")
    return "\n".join(lines)


def _mermaid_string(text: str) -> str:
    """Mermaid reads HTML, Markdown, formulas and its own directives in a label, so all else becomes an entity."""
    escaped = _NOT_PLAIN.sub(lambda found: f"#{ord(found[0])};", text)
    # Its lexer also finds "direction TB" anywhere in a line.
    return escaped.replace("direction ", "direction#32;")


def _mermaid_class(column: int) -> str:
    return "host" if column == HOST else f"lane{column}"


def _mermaid_items(items: Sequence[Box | Frame], diagram: Diagram, indent: str) -> Iterator[str]:
    for item in items:
        if isinstance(item, Frame):
            yield f'{indent}subgraph loop{item.id}["{_mermaid_string(item.title)}"]'
            yield from _mermaid_items(item.items, diagram, indent + "  ")
            yield f"{indent}end"
        else:
            title, *others = map(_mermaid_string, (item.title, *item.details, f"[{diagram.columns[item.column]}]"))
            label = "<br>".join([f"<b>{title}</b>", *others])
            box = f'[["{label}"]]' if item.kind == "host" else f'("{label}")'
            yield f"{indent}s{item.id}{box}:::{_mermaid_class(item.column)}"
