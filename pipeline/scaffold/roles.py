"""What a kernel's integer arguments are for: judged by their use, and failing that by their names."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from pipeline.frontend.opencl_c.terms import leaves
from pipeline.ir.effects import RANGE_AXES, Branch, Effect, Loop, Term, Touch, all_effects
from pipeline.ir.footprints.linear import COMPARISONS
from pipeline.ir.kernels import Kernel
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
    effects = list(all_effects(kernel.footprint.effects)) if kernel.footprint else []
    origins = [name for name in names if _words(name) & _ORIGIN_WORDS]
    windows = [name for name in names if _words(name) & _WINDOW_WORDS and name not in origins]
    free = [name for name in names if name not in (*origins, *windows)]
    named = [name for name in free if _words(name) & _SIZE_WORDS.union(*_AXIS_WORDS)]
    # Where an address could not be followed, the form of the expression must do.
    traced = kernel.footprint.arguments if kernel.footprint else ()
    untraced = [name for name in free if name in multipliers and name not in traced and dimensions > 1]
    rows = [name for name in free if _axes_stepping_by(name, effects) or name in untraced]
    named += [name for name in rows if name in untraced and name not in named and not _words(name) & _STEP_WORDS]
    extents = _extents(kernel, dimensions, effects, free, named, rows)

    in_range = [name for extent in extents for name in extent]
    steps = {name for name in free if _words(name) & _PITCH_WORDS and name not in in_range}
    strides = set(rows) - steps
    pitches = {name: extents[0] for name in free if name in steps and dimensions > 1 and _is_pitch(name, effects)}
    limits = {name for effect in effects if isinstance(effect, Loop) for name in _arguments(effect.limit)} - steps
    # A loop from -r to r is a window's, whatever r is called.
    windows += [name for name in free if name not in (*in_range, *steps) and _starts_a_loop(name, effects)]
    others = [name for name in free if name in {*named, *limits, *strides} and name not in (*pitches, *windows)]
    sizes = tuple(dict.fromkeys([*in_range, *others]))
    known = dict.fromkeys(origins, 0) | dict.fromkeys(windows, _WINDOW) | dict.fromkeys(steps, 1)
    fixed = {each.name: known.get(each.name, unknown) for each in integers if each.name not in (*sizes, *pitches)}
    return Roles(extents, sizes, tuple(windows), pitches, fixed)


def _extents(
    kernel: Kernel, dimensions: int, effects: list[Effect], free: list[str], named: list[str], rows: list[str]
) -> tuple[Product, ...]:
    found: dict[int, Product] = {}
    for effect in effects:
        for axis, bound in _guards(effect):
            if set(bound) <= set(free):
                found.setdefault(axis, tuple(sorted(bound, key=_named_axis)))

    def take(axis: int, candidates: list[str]) -> None:
        unused = [name for name in candidates if not any(name in extent for extent in found.values())]
        if unused:
            found.setdefault(axis, (unused[0],))

    if dimensions > 1:
        for axis in range(dimensions):
            take(axis, [name for name in free if _words(name) & _AXIS_WORDS[axis]])
        lengths = {name: _axes_stepping_by(name, effects) for name in rows if not _words(name) & _STEP_WORDS}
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
    return next((axis for axis, words in enumerate(_AXIS_WORDS) if _words(name) & words), RANGE_AXES)


def _guards(effect: Effect) -> Iterator[tuple[int, Product]]:
    """Each axis that a test such as `x < width` or `i >= rows * cols` holds against a size."""
    pairs: list[tuple[Term, ...]] = []
    if isinstance(effect, Branch):
        pairs = [term.operands for term in _subterms(effect.condition) if term.operator in COMPARISONS]
    elif isinstance(effect, Loop):
        pairs = [(effect.counter, effect.limit)]
    for pair in pairs:
        for position, bound in (pair, pair[::-1]):
            axes, factors = _axes(position), _arguments(bound)
            is_product = len(factors) == 1 or any(_is_product_of(term, factors) for term in _subterms(bound))
            if len(axes) == 1 and not _arguments(position) and not _axes(bound) and factors and is_product:
                yield min(axes), factors


def _is_product_of(term: Term, factors: Product) -> bool:
    return _arguments(term) == factors and _operators(term) <= {"*", "convert", "argument"}


def _axes_stepping_by(name: str, effects: list[Effect]) -> set[int]:
    """The axes that `name` multiplies in an address such as `y * name + x`, where it is the length of a row."""
    axes = set()
    for effect in effects:
        if not isinstance(effect, Touch):
            continue
        if len({leaf.value for leaf in leaves(effect.offset) if leaf.operator == "axis"}) < 2:
            continue
        for product in (term.operands for term in _subterms(effect.offset) if term.operator == "*"):
            for factor, position in (product, product[::-1]):
                if _arguments(factor) == (name,) and not _axes(factor):
                    axes |= _axes(position)
    return axes


def _is_pitch(name: str, effects: list[Effect]) -> bool:
    """Whether an address is a plain sum with `name` times a row in it. A "stride" may also be a step within a row."""
    pending = [effect.offset for effect in effects if isinstance(effect, Touch)]
    for term in pending:
        is_scaled = term.operator == "*" and any(operand.operator == "constant" for operand in term.operands)
        if is_scaled or term.operator in ("+", "-", "convert", "fit"):
            pending += term.operands
        elif term.operator == "*" and _arguments(term) == (name,) and _axes(term) == {1}:
            return "size" not in _operators(term)
    return False


def _operators(term: Term) -> set[str]:
    return {each.operator for each in _subterms(term)}


def _starts_a_loop(name: str, effects: list[Effect]) -> bool:
    loops = (effect for effect in effects if isinstance(effect, Loop))
    return any(name in _arguments(loop.counter) and name in _arguments(loop.limit) for loop in loops)


def _subterms(term: Term) -> Iterator[Term]:
    yield term
    for operand in term.operands:
        yield from _subterms(operand)


def _axes(term: Term) -> set[int]:
    return {leaf.value for leaf in leaves(term) if leaf.operator == "axis" and leaf.value < RANGE_AXES}


def _arguments(term: Term) -> Product:
    return tuple(dict.fromkeys(leaf.name for leaf in leaves(term) if leaf.name))


def strides_of(kernel: Kernel, pointer: str) -> set[str]:
    """The arguments that multiply a position in a pointer's addresses."""
    touches = _touches(kernel, pointer)
    products = [term for touch in touches for term in _subterms(touch.offset) if term.operator == "*"]
    factors = [factor for product in products if "axis" in _operators(product) for factor in product.operands]
    return {name for factor in factors if "axis" not in _operators(factor) for name in _arguments(factor)}


def moves_with_work_item(kernel: Kernel, pointer: str) -> bool:
    return any(_axes(touch.offset) for touch in _touches(kernel, pointer))


def _touches(kernel: Kernel, pointer: str) -> list[Touch]:
    effects = all_effects(kernel.footprint.effects) if kernel.footprint else ()
    return [effect for effect in effects if isinstance(effect, Touch) and effect.parameter == pointer]


def _words(name: str) -> set[str]:
    words = [word.lower() for word in _WORD.findall(name)]
    return {*words, "".join(words)}


def _is_integer(element: object) -> bool:
    return isinstance(element, Numeric) and element.lanes == 1 and "int" in element.scalar
