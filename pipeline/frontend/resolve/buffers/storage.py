"""How each output is stored: its compression, and as much of a calibration as is still true of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

from pipeline.diagnostics import Problem
from pipeline.expr.values import UNKNOWN
from pipeline.formats import Calibration, DataPath
from pipeline.formats.calibration import UNCALIBRATED
from pipeline.frontend.resolve.buffers.calibrations import BufferCalibration, stack_axis, stacked_along, with_declared
from pipeline.frontend.resolve.buffers.layouts import has_input
from pipeline.frontend.resolve.context.definitions import Key
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.ir import operations as op
from pipeline.ir.grids import off_the_grid
from pipeline.support.dtypes import host_layout

_OME, _NIFTI = (".ome.tif", ".ome.tiff", ".ome.zarr"), (".nii", ".nii.gz")


class OutputCalibrations:
    def __init__(self, scope: Scope, operations: Sequence[op.Operation]) -> None:
        self._scope = scope
        self._operations = operations
        self._off_the_grid = cache(self._follow)
        self._measured = [
            name
            for name, model in scope.spec.buffers.items()
            if (has_input(model) or model.is_calibrated)
            and (found := scope.definitions[Key("calibration", name)]) is not UNKNOWN
            and (found.own or found.stack)
        ]

    def _follow(self, sources: tuple[str, ...], is_guessed_by_shape: bool) -> set[str]:
        """Other data may be resampled onto the grid of a buffer that `like` names. An equal shape may be chance."""
        buffers = self._scope.spec.buffers
        fixed = [name for name in sources if name in buffers and buffers[name].spacing and not has_input(buffers[name])]
        followed = [*sources, *(self._measured if is_guessed_by_shape else ())]
        return off_the_grid(self._operations, self._scope.resolution.draft.buffers, followed, fixed)

    def of(self, name: str) -> Calibration:
        """For the array as it is written: with a vector's lanes, and the axis along which a batch gathers it."""
        scope, model = self._scope, self._scope.spec.buffers.get(name)
        buffer, found = scope.resolution.draft.buffers[name], scope.definitions[Key("calibration", name)]
        if found is UNKNOWN:  # an input is absent, so nothing will be written
            return UNCALIBRATED
        if name in self._off_the_grid(found.taken_from, found.is_guessed_by_shape):
            found = with_declared(scope, name, BufferCalibration())
        calibration: Calibration = found.own
        ndim = len(buffer.shape)
        if model and model.slice:
            keys = {other.slice for other in scope.spec.buffers.values() if has_input(other)} - {None}
            if keys - {model.slice} and not model.is_calibrated:  # the inputs' stacks may run along another key
                found = replace(found, stack=None)
            calibration, ndim = stacked_along(found, ndim, stack_axis(scope, name)), ndim + 1
        has_lanes = len(host_layout(buffer.element, buffer.shape)[1]) > len(buffer.shape)
        if has_lanes and model and model.slice and model.slice_axis in (-1, ndim):
            return UNCALIBRATED
        return calibration.with_axis(ndim, ndim, letter="S") if has_lanes and calibration else calibration

    def check_axes(self, name: str, path: DataPath, calibration: Calibration, ndim: int) -> None:
        """A format that names axes by their places would take time or channels for space."""
        scope, ending = self._scope, path.file.name.lower()
        found = [scope.definitions[Key("calibration", each)].own.axes for each in self._measured]
        if ending.endswith(_OME) and ndim > 2 and not calibration.axes and {"T", "C"} & {*"".join(found)}:
            message = f'"{name}" has no axes, so {path} will call them {calibration.named_axes(ndim)}'
            remedy = f'say what they are, as in axes = "{"TCZ"[: ndim - 2]}YX", and give its spacing'
        elif ending.endswith(_NIFTI) and {"T", "C"} & {*calibration.axes[:3]}:
            message = f'"{name}" has the axes {calibration.axes}, but {path} will call the first three X, Y and Z'
            remedy = "transpose it so that space comes first, or write an .ome.tif or .ome.zarr file"
        else:
            return
        scope.findings.report(Problem("axis-names", message, remedy), scope.place / "buffers" / name, "warning")

    def check_guesses(self) -> None:
        """`a.spacing` is worked out before the tasks are known, and they may prove it wrong."""
        for name, (sources, is_guessed_by_shape, place) in self._scope.resolution.draft.guessed_spacings.items():
            if name in self._off_the_grid(sources, is_guessed_by_shape):
                short = self._scope.short_name(name)
                message = f'the spacing of "{short}" is not known, since its data is resampled or transposed'
                problem = Problem("spacing-unknown", message, f'give the buffer "{short}" a spacing')
                self._scope.findings.report(problem, place)
