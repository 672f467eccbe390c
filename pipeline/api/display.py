"""What a pipeline and its plan look like at a prompt, and in a notebook."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from html import escape
from typing import Any

from pipeline.frontend.resolve.buffers.layouts import has_input
from pipeline.frontend.resolve.buffers.results import has_output
from pipeline.frontend.spec.models import Spec
from pipeline.ir.graph import Graph
from pipeline.ir.plan import Plan

_LONGEST_VALUE = 60


class PlanDisplay:
    """What would run, and why. It prints as `pipeline plan` does, and shows as a picture in a notebook."""

    def __init__(self, plan: Plan, tiling: str | None = None) -> None:
        """With `tiling`, the text of a tiled run, `plan` is that of one tile."""
        self._plan, self._tiling = plan, tiling

    def __repr__(self) -> str:
        from pipeline.report.plans import plan_text

        return self._tiling or plan_text(self._plan, whole=True)

    def _repr_svg_(self) -> str:
        from pipeline.report.diagrams.diagram import make_diagram
        from pipeline.report.diagrams.drawing import svg_text

        return svg_text(make_diagram(self._plan))


class SpecDisplay:
    """A spec's params, inputs and outputs. Types and shapes are those of `graph`, or else as the spec writes them."""

    def __init__(self, name: str, spec: Spec, params: Mapping[str, Any], graph: Graph | None) -> None:
        self._title, self._description = f"Pipeline {name}", spec.description.strip()
        self._rows = [(kind, name, _cut(text)) for kind, name, text in _rows(spec, params, graph)]

    def text(self) -> str:
        width = max((len(name) for _, name, _ in self._rows), default=0)
        rows = [f"  {kind:6}  {name:{width}}  {text}".rstrip() for kind, name, text in self._rows]
        return "\n".join([self._title, *self._description.splitlines(), *rows])

    def html(self) -> str:
        cell = '<td style="text-align: left">{}</td>'.format
        rows = "".join(f"<tr>{''.join(cell(escape(text)) for text in row)}</tr>" for row in self._rows)
        heading = f"<b>{escape(self._title)}</b><p>{escape(self._description)}</p>"
        # The classes keep a notebook from reading dollar signs as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{heading}<table>{rows}</table></div>'


def _rows(spec: Spec, params: Mapping[str, Any], graph: Graph | None) -> Iterator[tuple[str, str, str]]:
    for name, value in {**spec.params, **params}.items():
        if not name.startswith("_"):
            shown = value.get("text", value) if isinstance(value, dict) else value
            yield "param", name, str(list(shown) if isinstance(shown, tuple) else shown)
    for kind, has_it in (("input", has_input), ("output", has_output)):
        for name, model in spec.buffers.items():
            if not has_it(model):
                continue
            if graph and (buffer := graph.buffers.get(name)):
                yield kind, name, f"{buffer.element} {list(buffer.shape)}"
            else:
                parts = (model.like and f"like {model.like}", model.dtype, model.shape)
                yield kind, name, " ".join(str(part) for part in parts if part and "_" not in str(part))


def _cut(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 3] + "..."
