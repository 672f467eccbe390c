"""Join a used spec's inputs and outputs to the caller's buffers."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pipeline.diagnostics import Problem
from pipeline.frontend.resolve.compute.statements import ArrayBinder
from pipeline.frontend.resolve.compute.wrapping import NARROW_INTEGERS
from pipeline.frontend.resolve.context.scope import Scope
from pipeline.frontend.resolve.context.unknown import known
from pipeline.frontend.resolve.tasks.standard import check_fit
from pipeline.frontend.resolve.values.buffer_views import view_of
from pipeline.frontend.spec.positions import SpecPlace
from pipeline.ir import operations as op
from pipeline.ir.rewrite import renamed
from pipeline.ir.views import View
from pipeline.support.dtypes import ElementType, Numeric, Struct


def connected(
    scope: Scope,
    inner: Scope,
    inputs: dict[str, View],
    outputs: dict[str, View],
    written: set[str],
    body: list[op.Operation],
    origin: op.Origin,
    place: SpecPlace,
) -> list[op.Operation]:
    """The body between the caller's buffers. It works on them directly wherever that cannot be told from copies."""
    resolution, bound = scope.resolution, inputs | outputs
    aliases: dict[str, str] = {}
    before: list[op.Operation] = []
    after: list[op.Operation] = []
    for name, outer in bound.items():
        own = known(scope.findings.attempt(place / name, view_of, inner, name))
        sharers = [other for other, view in bound.items() if view.buffer == outer.buffer and other != name]
        safe = not sharers if name in outputs else own.buffer not in written
        ours, theirs = resolution.draft.buffers.get(own.buffer), resolution.draft.buffers.get(outer.buffer)
        whole = (
            ours and theirs and outer == theirs.view == replace(own, buffer=outer.buffer) and ours.image == theirs.image
        )
        if safe and whole:
            aliases[own.buffer] = outer.buffer
            del resolution.draft.buffers[own.buffer]
            continue
        if name in inputs:
            before += [op.Fill(origin, own), *_copy(scope, name, outer, own, origin, place / name)]
        if name in outputs:
            after += _copy(scope, name, own, outer, origin, place / name)
        if name in outputs and inner.is_standard:
            after += check_fit(inner, name, own, outer, origin, place / name)
        else:
            for source, target in [(outer, own)] * (name in inputs) + [(own, outer)] * (name in outputs):
                _warn_of_narrowing(scope, name, source, target, place / name)
    return [*before, *(renamed(operation, aliases) for operation in body), *after]


def _copy(
    scope: Scope, name: str, source: View, target: View, origin: op.Origin, place: SpecPlace
) -> list[op.Operation]:
    shapes = [view.as_scalars().shape for view in (source, target)]
    names = [view.buffer for view in (source, target)]
    if source.fixed and target.fixed and _squeezed(source).as_scalars().shape != _squeezed(target).as_scalars().shape:
        message = f'"{names[0]}" has shape {list(shapes[0])}, but "{names[1]}" has {list(shapes[1])}'
        raise Problem("broadcast", message, f'give "{name}" a buffer of the same shape', place=place)
    if source.is_unknown or target.is_unknown:
        return [op.Unresolved(origin, (source.buffer,), (target.buffer,))]
    if source.element != target.element and Struct in (type(source.element), type(target.element)):
        message = f'"{names[0]}" holds {source.element}, but "{names[1]}" holds {target.element}'
        remedy = "a table of structs cannot be converted; leave out the dtype of an output, and it takes the table's"
        raise Problem("argument-type", message, remedy, place=place)
    binder = ArrayBinder(scope, origin, place, f"{names[1]} = {names[0]}")
    try:
        binder.assign(*((target, source) if shapes[0] == shapes[1] else (_squeezed(target), _squeezed(source))))
    except Problem as problem:
        if problem.code == "compute-cast":
            message = f'"{names[0]}" holds {source.element}, but "{names[1]}" holds {target.element}'
            problem = Problem("argument-type", message, "use a buffer of that dtype, and cast it with compute")
        problem.place = place
        raise problem from None
    return binder.operations


def _warn_of_narrowing(scope: Scope, name: str, source: View, target: View, place: SpecPlace) -> None:
    if _narrows(source.element, target.element):
        message = (
            f'"{source.buffer}" holds {source.element}, '
            f'which can wrap around in the {target.element} of "{target.buffer}"'
        )
        remedy = f'give "{name}" a buffer of its own dtype, and cast with compute'
        scope.findings.report(Problem("integer-wrap", message, remedy), place, "warning")


def _narrows(source: ElementType, target: ElementType) -> bool:
    if not (isinstance(source, Numeric) and isinstance(target, Numeric)):
        return False
    return target.scalar in NARROW_INTEGERS and not np.can_cast(source.scalar, target.scalar)


def _squeezed(view: View) -> View:
    """Axes of size 1 make no difference to an argument, as they make none to an input file."""
    kept = [axis for axis, size in enumerate(view.shape) if size != 1]
    return replace(view, shape=tuple(view.shape[n] for n in kept), strides=tuple(view.strides[n] for n in kept))
