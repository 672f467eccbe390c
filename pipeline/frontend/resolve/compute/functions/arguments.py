"""The arguments that many functions share. `what` names one for messages, as in "the axis of sum"."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import Any, TypeVar

from pipeline.diagnostics import Problem, did_you_mean, listing
from pipeline.expr.functions import shown, whole_number
from pipeline.expr.values import UNKNOWN, Apply, Late, Size, Value, fold, is_list, items_of
from pipeline.frontend.resolve.compute.promotion import ArrayValue
from pipeline.frontend.resolve.context.unknown import known
from pipeline.frontend.resolve.values.evaluation import at_least, known_now
from pipeline.frontend.resolve.values.shapes import shape_text
from pipeline.frontend.resolve.values.windows import with_fixed_lengths
from pipeline.ir.arrays import ViewRead, loaded_views, with_leaves
from pipeline.ir.views import View
from pipeline.support import limits
from pipeline.support.dtypes import Numeric, builtin_types

_MOST_ELEMENTS = 1 << 40
_S = TypeVar("_S", bound=Size)


def constant(value: Any, what: str) -> Any:
    """A host value that is known before the run."""
    if isinstance(value, View | ArrayValue | list):
        raise Problem("not-constant", f"{what} must be known before the run, but is an array", "use a param")
    return known_now(value, what)


def integer(value: Any, what: str) -> int:
    return whole_number(constant(value, what), what)


def count(value: Any, what: str) -> int:
    return at_least(constant(value, what), 0, what)


def integers(value: Any, what: str) -> tuple[int, ...]:
    """One whole number, or a list of them."""
    return tuple(integer(item, what) for item in (items_of(value) if is_list(value) else (value,)))


def flag(value: Any, what: str) -> bool:
    if constant(value, what) not in (False, True):
        raise Problem("wrong-type", f"{what} is {shown(value)}", "write True or False")
    return bool(value)


def one_of(value: Any, choices: Sequence[str], what: str) -> str:
    if constant(value, what) not in choices:
        remedy = did_you_mean(str(value), choices, f"use one of {listing(choices, 99)}")
        raise Problem("value-range", f"{what} cannot be {shown(value)}", remedy)
    return str(value)


def scalar_type(value: Any, what: str) -> str:
    """A `dtype` argument: NumPy's name, or the OpenCL name that `a.dtype` gives."""
    types = {
        name: type.scalar for name, type in builtin_types().items() if isinstance(type, Numeric) and type.lanes == 1
    }
    return types[one_of(value, list(types), what)]


def axis_of(axis: Any, ndim: int, function: str) -> int:
    """One axis, counted from the front."""
    number = integer(axis, f"the axis of {function}")
    if not -ndim <= number < ndim:
        remedy = f"use an axis from {-ndim} to {ndim - 1}" if ndim else "leave the axis out"
        raise Problem("index-range", f"{function} is given axis {number} of a {ndim}-D array", remedy)
    return number % ndim


def axes_of(axes: Any, ndim: int, function: str) -> tuple[int, ...]:
    """One axis or several, in the order given. `None` is all of them."""
    if axes is None:
        return tuple(range(ndim))
    found = tuple(axis_of(axis, ndim, function) for axis in integers(axes, f"the axis of {function}"))
    if len(set(found)) < len(found):
        raise Problem("index-range", f"{function} is given an axis twice in {shown(axes)}", "name each axis once")
    return found


def shape_of(array: ArrayValue) -> tuple[Size, ...]:
    """Gives the statement up if the shape hangs on an absent input."""
    return tuple(map(known, known(array.shape)))


def checked_shape(shape: tuple[_S, ...], function: str) -> tuple[_S, ...]:
    if len(shape) > limits.DIMENSIONS or prod(size or 1 for size in shape if isinstance(size, int)) > _MOST_ELEMENTS:
        raise Problem("limit", f"{function} would make an array of shape {shape_text(shape)}", "make a smaller one")
    return shape


def fixed_shape(array: ArrayValue, function: str) -> tuple[int, ...]:
    return tuple(known_now(size, f"the shape of what {function} is given") for size in shape_of(array))


def with_whole_windows(argument: Any) -> Any:
    """The argument with a number for the length of each window. One that an end cuts short then fails the run."""
    if isinstance(argument, list):
        return list(map(with_whole_windows, argument))
    if isinstance(argument, View):
        return argument if argument.is_unknown else with_fixed_lengths(argument)
    if not isinstance(argument, ArrayValue) or argument.shape is UNKNOWN:
        return argument
    if not any(isinstance(size, Late) for size in argument.shape):
        return argument
    views = {view: with_fixed_lengths(view) for view in loaded_views(argument.term)}
    if any(isinstance(size, Late) for view in views.values() for size in view.shape):
        return argument
    lengths = {old: new for view, whole in views.items() for old, new in zip(view.shape, whole.shape, strict=True)}

    def length(size: Size) -> Value:
        if isinstance(size, Apply) and size.operation in ("broadcast", "fitted"):
            return fold(size.operation, *map(length, size.operands))
        return lengths.get(size, size)

    term = with_leaves(argument.term, lambda leaf: ViewRead(views[leaf.view]) if isinstance(leaf, ViewRead) else leaf)
    return ArrayValue(term, tuple(map(length, argument.shape)))
