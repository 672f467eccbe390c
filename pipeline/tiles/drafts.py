"""The graph that every tile of a sweep runs, as it is gathered."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from itertools import count

from pipeline.expr.values import Size, Value, add, fold, multiply
from pipeline.frontend.resolve.context.spec_files import library_file
from pipeline.frontend.resolve.lone_steps import LoneSteps
from pipeline.ir import operations as op
from pipeline.ir.graph import Buffer, Data, Graph, Input, Output, Program
from pipeline.ir.views import View
from pipeline.support.dtypes import ElementType, Shape
from pipeline.tiles.cuts import AxisCut, Margin, core_shape, window_shape


class TileDraft:
    """Buffers keep their names, and have the shapes of their windows. Each task adds to it in turn."""

    def __init__(self, whole: Graph, cuts: tuple[AxisCut, ...], visit: int) -> None:
        self.whole = whole
        self.cuts = cuts
        self.visit = visit
        self.operations: list[op.Operation] = []
        self.downloads: list[op.Download] = []
        self.uploads: list[op.Upload] = []
        self.margins: dict[tuple[str, int], Margin] = {}  # by buffer and cut, as the next task finds them
        self.task = 0  # the number of the one that is being added
        self.origin = op.Origin("", whole.place)
        self._steps = LoneSteps(whole.targets)
        self._buffers: dict[str, Buffer] = {}
        self._programs: dict[str, Program] = {}
        self._numbers = count(1)

    def buffer(self, name: str) -> Buffer:
        if name not in self._buffers:
            whole = self.whole.buffers[name]
            self._buffers[name] = replace(whole, shape=window_shape(name, whole.shape, self.cuts))
        return self._buffers[name]

    def margin(self, name: str, cut: AxisCut) -> Margin:
        return self.margins.get((name, cut.number), Margin())

    def core_shape(self, name: str) -> Shape:
        """The largest that a core is."""
        return core_shape(name, self.whole.buffers[name].shape, self.cuts)

    def core_view(self, name: str) -> View:
        """This tile's core within the buffer's window. Its offset and shape are late."""
        view, lengths = self.buffer(name).view, self.whole.buffers[name].shape
        for cut in self.cuts:
            if (axis := cut.axes.get(name)) is not None:
                start, size = core_within(cut, lengths[axis])
                shape = (*view.shape[:axis], size, *view.shape[axis + 1 :])
                view = replace(view, shape=shape, offset=add(view.offset, multiply(start, view.strides[axis])))
        return view

    def add(self, *operations: op.Operation) -> None:
        self.operations += operations

    def add_program(self, program: Program) -> None:
        """One whose name is new, or that is the same as its namesake."""
        self._programs[program.name] = program

    def temporary(self, element: ElementType, shape: Shape, zeroed: bool = True) -> View:
        buffer = Buffer(f"$tile{next(self._numbers)}", element, shape, self.origin.place, role="value")
        self._buffers[buffer.name] = buffer
        if zeroed:
            self.add(op.Fill(replace(self.origin, when=True), buffer.view))
        return buffer.view

    def add_step(self, use: op.StepUse) -> None:
        """With the windows of its buffers, which it must be given whole."""
        inputs, outputs = (
            tuple((name, self._window_view(view)) for name, view in views) for views in (use.inputs, use.outputs)
        )
        self.add(*self._steps.lower(replace(use, inputs=inputs, outputs=outputs))[0])

    def use_step(
        self,
        step: str,
        inputs: Mapping[str, View],
        params: Mapping[str, Value],
        outputs: tuple[str, ...],
        within: op.StepUse | None = None,
    ) -> dict[str, View]:
        """Add a library step, such as "label" or "objects/parts/otsu_bins", and give the buffers of its outputs.

        It fails as a part of the step that it is `within`.
        """
        use = op.StepUse(self.origin, library_file(step, ".toml"), tuple(params.items()), tuple(inputs.items()), (), ())
        use = replace(use, chain=(*within.chain, within.spec), notes=within.notes) if within else use
        operations, views = self._steps.lower(use, outputs)
        self.add(*operations)
        self._buffers |= {view.buffer: self._steps.draft.buffers[view.buffer] for view in views.values()}
        return views

    def give_part(self, key: str, view: View, rows: Value | None = None) -> None:
        """Keep a whole buffer, as the tile leaves it, for the task's `join`. `rows` may read elements."""
        counted = None if rows is None else f"$rows{self.task}.{key}"
        if counted:
            self.add(op.Let(replace(self.origin, when=True), ((counted, rows),)))
        self.download(part_name(self.task, key), view, counted)

    def take_given(self, key: str, element: ElementType, shape: Shape) -> View:
        """A buffer that starts with what the task's `given` has for the tile. Only those rows are sent or set."""
        view = self.temporary(element, shape, zeroed=False)
        self.upload(part_name(self.task, key), view)
        return view

    def upload(self, name: str, view: View) -> None:
        self.uploads.append(op.Upload(self._boundary(view), view, name))

    def download(self, name: str, view: View, rows: str | None = None) -> None:
        self.downloads.append(op.Download(self._boundary(view), view, name, rows))

    def graph(self) -> Graph:
        whole, steps = self.whole, self._steps.draft
        starts = (*self.uploads, *steps.constants)
        data: dict[str, Data] = {upload.data: Input(None) for upload in self.uploads}
        return replace(
            whole,
            buffers=steps.buffers | self._buffers,
            programs={**whole.programs, **steps.programs, **self._programs},
            data={**whole.data, **steps.data, **data},
            outputs={each.output: Output(None, each.origin.place) for each in self.downloads},
            expectations=(),
            operations=(*starts, *self.operations, *steps.checks, *self.downloads),
            preamble=len(starts),
            variable_roles={**whole.variable_roles, **steps.variable_roles},
        )

    def _window_view(self, view: View) -> View:
        window = self.buffer(view.buffer)
        return window.view if view == self.whole.buffers[view.buffer].view else view

    def _boundary(self, view: View) -> op.Origin:
        return op.Origin(view.buffer, self._buffers[view.buffer].place, device=self.origin.device)


def part_name(task: int, key: str) -> str:
    return f"part{task}.{key}"


def core_within(cut: AxisCut, length: int) -> tuple[Size, Size]:
    """Where the core starts in the window of an axis of that length, and its size, which may be 0."""
    size = fold("slice_length", cut.start, cut.stop, 1, length)
    return fold("if", size, fold("-", cut.start, cut.origin), 0), size
