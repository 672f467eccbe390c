"""The `halo` of a kernel or `python` task: how far from an element of its result each argument is read."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, cast

from pipeline.diagnostics import Note, Problem, did_you_mean, those_of
from pipeline.expr.values import UNKNOWN, is_list, items_of
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.tasks.kernel_checks import known_launch
from pipeline.frontend.resolve.values.evaluation import at_least, evaluate_constant
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.footprints.launch import ShapedParameter, work_item_text
from pipeline.ir.footprints.verdicts import far_read_of
from pipeline.ir.views import View
from pipeline.support.dtypes import Shape


def stated_halo(scope: Scope, raw: Mapping[str, Any], views: Mapping[str, View], place: SpecPlace) -> op.Halo:
    """A key names an argument, or else the buffer that some are given. An argument in error is UNKNOWN in `views`."""
    found: dict[str, int | tuple[int, ...]] = {}
    for name, written in raw.items():
        given = (key for key, view in views.items() if view is not UNKNOWN and scope.short_name(view.buffer) == name)
        meant = [name] if name in views else list(given)
        if not meant and UNKNOWN not in views.values():
            remedy = did_you_mean(name, views, those_of("the task", "buffers", views))
            problem = Problem("unknown-buffer", f'"{name}" is not one of the task\'s buffers', remedy)
            scope.findings.report(problem, (place / name).key)
        value = evaluate_constant(scope, written, place / name, "a halo")
        for key in meant if value is not UNKNOWN else ():
            if (halo := scope.findings.attempt(place / name, _halo, value, name, views[key])) is not UNKNOWN:
                found[key] = halo
    return tuple(found.items())


def _halo(value: Any, name: str, view: View) -> int | tuple[int, ...]:
    if not is_list(value):
        return at_least(value, 0, "a halo")
    if view is not UNKNOWN and not view.is_unknown and len(value) != len(view.shape):
        message = f'the halo has {len(value)} number{"s" * (len(value) != 1)}, but "{name}" is {len(view.shape)}-D'
        raise Problem("values-shape", message, "give one number, or one for each axis")
    return tuple(at_least(each, 0, "a halo") for each in items_of(value))


def check_halo(scope: Scope, launch: op.Launch, memories: Mapping[str, op.Memory], place: SpecPlace) -> None:
    """Report each that the kernel surely breaks. One number is held against the axis that is cut first."""
    if (known := known_launch(launch)) is None:
        return
    arrays = {
        name: ShapedParameter(name, cast(Shape, memory.view.shape), memory.view.element.itemsize)
        for name, memory in memories.items()
        if memory.view.fixed
    }
    for name, halo in launch.halo or ():
        if (source := arrays.get(name)) is None:
            continue
        long = [axis for axis, length in enumerate(source.shape) if length > 1]
        halos = dict.fromkeys(long[:1], halo) if isinstance(halo, int) else {axis: halo[axis] for axis in long}
        written = (each for key, each in arrays.items() if memories[key].access in ("write", "update"))
        result = next((each for each in written if each.shape == source.shape), None)
        if result and (far := far_read_of(known, source, result, halos)):
            distance = f"{far.distance} element{'s' * (far.distance != 1)}"
            message = (
                f'{launch.kernel.name} reads "{name}" {distance} from its own along axis {far.axis}, '
                f"but the halo is {halos[far.axis]}"
            )
            notes = [Note(far.location, f"{work_item_text(far.work_item)} does so here")] if far.location else []
            remedy = "leave halo out, since the kernel's source shows it; or state a wider one"
            scope.findings.report(Problem("false-halo", message, remedy, notes=notes), place)
