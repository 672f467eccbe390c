"""What a kernel's integer arguments are for: judged by their use, and failing that by their names."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from pipeline.ir.footprints.sets.cells import AXES
from pipeline.ir.kernel import nodes as ir
from pipeline.ir.kernel.traversal import walk
from pipeline.ir.kernels import Kernel
from pipeline.scaffold.addressing import Addressing, factors_of
from pipeline.support.dtypes import Numeric

_AXIS_WORDS = (
    {"width", "w", "nx", "cols", "columns", "ncols", "sizex", "dimx", "xsize", "xdim"},
    {"height", "h", "ny", "rows", "nrows", "sizey", "dimy", "ysize", "ydim"},
    {"depth", "d", "nz", "slices", "sizez", "dimz", "zsize", "zdim"},
)
_SIZE_WORDS = {
    "n",
    "m",
    "size",
    "count",
    "len",
    "length",
    "num",
    "total",
    "dim",
    "side",
    "numel",
    "elements",
    "bins",
    "nbins",
}
_WINDOW_WORDS = {"radius", "halo", "window", "filter", "kernel", "ksize", "mask", "taps", "channels", "patch"}
_ORIGIN_WORDS = {"offset", "off", "start", "begin", "first", "shift", "base", "origin"}
_STEP_WORDS = {"stride", "step"}
_PITCH_WORDS = {*_STEP_WORDS, "pitch", "ld", "lda", "ldb", "ldc"}
_OWN_EXTENTS = {1: ("n",), 2: ("width", "height"), 3: ("width", "height", "depth")}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_WINDOW = 3

Product = tuple[str, ...]  # of sizes, by name


@dataclass(frozen=True)
class Roles:
    extents: tuple[Product, ...]  # of the range, dimension 0 first
    sizes: tuple[str, ...]  # arguments, and names made up for the extents that no argument gives
    windows: tuple[str, ...]  # small sizes, such as a filter's
    pitches: dict[str, Product]  # arguments that are the length of a row
    fixed: dict[str, int]  # a harmless value for the windows and all other integers


def roles_of(kernel: Kernel, dimensions: int, multipliers: Collection[str], unknown: int) -> Roles:
    """`unknown` is the value for an integer whose role cannot be told."""
    integers = [each for each in kernel.parameters if each.kind == "value" and _is_integer(each.type)]
    names = [each.name for each in integers if each.type and each.type.itemsize > 1]
    addressing = Addressing(kernel)
    origins = [name for name in names if _words(name) & _ORIGIN_WORDS]
    windows = [name for name in names if _words(name) & _WINDOW_WORDS and name not in origins]
    free = [name for name in names if name not in (*origins, *windows)]
    named = [name for name in free if _words(name) & _SIZE_WORDS.union(*_AXIS_WORDS)]
    # Where an address could not be followed, the form of the expression must do.
    followed = [*addressing.offsets(), *(side for test in addressing.tests for side in test)]
    traced = {name for expression in followed for name in addressing.arguments(expression)}
    untraced = [name for name in free if name in multipliers and name not in traced and dimensions > 1]
    rows = [name for name in free if _axes_stepping_by(name, addressing) or name in untraced]
    named += [name for name in rows if name in untraced and name not in named and not _words(name) & _STEP_WORDS]
    extents = _extents(kernel, dimensions, addressing, free, named, rows)

    in_range = [name for extent in extents for name in extent]
    steps = {name for name in free if _words(name) & _PITCH_WORDS and name not in in_range}
    strides = set(rows) - steps
    pitches = {name: extents[0] for name in free if name in steps and dimensions > 1 and _is_pitch(name, addressing)}
    limits = {name for _, limit in addressing.loop_tests for name in addressing.arguments(limit)} - steps
    # A loop from -r to r is a window's, whatever r is called.
    windows += [name for name in free if name not in (*in_range, *steps) and _starts_a_loop(name, addressing)]
    others = [name for name in free if name in {*named, *limits, *strides} and name not in (*pitches, *windows)]
    sizes = tuple(dict.fromkeys([*in_range, *others]))
    known = dict.fromkeys(origins, 0) | dict.fromkeys(windows, _WINDOW) | dict.fromkeys(steps, 1)
    fixed = {each.name: known.get(each.name, unknown) for each in integers if each.name not in (*sizes, *pitches)}
    return Roles(extents, sizes, tuple(windows), pitches, fixed)


def _extents(
    kernel: Kernel, dimensions: int, addressing: Addressing, free: list[str], named: list[str], rows: list[str]
) -> tuple[Product, ...]:
    found: dict[int, Product] = {}
    for axis, bound in _guards(addressing):
        if set(bound) <= set(free):
            found.setdefault(axis, tuple(sorted(bound, key=_named_axis)))

    def take(axis: int, candidates: list[str]) -> None:
        unused = [name for name in candidates if not any(name in extent for extent in found.values())]
        if unused:
            found.setdefault(axis, (unused[0],))

    if dimensions > 1:
        for axis in range(dimensions):
            take(axis, [name for name in free if _words(name) & _AXIS_WORDS[axis]])
        lengths = {name: _axes_stepping_by(name, addressing) for name in rows if not _words(name) & _STEP_WORDS}
        take(0, [name for name, axes in lengths.items() if axes != {0}])
        for name, axes in lengths.items():
            if 0 in axes:  # as in a transpose
                found.setdefault(1, (name,))
    plain = [name for name in named if _words(name) & _SIZE_WORDS]
    if dimensions == 1 and plain:
        take(0, [name for name in plain if name not in rows])
    elif dimensions == 1:
        take(0, [name for name in named if _words(name) & _AXIS_WORDS[1] and name not in rows])
    for axis in range(dimensions):
        if axis not in found and dimensions > 1 and len(named) == 1 and plain:
            found[axis] = (plain[0],)  # the side of a square
        elif axis not in found:
            own = _OWN_EXTENTS[dimensions][axis]
            while any(own == parameter.name for parameter in kernel.parameters):
                own += "_items"
            found[axis] = (own,)
    return tuple(found[axis] for axis in range(dimensions))


def _named_axis(name: str) -> int:
    return next((axis for axis, words in enumerate(_AXIS_WORDS) if _words(name) & words), AXES)


def _guards(addressing: Addressing) -> Iterator[tuple[int, Product]]:
    """Each axis that a test such as `x < width` or `i >= rows * cols` holds against a size."""
    for pair in addressing.tests:
        for position, bound in (pair, pair[::-1]):
            axes, factors = addressing.axes(position), addressing.arguments(bound)
            products = (part for part in walk(bound) if isinstance(part, ir.Expr) and _is_plain_product(part))
            is_product = len(factors) == 1 or any(addressing.arguments(each) == factors for each in products)
            is_size = factors and is_product and not addressing.axes(bound)
            if len(axes) == 1 and not addressing.arguments(position) and is_size:
                yield min(axes), factors


def _is_plain_product(expression: ir.Expr) -> bool:
    return all(factors_of(part) or isinstance(part, ir.Convert | ir.Load | ir.Variable) for part in walk(expression))


def _axes_stepping_by(name: str, addressing: Addressing) -> set[int]:
    """The axes that `name` multiplies in an address such as `y * name + x`, where it is the length of a row."""
    axes = set()
    for offset in addressing.offsets():
        if len(addressing.axes(offset)) + len(addressing.counters(offset)) < 2:
            continue
        for product in addressing.products(offset):
            for factor, position in (product, product[::-1]):
                if addressing.arguments(factor) == (name,) and not addressing.axes(factor):
                    axes |= addressing.axes(position)
    return axes


def _is_pitch(name: str, addressing: Addressing) -> bool:
    """Whether an address is a plain sum with `name` times a row in it. A "stride" may also be a step within a row."""
    pending = addressing.offsets()
    for term in pending:
        factors = factors_of(term) or ()
        if any(isinstance(factor, ir.Number) for factor in factors):
            pending += factors
        elif factors and addressing.arguments(term) == (name,) and addressing.axes(term) == {1}:
            queries = (part.query for part in addressing.parts(term) if isinstance(part, ir.WorkItemQuery))
            return "global_size" not in queries
        elif isinstance(term, ir.BinaryOp) and term.operator in ("+", "-"):
            pending += (term.left, term.right)
        elif isinstance(term, ir.Convert):
            pending.append(term.operand)
    return False


def _starts_a_loop(name: str, addressing: Addressing) -> bool:
    return any(all(name in addressing.arguments(side) for side in test) for test in addressing.loop_tests)


def strides_of(kernel: Kernel, pointer: str) -> set[str]:
    """The arguments that multiply a position in a pointer's addresses."""
    addressing = Addressing(kernel)
    products = [product for offset in addressing.offsets(pointer) for product in addressing.products(offset)]
    factors = [factor for product in products if any(map(addressing.moves, product)) for factor in product]
    return {name for factor in factors if not addressing.moves(factor) for name in addressing.arguments(factor)}


def moves_with_work_item(kernel: Kernel, pointer: str) -> bool:
    addressing = Addressing(kernel)
    return any(map(addressing.axes, addressing.offsets(pointer)))


def _words(name: str) -> set[str]:
    words = [word.lower() for word in _WORD.findall(name)]
    return {*words, "".join(words)}


def _is_integer(element: object) -> bool:
    return isinstance(element, Numeric) and element.lanes == 1 and "int" in element.scalar
