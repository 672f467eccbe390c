"""Let a function of an array statement use a step of the standard library."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from pipeline.diagnostics import Problem
from pipeline.expr.values import Value
from pipeline.frontend.resolve.context.spec_files import library_file, takes_any_size
from pipeline.frontend.resolve.context.step_calls import StepCall
from pipeline.frontend.resolve.context.unknown import known
from pipeline.frontend.resolve.values.evaluation import known_now
from pipeline.ir.views import View, dense_strides
from pipeline.support import limits

if TYPE_CHECKING:
    from pipeline.frontend.resolve.compute.statements import ArrayBinder


def use_step(
    binder: ArrayBinder,
    function: str,
    step: str,
    inputs: Mapping[str, Any],
    params: Mapping[str, Value],
    outputs: tuple[str, ...] = ("dst",),
) -> list[View]:
    """Add the operations of a step, such as "sort" or "ordering/parts/argsort", and give its outputs.

    `inputs` are any array values, which the step must not write. `params` may set private ones, such as `_type`.
    """
    takes_all = takes_any_size(binder.scope.resolution.files.load(library_file(step, ".toml")).spec)
    views = {name: _input(binder, function, value, takes_all) for name, value in inputs.items()}
    lower = binder.scope.resolution.lower_step
    assert lower is not None
    lowered = lower(binder.scope, StepCall(step, views, params, outputs, binder.origin, binder.place))
    binder.operations += [replace(one, origin=replace(one.origin, statement=binder.text)) for one in lowered.operations]
    return lowered.outputs


def step_scalar(scalar: str) -> str:
    """The type in which steps work on `scalar`. None takes halves."""
    return "float32" if scalar == "float16" else scalar


def reshaped(view: View, shape: tuple[int, ...]) -> View:
    """A contiguous view with another shape."""
    return replace(view, shape=shape, strides=dense_strides(shape, view.element.itemsize))


def _input(binder: ArrayBinder, function: str, value: Any, takes_all: bool) -> View:
    array = binder.array(value)
    shape = tuple(known_now(known(size), f"the shape of what {function} is given") for size in known(array.shape))
    view = reshaped(binder.contiguous(array), shape or (1,))
    if isinstance(view.size, int) and view.size > limits.STEP_ELEMENTS and not takes_all:
        message = f"{function} takes up to {limits.STEP_ELEMENTS:,} elements, but is given {view.size:,}"
        raise Problem("limit", message, "work on a part at a time")
    return view
