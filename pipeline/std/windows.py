"""What the steps that slide a window share: its size, its place, and what lies beyond the array's edge."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from math import prod

from pipeline.expr.values import Value, fold
from pipeline.frontend.resolve.library.builder import StepBuilder
from pipeline.ir.operations import Neighbourhood

_MODES = ("reflect", "constant", "nearest", "mirror", "wrap")  # numbered as in edges.cl
_SYNONYMS = {"grid-mirror": "reflect", "grid-constant": "constant", "grid-wrap": "wrap"}
_WIDEST = 1 << 30  # elements of a window along an axis
_PASSES = ("first", "second", "third", "fourth", "fifth")
_BETWEEN = ("once", "twice", "thrice", "four_times")


def require_each(step: StepBuilder, conditions: Iterable[Value], message: str) -> None:
    step.require(fold("all", fold("list", *conditions)), message)


def mode_number(step: StepBuilder) -> int:
    mode = step.constant("mode")
    step.require(not isinstance(mode, tuple), "mode must be the same for all axes here")
    return _number_of(step, mode)


def mode_numbers(step: StepBuilder, axes: int = 0) -> tuple[int, ...]:
    """For a step that takes one mode, or one for each of its axes: by default, all of src's."""
    mode = step.constant("mode")
    numbers = tuple(_number_of(step, one) for one in (mode if isinstance(mode, tuple) else (mode,)))
    axes = axes or len(step.shape("src"))
    if not isinstance(mode, tuple):
        return numbers * axes
    step.require(len(numbers) == axes, f"mode must be one name, or {axes} of them")
    return numbers


def _number_of(step: StepBuilder, mode: str) -> int:
    mode = _SYNONYMS.get(mode, mode)
    step.require(mode in _MODES, "mode must be reflect, constant, nearest, mirror or wrap, not {mode}")
    return _MODES.index(mode)


def whole_numbers(step: StepBuilder, param: str, least: int) -> tuple[Value, ...]:
    """A param as a whole number for each axis."""
    numbers = step.per_axis(param)
    require_each(step, [fold(">=", number, least) for number in numbers], f"{param} must be {least} or more")
    require_each(step, [fold("not", fold("%", number, 1)) for number in numbers], f"{param} must be whole numbers")
    return tuple(fold("int", number) for number in numbers)


def require_short_loops(step: StepBuilder, passes: Value) -> None:
    """Mesa's llvmpipe ends a work-item's loops after 65,535 passes in all, and says nothing."""
    if step.target.cuts_loops_short:
        message = "the window is too large for Mesa's llvmpipe, which cuts long loops short; choose another device"
        step.require(fold("<", passes, 60_000), message)


def passes_over(box: Sequence[int]) -> int:
    """The most loop passes in one look at a box. Work-items in lockstep take a row both as inside and as at an edge."""
    rows = prod(box[:-1])
    return 2 * prod(box) + 3 * rows + 2 * prod(box[:-2])


def box_sizes(step: StepBuilder) -> tuple[Value, ...]:
    sizes = whole_numbers(step, "size", 1)
    require_each(step, [fold("<=", size, _WIDEST) for size in sizes], f"size must be {_WIDEST:,} or less")
    require_short_loops(step, fold("*", fold("max", 1, *sizes), 2))
    return sizes


def reach_before(step: StepBuilder, sizes: Sequence[Value]) -> tuple[Value, ...]:
    """How far a window reaches before its element along each axis, given the step's `origin`."""
    step.shape("src")
    pairs = list(zip(sizes, step.per_axis("origin"), strict=True))
    require_each(
        step,
        [step.value("0 <= size // 2 + by < size and by % 1 == 0", size=size, by=origin) for size, origin in pairs],
        "origin must be whole, and from -(size // 2) to (size - 1) // 2 for a window of that size",
    )
    return tuple(step.value("int(size // 2 + by)", size=size, by=origin) for size, origin in pairs)


def neighbourhoods(sizes: Sequence[Value], before: Sequence[Value], modes: Sequence[Value]) -> list[Neighbourhood]:
    """At an edge a window is folded back, so each side counts as far as the longer one."""
    return [
        Neighbourhood(fold("max", one, other), mode == _MODES.index("wrap"))
        for one, other, mode in zip(before, mirrored(sizes, before), modes, strict=True)
    ]


def along_one_axis(step: StepBuilder, needed: Neighbourhood | None) -> list[Neighbourhood | None]:
    """For a step that works along its param `axis`."""
    ndim, axis = len(step.shape("src")), step.value("axis")
    if not isinstance(axis, int):
        return [None] * ndim
    return [needed if number == axis % ndim else Neighbourhood(0) for number in range(ndim)]


def mirrored(sizes: Sequence[Value], before: Sequence[Value]) -> tuple[Value, ...]:
    """The reach of a window that is turned round its element, as for a convolution or a dilation."""
    return tuple(fold("-", fold("-", size, 1), reach) for size, reach in zip(sizes, before, strict=True))


def window_args(shape: Sequence[int], sizes: Sequence[Value], before: Sequence[Value]) -> dict[str, list[Value]]:
    """The arguments that headers/planes.cl describes."""
    lengths, box, reach = ([*[pad] * (5 - len(one)), *one] for pad, one in ((1, shape), (1, sizes), (0, before)))
    members = fold("*", fold("*", box[0], box[1]), box[2])
    return {
        "shape": [prod(lengths[:3]), *lengths[3:], 0],
        "box": [members, *box[3:], 0],
        "before": [0, *reach[3:], 0],
        "stack": [*lengths[:3], 0, *box[:3], 0, *reach[:3], *[0] * 5],
    }


def axes_to_filter(is_idle: Sequence[Value]) -> list[int]:
    """Those that are not known to be left as they are. One pass is always needed, to make dst."""
    return [axis for axis, idle in enumerate(is_idle) if idle is not True] or [0]


def axis_passes(step: StepBuilder, count: int, like: str) -> Iterator[tuple[str, dict[str, str]]]:
    """The name of each pass and its buffers. They lead from src to dst through buffers `like` another."""
    between = _BETWEEN[: count - 1]
    for name in between:
        step.buffer(name, like=like)
    for name, source, target in zip(_PASSES, ("src", *between), (*between, "dst"), strict=False):
        yield name, {"src": source, "dst": target}
